"""Writes what an importer has read into its stores, as one run of changes. It overwrites nothing."""

import itertools
from collections.abc import Iterator, Sequence

from memfold_daemon import lookup
from memfold_daemon.importers.source import Item, Source
from memfold_daemon.importers.targets import Target
from memfold_proto import api_pb2 as api
from memfold_proto import changes_pb2 as pb
from memfold_sync import changes, edits, names
from memfold_sync.batches import Progress, batched
from memfold_sync.fold.documents import LIVE_STATES, Document, strongest
from memfold_sync.log import new_id
from memfold_sync.replica import Replica
from memfold_sync.view import View

# So many still fit into the message size that gRPC clients accept by default.
MAX_PROBLEMS = 5000
_BATCH = 2000


def load(
    replica: Replica, source: Source, targets: Sequence[Target], dry_run: bool, progress: Progress
) -> api.ImportResponse:
    view, run = replica.view, new_id()
    response = api.ImportResponse(dry_run=dry_run)
    for target in targets:
        store = view.stores.holder(target.home)
        is_new, before = not view.shows(store), response.imported
        namesakes = _namesakes(view, target.label) if is_new else []
        if not (is_new or dry_run):
            replica.reconcile(store)
        for batch in batched(target.items, _BATCH, lambda item: len(item.content)):
            progress("Importing", response.imported + response.unchanged, source.total)
            with replica.db.transaction():
                news = list(filter(None, _new_versions(view, target.home, batch)))
                if news and not dry_run:
                    operations = itertools.chain.from_iterable(news)
                    replica.log.write("import", [*_opening(view, target), *operations], run)
                    response.change = run
            response.imported += len(news)
            response.unchanged += len(batch) - len(news)
        store = view.stores.holder(target.home)
        entry = response.stores.add(scope=target.scope, imported=response.imported - before)
        if view.shows(store):
            entry.store, entry.label = store, view.stores.label(store)
        elif entry.imported:
            entry.label = view.stores.label(store) or target.label
        if namesakes and entry.imported:
            source.warnings.append(
                f"{lookup.describe(view, namesakes[0])} has the same label as the new store. "
                "If they are one project, join them with `memfold merge`."
            )
    if not dry_run:
        replica.catch_up(progress)
        replica.write_catalogs()
    _summarize(response, source)
    return response


def _namesakes(view: View, label: str) -> list[str]:
    wanted = names.folded(label)
    return [store for store in view.shown_stores() if names.folded(view.stores.label(store)) == wanted] if label else []


def _opening(view: View, target: Target) -> list[pb.Operation]:
    """A store is made with its first file, so an import that brings nothing leaves no empty store."""
    store = view.stores.holder(target.home)
    if view.shows(store):
        return []
    unnamed = target.label and not view.stores.label(store)
    return [changes.presence(target.home, True), *([changes.label(target.home, target.label)] if unnamed else [])]


def _summarize(response: api.ImportResponse, source: Source) -> None:
    if response.stores:
        response.store, response.label = response.stores[0].store, response.stores[0].label
    response.ignored = source.ignored
    response.warnings.extend(warning.encode(errors="backslashreplace").decode() for warning in source.warnings)
    for problem in source.problems[:MAX_PROBLEMS]:
        response.problems.add(kind=problem.kind, message=problem.message, path=problem.path)
    if (more := len(source.problems) - MAX_PROBLEMS) > 0:
        response.problems.add(kind="more", message=f"And {more:,} more. Correct these, and import again to see them.")


def _new_versions(view: View, home: str, items: Sequence[Item]) -> Iterator[list[pb.Operation]]:
    """Leaves out what the store has or had, unless it was removed. Another text at a taken path shows beside it."""
    store = view.stores.holder(home)
    documents = view.documents(view.stores.held(store), (item.path for item in items))
    taken = {document.first.path for document in documents}
    present = [document for document in documents if strongest(document.heads).state != pb.REMOVED]
    slots = {names.slot(document.first.path): document for document in present}
    known = {(names.slot(v.path), v.digest) for document in present for v in document.versions.values()}
    # A joined journal or a merged edit is in an export, although no single version has its text.
    known |= {(names.slot(file.path), file.digest) for file in view.files(store, slots)}
    for path, content, from_row in items:
        slot = names.slot(path)
        if (slot, names.digest(content)) in known and not from_row:
            continue
        if from_row and slot in slots:
            yield _invalidation(slots[slot], content) if path.startswith(names.SUPERSEDED) else []
        elif path in taken:
            yield edits.create(view, home, path, content)[0]
        else:
            yield [changes.version(home, path, [], pb.LIVE, content)]


def _invalidation(document: Document, content: bytes) -> list[pb.Operation]:
    """The source has invalidated a row since it was imported. The fact follows, unless it was edited here."""
    first, (head, *others) = document.first, document.heads
    is_untouched = not others and head.state in LIVE_STATES and head.digest == first.digest
    if not is_untouched or first.path.startswith(names.SUPERSEDED):
        return []
    return [changes.version(first.home, first.path, [head.id], pb.FORGOTTEN, content)]
