"""Names of stores, documents and files: which are valid, and which count as the same."""

import hashlib
import posixpath
import re
import unicodedata
from functools import lru_cache

GLOBAL = "global"
PROJECT = "project-"
KNOWLEDGE = "knowledge/"
SUPERSEDED = "superseded/"
JOURNAL = "journal/"

MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 768

ULID = re.compile(r"[0-9A-HJKMNP-TV-Z]{26}")
_STORE = re.compile(rf"{GLOBAL}|{PROJECT}{ULID.pattern}")
_SUFFIX = re.compile(r"--(?:from|conflict)-[0-9a-z]+(?:-\d+)?")
_MADE_UP = re.compile(r"(\d{8}-\d{9}-)?[0-9a-f]{8,}")
# Editors' and file managers' litter, git's own files, and our unfinished writes.
_SCRATCH = re.compile(r"\.git|\.ds_store|\.#.*|\..+\.sw[a-p]|.+\.md~|\.memfold-.*\.tmp", re.I | re.S)


def is_store(name: str) -> bool:
    return _STORE.fullmatch(name) is not None


def is_scratch(name: str) -> bool:
    """Whether a file or folder of this name is no part of the store that it lies in."""
    return _SCRATCH.fullmatch(name) is not None


def path_fault(path: str) -> str | None:
    """Why a path cannot be a document's, if it cannot."""
    try:
        size = len(path.encode())
    except UnicodeEncodeError:
        return "its name is not UTF-8"
    if size > MAX_PATH_BYTES:
        return f"its path is longer than {MAX_PATH_BYTES} bytes"
    for part in path.split("/"):
        if part in ("", ".", "..") or "\0" in part:
            return "its path leaves the store"
        if is_scratch(part) or len(part.encode()) > MAX_NAME_BYTES:
            return "its name is reserved or too long"
    return None


def folded(path: str) -> str:
    """The same for paths that some file system takes for one."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", path).casefold())


@lru_cache(maxsize=4096)
def slot(path: str) -> str:
    """The same for all paths that may compete for a name, so that each slot can be folded alone."""
    first, slash, rest = _SUFFIX.sub("", folded(path)).partition("/")
    return ("knowledge" if first == "superseded" else first) + slash + rest


def tagged(path: str, reason: str, tag: str) -> str:
    """`<stem>--<reason>-<tag><ext>`: the name of a file whose own is taken."""
    folder, name = posixpath.split(path)
    stem, extension = posixpath.splitext(name)
    suffix = f"--{reason}-{tag}{extension}"
    if len((stem + suffix).encode()) > MAX_NAME_BYTES:
        stem, suffix = stem[:32], f"--{reason}-{digest((name + tag).encode())[:12]}{extension[:16]}"
    return posixpath.join(folder, stem + suffix)


def short(identity: str) -> str:
    """The start of an identity's ULID, as it appears in file names and tables."""
    return identity.removeprefix(PROJECT)[:8].lower()


def is_markdown(path: str) -> bool:
    return path.lower().endswith((".md", ".markdown"))


def is_fact(path: str) -> bool:
    return is_markdown(path) and path.lower().startswith((KNOWLEDGE, SUPERSEDED))


def is_journal(path: str) -> bool:
    return is_markdown(path) and path.lower().startswith(JOURNAL)


def is_memory_index(path: str) -> bool:
    return posixpath.basename(path).lower() == "memory.md"


def topic(path: str) -> str:
    """What a file's name says of its subject. The names that memfold makes up say nothing."""
    stem = _SUFFIX.sub("", posixpath.splitext(posixpath.basename(path))[0])
    return "" if _MADE_UP.fullmatch(stem) else stem


def invalidated(path: str) -> str:
    """Where a fact shows once it is invalidated."""
    return SUPERSEDED + path.partition("/")[2]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def document_id(home: str, path: str) -> str:
    return digest(f"{home}\0{path}".encode())[:16]
