"""Reads Markdown as a row of sentences, each with the headings and lead-ins that it stands under."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from memfold_daemon.judging.tokens import CONTENT, Kind, Token, is_english, spell_out, tokenize
from memfold_daemon.judging.words import plain

Wording = tuple[str, ...]


@dataclass(frozen=True)
class Sentence:
    text: str
    tokens: tuple[Token, ...]
    english: bool
    # The wording of the headings, lead-ins and outer list items above it, outermost first.
    context: tuple[Wording, ...] = ()
    # It is not the first of its paragraph.
    continues: bool = False
    heading: bool = False

    @cached_property
    def wording(self) -> Wording:
        """Equal for sentences that differ only in punctuation, emphasis and the capitals of ordinary words."""
        return tuple(token.form for token in self.tokens)

    @cached_property
    def content(self) -> frozenset[str]:
        return frozenset(token.stem for token in self.tokens if token.kind in CONTENT)

    @cached_property
    def negations(self) -> int:
        return sum(token.kind is Kind.NEGATION for token in self.tokens)


_FENCE = re.compile(r"\s*(`{3,}|~{3,})[^`]*$")
_MARKER = re.compile(r"(\s*)(?:(#{1,6})\s+|([-*+•]|\d{1,3}[.)])\s+)?")
_EMPHASIS = re.compile(r"(`[^`]*`)|(?<![A-Za-z0-9*/])(\*{1,3})(?=[\w`])([^*]{1,300})(?<![\s/])\2(?![A-Za-z0-9*/])")
_END = re.compile(r"`[^`]*`|((?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\b[A-Z])[.!?]\s+(?![a-z])|。|[!?](?=[\u3400-\u9fff]))")
# Depths of what a line can stand under: headings are 1 to 6, and list items add their indentation.
_LEAD_IN, _ITEM = 7, 8


def sentence(text: str, english: bool) -> Sentence:
    return Sentence(text, tokenize(text, english), english)


def read(markdown: str) -> tuple[Sentence, ...]:
    markdown = plain(markdown)
    english = is_english(markdown)
    found: list[Sentence] = []
    above: list[tuple[int, Wording]] = []
    for depth, text, verbatim in _blocks(markdown):
        # A lead-in reaches the paragraph right after it, and any list.
        led = depth == _LEAD_IN and bool(found) and found[-1].text.endswith(":")
        above = [entry for entry in above if entry[0] < depth + led]
        context = tuple(wording for _, wording in above)
        if verbatim:
            found.append(Sentence(text, (Token(Kind.CODE, text, text, 0, len(text)),), False, context))
            continue
        start = len(found)
        for part in _split(spell_out(_EMPHASIS.sub(lambda match: match[1] or match[3], text))):
            if tokens := tokenize(part, english):
                found.append(Sentence(part, tokens, english, context, len(found) > start, depth < _LEAD_IN))
        if len(found) > start:
            above.append((depth, found[-1].wording))
    return tuple(found)


def _blocks(markdown: str) -> Iterator[tuple[int, str, bool]]:
    """(depth, text, whether it is code) of each heading, list item, line of prose and block of code."""
    lines = markdown.splitlines()
    at = 0
    while at < len(lines):
        line = lines[at].rstrip()
        start, at = at, at + 1
        if fence := _FENCE.match(line):
            while at < len(lines) and not lines[at].lstrip().startswith(fence[1]):
                at += 1
            yield _ITEM, "\n".join(line.rstrip() for line in lines[start:at]), True
            at += 1
        elif line and (marker := _MARKER.match(line)):
            indent, hashes, bullet = marker.groups()
            parts = [line[marker.end() :]]
            while not hashes and at < len(lines) and _is_wrapped(parts[-1], lines[at]):
                parts.append(lines[at].strip())
                at += 1
            nested = bullet or (indent and start) or (line[0] == "|" and start and lines[start - 1].startswith("|"))
            yield len(hashes) if hashes else _ITEM + len(indent) if nested else _LEAD_IN, " ".join(parts), False


def _is_wrapped(line: str, following: str) -> bool:
    return following[:1].islower() and line[-1:] not in ".:!?" and ":" not in following and "=" not in following


def _split(text: str) -> Iterator[str]:
    start = 0
    for match in _END.finditer(text):
        if match[1]:
            yield text[start : match.end()].strip()
            start = match.end()
    yield text[start:].strip()
