"""What every reader hands on: files to write, kept apart by the project that they belong to."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from memfold_sync.errors import InvalidInput, Problem

MAX_ITEMS = 500_000


class Item(NamedTuple):
    path: str
    content: bytes
    # The path is derived from a row, so a store that has the path has the row, whatever its other fields say now.
    from_row: bool = False


class Scope(NamedTuple):
    """A project as a source knows it. The empty one is of rows and files that name none."""

    name: str = ""
    # Of the store that it goes to, unless `directory` is on this machine.
    identity: str = ""
    label: str = ""
    directory: str = ""


@dataclass
class Source:
    """A project's items may be read as they are written, so `ignored` and `problems` are whole only then."""

    projects: dict[Scope, Iterable[Item]] = field(default_factory=dict)
    total: int = 0
    ignored: int = 0
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def leave_out(self, place: str | os.PathLike[str], reason: str) -> None:
        where, why = (os.fspath(text).encode(errors="backslashreplace").decode() for text in (place, reason))
        self.problems.append(Problem("not_imported", f"{where} was not imported: {why.rstrip('.')}.", where))


def check_count(path: os.PathLike[str], count: int, noun: str) -> None:
    if count > MAX_ITEMS:
        raise InvalidInput(f"{path} holds more than the limit of {MAX_ITEMS:,} {noun}. Import it in parts.")
