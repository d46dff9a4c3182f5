"""Three-way merging by line. Lines compare without their endings, so CRLF or a BOM is never a conflict."""

from codecs import BOM_UTF8
from collections.abc import Hashable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

# Past this product of the differing middles' lengths, the whole middle counts as one change.
_MAX_COMPARISONS = 25_000_000


class Hunk(NamedTuple):
    """`old[start:end]` became `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int


class Style(NamedTuple):
    bom: bytes
    newline: bytes


def split(content: bytes) -> list[bytes]:
    return content.removeprefix(BOM_UTF8).splitlines()


def style(content: bytes) -> Style:
    return Style(BOM_UTF8 if content.startswith(BOM_UTF8) else b"", b"\r\n" if b"\r\n" in content else b"\n")


def render(lines: Sequence[bytes], style: Style) -> bytes:
    return style.bom + b"".join(line + style.newline for line in lines)


def is_text(content: bytes) -> bool:
    return b"\0" not in content


def same(a: bytes, b: bytes) -> bool:
    """Whether two files differ in line endings and BOM at most."""
    return a == b or (is_text(a) and split(a) == split(b))


def diff(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    head, tail, most = 0, 0, min(len(old), len(new))
    while head < most and old[head] == new[head]:
        head += 1
    while tail < most - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(a) * len(b) > _MAX_COMPARISONS:
        return [Hunk(head, head + len(a), head, head + len(b))]
    opcodes = SequenceMatcher(None, a, b, autojunk=len(b) > 1000).get_opcodes()
    return [Hunk(*(head + i for i in span)) for tag, *span in opcodes if tag != "equal"]


def merge(base: bytes, first: bytes, second: bytes) -> bytes | None:
    """Both sides' changes, or None if both changed the same lines. Additions at one place are both kept."""
    if base in (first, second):
        return second if base == first else first
    if not all(map(is_text, (base, first, second))):
        return None
    old = split(base)
    edits = [
        (hunk.start, hunk.end, new[hunk.new_start : hunk.new_end])
        for new in (split(first), split(second))
        for hunk in diff(old, new)
    ]
    merged: list[bytes] = []
    last_start, position, last_lines = -1, 0, list[bytes]()
    for start, end, lines in sorted(edits, key=lambda edit: edit[:2]):
        same_span = (start, end) == (last_start, position)
        if same_span and _contains(last_lines, lines):
            continue
        if same_span and _contains(lines, last_lines):
            del merged[len(merged) - len(last_lines) :]
        elif start < position and (lines or last_lines):
            return None
        merged += old[position:start] + lines
        last_start, position, last_lines = start, max(position, end), lines
    changed_style = first if style(first) != style(base) else second
    return render(merged + old[position:], style(changed_style))


def has_none_of(before: bytes, after: bytes, saved: bytes) -> bool:
    """Whether `saved` shows no trace of the step from `before` to `after`."""
    old, new, now = set(split(before)), set(split(after)), set(split(saved))
    added, removed = new - old - {b""}, old - new - {b""}
    extended = (line.startswith(start + b" ") for line in now - old for start in added)
    return bool(added or removed) and added.isdisjoint(now) and removed <= now and not any(extended)


def _contains(outer: list[bytes], inner: list[bytes]) -> bool:
    """Whether `inner` is a run of lines in `outer`. A deletion is contained only in a deletion."""
    if not inner or not outer:
        return inner == outer
    return b"\n%b\n" % b"\n".join(inner) in b"\n%b\n" % b"\n".join(outer)
