"""A typed Python client. Each method is one call, and returns the response message of proto/api.proto."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeVar
from urllib.parse import quote

import grpc
from google.protobuf.message import Message

from memfold_client import launch
from memfold_client.errors import MemfoldError
from memfold_client.home import Home
from memfold_proto import api_pb2 as api
from memfold_proto.api_pb2_grpc import MemfoldStub

Request = TypeVar("Request")
Response = TypeVar("Response")
M = TypeVar("M", bound=Message)

# A store's name, label or unique prefix; a directory, for the store of the checkout there; or None for the
# store of the working directory.
Store = str | os.PathLike[str] | None
OnProgress = Callable[[api.Progress], None] | None

# For calls that do not stream. They may have to wait for a large merge or import.
DEADLINE_SECONDS = 600


def reference(store: Store) -> api.StoreRef:
    if isinstance(store, str):
        return api.StoreRef(name=store)
    return api.StoreRef(directory=os.path.abspath(store or os.getcwd()))


class Client:
    def __init__(self, home: str | os.PathLike[str] | None = None, *, start: bool = True) -> None:
        """Connects to the daemon of `home`, $MEMFOLD_HOME or the user's own, and starts it if need be."""
        self.home = Home.find(home)
        if start:
            launch.start(self.home)
        self._channel = grpc.insecure_channel(
            f"unix:{quote(os.fsencode(self.home.socket))}",
            options=[
                ("grpc.max_receive_message_length", -1),
                # Otherwise a new client inherits an old one's wait for a daemon that has since come back.
                ("grpc.use_local_subchannel_pool", 1),
                ("grpc.default_authority", "localhost"),
            ],
        )
        self.stub = MemfoldStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    # The machine

    def init(self, sync_dir: str | os.PathLike[str] | None = None) -> api.StatusResponse:
        return _call(self.stub.Init, api.InitRequest(sync_dir=os.path.abspath(sync_dir) if sync_dir else ""))

    def status(self) -> api.StatusResponse:
        return _call(self.stub.Status, api.StatusRequest())

    def stop(self) -> api.StopResponse:
        """Returns once the daemon has shut down."""
        response = _call(self.stub.Stop, api.StopRequest())
        launch.wait_until_gone(self.home, response.pid)
        return response

    def sync(self, *, repair: bool = False, progress: OnProgress = None) -> api.SyncResponse:
        return _follow(self.stub.Sync(api.SyncRequest(repair=repair)), api.SyncResponse, progress)

    # Stores

    def resolve(self, store: Store = None) -> api.ResolveResponse:
        return _call(self.stub.Resolve, api.ResolveRequest(store=reference(store)))

    def stores(self) -> api.ListStoresResponse:
        return _all_pages(self.stub.ListStores, api.ListStoresRequest())

    def label(self, label: str, store: Store = None) -> api.StoreChange:
        return _call(self.stub.LabelStore, api.LabelStoreRequest(store=reference(store), label=label))

    def remove_store(self, store: Store) -> api.StoreChange:
        return _call(self.stub.RemoveStore, api.RemoveStoreRequest(store=reference(store)))

    def heal(self) -> api.HealResponse:
        return _call(self.stub.Heal, api.HealRequest())

    # Facts

    def remember(self, text: str, store: Store = None, *, category: str = "", key: str = "") -> api.Written:
        request = api.RememberRequest(store=reference(store), text=text, category=category, key=key)
        return _call(self.stub.Remember, request)

    def journal(self, text: str, store: Store = None) -> api.Written:
        return _call(self.stub.Journal, api.JournalRequest(store=reference(store), text=text))

    def forget(self, fact_id: str) -> api.Written:
        return _call(self.stub.Forget, api.FactRequest(id=fact_id))

    def facts(self, store: Store = None, *, include_invalidated: bool = False) -> api.ListFactsResponse:
        request = api.ListFactsRequest(store=reference(store), include_invalidated=include_invalidated)
        return _all_pages(self.stub.ListFacts, request)

    def show(self, fact_id: str) -> api.Fact:
        return _call(self.stub.ShowFact, api.FactRequest(id=fact_id))

    def history(self, fact_id: str) -> api.HistoryResponse:
        return _all_pages(self.stub.History, api.HistoryRequest(id=fact_id))

    def import_path(
        self,
        path: str | os.PathLike[str],
        store: Store = None,
        *,
        label: str | None = None,
        dry_run: bool = False,
        format: str = "",
        scope: str = "",
        progress: OnProgress = None,
    ) -> api.ImportResponse:
        """With a `label`, imports into a new project store."""
        request = api.ImportRequest(
            path=os.path.abspath(path), store=reference(store), dry_run=dry_run, format=format, scope=scope
        )
        if label is not None:
            request.label = label
        return _follow(self.stub.Import(request), api.ImportResponse, progress)

    def export(self, store: Store = None, *, all_stores: bool = False) -> Iterator[api.ExportedFile]:
        with _translating():
            for chunk in self.stub.Export(api.ExportRequest(store=reference(store), all_stores=all_stores)):
                yield from chunk.files

    def recall(
        self,
        query: str,
        store: Store = None,
        *,
        limit: int = 0,
        include_invalidated: bool = False,
        project_only: bool = False,
    ) -> api.RecallResponse:
        request = api.RecallRequest(
            store=reference(store),
            query=query,
            limit=limit,
            include_invalidated=include_invalidated,
            project_only=project_only,
        )
        return _call(self.stub.Recall, request)

    def conflicts(self) -> api.ListConflictsResponse:
        return _all_pages(self.stub.ListConflicts, api.ListConflictsRequest())

    def settle_conflict(self, copy_id: str, keep: str) -> api.StoreChange:
        """`keep` is "first", "other" or "both"."""
        return _call(self.stub.SettleConflict, api.SettleConflictRequest(id=copy_id, keep=keep))

    # Consolidating

    def plan(
        self,
        store: Store = None,
        *,
        consent: bool = False,
        scan_limit: int = 0,
        include_reflection: bool = False,
        progress: OnProgress = None,
    ) -> api.ConsolidateResponse:
        """Changes nothing. Without `consent` it stops at the cost, if the engine would be called."""
        request = api.ConsolidateRequest(
            store=reference(store), consent=consent, scan_limit=scan_limit, include_reflection=include_reflection
        )
        return _follow(self.stub.Consolidate(request), api.ConsolidateResponse, progress)

    def planned(self, plan: str) -> api.ConsolidateResponse:
        """A plan that the daemon made earlier."""
        return _follow(self.stub.Consolidate(api.ConsolidateRequest(plan=plan)), api.ConsolidateResponse, None)

    def apply(
        self, plan: str, clusters: Sequence[int] = (), *, agent: str = "", progress: OnProgress = None
    ) -> api.ConsolidateResponse:
        """Applies the clusters with these numbers, or all."""
        request = api.ConsolidateRequest(plan=plan, apply=True, clusters=clusters, agent=agent)
        return _follow(self.stub.Consolidate(request), api.ConsolidateResponse, progress)

    def settle_contradiction(self, keep: Sequence[str], drop: Sequence[str] = ()) -> api.StoreChange:
        return _call(self.stub.SettleContradiction, api.SettleContradictionRequest(keep=keep, drop=drop))

    def settled(self, store: Store = None) -> api.ListSettledResponse:
        return _all_pages(self.stub.ListSettled, api.ListSettledRequest(store=reference(store)))

    def reset_settled(self, store: Store = None) -> api.StoreChange:
        return _call(self.stub.ResetSettled, api.ResetSettledRequest(store=reference(store)))

    # Agents

    def link_claude(
        self, config_dirs: Sequence[str], hook_command: Sequence[str], *, dry_run: bool = False
    ) -> api.LinkClaudeResponse:
        request = api.LinkClaudeRequest(config_dirs=config_dirs, hook_command=hook_command, dry_run=dry_run)
        return _call(self.stub.LinkClaude, request)

    def unlink_claude(self) -> api.LinkClaudeResponse:
        return _call(self.stub.UnlinkClaude, api.UnlinkClaudeRequest())

    def brief(self, directory: str, config_dir: str, *, timeout: float = DEADLINE_SECONDS) -> api.BriefResponse:
        with _translating():
            return self.stub.Brief(api.BriefRequest(directory=directory, config_dir=config_dir), timeout=timeout)

    # Merging

    def merge_scan(
        self, *, explain: tuple[str, str] | None = None, progress: OnProgress = None
    ) -> api.MergeScanResponse:
        return _follow(self.stub.MergeScan(api.MergeScanRequest(explain=explain)), api.MergeScanResponse, progress)

    def merge(
        self, source: str, target: str, *, organize: bool = True, dry_run: bool = False, progress: OnProgress = None
    ) -> api.MergeResponse:
        request = api.MergeRequest(source=source, target=target, no_organize=not organize, dry_run=dry_run)
        return _follow(self.stub.Merge(request), api.MergeResponse, progress)

    def log(self, limit: int = 0) -> api.LogResponse:
        """The newest `limit` entries, or all."""
        return _all_pages(self.stub.Log, api.LogRequest(), limit)

    def undo(self, change: str) -> api.UndoResponse:
        return _call(self.stub.Undo, api.UndoRequest(change=change))


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        message = error.details() or error.code().name
        if error.code() == grpc.StatusCode.UNAVAILABLE:
            message = f"The daemon did not answer: {message}"
        raise MemfoldError(message, error.code().name) from None


def _call(method: "grpc.UnaryUnaryMultiCallable[Request, Response]", request: Request) -> Response:
    with _translating():
        return method(request, timeout=DEADLINE_SECONDS)


def _all_pages(method: "grpc.UnaryUnaryMultiCallable[Any, Response]", request: Any, limit: int = 0) -> Response:
    request.page_size = limit
    whole: Any = _call(method, request)
    while whole.next_page_token:
        if limit:
            request.page_size = limit - len(whole.entries)
            if not request.page_size:
                break
        request.page_token, whole.next_page_token = whole.next_page_token, ""
        whole.MergeFrom(_call(method, request))
    return whole  # type: ignore[no-any-return]


def _follow(events: Any, result: Callable[[], M], progress: OnProgress) -> M:
    response = result()
    with _translating():
        try:
            for event in events:
                kind = event.WhichOneof("event")
                if kind != "progress":
                    # Parts that come ahead of the result have its field numbers.
                    response.MergeFromString(getattr(event, kind).SerializeToString())
                elif progress:
                    progress(event.progress)
        finally:
            events.cancel()
    return response
