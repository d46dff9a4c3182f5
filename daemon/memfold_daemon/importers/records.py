"""Reads the rows of a JSON or JSON Lines file, each with its place, and the fields of a row."""

import itertools
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from memfold_daemon.importers import times
from memfold_daemon.importers.source import MAX_ITEMS, check_count
from memfold_sync import disk
from memfold_sync.errors import InvalidInput

MAX_BYTES = 1 << 30

# The keys under which other tools' exports hold their rows.
_LISTS = ("memories", "results")
_SEPARATORS = re.compile(r"[\s_-]")
# How JSON starts that spans lines or is a list of rows, as no line of JSON Lines does. A comment may come first.
_DOCUMENT = re.compile(
    r"(?:[^\s{\[].*\n){0,5}\s*+"
    r'(?:[{\[][ \t]*\n|\[\s*\{|\{(?:(?!"text").){0,400}?"(?:memories|results)":\s*\[)'
)
_LINE = re.compile(r".*\n?")
_VALUE_START = re.compile(r"\S")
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

    def required(self, key: str) -> str:
        if not (text := self.text(key)) and not self.has(key):
            raise InvalidInput(f'it has no "{key}"')
        return text

    def word(self, key: str) -> str:
        """A name or an id, which may have been saved as a number."""
        value = self.get(key)
        return str(value) if type(value) in (int, float) else unicodedata.normalize("NFC", self.text(key).strip())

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
        if path.is_dir():
            raise InvalidInput(f"{path} is a folder, and this format is a file. Name the file, or leave out --format.")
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
    except (ValueError, RecursionError):
        found = _values(path, text) if _DOCUMENT.match(text) else _lines(text)
        placed = [(f"{path}:{line}", row) for line, row in itertools.islice(found, MAX_ITEMS + 1)]
        check_count(path, len(placed), "rows")
        return Table(placed)
    if (rows := _rows_in(whole)) is None:
        line = text.count("\n", 0, len(text) - len(text.lstrip())) + 1
        return Table([(f"{path}:{line}", text)])
    return numbered(path, rows, Record(whole if isinstance(whole, dict) else {}))


def numbered(path: Path, rows: Sequence[object], envelope: Record) -> Table:
    check_count(path, len(rows), "rows")
    places = (f"{path}, row {number}" for number in range(1, len(rows) + 1))
    return Table([(at, row if isinstance(row, dict) else None) for at, row in zip(places, rows, strict=True)], envelope)


def _lines(text: str) -> Iterator[tuple[int, object]]:
    """Not `splitlines`, which also cuts at characters that a JSON string may hold."""
    return ((number, line[0].rstrip()) for number, line in enumerate(_LINE.finditer(text), 1) if line[0].strip())


def _values(path: Path, text: str) -> Iterator[tuple[int, object]]:
    """Rows that take several lines each, as jq prints them. Past a mistake, there is no telling where one starts."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"{path} is not valid JSON: {error}. Correct it, or export it again.") from None
        if _rows_in(value) is not None:
            raise InvalidInput(f"{path} goes on after the export at line {line}. Keep one export to a file.")
        yield line, text[start:end]


def _rows_in(value: object) -> list[object] | None:
    envelope = Record(value if isinstance(value, dict) else {})
    lists = (found for found in (value, *map(envelope.get, _LISTS)) if isinstance(found, list))
    return None if envelope.has("text") else next(lists, None)
