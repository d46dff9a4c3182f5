"""Turns other tools' rows into facts' files. The same row always gets the same name, so importing is idempotent."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from memfold_daemon import facts
from memfold_daemon.importers import records
from memfold_daemon.importers.records import Record, Table
from memfold_daemon.importers.source import Item, Scope, Source
from memfold_sync import markdown, names
from memfold_sync.batches import Progress
from memfold_sync.errors import InvalidInput

_PROGRESS_EVERY = 2000


@dataclass(frozen=True)
class Row:
    text: str
    created_at: datetime | None = None
    category: str = ""
    key: str = ""
    source_id: str = ""
    live: bool = True
    invalidated_at: datetime | None = None
    superseded_by: str = ""
    # For a source that has no ids and keeps changing the other fields.
    known_by_text: bool = False
    # More frontmatter. It has no part in the name, so it may change in the source without making a new fact.
    details: Mapping[str, str] = field(default_factory=dict)


def collect(
    table: Table, tool: str, convert: Callable[[Record], tuple[Scope, Row | Item]], progress: Progress
) -> Source:
    """`convert` raises InvalidInput for a row that cannot be taken, with a reason that goes on from "it"."""
    source = Source(total=len(table.rows))
    projects: dict[Scope, dict[object, Item]] = defaultdict(dict)
    seen: Counter[tuple[Scope, str]] = Counter()
    repeats = 0
    for number, (place, raw) in enumerate(table.rows):
        if number % _PROGRESS_EVERY == 0:
            progress("Reading", number, source.total)
        try:
            scope, found = convert(records.record(raw))
            "".join(scope).encode()  # A name that is not UTF-8 must fail here, with its row.
            if isinstance(found, Row):
                essence = _essence(found)
                # Only an id can say that two equal rows are one. Without it, reconciling them is `consolidate`'s job.
                repeat = 0 if found.source_id or found.known_by_text else seen[scope, essence]
                found = _item(found, tool, names.digest(f"{essence} {repeat}".encode()))
                seen[scope, essence] += 1
                repeats += bool(repeat)
            # Backups that were joined hold a row several times, and one that was ever invalidated stays so.
            key = names.slot(found.path) if found.from_row else found
            if key not in projects[scope] or found.path.startswith(names.SUPERSEDED):
                projects[scope][key] = found
        except InvalidInput as error:
            reason = str(error)
            source.leave_out(place, reason[0].lower() + reason[1:])
        except UnicodeError:
            source.leave_out(place, "it is not valid UTF-8. Save the file as UTF-8")
    source.projects = {scope: items.values() for scope, items in projects.items()}
    if repeats:
        source.warnings.append(
            f"Rows that repeat an earlier one are kept as facts of their own ({repeats:,} here). "
            "`memfold consolidate` merges them."
        )
    return source


def stamp(time: datetime | None) -> str:
    return markdown.format_time(time) if time else ""


def _essence(row: Row) -> str:
    parts = () if row.known_by_text else (row.source_id, stamp(row.created_at), row.category, row.key)
    # Saving a file again may change its spacing or Unicode form, and that makes no new fact.
    return names.digest(unicodedata.normalize("NFC", "\0".join([*parts, " ".join(row.text.split())])).encode())


def _item(row: Row, tool: str, digest: str) -> Item:
    facts.check_text(row.text, row.category, row.key)
    fields = {
        "created_at": stamp(row.created_at),
        "category": row.category,
        "key": row.key,
        "invalidated_at": stamp(row.invalidated_at),
        "superseded_by": row.superseded_by,
        "imported_from": tool,
        "source_id": row.source_id,
    }
    # In a text of several lines, the first one's indentation may matter.
    content = markdown.render(row.text if "\n" in row.text else row.text.strip(), {**fields, **row.details})
    # Frontmatter past its limit would be read as text.
    if len(content) - len(row.text.rstrip().encode()) > markdown.MAX_FRONTMATTER:
        raise InvalidInput(f"its fields are larger than the limit of {markdown.MAX_FRONTMATTER >> 10} KiB")
    time = None if row.known_by_text else row.created_at
    name = f"{time.year:04}{time:%m%d-%H%M%S}{time.microsecond // 1000:03}-{digest[:16]}" if time else digest[:16]
    return Item(f"{names.KNOWLEDGE if row.live else names.SUPERSEDED}{name}.md", content, from_row=True)
