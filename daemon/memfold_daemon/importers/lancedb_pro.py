"""Reads memory-lancedb-pro: an export, a daily backup, or the Lance table itself."""

from datetime import datetime
from pathlib import Path

from memfold_daemon.identity import identity_from
from memfold_daemon.importers import records, rows
from memfold_daemon.importers.records import Record, Table
from memfold_daemon.importers.rows import Row
from memfold_daemon.importers.source import Scope, Source, check_count
from memfold_sync import names
from memfold_sync.batches import Progress
from memfold_sync.errors import InvalidInput

FORMAT = "memory-lancedb-pro"

_TABLE = "memories.lance"
_COLUMNS = ("id", "text", "category", "scope", "importance", "timestamp", "metadata")
# The row from which the tool has LanceDB infer the columns' types.
_SEED = "__schema__"
# Both are cut off without a word.
_EXPORT_LIMIT = 1000
_BACKUP_LIMIT = 10_000


def is_table(path: Path) -> bool:
    return path.is_dir() and (path.suffix == ".lance" or (path / _TABLE).is_dir())


def fits(table: Table, sample: list[Record]) -> bool:
    return table.envelope.has("exportedAt") or any(
        all(map(record.has, ("id", "scope", "timestamp"))) and not record.has("created_at") for record in sample
    )


def read_table(path: Path, now: datetime, progress: Progress) -> Source:
    import lancedb  # It takes seconds, which no other format should pay.

    folder = path if path.suffix == ".lance" else path / _TABLE
    try:
        table = lancedb.connect(folder.parent).open_table(folder.stem)
        check_count(folder, table.count_rows(), "rows")
        columns = [name for name in table.schema.names if name.lower() in _COLUMNS]
        if "text" not in map(str.lower, columns):
            raise InvalidInput(f'{folder} has no "text" column, so it is not a table of {FORMAT}.')
        found = table.search().select(columns).limit(None).to_arrow().to_pylist()
    except (OSError, RuntimeError, ValueError) as error:
        reason = str(error).partition("\n")[0][:300]
        raise InvalidInput(f"Cannot read {folder} as a Lance table: {reason}. Try one of its backups.") from None
    memories = [row for row in found if row.get("id") != _SEED]
    return _collect(records.numbered(folder, memories, Record({})), now, progress)


def read(table: Table, now: datetime, progress: Progress) -> Source:
    source = _collect(table, now, progress)
    count, stated = len(table.rows), table.envelope.get("count")
    if count in (_EXPORT_LIMIT, _BACKUP_LIMIT):
        source.warnings.append(
            f"The file has exactly {count:,} rows, which is where {FORMAT} cuts off "
            f"{'an export' if count == _EXPORT_LIMIT else 'a backup'}, so older memories may be missing. "
            "To get them all, import its database folder, by default ~/.openclaw/memory/lancedb-pro."
        )
    if isinstance(stated, int) and stated != count:
        source.warnings.append(f"The export says that it has {stated:,} rows, but it has {count:,}.")
    return source


def _collect(table: Table, now: datetime, progress: Progress) -> Source:
    unreadable = []

    def convert(record: Record) -> tuple[Scope, Row]:
        try:
            metadata = records.record(record.get("metadata") or {})
        except InvalidInput:
            metadata = Record({})  # As the tool itself does: the row is still a memory.
            unreadable.append(record.word("id"))
        return _scope(record.word("scope")), _row(record, metadata, now)

    source = rows.collect(table, FORMAT, convert, progress)
    if unreadable:
        source.warnings.append(
            f"Rows whose metadata is not a JSON object are taken as live and without a key ({len(unreadable):,} "
            f"here, the first with the id {records.quoted(unreadable[0])})."
        )
    return source


def _scope(name: str) -> Scope:
    if name.lower() in ("", names.GLOBAL):
        return Scope(names.GLOBAL, names.GLOBAL)
    return Scope(name, identity_from("import", FORMAT, name), name.removeprefix("project:") or name)


def _row(record: Record, metadata: Record, now: datetime) -> Row:
    created_at = record.time("timestamp")
    valid_from, invalidated_at = metadata.time("valid_from") or created_at, metadata.time("invalidated_at")
    if invalidated_at and valid_from and invalidated_at < valid_from:
        invalidated_at = None  # The tool ignores it too.
    end = min(filter(None, (invalidated_at, metadata.time("valid_until"))), default=None)
    has_ended = end is not None and end <= now
    # The newer, finer categories have no word for a reflection.
    category = record.word("category").lower()
    return Row(
        _text(record.required("text").strip(), metadata.text("l2_content").strip()),
        created_at,
        category if category == "reflection" else metadata.word("memory_category").lower() or category,
        metadata.word("fact_key"),
        record.word("id"),
        live=not has_ended and metadata.word("state").lower() != "archived",
        invalidated_at=end if has_ended else None,
        superseded_by=metadata.word("superseded_by"),
        details={
            "scope": record.word("scope"),
            "importance": record.word("importance"),
            "valid_from": "" if valid_from == created_at else rows.stamp(valid_from),
            "valid_until": "" if has_ended else rows.stamp(end),
        },
    )


def _text(abstract: str, full: str) -> str:
    """A row's `text` may be only a summary, and the full text need not repeat it."""
    if full in abstract or abstract in full:
        return max(abstract, full, key=len)
    return f"{abstract}\n\n{full}"
