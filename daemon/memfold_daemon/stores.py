"""Listing, labelling and removing stores."""

from memfold_daemon import lookup, paging
from memfold_proto import api_pb2 as api
from memfold_sync import changes, edits, names
from memfold_sync.errors import InvalidInput
from memfold_sync.replica import Replica
from memfold_sync.view import View


def list_stores(replica: Replica, request: api.ListStoresRequest) -> api.ListStoresResponse:
    view = replica.view
    shown = view.shown_stores()
    handles = lookup.handles(view, shown)

    def render(store: str) -> api.Store:
        live = view.count_facts(store)
        return api.Store(
            name=store,
            label=view.stores.label(store),
            handle=handles[store],
            directory=str(replica.directory(store)),
            merged_identities=sorted(view.stores.held(store)[1:]),
            live_count=live,
            total_count=live + view.count_facts(store, live=False),
            roots=roots(view, store),
        )

    rest = (store for store in shown if store > request.page_token)
    stores, token = paging.page(rest, request.page_size, render, str)
    return api.ListStoresResponse(stores=stores, next_page_token=token)


def roots(view: View, store: str) -> list[api.Root]:
    return [
        api.Root(machine=root.machine, path=root.path, remote=root.remote, root_commit=root.root_commit)
        for root in view.stores.roots(store)
    ]


def label(replica: Replica, store: str, text: str) -> api.StoreChange:
    if store == names.GLOBAL:
        raise InvalidInput("The global store cannot be labelled.")
    change = replica.log.write("label", [changes.label(store, lookup.checked_label(text))])
    return api.StoreChange(store=store, label=replica.view.stores.label(store), change=change.id)


def remove(replica: Replica, store: str) -> api.StoreChange:
    """The caller holds the replica's lock."""
    if store == names.GLOBAL:
        raise InvalidInput("The global store cannot be removed. Forget its facts one by one.")
    view = replica.view
    replica.reconcile_store(store)
    operations = [changes.presence(identity, False) for identity in view.stores.held(store)]
    operations += edits.remove(view, [part for file in view.files(store) for part in file.parts])
    return api.StoreChange(store=store, label=view.stores.label(store), change=replica.commit("remove", operations))
