"""Picks the reader for a source, and the store that it goes into."""

import os
from pathlib import Path

from memfold_daemon import lookup
from memfold_daemon.identity import new_identity
from memfold_daemon.importers import folder, loading
from memfold_daemon.machine import Machine
from memfold_proto import api_pb2 as api
from memfold_sync.batches import Progress
from memfold_sync.errors import InvalidInput, NotFound


def run(machine: Machine, request: api.ImportRequest, progress: Progress) -> api.ImportResponse:
    if not os.path.isabs(request.path):
        raise InvalidInput(f"{request.path!r} is not an absolute path.")
    if not os.path.exists(request.path):
        raise NotFound(f"{request.path} does not exist.")
    label = lookup.checked_label(request.label) if request.HasField("label") else ""
    source = folder.read(Path(request.path).resolve())
    home = new_identity() if label else machine.home_to_write(request.store)
    return loading.load(machine.replica, source, home, label, progress)
