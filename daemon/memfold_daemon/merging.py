"""Merging one store into another. It is one small change; the fold and the directories do the rest."""

from memfold_daemon import lookup
from memfold_proto import api_pb2 as api
from memfold_proto import changes_pb2 as pb
from memfold_sync import names
from memfold_sync.batches import Progress
from memfold_sync.errors import InvalidInput
from memfold_sync.replica import Replica
from memfold_sync.view import View

_MAX_RENAMED_LISTED = 1000


def operation(view: View, source: str, target: str) -> pb.Operation:
    held = view.stores.held(source)
    return pb.Operation(merge=pb.Merge(source=source, target=target, held=held, files=view.count_files(source)))


def merge(replica: Replica, request: api.MergeRequest, progress: Progress) -> api.MergeResponse:
    view = replica.view
    with replica.lock:
        source, target = _pair(view, request)
        if not request.dry_run:
            for store in source, target:
                replica.reconcile_store(store, progress)
            # That may have read the sync area, and with it someone else's merge.
            source, target = _pair(view, api.MergeRequest(source=source, target=target))
        response = _preview(view, source, target)
        response.dry_run = request.dry_run
        if not request.dry_run:
            response.change = replica.commit("merge", [operation(view, source, target)], progress)
            replica.write_catalogs()
    return response


def _pair(view: View, request: api.MergeRequest) -> tuple[str, str]:
    source, target = lookup.find_store(view, request.source), lookup.find_store(view, request.target)
    if names.GLOBAL in (source, target):
        raise InvalidInput("The global store cannot be merged. Name two project stores.")
    if source == target:
        raise InvalidInput(f"Source and target are the same store, {lookup.describe(view, source)}.")
    return source, target


def _preview(view: View, source: str, target: str) -> api.MergeResponse:
    stores = view.stores
    arriving, staying = stores.held(source), stores.held(target)
    label = stores.label(target, source)
    labelled = any(map(stores.own_label, staying))
    response = api.MergeResponse(
        source=source,
        target=target,
        label=label,
        merged_files=view.count_files(source),
        label_moved=label != stores.label(target) or (not labelled and any(map(stores.own_label, arriving))),
        root_moved=bool(stores.roots(source)) and not stores.roots(target),
        aliases=sorted(arriving + staying[1:]),
    )
    shared = view.slots_shown(source) & view.slots_shown(target)
    paths_before = {file.path for store in (source, target) for file in view.files(store, shared)}
    for file in view.fold(staying + arriving, shared)[0]:
        from_source = [part.home in arriving for part in file.parts]
        if any(from_source) and not all(from_source):
            joined = file.digest not in {part.digest for part in file.parts}
            response.joined_files += joined
            response.identical_files += not joined
        elif file.path not in paths_before and len(response.renamed_files) < _MAX_RENAMED_LISTED:
            response.renamed_files.append(file.path)
    return response
