"""Decides which requests get in. Every request passes through here, and none gets in without the token.

The token is never put in a cookie: a browser sends 127.0.0.1's cookies to every port, so to any local server.
"""

import secrets
from dataclasses import dataclass, field

from fastapi import Request
from fastapi.responses import PlainTextResponse, RedirectResponse, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memfold_client.errors import MemfoldError
from memfold_client.ui import answers

HOST = "127.0.0.1"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Other sites get no referrer. With "no-referrer", browsers may send the page's own calls with "Origin: null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _secret() -> str:
    return secrets.token_hex(24)


@dataclass(frozen=True)
class Access:
    port: int
    token: str = field(default_factory=_secret)
    # Other users can read a browser's command line, so it is given this, which is traded for the token once.
    ticket: str = field(default_factory=_secret)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/?token={self.token}"

    @property
    def ticket_url(self) -> str:
        return f"http://{HOST}:{self.port}/?ticket={self.ticket}"

    @property
    def assets(self) -> str:
        """A module's imports carry no header and no query, so the page's files have the token in their path."""
        return f"/assets/{self.token}"


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access, self._ticket_used = app, access, False
        ports = [f":{access.port}", ""] if access.port == 80 else [f":{access.port}"]
        self._hosts = {name + port for name in (HOST, "localhost") for port in ports}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._intercept(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        if host not in self._hosts:
            message = f"The review page answers only as {HOST}:{self._access.port} or localhost:{self._access.port}."
            return _refuse(request, message, "PERMISSION_DENIED")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refuse(request, "The review page takes no calls from other sites' pages.", "PERMISSION_DENIED")
        if not self._ticket_used and _same(request.query_params.get("ticket", ""), self._access.ticket):
            self._ticket_used = True
            return RedirectResponse(self._access.url, 303)
        if not any(_same(given, self._access.token) for given in _tokens(request)):
            message = (
                "The token is missing or wrong. Open the whole address that `memfold ui` printed, "
                "or send its token as `Authorization: Bearer TOKEN`. Each run has a new one."
            )
            return _refuse(request, message, "UNAUTHENTICATED")
        return None


def _tokens(request: Request) -> list[str]:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    return [
        credentials.strip() if scheme.lower() == "bearer" else "",
        request.query_params.get("token", ""),
        request.scope["path"].removeprefix("/assets/").partition("/")[0],
    ]


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def _refuse(request: Request, message: str, code: str) -> Response:
    response = answers.refusal(MemfoldError(message, code))
    if "text/html" in request.headers.get("accept", ""):
        return PlainTextResponse(message, response.status_code)
    return response
