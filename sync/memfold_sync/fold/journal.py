"""A journal is a list of entries, each headed "## <ISO 8601 time>". Entries are equal only in time and text."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from memfold_sync import markdown
from memfold_sync.fold import lines

_HEADING = re.compile(rb"##[ \t]+(\d{4}-?\d\d-?\d\d(?:[Tt ]\d[\d:.,]*(?:[Zz]|[+-][\d:]+)?)?)(?:\s+(.*))?")
# Whatever stands before the first heading is an entry too, and comes first.
PREAMBLE = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Entry:
    time: datetime
    text: bytes
    # The entry as written, heading included.
    lines: tuple[bytes, ...] = field(compare=False)


def parse(content: bytes) -> list[Entry]:
    # (time, what follows the time in the heading, lines)
    blocks: list[tuple[datetime, bytes, list[bytes]]] = [(PREAMBLE, b"", [b""])]
    for line in lines.split(content):
        match = _HEADING.fullmatch(line)
        if match and (time := markdown.parse_time(match[1].decode())):
            blocks.append((time, match[2] or b"", []))
        blocks[-1][2].append(line)
    entries = []
    for time, title, block in blocks:
        if written := b"\n".join(block).rstrip().lstrip(b"\n"):
            text = b"\n".join([title, b"\n".join(block[1:]).strip()]).strip()
            entries.append(Entry(time, text, tuple(written.split(b"\n"))))
    return entries


def render(entries: Iterable[Entry], style: lines.Style) -> bytes:
    return lines.render([line for entry in entries for line in (*entry.lines, b"")][:-1], style)


def append(content: bytes, time: datetime, text: str) -> bytes:
    """The journal with one more entry. The bytes before it stay as they are."""
    # A line of the text that looks like a heading must not start an entry of its own.
    body = [b"\\" + line if _HEADING.fullmatch(line) else line for line in text.strip().encode().splitlines()]
    newline = lines.style(content).newline
    gap = b"" if not content else newline if content.endswith(b"\n") else newline * 2
    entry = [b"## " + markdown.format_time(time).encode(), b"", *body]
    return content + gap + lines.render(entry, lines.Style(b"", newline))


def merge(base: bytes, first: bytes, second: bytes) -> bytes:
    """Both sides' new entries, less those that either removed, in order of time. It cannot conflict."""
    if base in (first, second):
        return second if base == first else first
    old, a, b = (Counter(parse(content)) for content in (base, first, second))
    kept = (a & b & old) + ((a - old) | (b - old))
    return render(sorted(kept.elements(), key=lambda entry: entry.time), lines.style(first))
