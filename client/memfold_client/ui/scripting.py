"""The two routes for scripts. They answer with what the command line prints under --json."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import msgspec
from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from google.protobuf.message import Message

from memfold_client.client import Client
from memfold_client.errors import MemfoldError
from memfold_client.ui import answers, openapi
from memfold_client.ui.link import Link
from memfold_proto import api_pb2 as api

B = TypeVar("B")

_Store = Annotated[str, msgspec.Meta(description="A store's name, its label, or a unique prefix of either.")]


class ScanBody(msgspec.Struct, forbid_unknown_fields=True):
    """It has no fields, and may be left out."""


class MergeBody(msgspec.Struct, forbid_unknown_fields=True):
    """The source is retired, and the target shows the files of both."""

    source: _Store
    target: _Store
    organize: Annotated[bool, msgspec.Meta(description="Consolidate the facts that the two stores share.")] = True
    dry_run: Annotated[bool, msgspec.Meta(description="Report what would happen, and change nothing.")] = False


def routes(link: Link) -> APIRouter:
    router = APIRouter(prefix="/api/v1/memory_stores")

    def answer(call: Callable[[Client], Message]) -> JSONResponse:
        try:
            return JSONResponse(answers.fields(call(link.client())))
        except MemfoldError as error:
            if error.code == "UNAVAILABLE":
                link.note_loss()
            raise

    @router.post("/merge_scan", **openapi.operation("merge_scan", ScanBody, api.MergeScanResponse))
    async def merge_scan(request: Request) -> JSONResponse:
        """Proposes pairs of project stores that look like one project. It changes nothing."""
        await _body(request, ScanBody)
        return await run_in_threadpool(answer, lambda client: client.merge_scan())

    @router.post("/merge", **openapi.operation("merge", MergeBody, api.MergeResponse))
    async def merge(request: Request) -> JSONResponse:
        """Merges one project store into another, on every machine. `memfold undo` takes it back."""
        body = await _body(request, MergeBody)
        return await run_in_threadpool(
            answer, lambda client: client.merge(body.source, body.target, organize=body.organize, dry_run=body.dry_run)
        )

    return router


async def _body(request: Request, shape: type[B]) -> B:
    """Whatever the Content-Type says, so that a plain `curl -d` works."""
    try:
        return msgspec.json.decode(await request.body() or b"{}", type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        message = f"The body is not what {request.url.path} takes: {error}. /openapi.json describes it."
        raise MemfoldError(message, "INVALID_ARGUMENT") from None
