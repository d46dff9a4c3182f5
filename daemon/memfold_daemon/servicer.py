"""The gRPC methods. Each only translates and delegates."""

import os
from collections.abc import Callable, Iterator

from memfold_daemon import activity, conflicts, doctor, exporting, facts, merging, paging, purging, status, stores
from memfold_daemon.calls import chunked, streaming, unary
from memfold_daemon.consolidation import settling
from memfold_daemon.engine import NO_MODEL
from memfold_daemon.machine import Machine
from memfold_daemon.scan import scanning
from memfold_proto import api_pb2 as api
from memfold_proto.api_pb2_grpc import MemfoldServicer
from memfold_sync.batches import Progress, no_progress


def _clusters_ahead(response: api.ConsolidateResponse) -> Iterator[api.ConsolidateEvent]:
    """A large plan would not fit into one message."""
    for chunk in paging.chunks(response.clusters):
        yield api.ConsolidateEvent(clusters=api.Clusters(clusters=chunk))
    del response.clusters[:]


class Servicer(MemfoldServicer):
    def __init__(self, machine: Machine, stop: Callable[[], None]) -> None:
        self._machine, self._replica, self._stop = machine, machine.replica, stop

    @unary
    def Init(self, request: api.InitRequest) -> api.StatusResponse:
        self._machine.settings.initialize(request.sync_dir, request.sync_git)
        self._machine.carrier.sync(False, no_progress)
        return self._machine.status()

    @unary
    def Status(self, request: api.StatusRequest) -> api.StatusResponse:
        return self._machine.status()

    @unary
    def Stop(self, request: api.StopRequest) -> api.StopResponse:
        self._stop()
        return api.StopResponse(pid=os.getpid())

    @streaming(api.SyncEvent)
    def Sync(self, request: api.SyncRequest, progress: Progress) -> api.SyncResponse:
        self._machine.follow_settings()
        self._machine.claude.discover()
        received, published = self._machine.carrier.sync(request.repair, progress)
        self._machine.search.refresh(progress)
        return api.SyncResponse(
            received=received,
            published=published,
            sync_state=self._machine.carrier.state(),
            problems=self._machine.problems(),
        )

    @streaming(api.DoctorEvent)
    def Doctor(self, request: api.DoctorRequest, progress: Progress) -> api.DoctorResponse:
        return doctor.examine(self._machine, progress)

    @unary
    def Listen(self, request: api.ListenRequest) -> api.Grants:
        self._machine.listener.change(self._machine.settings, request.address)
        return self._machine.listener.grants()

    @unary
    def Grant(self, request: api.GrantRequest) -> api.Credential:
        self._machine.follow_settings()
        return self._machine.listener.grant(request.name)

    @unary
    def Revoke(self, request: api.GrantRequest) -> api.Grants:
        self._machine.listener.authority.revoke(request.name)
        return self._machine.listener.grants()

    @unary
    def ListGrants(self, request: api.ListGrantsRequest) -> api.Grants:
        return self._machine.listener.grants()

    @unary
    def Resolve(self, request: api.ResolveRequest) -> api.ResolveResponse:
        with self._replica.lock:
            identity = self._machine.home_to_write(request.store)
            self._replica.catch_up()
            store = self._replica.view.stores.holder(identity)
        label, directory = self._replica.view.stores.label(store), str(self._replica.directory(store))
        return api.ResolveResponse(store=store, directory=directory, label=label, identity=identity)

    @unary
    def ListStores(self, request: api.ListStoresRequest) -> api.ListStoresResponse:
        return stores.list_stores(self._replica, request)

    @unary
    def LabelStore(self, request: api.LabelStoreRequest) -> api.StoreChange:
        return stores.label(self._replica, self._machine.existing_store(request.store), request.label)

    @unary
    def RemoveStore(self, request: api.RemoveStoreRequest) -> api.StoreChange:
        with self._replica.lock:
            return stores.remove(self._replica, self._machine.existing_store(request.store))

    @unary
    def Heal(self, request: api.HealRequest) -> api.HealResponse:
        adopted = map(self._replica.log.entry, self._machine.identities.boot_pass())
        return api.HealResponse(
            adopted=[activity.log_entry(self._replica, entry) for entry in adopted],
            problems=status.problem_messages(self._machine.identities.problems),
        )

    @unary
    def Remember(self, request: api.RememberRequest) -> api.Written:
        facts.check_text(request.text, request.category, request.key)
        return facts.remember(self._replica, self._machine.home_to_write(request.store), request)

    @unary
    def Journal(self, request: api.JournalRequest) -> api.Written:
        facts.check_text(request.text)
        return facts.journal(
            self._replica, self._machine.home_to_write(request.store), request.text, request.request_id
        )

    @unary
    def Forget(self, request: api.FactRequest) -> api.Written:
        return facts.forget(self._replica, request.id)

    @unary
    def Purge(self, request: api.PurgeRequest) -> api.PurgeResponse:
        return purging.purge(self._replica, request)

    @unary
    def ListFacts(self, request: api.ListFactsRequest) -> api.ListFactsResponse:
        return self._machine.read(request.store, lambda store: facts.list_facts(self._replica.view, store, request))

    @unary
    def Recall(self, request: api.RecallRequest) -> api.RecallResponse:
        return self._machine.read(request.store, lambda store: self._machine.search.recall(store, request))

    @unary
    def ListConflicts(self, request: api.ListConflictsRequest) -> api.ListConflictsResponse:
        return conflicts.list_conflicts(self._replica.view, request)

    @unary
    def SettleConflict(self, request: api.SettleConflictRequest) -> api.StoreChange:
        return conflicts.settle(self._replica, request.id, request.keep)

    @unary
    def ShowFact(self, request: api.FactRequest) -> api.Fact:
        return facts.show(self._replica.view, request.id)

    @unary
    def History(self, request: api.HistoryRequest) -> api.HistoryResponse:
        return facts.history(self._replica, request)

    @unary
    def LinkClaude(self, request: api.LinkClaudeRequest) -> api.LinkClaudeResponse:
        return self._machine.claude.link(request)

    @unary
    def UnlinkClaude(self, request: api.UnlinkClaudeRequest) -> api.LinkClaudeResponse:
        return self._machine.claude.unlink()

    @unary
    def Brief(self, request: api.BriefRequest) -> api.BriefResponse:
        return self._machine.claude.brief(request)

    @streaming(api.ImportEvent)
    def Import(self, request: api.ImportRequest, progress: Progress) -> api.ImportResponse:
        from memfold_daemon.importers import importing  # Its parsers would add a fifth to the daemon's start.

        return importing.run(self._machine, request, progress)

    @chunked
    def Export(self, request: api.ExportRequest) -> Iterator[api.ExportChunk]:
        view = self._replica.view
        return exporting.chunks(
            view, view.shown_stores() if request.all_stores else [self._machine.existing_store(request.store)]
        )

    @streaming(api.MergeScanEvent)
    def MergeScan(self, request: api.MergeScanRequest, progress: Progress) -> api.MergeScanResponse:
        return scanning.scan(self._replica, self._machine.engine(), list(request.explain), progress)

    @streaming(api.MergeEvent)
    def Merge(self, request: api.MergeRequest, progress: Progress) -> api.MergeResponse:
        engine = self._machine.settings.current().engine
        response = merging.merge(self._replica, request, progress)
        if request.no_organize or not engine or request.dry_run:
            response.reorg_status = "skipped" if request.no_organize or engine else NO_MODEL
            return response
        try:
            [change] = self._replica.log.changes_of(response.change)
            response.reorg_status = self._machine.runs.organize(
                response.target, change.operations[0].merge.held, progress
            )
        except Exception as error:  # The merge stands whatever happens here.
            response.reorg_status = f"error: {error}"
        return response

    @streaming(api.ConsolidateEvent, ahead=_clusters_ahead)
    def Consolidate(self, request: api.ConsolidateRequest, progress: Progress) -> api.ConsolidateResponse:
        store = "" if request.plan else self._machine.store_to_read(request.store)
        return self._machine.runs.consolidate(store, request, progress)

    @unary
    def SettleContradiction(self, request: api.SettleContradictionRequest) -> api.StoreChange:
        return settling.settle_contradiction(self._replica, request)

    @unary
    def ListSettled(self, request: api.ListSettledRequest) -> api.ListSettledResponse:
        return settling.list_settled(self._replica.view, self._machine.store_to_read(request.store), request)

    @unary
    def ResetSettled(self, request: api.ResetSettledRequest) -> api.StoreChange:
        return settling.reset(self._replica, self._machine.existing_store(request.store))

    @unary
    def Log(self, request: api.LogRequest) -> api.LogResponse:
        return activity.read_log(self._replica, request)

    @unary
    def Undo(self, request: api.UndoRequest) -> api.UndoResponse:
        return activity.undo(self._replica, request.change)
