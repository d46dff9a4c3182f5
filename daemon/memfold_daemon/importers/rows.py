"""Turns other tools' rows into facts' files. The same row always gets the same name, so importing is idempotent."""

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
# What is left of the frontmatter's limit once YAML has escaped every character.
_MAX_DETAILS = markdown.MAX_FRONTMATTER // 12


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
    # More frontmatter. It has no part in the name, so it may change in the source without making a new fact.
    details: Mapping[str, str] = field(default_factory=dict)


def collect(
    table: Table, tool: str, convert: Callable[[Record], tuple[Scope, Row | Item]], progress: Progress
) -> Source:
    """`convert` raises InvalidInput for a row that cannot be taken, with a reason that goes on from "it"."""
    source = Source(total=len(table.rows))
    projects: dict[Scope, list[Item]] = defaultdict(list)
    seen: Counter[tuple[Scope, str]] = Counter()
    repeats = 0
    for number, (place, raw) in enumerate(table.rows):
        if number % _PROGRESS_EVERY == 0:
            progress("Reading", number, source.total)
        try:
            scope, found = convert(records.record(raw))
            "".join(scope).encode()
            if isinstance(found, Row):
                essence = _essence(found)
                # Only an id can say that two equal rows are one. Without it, reconciling them is `consolidate`'s job.
                repeat = 0 if found.source_id else seen[scope, essence]
                found = _item(found, tool, names.digest(f"{essence} {repeat}".encode()))
                seen[scope, essence] += 1
                repeats += bool(repeat)
            projects[scope].append(found)
        except InvalidInput as error:
            reason = str(error)
            source.leave_out(place, reason[0].lower() + reason[1:])
        except UnicodeError:
            source.leave_out(place, "it is not valid UTF-8. Save the file as UTF-8")
    source.projects.update(projects)
    if repeats:
        source.warnings.append(
            f"Rows that repeat an earlier one exactly are kept as facts of their own ({repeats:,} here). "
            "`memfold consolidate` merges them."
        )
    return source


def stamp(time: datetime | None) -> str:
    return markdown.format_time(time) if time else ""


def _essence(row: Row) -> str:
    parts = row.source_id, stamp(row.created_at), row.category, row.key, row.text.strip()
    return names.digest("\0".join(parts).encode())


def _item(row: Row, tool: str, digest: str) -> Item:
    facts.check_text(row.text, row.category, row.key)
    details = {"superseded_by": row.superseded_by, "source_id": row.source_id, **row.details}
    if sum(map(len, details.values())) > _MAX_DETAILS:
        raise InvalidInput(f"its fields beside the text are longer than the limit of {_MAX_DETAILS:,} characters")
    fields = {
        "created_at": stamp(row.created_at),
        "category": row.category,
        "key": row.key,
        "imported_from": tool,
        "invalidated_at": stamp(row.invalidated_at),
    }
    time = row.created_at
    name = f"{time.year:04}{time:%m%d-%H%M%S}{time.microsecond // 1000:03}-{digest[:16]}" if time else digest[:16]
    folder = names.KNOWLEDGE if row.live else names.SUPERSEDED
    return Item(f"{folder}{name}.md", markdown.render(row.text, fields | details), from_row=True)
