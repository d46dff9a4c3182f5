"""Where Claude Code has been run, read from its own files. Their formats are internal, so nothing here fails."""

import codecs
import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from memfold_daemon.claude import naming

# A first prompt with pasted images takes megabytes, and may come before any other line with a directory.
_MAX_TRANSCRIPT_HEAD = 32 << 20


class _Line(msgspec.Struct):
    cwd: str = ""
    project: str = ""


class _Projects(msgspec.Struct):
    """All that is decoded of .claude.json, which also holds the user's sign-in."""

    projects: dict[str, msgspec.Raw] = {}


def started_in(transcript: str) -> str:
    """The working directory of a session's first entry, or "" if it has none yet."""
    return next((line.cwd for line in _lines(transcript, _MAX_TRANSCRIPT_HEAD) if _is_path(line.cwd)), "")


def directory_named(name: str, cwd: str) -> str:
    """The directory that a project folder is named for, given where one of its sessions was."""
    if not naming.is_from_a_path(name):
        return cwd
    places = (str(place) for path in (cwd, os.path.realpath(cwd)) for place in (Path(path), *Path(path).parents))
    return next((place for place in places if naming.matches(name, place)), "")


def remembered_directories(config: str) -> dict[str, set[str]]:
    """By the stem of their folder's name. These lists outlast transcripts, which are deleted after a month."""
    paths = {line.project for line in _lines(f"{config}/history.jsonl")}
    # The default config folder, ~/.claude, has its file beside it.
    for file in f"{config}/.claude.json", f"{config}.json":
        with contextlib.suppress(OSError, ValueError, RecursionError):
            paths.update(msgspec.json.decode(Path(file).read_text("utf-8-sig"), type=_Projects).projects)
    found = defaultdict(set)
    for path in filter(_is_path, paths):
        for spelling in naming.spellings(path):
            found[spelling].add(path)
    return dict(found)


def _is_path(text: str) -> bool:
    return text.startswith("/") and "\0" not in text


def _lines(path: str, limit: int | None = None) -> Iterator[_Line]:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        while (limit is None or file.tell() < limit) and (line := file.readline(limit)):
            with contextlib.suppress(ValueError, RecursionError):
                yield msgspec.json.decode(line.removeprefix(codecs.BOM_UTF8), type=_Line)
