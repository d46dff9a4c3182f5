"""Reads and writes a fact's file: optional YAML frontmatter, then text.

Reading never fails: frontmatter that is not a valid YAML mapping is text.
"""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import yaml

from memfold_sync import names

MAX_FRONTMATTER = 64 << 10
MAX_TITLE = 100

_FRONTMATTER = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*---[ \t]*[\r\n](.*?)(?<=[\r\n])(?:---|\.\.\.)[ \t]*(?:\r\n?|\n|\Z)", re.S
)
_LEADING_BLANK_LINES = re.compile(r"\A\s*\n")
_MAX_NESTING = 32


@dataclass(frozen=True)
class Note:
    text: str
    # The frontmatter's values as written, under lower-case keys, with lists joined by commas. The keys of a nested
    # `metadata` count as the frontmatter's own.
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
    head, fields = frontmatter(content)
    return Note(_LEADING_BLANK_LINES.sub("", decode(content[len(head) :])).rstrip(), fields)


def frontmatter(content: bytes) -> tuple[bytes, dict[str, str]]:
    """The bytes of a file's frontmatter, if it has any, and its fields."""
    match = _FRONTMATTER.match(content, endpos=MAX_FRONTMATTER)
    fields = _fields(decode(match[1])) if match else None
    return (match[0], fields) if match and fields is not None else (b"", {})


def render(text: str, fields: Mapping[str, str]) -> bytes:
    filled = {key: value for key, value in fields.items() if value}
    frontmatter = yaml.dump(filled, Dumper=yaml.CSafeDumper, allow_unicode=True, sort_keys=False, width=-1)
    return f"---\n{frontmatter}---\n{text.rstrip()}\n".encode()


def with_fields(content: bytes, fields: Mapping[str, str]) -> bytes:
    """The file with these frontmatter fields set, and every other byte as it was."""
    head, _ = frontmatter(content)
    newline = b"\r\n" if b"\r\n" in content else b"\n"
    block = render("", fields).rstrip().replace(b"\n", newline) + newline
    *opening, closing = head.splitlines(keepends=True) or [b""]
    others = [line for line in opening if line.partition(b":")[0].decode(errors="replace") not in fields]
    stamped = b"".join([*others, *block.splitlines(keepends=True)[1:-1], closing]) + content[len(head) :]
    if head and fields.items() <= frontmatter(stamped)[1].items():
        return stamped
    return block + content.removeprefix(codecs.BOM_UTF8)


def with_text(content: bytes, text: str) -> bytes:
    head, _ = frontmatter(content)
    body = (text.strip() + "\n").replace("\n", "\r\n" if b"\r\n" in content else "\n").encode()
    # An empty frontmatter keeps a text that starts like one from being read as one.
    return (head or (b"---\n---\n" if frontmatter(body)[0] else b"")) + body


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
    # For each open collection, its items so far. In a mapping, keys and values alternate.
    stack: list[list[str]] = []
    try:
        for event in yaml.parse(source, Loader=yaml.CBaseLoader):
            if isinstance(event, yaml.CollectionEndEvent):
                items = stack.pop()
                is_mapping = isinstance(event, yaml.MappingEndEvent)
                if is_mapping and (not stack or (len(stack) == 1 and stack[0][-1:] == ["metadata"])):
                    found |= {k.lower(): v for k, v in zip(items[::2], items[1::2], strict=True) if v}
                    items = []
                if stack:
                    stack[-1].append(", ".join(items))
            elif isinstance(event, yaml.NodeEvent):
                if len(stack) > _MAX_NESTING or not (stack or isinstance(event, yaml.MappingStartEvent)):
                    return None
                if isinstance(event, yaml.CollectionStartEvent):
                    stack.append([])
                else:
                    stack[-1].append(event.value if isinstance(event, yaml.ScalarEvent) else f"*{event.anchor}")
    except yaml.YAMLError:
        return None
    # A block that holds only "# ..." lines is a heading between two rules, not a YAML comment.
    return None if not found and source.lstrip().startswith("#") else found
