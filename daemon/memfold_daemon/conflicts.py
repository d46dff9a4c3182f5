"""Files with two texts that do not merge: listing them, and settling one by picking a side."""

from memfold_daemon import facts, paging
from memfold_proto import api_pb2 as api
from memfold_sync import edits, names
from memfold_sync.errors import InvalidInput, Refused
from memfold_sync.fold.files import File
from memfold_sync.replica import Replica
from memfold_sync.view import View


def list_conflicts(view: View, request: api.ListConflictsRequest) -> api.ListConflictsResponse:
    def render(found: tuple[str, File]) -> api.Conflict:
        store, copy = found
        return api.Conflict(first=facts.fact(view, store, _first(view, copy)), other=facts.fact(view, store, copy))

    rest = sorted((found for found in view.conflicts() if found[1].id > request.page_token), key=lambda c: c[1].id)
    conflicts, token = paging.page(rest, request.page_size, render, lambda found: found[1].id)
    return api.ListConflictsResponse(conflicts=conflicts, next_page_token=token)


def settle(replica: Replica, copy_id: str, keep: str) -> api.StoreChange:
    if keep not in ("first", "other", "both"):
        raise InvalidInput(f"Keep first, other or both, not {keep!r}.")
    view = replica.view
    with replica.lock:
        replica.reconcile_store(facts.find_file(view, copy_id)[0])
        store, copy = facts.find_file(view, copy_id)
        part = copy.parts[0]
        if not part.conflict:
            raise Refused(f"{copy_id} is not a conflict copy. `memfold status` lists the conflicts.")
        operations = edits.remove(view, _first(view, copy).parts if keep == "other" else copy.parts)
        if keep == "both":
            path = names.tagged(part.path, "kept", part.conflict)
            operations += edits.create(view, part.home, path, view.content(copy.digest))[0]
        return api.StoreChange(store=store, label=view.stores.label(store), change=replica.commit("settle", operations))


def _first(view: View, copy: File) -> File:
    return facts.find_file(view, copy.id.partition(".")[0])[1]
