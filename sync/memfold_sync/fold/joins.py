"""Joined files: several documents that show as one, and the way back from an edit of that file to each.

A journal joins by entry and MEMORY.md by line. Either is a list of units, and each unit of the joined file
remembers the places that supplied it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Generic, TypeVar

from memfold_sync import names
from memfold_sync.fold import journal, lines

Unit = TypeVar("Unit", bytes, journal.Entry)
# (which document, which of its units)
Place = tuple[int, int]

_WORD = re.compile(rb"[0-9A-Za-z\x80-\xff]")
# Past this many pairs in one hunk, changed units are matched by position and not by likeness.
_MAX_PAIRS = 10_000


def joinable(path: str) -> bool:
    return names.is_journal(path) or names.is_memory_index(path)


def join(path: str, contents: Sequence[bytes]) -> bytes:
    return _JOURNAL.join(contents) if names.is_journal(path) else _LINES.join(contents)


def split_edit(path: str, contents: Sequence[bytes], edited: bytes) -> list[bytes]:
    """Each document's content after an edit of their joined file. The first document takes what is new."""
    return (_JOURNAL if names.is_journal(path) else _LINES).split_edit(contents, edited)


@dataclass(frozen=True)
class _Kind(Generic[Unit]):
    parse: Callable[[bytes], list[Unit]]
    render: Callable[[list[Unit], lines.Style], bytes]
    arrange: Callable[[list[list[Unit]]], list[tuple[Unit, list[Place]]]]
    likeness: Callable[[Unit, Unit], float]

    def join(self, contents: Sequence[bytes]) -> bytes:
        joined = self.arrange([self.parse(content) for content in contents])
        return self.render([unit for unit, _ in joined], lines.style(contents[0]))

    def split_edit(self, contents: Sequence[bytes], edited: bytes) -> list[bytes]:
        documents = [self.parse(content) for content in contents]
        joined, new = self.arrange(documents), self.parse(edited)
        origins = self._origins([unit for unit, _ in joined], new)
        became = {old: new[index] for index, old in origins.items()}
        fates = {place: became.get(old) for old, (_, places) in enumerate(joined) for place in places}
        # The first document follows the edited file's order. The others change in place.
        own = [u for i, u in enumerate(new) if i not in origins or joined[origins[i]][1][0][0] == 0]
        results = [own]
        for number, units in enumerate(documents[1:], 1):
            after = (fates.get((number, index), unit) for index, unit in enumerate(units))
            results.append([unit for unit in after if unit is not None])
        return [
            content if after == before else self.render(after, lines.style(content))
            for content, before, after in zip(contents, documents, results, strict=True)
        ]

    def _origins(self, old: list[Unit], new: list[Unit]) -> dict[int, int]:
        """For each new unit that was kept, moved or changed, the index of the old one."""
        hunks = lines.diff(old, new)
        gone = {i for hunk in hunks for i in range(hunk.start, hunk.end)}
        fresh = {j for hunk in hunks for j in range(hunk.new_start, hunk.new_end)}
        kept_new = (j for j in range(len(new)) if j not in fresh)
        origins = dict(zip(kept_new, (i for i in range(len(old)) if i not in gone), strict=True))
        moved = {old[i]: i for i in sorted(gone)}
        for j in sorted(fresh):
            if new[j] in moved:
                origins[j] = moved.pop(new[j])
        taken = set(origins.values())
        for hunk in hunks:
            olds = [i for i in range(hunk.start, hunk.end) if i not in taken]
            news = [j for j in range(hunk.new_start, hunk.new_end) if j not in origins]
            if len(olds) * len(news) > _MAX_PAIRS:
                origins.update(zip(news, olds, strict=False))
                continue
            for unlikeness, i, j in sorted((-self.likeness(old[i], new[j]), i, j) for i in olds for j in news):
                if unlikeness < 0 and i not in taken and j not in origins:
                    origins[j] = i
                    taken.add(i)
        return origins


def _unite(documents: list[list[Unit]], shown: Callable[[Unit], bool]) -> list[tuple[Unit, list[Place]]]:
    """All of the first document, then what each later one adds. Units that are not `shown` only go along."""
    joined: list[tuple[Unit, list[Place]]] = []
    earlier: dict[Unit, list[Place]] = {}
    for number, units in enumerate(documents):
        start, adding = len(joined), False
        for index, unit in enumerate(units):
            if shown(unit):
                adding = unit not in earlier
                if not adding:
                    earlier[unit].append((number, index))
            if adding or number == 0:
                joined.append((unit, [(number, index)]))
        for unit, places in joined[start:]:
            earlier.setdefault(unit, places)
    return joined


def _line_likeness(old: bytes, new: bytes) -> float:
    if not (_WORD.search(old) and _WORD.search(new)):
        return 0
    return 0.01 + SequenceMatcher(None, old[:200], new[:200]).ratio()


def _entry_likeness(old: journal.Entry, new: journal.Entry) -> float:
    """An entry with another time and another text is a new entry."""
    return 2 * (old.time == new.time) + (old.text == new.text)


# Blank lines and rules repeat freely, so only lines with words in them can be duplicates.
_LINES = _Kind(
    lines.split,
    lines.render,
    lambda documents: _unite(documents, lambda line: bool(_WORD.search(line))),
    _line_likeness,
)
_JOURNAL = _Kind(
    journal.parse,
    journal.render,
    lambda documents: sorted(_unite(documents, lambda _: True), key=lambda item: item[0].time),
    _entry_likeness,
)
