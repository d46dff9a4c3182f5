"""What the user decides: a contradiction's outcome, and listing or reopening the pairs that are settled."""

import itertools

from memfold_daemon import facts, paging
from memfold_daemon.consolidation import applying
from memfold_daemon.consolidation.members import pair_key
from memfold_proto import api_pb2 as api
from memfold_proto import changes_pb2 as pb
from memfold_sync import names, settled
from memfold_sync.errors import InvalidInput, Refused
from memfold_sync.replica import Replica
from memfold_sync.view import View

_MAX_FACTS = 50


def settle_contradiction(replica: Replica, request: api.SettleContradictionRequest) -> api.StoreChange:
    view, ids = replica.view, [*request.keep, *request.drop]
    if not request.keep or not 2 <= len(ids) <= _MAX_FACTS:
        raise InvalidInput(f"Name 2 to {_MAX_FACTS} facts, and keep at least one.")
    with replica.lock:
        replica.reconcile_store(facts.find_file(view, ids[0])[0])
        stores, files = zip(*(facts.find_file(view, fact_id) for fact_id in ids), strict=True)
        if len(set(stores)) > 1 or len({file.id for file in files}) < len(files):
            raise InvalidInput("Name different facts of one store.")
        for file in files:
            if not file.live or not names.is_fact(file.path) or names.is_memory_index(file.path):
                raise Refused(f"{file.id} ({file.path}) is not a live fact.")
        kept, dropped = files[: len(request.keep)], files[len(request.keep) :]
        operations = applying.absorb(replica, kept[0], "", dropped) if dropped else []
        if len(kept) > 1:
            operations.append(applying.settle(stores[0], settled.USER, itertools.combinations(kept, 2)))
        change = replica.commit("settle", operations)
    return api.StoreChange(store=stores[0], label=view.stores.label(stores[0]), change=change)


def list_settled(view: View, store: str, request: api.ListSettledRequest) -> api.ListSettledResponse:
    """Only those that still hold: both facts are live, and as they were."""

    def token(pair: settled.Pair) -> str:
        return f"{pair.a} {pair.b} {pair.judge}"

    def render(pair: settled.Pair) -> api.Settled:
        return api.Settled(members=pair[:2], judge=pair.judge, time=paging.timestamp(pair.time_ms))

    files = {file.id: file for file in view.facts(store)}
    rest = (pair for pair in sorted(view.settled.pairs(view.stores.held(store))) if token(pair) > request.page_token)
    holding = (
        p for p in rest if p.a in files and p.b in files and pair_key(files[p.a], files[p.b])[2] == p.fingerprint
    )
    found, next_token = paging.page(holding, request.page_size, render, token)
    return api.ListSettledResponse(settled=found, next_page_token=next_token)


def reset(replica: Replica, store: str) -> api.StoreChange:
    operations = [pb.Operation(reopen=pb.Reopen(identity=identity)) for identity in replica.view.stores.held(store)]
    change = replica.log.write("reopen", operations).id
    return api.StoreChange(store=store, label=replica.view.stores.label(store), change=change)
