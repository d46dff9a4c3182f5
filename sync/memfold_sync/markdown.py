"""Reads and writes a fact's file: optional YAML frontmatter, then text.

Reading never fails: frontmatter that is not a valid YAML mapping is text.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import yaml

from memfold_sync import names

MAX_FRONTMATTER = 64 << 10
MAX_TITLE = 100

_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.S | re.M)
_LEADING_BLANK_LINES = re.compile(r"\A\s*\n")
_MAX_NESTING = 32


@dataclass(frozen=True)
class Note:
    text: str
    # The frontmatter's plain values as written, under lower-case keys. Those of a nested `metadata` count too.
    fields: Mapping[str, str]

    @property
    def title(self) -> str:
        title = self.fields.get("title") or self.fields.get("description") or self.text.lstrip("# \n")
        line = " ".join(title.partition("\n")[0].split())
        return line if len(line) <= MAX_TITLE else line[: MAX_TITLE - 1] + "…"

    @property
    def category(self) -> str:
        return self.fields.get("category") or self.fields.get("type", "")

    @property
    def key(self) -> str:
        return self.fields.get("key", "")

    @property
    def created_at(self) -> datetime | None:
        return parse_time(self.fields.get("created_at", ""))

    @property
    def fingerprint(self) -> str:
        """The same for texts that differ in letter case and spacing only."""
        return names.digest(" ".join(names.folded(self.text).split()).encode())


def decode(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def parse(content: bytes) -> Note:
    text = decode(content)
    match = _FRONTMATTER.match(text, endpos=MAX_FRONTMATTER)
    fields = _fields(match[1]) if match else None
    if match and fields is not None:
        text = text[match.end() :]
    return Note(_LEADING_BLANK_LINES.sub("", text).rstrip(), fields or {})


def render(text: str, fields: Mapping[str, str]) -> bytes:
    filled = {key: value for key, value in fields.items() if value}
    frontmatter = yaml.dump(filled, Dumper=yaml.CSafeDumper, allow_unicode=True, sort_keys=False, width=-1)
    return f"---\n{frontmatter}---\n{text.rstrip()}\n".encode()


def parse_time(text: str) -> datetime | None:
    """An ISO 8601 time, taken as UTC if it names no zone."""
    try:
        time = datetime.fromisoformat(text.strip().upper())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _fields(source: str) -> dict[str, str] | None:
    """Walks the parser's events, so that no tag, alias or depth of nesting can build or overflow anything."""
    found: dict[str, str] = {}
    # For each open collection: its keys and values so far, with "" for those that are not plain values.
    stack: list[list[str]] = []
    try:
        for event in yaml.parse(source, Loader=yaml.CBaseLoader):
            if isinstance(event, yaml.CollectionEndEvent):
                items = stack.pop()
                wanted = not stack or (len(stack) == 1 and stack[0][-2:-1] == ["metadata"])
                if wanted and isinstance(event, yaml.MappingEndEvent):
                    found |= {k.lower(): v for k, v in zip(items[::2], items[1::2], strict=True) if v}
            elif isinstance(event, yaml.NodeEvent):
                if len(stack) > _MAX_NESTING or not (stack or isinstance(event, yaml.MappingStartEvent)):
                    return None
                if stack:
                    stack[-1].append(event.value if isinstance(event, yaml.ScalarEvent) else "")
                if isinstance(event, yaml.CollectionStartEvent):
                    stack.append([])
    except yaml.YAMLError:
        return None
    # A block that holds only "# ..." lines is a heading between two rules, not a YAML comment.
    return None if not found and source.lstrip().startswith("#") else found
