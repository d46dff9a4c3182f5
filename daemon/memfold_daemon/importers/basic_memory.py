"""Reads basic-memory: one project's folder, or every project that its config.json lists.

A note stays one document, since an observation such as "[role] Maintainer" means nothing apart from its note.
"""

import itertools
import os
from pathlib import Path

from memfold_daemon.identity import identity_from
from memfold_daemon.importers import folder, records
from memfold_daemon.importers.records import Record
from memfold_daemon.importers.source import Scope, Source
from memfold_sync import disk, markdown, names
from memfold_sync.errors import InvalidInput

FORMAT = "basic-memory"

_CONFIG = "config.json"
_SAMPLED_FILES = 200


def fits(path: Path) -> bool:
    if not path.is_dir():
        return path.name.lower() == _CONFIG and bool(_projects(path))
    if (path / _CONFIG).is_file() and (path / "memory.db").is_file():
        return True
    # A store may hold notes that came from basic-memory, so its own folders prove nothing.
    tree, skipped = disk.Tree(path), (".", names.KNOWLEDGE, names.JOURNAL, names.SUPERSEDED)
    files = (name for name, status in tree.walk() if not (name.startswith(skipped) or isinstance(status, OSError)))
    return any(_has_permalink(tree, name) for name in itertools.islice(files, _SAMPLED_FILES))


def read(path: Path) -> Source:
    config = path / _CONFIG if path.is_dir() else path
    if not (config.name.lower() == _CONFIG and config.is_file() and (projects := _projects(config))):
        return folder.read_notes(path)
    source = Source()
    for name, directory in projects.items():
        try:
            if not os.path.isabs(directory) or not os.path.isdir(directory):
                raise InvalidInput(f"its folder, {directory!r}, is not on this machine")
            scope = Scope(name, identity_from("import", FORMAT, name), name)
            source.projects[scope] = folder.items(Path(directory), source, as_store=False)
        except InvalidInput as error:
            source.leave_out(f"{config}, project {name}", str(error))
    return source


def _has_permalink(tree: disk.Tree, name: str) -> bool:
    try:
        return names.is_markdown(name) and "permalink" in markdown.parse(tree.read(name)[0]).fields
    except OSError:
        return False  # Reading the folder reports it.


def _projects(config: Path) -> dict[str, str]:
    """Each project's folder. Older releases give it as a string, and newer ones as an object's `path`."""
    try:
        projects = records.record(records.read_text(config)).get("projects")
    except InvalidInput:
        return {}
    if not isinstance(projects, dict):
        return {}
    entries = {name: Record(entry if isinstance(entry, dict) else {"path": entry}) for name, entry in projects.items()}
    return {name: os.path.expanduser(str(entry.get("path") or "")) for name, entry in entries.items()}
