"""Puts the routes together behind the guard, and serves them on loopback."""

import asyncio
import contextlib
import os
import socket
import threading
import webbrowser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from starlette.exceptions import HTTPException

from memfold_client.errors import MemfoldError
from memfold_client.ui import answers, bridge, openapi, scripting
from memfold_client.ui.guard import HOST, Access, Guard
from memfold_client.ui.link import Link

_ASSETS = Path(__file__).with_name("assets")
# Not from `mimetypes`: a machine's own table may be wrong, and a browser then refuses the scripts.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# Each call under way holds a thread. The default is six on two cores, which long scans could use up.
_THREADS = 64


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise MemfoldError(f"Cannot listen on {HOST}:{port}: {cause}. Give another --port, or leave it out.") from None
    # Connections inherit it. Without it each small answer waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(listener: socket.socket, link: Link, announce: Callable[[str, str], None], *, browser: bool) -> None:
    """Runs until it is interrupted. `announce` gets the address and the token."""
    access = Access(listener.getsockname()[1])
    config = uvicorn.Config(
        Guard(_application(link, access), access),
        # An access log would hold the token.
        access_log=False,
        log_level="warning",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Otherwise Ctrl-C would wait for a scan to end.
            link.close()
            await super().shutdown(sockets)

    async def run() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        await Server(config).serve([listener])

    with contextlib.suppress(KeyboardInterrupt):
        announce(access.url, access.token)
        if browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[access.ticket_url], daemon=True).start()
        asyncio.run(run())


def _application(link: Link, access: Access) -> FastAPI:
    # FastAPI's own documentation pages load scripts from the network, and go with its `openapi_url`.
    app = FastAPI(title="memfold", version=version("memfold"), openapi_url=None)
    app.include_router(scripting.routes(link))
    app.include_router(bridge.routes(link))
    # Read once, so that an upgrade under a running server cannot mix two versions of the page.
    assets = {
        file.name: (file.read_bytes(), _TYPES[file.suffix]) for file in _ASSETS.iterdir() if file.suffix in _TYPES
    }
    shell = (_ASSETS / "index.html").read_text(encoding="utf-8").replace("{assets}", access.assets)

    @app.get("/", include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse(shell)

    @app.get(access.assets + "/{name}", include_in_schema=False)
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404, "Not Found")
        content, media_type = assets[name]
        return Response(content, media_type=media_type)

    @app.get("/openapi.json", include_in_schema=False)
    async def description() -> JSONResponse:
        return JSONResponse(openapi.document(app))

    @app.exception_handler(MemfoldError)
    async def refused(_: Request, error: MemfoldError) -> JSONResponse:
        return answers.refusal(error)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        message = f"There is no {request.method} {request.url.path}. /openapi.json lists the routes."
        return JSONResponse(answers.error_fields(MemfoldError(message, "NOT_FOUND")), error.status_code, error.headers)

    return app
