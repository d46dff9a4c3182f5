"""A typed Python client. Each method is one call, and returns the response message of proto/api.proto."""

import os
import time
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
LONG_DEADLINE_SECONDS = 12 * 3600

_RETRY_SECONDS = (0.3, 1.0)
_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.primary_user_agent", f"memfold-api/{api.API_VERSION}"),
    # A daemon that has come back is noticed at once, by old clients and new ones.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
]
_REMOTE_OPTIONS = [
    ("grpc.ssl_target_name_override", "memfold"),
    ("grpc.dns_enable_srv_queries", 0),
    ("grpc.enable_http_proxy", 0),
    # Notices a machine that has gone silent in the middle of long work.
    ("grpc.keepalive_time_ms", 360_000),
]


def reference(store: Store) -> api.StoreRef:
    if isinstance(store, str):
        return api.StoreRef(name=store)
    return api.StoreRef(directory=os.path.abspath(store or os.getcwd()))


class Client:
    def __init__(
        self, home: str | os.PathLike[str] | None = None, *, start: bool = True, remote: str | None = None
    ) -> None:
        """Connects to the daemon of `home`, $MEMFOLD_HOME or the user's own, and starts it if need be.

        With `remote`, connects to the daemon that `memfold remote add` stored under that name instead.
        """
        self.home, self.remote = Home.find(home), remote
        self._starts = start and not remote
        if remote:
            from memfold_client import remotes

            given = remotes.load(self.home, remote)
            tls = grpc.ssl_channel_credentials(
                *(pem.encode() for pem in (given.authority, given.key, given.certificate))
            )
            self._channel = grpc.secure_channel(f"dns:///{given.address.strip()}", tls, [*_OPTIONS, *_REMOTE_OPTIONS])
        else:
            self.revive()
            target = f"unix:{quote(os.fsencode(self.home.socket))}"
            self._channel = grpc.insecure_channel(target, [*_OPTIONS, ("grpc.default_authority", "localhost")])
        self.stub = MemfoldStub(self._channel)

    def revive(self) -> None:
        """Starts the daemon if it is not running, unless this client is remote or was told not to."""
        if self._starts:
            launch.start(self.home)

    def reference(self, store: Store) -> api.StoreRef:
        if self.remote and not isinstance(store, str):
            from memfold_client import remotes

            return remotes.project_of(store or os.getcwd())
        return reference(store)

    def _write(self, method: "grpc.UnaryUnaryMultiCallable[Any, api.Written]", request: Any) -> api.Written:
        """Tries again if the connection breaks. The request's id keeps it from being applied twice."""
        request.request_id = os.urandom(16).hex()
        for pause in _RETRY_SECONDS:
            try:
                return _call(method, request)
            except MemfoldError as error:
                if error.code != "UNAVAILABLE":
                    raise
            self.revive()
            time.sleep(pause)
        return _call(method, request)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    # The machine

    def init(
        self, sync_dir: str | os.PathLike[str] | None = None, *, sync_git: str | None = None
    ) -> api.StatusResponse:
        request = api.InitRequest()
        if sync_dir:
            request.sync_dir = os.path.abspath(sync_dir)
        elif sync_git:
            request.sync_git = os.path.abspath(sync_git) if os.path.exists(sync_git) else sync_git
        return _call(self.stub.Init, request)

    def status(self) -> api.StatusResponse:
        return _call(self.stub.Status, api.StatusRequest())

    def stop(self) -> api.StopResponse:
        """Returns once the daemon has shut down."""
        response = _call(self.stub.Stop, api.StopRequest())
        launch.wait_until_gone(self.home, response.pid)
        return response

    def sync(self, *, repair: bool = False, progress: OnProgress = None) -> api.SyncResponse:
        return _follow(self.stub.Sync, api.SyncRequest(repair=repair), api.SyncResponse, progress)

    def doctor(self, *, progress: OnProgress = None) -> api.DoctorResponse:
        return _follow(self.stub.Doctor, api.DoctorRequest(), api.DoctorResponse, progress)

    def listen(self, address: str) -> api.Grants:
        return _call(self.stub.Listen, api.ListenRequest(address=address))

    def grant(self, name: str) -> api.Credential:
        return _call(self.stub.Grant, api.GrantRequest(name=name))

    def revoke(self, name: str) -> api.Grants:
        return _call(self.stub.Revoke, api.GrantRequest(name=name))

    def grants(self) -> api.Grants:
        return _call(self.stub.ListGrants, api.ListGrantsRequest())

    # Stores

    def resolve(self, store: Store = None) -> api.ResolveResponse:
        return _call(self.stub.Resolve, api.ResolveRequest(store=self.reference(store)))

    def stores(self) -> api.ListStoresResponse:
        return _all_pages(self.stub.ListStores, api.ListStoresRequest())

    def label(self, label: str, store: Store = None) -> api.StoreChange:
        return _call(self.stub.LabelStore, api.LabelStoreRequest(store=self.reference(store), label=label))

    def remove_store(self, store: Store) -> api.StoreChange:
        return _call(self.stub.RemoveStore, api.RemoveStoreRequest(store=self.reference(store)))

    def heal(self) -> api.HealResponse:
        return _call(self.stub.Heal, api.HealRequest())

    # Facts

    def remember(self, text: str, store: Store = None, *, category: str = "", key: str = "") -> api.Written:
        request = api.RememberRequest(store=self.reference(store), text=text, category=category, key=key)
        return self._write(self.stub.Remember, request)

    def journal(self, text: str, store: Store = None) -> api.Written:
        return self._write(self.stub.Journal, api.JournalRequest(store=self.reference(store), text=text))

    def forget(self, fact_id: str) -> api.Written:
        return _call(self.stub.Forget, api.FactRequest(id=fact_id))

    def purge(self, fact_id: str, *, confirmed: bool) -> api.PurgeResponse:
        return _call(self.stub.Purge, api.PurgeRequest(id=fact_id, confirmed=confirmed))

    def facts(self, store: Store = None, *, include_invalidated: bool = False) -> api.ListFactsResponse:
        request = api.ListFactsRequest(store=self.reference(store), include_invalidated=include_invalidated)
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
        return _follow(self.stub.Import, request, api.ImportResponse, progress)

    def export(self, store: Store = None, *, all_stores: bool = False) -> Iterator[api.ExportedFile]:
        with _translating():
            for chunk in self.stub.Export(
                api.ExportRequest(store=None if all_stores else self.reference(store), all_stores=all_stores),
                timeout=LONG_DEADLINE_SECONDS,
            ):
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
            store=self.reference(store),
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
            store=self.reference(store), consent=consent, scan_limit=scan_limit, include_reflection=include_reflection
        )
        return _follow(self.stub.Consolidate, request, api.ConsolidateResponse, progress)

    def planned(self, plan: str) -> api.ConsolidateResponse:
        """A plan that the daemon made earlier."""
        return _follow(self.stub.Consolidate, api.ConsolidateRequest(plan=plan), api.ConsolidateResponse, None)

    def apply(
        self, plan: str, clusters: Sequence[int] = (), *, agent: str = "", progress: OnProgress = None
    ) -> api.ConsolidateResponse:
        """Applies the clusters with these numbers, or all."""
        request = api.ConsolidateRequest(plan=plan, apply=True, clusters=clusters, agent=agent)
        return _follow(self.stub.Consolidate, request, api.ConsolidateResponse, progress)

    def settle_contradiction(self, keep: Sequence[str], drop: Sequence[str] = ()) -> api.StoreChange:
        return _call(self.stub.SettleContradiction, api.SettleContradictionRequest(keep=keep, drop=drop))

    def settled(self, store: Store = None) -> api.ListSettledResponse:
        return _all_pages(self.stub.ListSettled, api.ListSettledRequest(store=self.reference(store)))

    def reset_settled(self, store: Store = None) -> api.StoreChange:
        return _call(self.stub.ResetSettled, api.ResetSettledRequest(store=self.reference(store)))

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
        return _follow(self.stub.MergeScan, api.MergeScanRequest(explain=explain), api.MergeScanResponse, progress)

    def merge(
        self, source: str, target: str, *, organize: bool = True, dry_run: bool = False, progress: OnProgress = None
    ) -> api.MergeResponse:
        request = api.MergeRequest(source=source, target=target, no_organize=not organize, dry_run=dry_run)
        return _follow(self.stub.Merge, request, api.MergeResponse, progress)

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
        elif error.code() == grpc.StatusCode.UNIMPLEMENTED:
            message = (
                "The daemon is older than this client. Upgrade it if need be, and run `memfold daemon stop` there."
            )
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


def _follow(method: Callable[..., Any], request: Message, result: Callable[[], M], progress: OnProgress) -> M:
    response, events = result(), method(request, timeout=LONG_DEADLINE_SECONDS)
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
