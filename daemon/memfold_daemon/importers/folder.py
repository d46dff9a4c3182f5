"""Reads a folder of Markdown byte for byte: into knowledge/, or as it is for a store."""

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


def read_notes(path: Path) -> Source:
    source = Source()
    source.projects[Scope()] = items(path, source, as_store=False)
    if not source.total:
        raise InvalidInput(f"{path} holds no Markdown file. `memfold import --help` lists what can be imported.")
    return source


def items(path: Path, source: Source, as_store: bool) -> Iterator[Item]:
    """Lists the files now, adding to the source's total, and reads them when they are asked for."""
    tree = disk.Tree(path if path.is_dir() else path.parent)
    found: dict[str, OSError | None] = _list(tree) if path.is_dir() else {path.name: None}
    if not as_store:
        found = {name: error for name, error in found.items() if "/." not in f"/{name}" or name == path.name}
    if as_store or any(map(names.is_markdown, found)):
        source.total += len(found)
        check_count(path, source.total, "files")
    return _items(tree, found, as_store, source)


def _list(tree: disk.Tree) -> dict[str, OSError | None]:
    found = {}
    for name, status in tree.walk():
        found[name] = status if isinstance(status, OSError) else None
        check_count(tree.root, len(found), "files")
    return found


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
