"""What all calls share: errors become gRPC statuses, and long work becomes a stream of events."""

import functools
import logging
import queue
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, TypeVar

import grpc

from memfold_proto import api_pb2 as api
from memfold_sync.batches import Progress
from memfold_sync.errors import InvalidInput, MemfoldError, NotFound, Refused

log = logging.getLogger(__name__)

S = TypeVar("S")
Request = TypeVar("Request")
Response = TypeVar("Response")

_PROGRESS_SECONDS = 0.1
# Statuses travel in headers, which have a size limit of their own.
_MAX_MESSAGE = 1500
_CODES: dict[type, grpc.StatusCode] = {
    InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    NotFound: grpc.StatusCode.NOT_FOUND,
    Refused: grpc.StatusCode.FAILED_PRECONDITION,
}


class Cancelled(Exception):
    """The caller has gone."""


def unary(method: Callable[[S, Request], Response]) -> Callable[[S, Request, grpc.ServicerContext], Response]:
    @functools.wraps(method)
    def call(servicer: S, request: Request, context: grpc.ServicerContext) -> Response:
        try:
            return method(servicer, request)
        except Exception as error:
            _abort(context, error)

    return call


def chunked(
    method: Callable[[S, Request], Iterator[Response]],
) -> Callable[[S, Request, grpc.ServicerContext], Iterator[Response]]:
    """For a method that streams its answer, and holds no lock between messages."""

    @functools.wraps(method)
    def call(servicer: S, request: Request, context: grpc.ServicerContext) -> Iterator[Response]:
        try:
            yield from method(servicer, request)
        except Exception as error:
            _abort(context, error)

    return call


def streaming(
    event: Callable[..., Response], ahead: Callable[[Any], Iterable[Response]] = lambda result: ()
) -> Callable[
    [Callable[[S, Request, Progress], Any]], Callable[[S, Request, grpc.ServicerContext], Iterator[Response]]
]:
    """The method runs in a thread of its own, since it holds locks that must not wait for a slow caller."""

    def decorate(
        method: Callable[[S, Request, Progress], Any],
    ) -> Callable[[S, Request, grpc.ServicerContext], Iterator[Response]]:
        @functools.wraps(method)
        def call(servicer: S, request: Request, context: grpc.ServicerContext) -> Iterator[Response]:
            events: queue.SimpleQueue[Response | Exception | None] = queue.SimpleQueue()
            reported = 0.0

            def progress(stage: str, done: int, total: int) -> None:
                nonlocal reported
                if not context.is_active():
                    raise Cancelled
                if time.monotonic() - reported > _PROGRESS_SECONDS:
                    reported = time.monotonic()
                    events.put(event(progress=api.Progress(stage=stage, done=done, total=total)))

            def work() -> None:
                try:
                    result = method(servicer, request, progress)
                    for part in ahead(result):
                        events.put(part)
                    events.put(event(result=result))
                    events.put(None)
                except Exception as error:
                    events.put(error)

            thread = threading.Thread(target=work, name=method.__name__)
            thread.start()
            try:
                while (item := events.get()) is not None:
                    if isinstance(item, Exception):
                        _abort(context, item)
                    yield item
            finally:
                thread.join()

        return call

    return decorate


def _abort(context: grpc.ServicerContext, error: Exception) -> NoReturn:
    code, message = _CODES.get(type(error), grpc.StatusCode.INTERNAL), str(error)
    if isinstance(error, Cancelled):
        code = grpc.StatusCode.CANCELLED
    elif isinstance(error, sqlite3.Error):
        message = f"The local state could not be used: {error}."
    elif not isinstance(error, MemfoldError | OSError):
        log.error("A call failed", exc_info=error)
        message = f"Internal error ({type(error).__name__}). The daemon's log has the details."
    if len(message) > _MAX_MESSAGE:
        message = f"{message[: _MAX_MESSAGE // 2]} … {message[-_MAX_MESSAGE // 2 :]}"
    context.abort(code, message.encode(errors="backslashreplace").decode())
