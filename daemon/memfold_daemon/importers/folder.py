"""Reads a folder of Markdown byte for byte: into knowledge/, or as it is if it is laid out as a store."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from memfold_daemon.importers.source import Item, Scope, Source, check_count
from memfold_sync import catalog, disk, markdown, names
from memfold_sync.errors import InvalidInput

FORMAT = "markdown"

# The targets of [text](target), [text](<target>), [[target]], [label]: target and src="target".
_LINK = re.compile(r"""\]\(<([^>\n]+)>|\]\(([^)\s]+)|\[\[([^\]|#\n]+)|\]: +(\S+)|src=["']([^"'\n]+)""")


def read(path: Path) -> Source:
    tree = disk.Tree(path if path.is_dir() else path.parent)
    found: dict[str, OSError | None] = _list(tree) if path.is_dir() else {path.name: None}
    as_store = _is_store(list(found))
    if not as_store:
        found = {name: error for name, error in found.items() if "/." not in f"/{name}" or name == path.name}
    if not any(as_store or names.is_markdown(name) for name in found):
        raise InvalidInput(f"{path} holds no Markdown file.")
    source = Source(total=len(found))
    source.projects[Scope()] = _items(tree, found, as_store, source)
    return source


def _list(tree: disk.Tree) -> dict[str, OSError | None]:
    found = {}
    for name, status in tree.walk():
        found[name] = status if isinstance(status, OSError) else None
        check_count(tree.root, len(found), "files")
    return found


def _is_store(found: list[str]) -> bool:
    """A folder of notes that merely has a journal/ among them is not one."""
    notes = [name for name in found if names.is_markdown(name) and name != catalog.NAME]
    if any(name.startswith(names.KNOWLEDGE) for name in found):
        return True
    return bool(notes) and all(name.startswith((names.JOURNAL, names.SUPERSEDED)) for name in notes)


def _items(tree: disk.Tree, found: dict[str, OSError | None], as_store: bool, source: Source) -> Iterator[Item]:
    linked: set[str] = set()
    # Markdown first: it says which other files are its attachments. The rest may be anything, secrets too.
    for name in sorted(found, key=lambda name: (not names.is_markdown(name), name)):
        is_note = names.is_markdown(name)
        if not (as_store or is_note or posixpath.basename(name) in linked or tree.is_folder(name)):
            source.ignored += 1
            continue
        target = name if as_store else names.KNOWLEDGE + name
        try:
            if error := found[name]:
                raise error
            if fault := names.path_fault(target):
                raise disk.LeftAlone(fault)
            content, _ = tree.read(name)
        except OSError as error:
            source.leave_out(tree.root / name, disk.describe(error))
            continue
        if not catalog.is_generated(name, content):
            if is_note and not as_store:
                targets = ("".join(groups) for groups in _LINK.findall(markdown.decode(content)))
                linked |= {posixpath.basename(unquote(target.strip())) for target in targets}
            yield Item(target, content)
