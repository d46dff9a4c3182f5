"""The log as users read it, and undoing what is in it."""

from memfold_daemon import lookup, paging
from memfold_proto import api_pb2 as api
from memfold_proto import changes_pb2 as pb
from memfold_sync import changes, edits, names
from memfold_sync.batches import batched
from memfold_sync.errors import InvalidInput, NotFound, Refused
from memfold_sync.fold.stores import Merge, Stores
from memfold_sync.log import Entry, new_id
from memfold_sync.replica import Replica
from memfold_sync.view import View


def read_log(replica: Replica, request: api.LogRequest) -> api.LogResponse:
    found = replica.log.entries(request.page_token, paging.size(request.page_size) + 1)
    entries, token = paging.page(found, request.page_size, lambda e: log_entry(replica, e), lambda e: e.run)
    return api.LogResponse(entries=entries, next_page_token=token)


def log_entry(replica: Replica, entry: Entry) -> api.LogEntry:
    view = replica.view
    store = view.stores.holder(entry.home)
    message = api.LogEntry(
        change=entry.run,
        kind=entry.kind,
        machine=entry.machine,
        time=paging.timestamp(entry.time_ms),
        store=store,
        files=entry.files,
        caller=entry.caller,
        state="undone" if view.is_undone(replica.log.last_change_in(entry.run)) else "applied",
    )
    if merge := view.stores.merges.get(entry.run):
        message.source, message.target, message.files = merge.source, merge.target, merge.files
        message.summary = f"{lookup.describe(view, merge.source)} into {lookup.describe(view, merge.target)}"
        if not merge.applied:
            message.state = "void"
    elif undone := view.undone_by(replica.log.last_change_in(entry.run)):
        message.summary = f"{replica.log.kind_of(undone)} {replica.log.run_of(undone)}"
    elif store:
        message.summary = lookup.describe(view, store)
    if message.files > 1 or merge:
        message.summary += f", {message.files} file{'' if message.files == 1 else 's'}"
    return message


def undo(replica: Replica, prefix: str) -> api.UndoResponse:
    with replica.lock:
        run = _find(replica, prefix)
        made = [change for change in replica.log.changes_of(run) if not replica.view.is_undone(change.id)]
        if not made:
            raise Refused(f"{run} is undone already.")
        # Hand edits first: they are later edits, and belong to the documents that the files show now.
        for store in {
            replica.view.stores.holder(i) for c in made for op in c.operations for i in changes.identities(op)
        }:
            replica.reconcile_store(store)
        with replica.db.transaction():
            response = _write_undo(replica, run, made)
        replica.catch_up()
        replica.write_catalogs()
        response.undone.CopyFrom(log_entry(replica, replica.log.entry(run)))
        return response


def _find(replica: Replica, prefix: str) -> str:
    found = replica.log.ids_starting(prefix.strip().upper()) if prefix.strip() else []
    if not found:
        raise NotFound(f"No change has the id {prefix!r}. `memfold log` shows the ids.")
    if len(found) > 1:
        raise InvalidInput(f"Several changes' ids start with {prefix!r}. Give more of it.")
    return found[0]


def _write_undo(replica: Replica, run: str, made: list[pb.Change]) -> api.UndoResponse:
    view = replica.view
    operations: list[pb.Operation] = []
    kept = 0
    for change in reversed(made):
        if merge := view.stores.merges.get(change.id):
            _check_merge(view, merge)
        else:
            versions, left = edits.revert(view, change)
            operations += [*versions, *_revert_store_operations(view, change)]
            kept += left
    settles = any(operation.HasField("settle") for change in made for operation in change.operations)
    if not operations and not settles and made[0].id not in view.stores.merges:
        raise Refused(
            f"{run} cannot be undone: its files were changed since. Edit or forget them instead."
            if kept
            else f"{run} ({made[0].kind}) changed nothing that can be undone."
        )
    operations += [pb.Operation(undo=pb.Undo(change=change.id)) for change in made]
    batches = list(batched(operations, len(operations), pb.Operation.ByteSize))
    undo_run = new_id() if len(batches) > 1 else ""
    written = [replica.log.write("undo", batch, undo_run) for batch in batches]
    return api.UndoResponse(change=undo_run or written[0].id, kept_files=kept)


def _check_merge(view: View, merge: Merge) -> None:
    """Undoing a contested merge changes no store, but withdraws it, so that it is not raised any more."""
    if not merge.applied and merge not in view.stores.contests():
        raise Refused(f"{merge.change} is void: another merge came first. `memfold log` shows the one to undo.")


def _revert_store_operations(view: View, change: pb.Change) -> list[pb.Operation]:
    operations = []
    for operation in change.operations:
        if operation.version.purges:
            raise Refused("A purge is permanent.")
        if operation.HasField("undo") and operation.undo.change in view.stores.merges:
            raise Refused("An undone merge is not redone by `undo`. Merge the stores again.")
        if operation.HasField("presence") and change.kind != "provision":
            operations.append(changes.presence(operation.presence.identity, not operation.presence.present))
        elif operation.HasField("label") and change.kind != "import":
            identity = operation.label.identity
            if identity != names.GLOBAL and view.stores.own_label(identity) == operation.label.label:
                operations.append(changes.label(identity, Stores(view.events_before(change)).own_label(identity)))
    return operations
