"""Picks the reader for a source, and runs the import."""

import os
from pathlib import Path

from memfold_daemon.importers import folder, jsonlines, loading, records, targets
from memfold_daemon.importers.source import Source
from memfold_daemon.machine import Machine
from memfold_proto import api_pb2 as api
from memfold_sync import names
from memfold_sync.batches import Progress
from memfold_sync.errors import InvalidInput, NotFound


def run(machine: Machine, request: api.ImportRequest, progress: Progress) -> api.ImportResponse:
    if not os.path.isabs(request.path):
        raise InvalidInput(f"{request.path!r} is not an absolute path.")
    if not os.path.exists(request.path):
        raise NotFound(f"{request.path} does not exist.")
    found, source = _read(Path(request.path).resolve(), progress)
    response = loading.load(
        machine.replica, source, targets.choose(machine, request, source), request.dry_run, progress
    )
    response.format = found
    return response


def _read(path: Path, progress: Progress) -> tuple[str, Source]:
    if path.is_dir() or names.is_markdown(path.name):
        return folder.FORMAT, folder.read(path)
    return jsonlines.FORMAT, jsonlines.read(records.read(path), progress)
