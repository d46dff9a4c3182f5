"""Tells a source's format, has its reader read it, and runs the import."""

import os
from datetime import UTC, datetime
from pathlib import Path

from memfold_daemon.importers import (
    basic_memory,
    codex,
    folder,
    jsonlines,
    lancedb_pro,
    loading,
    mem0,
    records,
    stores,
    targets,
)
from memfold_daemon.importers.source import Source
from memfold_daemon.machine import Machine
from memfold_proto import api_pb2 as api
from memfold_sync import disk, names
from memfold_sync.batches import Progress
from memfold_sync.errors import InvalidInput, NotFound

FORMATS = tuple(reader.FORMAT for reader in (folder, stores, jsonlines, lancedb_pro, mem0, basic_memory, codex))

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SAMPLED_ROWS = 100


def run(machine: Machine, request: api.ImportRequest, progress: Progress) -> api.ImportResponse:
    if not os.path.isabs(request.path):
        raise InvalidInput(f"{request.path!r} is not an absolute path.")
    if not os.path.exists(request.path):
        raise NotFound(f"{request.path} does not exist.")
    wanted = request.format.strip().lower()
    if wanted and wanted not in FORMATS:
        raise InvalidInput(f"{request.format!r} is not a format. These are: {', '.join(FORMATS)}.")
    path, now = Path(request.path).resolve(), datetime.fromtimestamp(machine.replica.log.now(), UTC)
    try:
        found, source = _read(path, wanted or _format_of(path), now, progress)
    except OSError as error:
        raise InvalidInput(f"Cannot read {error.filename or path}: {disk.describe(error)}.") from None
    chosen = targets.choose(machine, request, source)
    # Otherwise background work would write files between the batches, which is slower and reports no progress.
    with machine.replica.lock:
        response = loading.load(machine.replica, source, chosen, request.dry_run, progress)
    response.format = found
    return response


def _format_of(path: Path) -> str:
    """Empty for a file of rows, whose format only the rows can tell."""
    if stores.is_certain(path):
        return stores.FORMAT
    if lancedb_pro.is_table(path):
        return lancedb_pro.FORMAT
    for reader in codex, basic_memory, stores:
        if reader.fits(path):
            return str(reader.FORMAT)
    return folder.FORMAT if path.is_dir() or names.is_markdown(path.name) else ""


def _read(path: Path, wanted: str, now: datetime, progress: Progress) -> tuple[str, Source]:
    match wanted:
        case folder.FORMAT:
            return wanted, folder.read_notes(path)
        case stores.FORMAT:
            return wanted, stores.read(path)
        case basic_memory.FORMAT:
            return wanted, basic_memory.read(path)
        case codex.FORMAT:
            return wanted, codex.read(path, progress)
        case lancedb_pro.FORMAT if path.is_dir():
            return wanted, lancedb_pro.read_table(path, now, progress)
    return _read_rows(path, wanted, now, progress)


def _read_rows(path: Path, wanted: str, now: datetime, progress: Progress) -> tuple[str, Source]:
    table = records.read(path)
    sample = list(table.sample(_SAMPLED_ROWS))
    if wanted == lancedb_pro.FORMAT or (not wanted and lancedb_pro.fits(table, sample)):
        return lancedb_pro.FORMAT, lancedb_pro.read(table, now, progress)
    if wanted == mem0.FORMAT or (not wanted and mem0.fits(table, sample)):
        return mem0.FORMAT, mem0.read(table, now, progress)
    if table.rows and not (wanted or sample or path.suffix.lower() in _JSON_SUFFIXES):
        raise InvalidInput(f"{path} is neither Markdown nor JSON. `memfold import --help` lists what can be imported.")
    return jsonlines.FORMAT, jsonlines.read(table, progress)
