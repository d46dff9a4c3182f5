"""Writes what an importer has read into a store, as one run of changes. It overwrites nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from memfold_daemon.status import problem_messages
from memfold_proto import api_pb2 as api
from memfold_proto import changes_pb2 as pb
from memfold_sync import changes, edits, names
from memfold_sync.batches import Progress, batched
from memfold_sync.errors import Problem
from memfold_sync.fold.documents import strongest
from memfold_sync.log import new_id
from memfold_sync.replica import Replica

MAX_ITEMS = 500_000
_BATCH = 2000


class Item(NamedTuple):
    path: str
    content: bytes


@dataclass
class Source:
    """`ignored` and `problems` fill as `items` is read."""

    total: int
    items: Iterable[Item] = ()
    ignored: int = 0
    problems: list[Problem] = field(default_factory=list)


def load(replica: Replica, source: Source, home: str, label: str, progress: Progress) -> api.ImportResponse:
    """With a `label`, `home` is a new identity, and its store is created with the first file."""
    view, run = replica.view, new_id()
    opening = [changes.presence(home, True), changes.label(home, label)] if label else []
    response = api.ImportResponse()
    if not label:
        replica.reconcile(view.stores.holder(home))
    for batch in batched(source.items, _BATCH, lambda item: len(item.content)):
        progress("Importing", response.imported + response.unchanged, source.total)
        with replica.db.transaction():
            operations = _new_versions(replica, home, batch)
            if operations:
                replica.log.write("import", [*opening, *operations], run)
                opening, response.change = [], run
        response.imported += len(operations)
        response.unchanged += len(batch) - len(operations)
    replica.catch_up(progress)
    replica.write_catalogs()
    if not opening:
        response.store = view.stores.holder(home)
        response.label = view.stores.label(response.store)
    response.ignored = source.ignored
    response.problems.extend(problem_messages(source.problems))
    return response


def _new_versions(replica: Replica, home: str, items: Sequence[Item]) -> list[pb.Operation]:
    """Leaves out what the store has or had, unless it was removed. Another text at a taken path shows beside it."""
    view = replica.view
    documents = view.documents(view.stores.held(view.stores.holder(home)), (item.path for item in items))
    taken = {document.first.path for document in documents}
    known = {
        (names.slot(version.path), version.digest)
        for document in documents
        if strongest(document.heads).state != pb.REMOVED
        for version in document.versions.values()
    }
    return [
        edits.create(view, home, path, content)[0][0]
        if path in taken
        else changes.version(home, path, [], pb.LIVE, content)
        for path, content in items
        if not known or (names.slot(path), names.digest(content)) not in known
    ]
