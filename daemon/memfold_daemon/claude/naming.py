"""The names of Claude Code's project folders. A name is made from a path with loss, so it can only be matched."""

import os
import re
import unicodedata
from collections.abc import Iterator

# A longer name is cut here, and gets a hash that only Claude Code can compute.
MAX_NAME = 200

_OTHER = re.compile(r"[^A-Za-z0-9]")
_FROM_A_PATH = re.compile(r"-|[A-Za-z]--")


def encode(path: str) -> str:
    """Claude Code is JavaScript, where a character beyond U+FFFF counts as two."""
    return _OTHER.sub(lambda found: "--" if found[0] > "\uffff" else "-", unicodedata.normalize("NFC", path))


def spellings(path: str) -> set[str]:
    """The stems that a path's folder may have. The Python SDK counts every character as one."""
    return {stem(encode(path)), stem(_OTHER.sub("-", unicodedata.normalize("NFC", path)))}


def stem(name: str) -> str:
    """The part of a name that can be compared."""
    return name if len(name) <= MAX_NAME else name[:MAX_NAME] + "-"


def matches(name: str, path: str) -> bool:
    return stem(name) in spellings(path)


def is_from_a_path(name: str) -> bool:
    """False for a name chosen with CLAUDE_CODE_PROJECT_DIR_NAME."""
    return _FROM_A_PATH.match(name) is not None


def search_disk(name: str, folder: str = "/") -> Iterator[str]:
    """The directories that have this name. It enters only those whose own name is the start of it."""
    if matches(name, folder):
        yield folder
        return
    try:
        with os.scandir(folder) as entries:
            paths = [e.path for e in entries if e.is_dir(follow_symlinks=False) and e.name.isprintable()]
    except OSError:
        return
    for path in paths:
        if any(f"{name}-".startswith(f"{start}-") or start == stem(name) for start in spellings(path)):
            yield from search_disk(name, path)
