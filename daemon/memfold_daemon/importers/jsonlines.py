"""Reads JSON Lines: a fact on each line, or a whole file on each as `memfold export` writes them."""

import base64
from collections import Counter

from memfold_daemon.importers import records, rows
from memfold_daemon.importers.records import Record, Table
from memfold_daemon.importers.rows import Row
from memfold_daemon.importers.source import Item, Scope, Source
from memfold_sync import changes, markdown, names
from memfold_sync.batches import Progress
from memfold_sync.errors import InvalidInput

FORMAT = "jsonl"

_FIELDS = "text created_at category key id live invalidated_at superseded_by"
_EXPORTED_FIELDS = "path store label content content_base64"
_KNOWN = set(map(records.plain_key, f"{_FIELDS} {_EXPORTED_FIELDS}".split()))
_MAX_NAMED = 8


def read(table: Table, progress: Progress) -> Source:
    keys: Counter[str] = Counter()

    def convert(record: Record) -> tuple[Scope, Row | Item]:
        is_file = bool(record.get("path")) and (record.has("content") or record.has("content_base64"))
        found = _file(record) if is_file else _row(record)
        keys.update(record.fields.keys())
        return _scope(record), found

    source = rows.collect(table, FORMAT, convert, progress)
    if not table.rows:
        source.warnings.append("The file holds no rows.")
    if unknown := [key for key, _ in keys.most_common() if records.plain_key(key) not in _KNOWN]:
        source.warnings.append(
            f"These fields were left out: {', '.join(map(records.quoted, unknown[:_MAX_NAMED]))}. "
            "A line can have text, created_at, category and key."
        )
    return source


def _scope(record: Record) -> Scope:
    """Only an export of all stores names them."""
    store = record.get("store")
    if isinstance(store, str) and names.is_store(store):
        return Scope(store, store, record.word("label"))
    return Scope()


def _row(record: Record) -> Row:
    live, invalidated_at = record.get("live"), record.time("invalidated_at")
    if live not in (None, True, False):
        raise InvalidInput(f'its "live" is {records.quoted(live)}, not true or false')
    return Row(
        record.required("text"),
        record.time("created_at"),
        record.word("category"),
        record.word("key"),
        record.word("id"),
        live=not invalidated_at if live is None else bool(live),
        invalidated_at=invalidated_at,
        superseded_by=record.word("superseded_by"),
    )


def _file(record: Record) -> Item:
    path, encoded = record.text("path"), record.text("content_base64")
    if fault := names.path_fault(path):
        raise InvalidInput(fault)
    content = record.text("content").encode()
    try:
        content = content or base64.b64decode(encoded, validate=True)
    except ValueError:
        raise InvalidInput('its "content_base64" is not Base64') from None
    if len(content) > changes.MAX_FILE_BYTES:
        raise InvalidInput(f"it is larger than the limit of {changes.MAX_FILE_BYTES >> 20} MiB")
    # Someone has edited the export. Taking the file as it was would drop that edit without a word.
    if names.is_markdown(path) and record.has("text") and record.text("text") != markdown.parse(content).text:
        raise InvalidInput('its "text" is not the text of its "content". Make them agree, or delete one of them')
    return Item(path, content)
