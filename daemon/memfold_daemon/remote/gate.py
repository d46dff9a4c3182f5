"""What every call passes first: the check of the API's version and, over TCP, of the caller and what it asks."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from google.protobuf.message import Message

from memfold_daemon.remote.authority import Authority
from memfold_proto import api_pb2 as api
from memfold_sync import log

# Everything else is for local callers, so a new method is closed until it is named here.
REMOTE_METHODS = frozenset(
    f"/memfold.v1.Memfold/{method}"
    for group in (
        "Status Sync Doctor Log Undo",
        "Resolve ListStores LabelStore RemoveStore Heal MergeScan Merge",
        "Remember Journal Forget ListFacts ShowFact History Recall Export ListConflicts SettleConflict",
        "Consolidate SettleContradiction ListSettled ResetSettled",
    )
    for method in group.split()
)

_SPOKEN = re.compile(r"memfold-api/(\d+)")
_STANDARD = ("/grpc.health.", "/grpc.reflection.")
_KINDS: dict[str, Callable[..., Any]] = {
    "unary_unary": grpc.unary_unary_rpc_method_handler,
    "unary_stream": grpc.unary_stream_rpc_method_handler,
    "stream_stream": grpc.stream_stream_rpc_method_handler,
}


class Gate(grpc.ServerInterceptor):
    def __init__(self, authority: Authority | None) -> None:
        """With an `authority`, callers are remote."""
        self._authority = authority

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        handler = continuation(details)
        spoken = _SPOKEN.search(dict(details.invocation_metadata).get("user-agent", ""))
        # Stopping has to work whatever the versions, since it is how a stale daemon is replaced.
        version = int(spoken[1]) if spoken and not details.method.endswith("/Stop") else api.API_VERSION
        if handler is None or (version == api.API_VERSION and not self._authority):
            return handler
        kind = next(kind for kind in _KINDS if getattr(handler, kind))
        method = getattr(handler, kind)

        def admit(request: object, context: grpc.ServicerContext) -> None:
            if self._authority:
                self._admit_remote(self._authority, details.method, request, context)
            if version != api.API_VERSION:
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, _mismatch(version))

        def unary(request: object, context: grpc.ServicerContext) -> object:
            admit(request, context)
            return method(request, context)

        def stream(request: object, context: grpc.ServicerContext) -> Iterator[object]:
            admit(request, context)
            for response in method(request, context):
                admit(request, context)
                yield response

        guarded = unary if kind == "unary_unary" else stream
        return _KINDS[kind](guarded, handler.request_deserializer, handler.response_serializer)

    def _admit_remote(self, authority: Authority, method: str, request: object, context: grpc.ServicerContext) -> None:
        presented: Any = context.auth_context().get("x509_pem_cert", ())
        certificate = next(iter(presented), b"")
        caller, denied = authority.caller(certificate), grpc.StatusCode.PERMISSION_DENIED
        if not caller:
            context.abort(denied, "This credential was revoked. Ask for a new one with `memfold remote grant`.")
        if method not in REMOTE_METHODS and not method.startswith(_STANDARD):
            context.abort(denied, f"{method.rpartition('/')[2]} is for the daemon's own machine only. Run it there.")
        fields = request.ListFields() if isinstance(request, Message) else ()
        if any(isinstance(value, api.StoreRef) and value.HasField("directory") for _, value in fields):
            context.abort(denied, "A remote caller cannot name a path. Name a store, or a checkout's remote.")
        log.caller.set(caller)


def _mismatch(version: int) -> str:
    advice = (
        "Upgrade memfold on the daemon's machine if need be, and run `memfold daemon stop` there."
        if version > api.API_VERSION
        else "Upgrade this client."
    )
    return f"This client speaks version {version} of the API, and the daemon version {api.API_VERSION}. {advice}"
