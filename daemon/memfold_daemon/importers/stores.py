"""Reads memfold's own layout whole: a store's directory, a Markdown export, or a folder with one for each store."""

from pathlib import Path

from memfold_daemon.importers import folder, records
from memfold_daemon.importers.records import Record
from memfold_daemon.importers.source import Scope, Source
from memfold_sync import catalog, disk, names
from memfold_sync.errors import InvalidInput

FORMAT = "store"

# Beside the stores' folders in an export of all stores.
_LABELS = "labels.json"


def fits(path: Path) -> bool:
    """A folder of notes that merely has a journal/ among them is not a store."""
    if not path.is_dir():
        return False
    if (path / names.KNOWLEDGE).is_dir() or is_certain(path):
        return True
    notes = (name for name, _ in disk.Tree(path).walk() if names.is_markdown(name) and name != catalog.NAME)
    own = names.JOURNAL, names.SUPERSEDED
    return next(notes, "").startswith(own) and all(name.startswith(own) for name in notes)


def is_certain(path: Path) -> bool:
    """Whether memfold has left its mark on the folder, so that it is no other tool's, whatever it holds."""
    try:
        return bool(_inner(path)) or catalog.is_generated(catalog.NAME, disk.Tree(path).read(catalog.NAME)[0])
    except OSError:
        return False


def read(path: Path) -> Source:
    if not path.is_dir():
        raise InvalidInput(f"{path} is not a folder, so it is not a store. Leave out --format.")
    source, inner = Source(), _inner(path)
    if not inner:
        source.projects[Scope()] = folder.items(path, source, as_store=True)
        return source
    labels = _labels(path / _LABELS)
    for store in inner:
        source.projects[Scope(store, store, labels.word(store))] = folder.items(path / store, source, as_store=True)
    source.ignored = sum(not (file.name in (*inner, _LABELS) or file.name.startswith(".")) for file in path.iterdir())
    return source


def _inner(path: Path) -> list[str]:
    """Anyone's notes may have a folder named global, so that alone is not enough."""
    found = sorted(entry.name for entry in path.iterdir() if names.is_store(entry.name) and entry.is_dir())
    return [] if found == [names.GLOBAL] and not (path / _LABELS).is_file() and not fits(path / names.GLOBAL) else found


def _labels(path: Path) -> Record:
    try:
        return records.record(records.read_text(path) if path.is_file() else {})
    except InvalidInput as error:
        raise InvalidInput(f"Cannot read the labels in {path}: {error}. Correct or delete the file.") from None
