"""Reads what mem0's `get_all()` returns, saved as JSON."""

import json
from datetime import datetime

from memfold_daemon.identity import identity_from
from memfold_daemon.importers import rows
from memfold_daemon.importers.records import Record, Table
from memfold_daemon.importers.rows import Row
from memfold_daemon.importers.source import Scope, Source
from memfold_sync.batches import Progress

FORMAT = "mem0"

# A `run_id` is one conversation, not a project, so it does not get a store.
_OWNERS = ("user", "agent", "app")
# How many rows `get_all()` returns unless it is asked for more, in newer and older releases.
_DEFAULT_LIMITS = (20, 100)


def fits(table: Table, sample: list[Record]) -> bool:
    if not sample:
        return table.envelope.has("results")
    return any(record.has("memory") for record in sample) and not any(record.has("text") for record in sample)


def read(table: Table, now: datetime, progress: Progress) -> Source:
    source = rows.collect(table, FORMAT, lambda record: (_scope(record), _row(record, now)), progress)
    if table.envelope.get("next"):
        source.warnings.append("The file is one page of several. Save and import the other pages too.")
    elif len(table.rows) in _DEFAULT_LIMITS:
        source.warnings.append(
            f"The file has exactly {len(table.rows)} rows, which is where get_all() stops by default, so memories "
            "may be missing. Call it with a larger top_k (limit, in older releases), and import again."
        )
    if table.envelope.get("relations"):
        source.warnings.append('The graph in "relations" was left out.')
    return source


def _scope(record: Record) -> Scope:
    owners = {kind: owner for kind in _OWNERS if (owner := record.word(f"{kind}_id"))}
    name = "/".join(f"{kind}:{owner}" for kind, owner in owners.items())
    return Scope(name, identity_from("import", FORMAT, name), "/".join(owners.values())) if owners else Scope()


def _row(record: Record, now: datetime) -> Row:
    given, listed = record.get("metadata"), record.get("categories")
    metadata = given if isinstance(given, dict) else {}
    categories = [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []
    # Metadata is the application's own, so a "type" there can be anything.
    named = (Record(metadata).get("category"), Record(metadata).get("type"), *categories)
    expiry = record.time("expiration_date")
    # It is a day, and the memory holds through that day.
    expired = expiry is not None and expiry.date() < now.date()
    return Row(
        record.required("memory"),
        record.time("created_at"),
        next((name.strip() for name in named if isinstance(name, str)), ""),
        source_id=record.word("id"),
        live=not expired,
        invalidated_at=expiry if expired else None,
        details={
            "updated_at": rows.stamp(record.time("updated_at")),
            "valid_until": "" if expired else rows.stamp(expiry),
            "categories": ", ".join(categories) if len(categories) > 1 else "",
            **{key: record.word(key) for key in ("user_id", "agent_id", "app_id", "run_id", "actor_id", "role")},
            "source_metadata": json.dumps(given, ensure_ascii=False) if given else "",
        },
    )
