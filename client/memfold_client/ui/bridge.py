"""Passes the page's calls to the daemon as they are: JSON in, and one line of JSON out for each message.

Only the calls that the page makes are let through, so its token cannot import files, purge or stop the daemon.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any

import grpc
from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from google.protobuf import json_format
from google.protobuf.message import Message

from memfold_client.client import DEADLINE_SECONDS
from memfold_client.errors import MemfoldError
from memfold_client.ui import answers, markdown
from memfold_client.ui.link import Link
from memfold_proto import api_pb2 as api

_METHODS = api.DESCRIPTOR.services_by_name["Memfold"].methods_by_name
_READS = {"Status", "ListStores", "ListFacts", "ShowFact", "History", "Recall", "ListConflicts", "MergeScan", "Log"}
_WRITES = {"Merge", "Undo", "Consolidate", "SettleContradiction", "SettleConflict"}


def routes(link: Link) -> APIRouter:
    router = APIRouter(prefix="/page", include_in_schema=False)

    @router.post("/markdown")
    async def render(request: Request) -> JSONResponse:
        text = (await request.body()).decode(errors="replace")
        return JSONResponse({"nodes": await run_in_threadpool(markdown.tree, text)})

    @router.post("/call/{name}")
    async def call(name: str, request: Request) -> StreamingResponse:
        if name not in _READS | _WRITES:
            raise MemfoldError(f"The review page does not offer {name}. Use the command line.", "NOT_FOUND")
        message: Message = getattr(api, _METHODS[name].input_type.name)()
        try:
            json_format.Parse(await request.body(), message)
        except (json_format.ParseError, UnicodeError) as error:
            raise MemfoldError(f"The request for {name} is malformed: {error}", "INVALID_ARGUMENT") from None
        return StreamingResponse(_lines(link, name, message), media_type="application/x-ndjson")

    return router


async def _lines(link: Link, name: str, request: Message) -> AsyncIterator[str]:
    streams, call = _METHODS[name].server_streaming, None
    try:
        method = getattr((await run_in_threadpool(link.client)).stub, name)
        call = method(request) if streams else method.future(request, timeout=DEADLINE_SECONDS)
        # asyncio's own threads, since a wait for these ends at once when the browser hangs up.
        if streams:
            while (event := await asyncio.to_thread(next, call, None)) is not None:
                yield _line(answers.fields(event))
        else:
            yield _line({"result": answers.fields(await asyncio.to_thread(call.result))})
    except grpc.RpcError as failure:
        if failure.code() == grpc.StatusCode.UNAVAILABLE:
            link.note_loss()
        yield _line(answers.error_fields(MemfoldError(failure.details() or failure.code().name, failure.code().name)))
    except MemfoldError as error:
        yield _line(answers.error_fields(error))
    finally:
        # Cancel on the page stops the daemon's work, and with it the calls to the engine.
        if call is not None:
            call.cancel()


def _line(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False) + "\n"
