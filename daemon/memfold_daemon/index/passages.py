"""Cuts a file into the pieces that are searched: a short fact whole, a document by passage, a journal by entry."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from memfold_sync import markdown, names
from memfold_sync.fold import journal

# About the 256 tokens that a small embedding model reads, in any script.
MAX_BYTES = 1000

# Where to cut, best first: before a heading, between paragraphs, lines, sentences, words.
_CUTS = [
    re.compile(cut)
    for cut in (r"(?<=\n)(?=#{1,6} )", r"(?<=\n\n)", r"(?<=\n)", r"(?<=[.!?] )|(?<=[。！？])", r"(?<= )")
]


class Passage(NamedTuple):
    text: str
    # What the file says of itself. It is embedded and searched with the first passage.
    summary: str = ""
    # Searched as keywords only.
    tags: str = ""

    @property
    def meaning(self) -> str:
        return f"{self.summary}\n{self.text}" if self.summary else self.text


def is_searched(path: str) -> bool:
    return names.is_fact(path) or names.is_journal(path)


def split(path: str, content: bytes) -> list[Passage]:
    if names.is_journal(path):
        entries = (markdown.decode(entry.text) for entry in journal.parse(content))
        return [Passage(text) for entry in entries for text in _pieces(entry)]
    note = markdown.parse(content)
    summary = (note.fields.get("description") or note.fields.get("title", ""))[: MAX_BYTES // 4]
    tags = [names.topic(path), *(note.fields.get(field, "") for field in ("name", "key", "tags"))]
    first, *rest = _pieces(note.text) or [summary]
    if not first:
        return []
    return [Passage(first, "" if summary == first else summary, " ".join(tags).strip()), *map(Passage, rest)]


def _pieces(text: str) -> list[str]:
    return [piece for piece in map(str.strip, _cut(text, 0)) if piece]


def _cut(text: str, level: int) -> Iterator[str]:
    if len(text.encode()) <= MAX_BYTES:
        yield text
    elif level == len(_CUTS):
        yield from (text[start : start + MAX_BYTES // 4] for start in range(0, len(text), MAX_BYTES // 4))
    else:
        gathered, size = "", 0
        for piece in (piece for part in _CUTS[level].split(text) for piece in _cut(part, level + 1)):
            if size + (length := len(piece.encode())) > MAX_BYTES:
                yield gathered
                gathered, size = "", 0
            gathered, size = gathered + piece, size + length
        yield gathered
