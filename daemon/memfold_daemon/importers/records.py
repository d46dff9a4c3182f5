"""Reads the rows of a JSON or JSON Lines file, each with its place, and the fields of a row."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from memfold_daemon.importers import times
from memfold_daemon.importers.source import check_count
from memfold_sync import disk
from memfold_sync.errors import InvalidInput

MAX_BYTES = 1 << 30

# The keys under which other tools' exports hold their rows.
_LISTS = ("memories", "results")
_SEPARATORS = re.compile(r"[\s_-]")
# How one JSON value starts that spans lines or is a list of rows, as no line of JSON Lines does.
_DOCUMENT = re.compile(r'\s*(?:[{\[][ \t]*\n|\[\s*\{|\{[^\n]{0,400}?"(?:memories|results)":\s*\[)')
_MAX_QUOTED = 60


@lru_cache(maxsize=1024)
def plain_key(key: str) -> str:
    """The same for `created_at`, `Created At` and `createdAt`."""
    return _SEPARATORS.sub("", key).lower()


class Record:
    """A field that is null or empty is absent. One of the wrong kind raises InvalidInput."""

    def __init__(self, fields: Mapping[str, object]) -> None:
        self.fields = fields
        self._values = {plain_key(key): value for key, value in fields.items() if value not in (None, "")}

    def get(self, key: str) -> object:
        return self._values.get(plain_key(key))

    def has(self, key: str) -> bool:
        """Whether the key is there, even without a value."""
        return plain_key(key) in map(plain_key, self.fields)

    def text(self, key: str) -> str:
        value = self.get(key)
        if value is not None and not isinstance(value, str):
            raise InvalidInput(f'its "{key}" is {quoted(value)}, not a string')
        return value or ""

    def word(self, key: str) -> str:
        """A name or an id, which may have been saved as a number."""
        value = self.get(key)
        return str(value) if type(value) in (int, float) else self.text(key).strip()

    def time(self, key: str) -> datetime | None:
        value = self.get(key)
        if not value or (isinstance(value, str) and value.isspace()):
            return None
        try:
            return times.parse(value)
        except InvalidInput as error:
            raise InvalidInput(f'its "{key}", {quoted(value)}, {error}. Write it like 2026-05-31T10:00:00Z') from None


@dataclass(frozen=True)
class Table:
    """Rows by their place. A row that is a string has yet to be parsed, so that a bad one fails alone."""

    rows: Sequence[tuple[str, object]]
    # What an export says about itself, around its rows.
    envelope: Record = field(default_factory=lambda: Record({}))

    def sample(self, count: int) -> Iterator[Record]:
        for _, row in self.rows[:count]:
            try:
                yield record(row)
            except InvalidInput:
                continue


def quoted(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _MAX_QUOTED else text[: _MAX_QUOTED - 1] + "…"


def record(row: object) -> Record:
    if isinstance(row, str):
        try:
            row = json.loads(row)
        except json.JSONDecodeError as error:
            raise InvalidInput(f"it is not valid JSON ({error.msg}: column {error.colno})") from None
        except (ValueError, RecursionError):
            raise InvalidInput("it is nested too deeply, or holds too long a number") from None
    if not isinstance(row, dict):
        raise InvalidInput('it is not a JSON object, such as {"text": "…"}')
    return Record(row)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Bytes that are not UTF-8 come as surrogates, and so fail only the row that holds them."""
    try:
        if not path.is_file():
            raise InvalidInput(f"{path} is not a regular file. Save the rows to a file, and import that.")
        if path.stat().st_size > limit:
            raise InvalidInput(f"{path} is larger than the limit of {limit >> 20:,} MiB. Import it in parts.")
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {disk.describe(error)}.") from None
    if "\0" in text.partition("\n")[0]:
        raise InvalidInput(f"{path} is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
    return text


def read(path: Path) -> Table:
    text = read_text(path)
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        if _DOCUMENT.match(text):
            raise InvalidInput(f"{path} is not valid JSON: {error}. Correct it, or export it again.") from None
        # Not `splitlines`, which also cuts at characters that a JSON string may hold.
        lines = text.split("\n")
        check_count(path, sum(map(bool, map(str.strip, lines))), "rows")
        return Table([(f"{path}:{number}", line) for number, line in enumerate(lines, 1) if line.strip()])
    envelope = Record(whole if isinstance(whole, dict) else {})
    rows = next((found for found in (whole, *map(envelope.get, _LISTS)) if isinstance(found, list)), None)
    if rows is None or envelope.has("text"):
        line = text.count("\n", 0, len(text) - len(text.lstrip())) + 1
        return Table([(f"{path}:{line}", text)])
    return numbered(path, rows, envelope)


def numbered(path: Path, rows: Sequence[object], envelope: Record) -> Table:
    check_count(path, len(rows), "rows")
    places = (f"{path}, row {number}" for number in range(1, len(rows) + 1))
    return Table([(at, row if isinstance(row, dict) else None) for at, row in zip(places, rows, strict=True)], envelope)
