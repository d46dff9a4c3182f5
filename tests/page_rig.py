"""Fixtures for the review page's tests: the real command in front of a real daemon, and headless Chromium."""

import http.client
import json
import os
import shutil
import signal
import subprocess
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

import pytest

from rig import MEMFOLD, NO_MODELS, Daemon, put

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Site(Daemon):
    """A machine that serves the page."""

    def __init__(self, root):
        super().__init__(root)
        put(self.home / "config.toml", NO_MODELS)
        self.process = None

    def serve(self, options=("--no-browser",), **environment):
        self.process = subprocess.Popen(
            [MEMFOLD, "ui", *options],
            env=self.environment(**environment),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.stderr.read()
        self.port, self.token = urlsplit(self.url).port, parse_qs(urlsplit(self.url).query)["token"][0]
        self.api = self.client()
        return self

    def interrupt(self):
        process, self.process = self.process, None
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=20)[1]
        assert (process.returncode, "Traceback" in errors) == (0, False), errors

    def stop(self):
        try:
            if self.process:
                self.api.close()
                self.interrupt()
        finally:
            super().stop()

    def configure(self, text):
        with open(self.home / "config.toml", "a") as file:
            file.write("\n" + text)

    def new_store(self, label, texts):
        """`texts` are the facts, by file name without its ending."""
        folder = self.root / "sources" / os.urandom(4).hex()
        for name, text in texts.items():
            put(folder / f"{name}.md", text + "\n")
        return self.api.import_path(folder, label=label).store

    def twins(self):
        """Two stores that a scan proposes without a model, as (source, target)."""
        shared = {f"rule-{n}": f"Invoices of kind {n} are numbered from {n}000." for n in range(1, 6)}
        return (
            self.new_store("ledger", shared | {"old": "Refunds take a week."}),
            self.new_store("ledger", shared | {"new": "Exports are CSV.", "newer": "Taxes are rounded down."}),
        )

    def projects(self):
        return {store.name for store in self.api.stores().stores} - {"global"}

    def texts(self, store):
        return sorted(fact.text.strip() for fact in self.api.facts(store).facts)

    def request(self, method, path, body=None, *, signed=True, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            given = body if body is None or isinstance(body, bytes) else json.dumps(body)
            signature = {"Authorization": f"Bearer {self.token}"} if signed else {}
            connection.request(method, path, given, signature | headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())
        finally:
            connection.close()


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path / "site")
    try:
        yield made.serve()
    finally:
        made.stop()


# Not for the session: while Playwright runs, its thread cannot start an event loop, which other tests need.
@pytest.fixture(scope="module")
def chromium(needs):
    from playwright.sync_api import expect, sync_playwright

    program = needs(shutil.which("chromium"), "chromium")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(chromium, site):
    """Opens a view. Every test also shows that no script failed, and that nothing was asked of another server."""
    context = chromium.new_context()
    page, faults = context.new_page(), []
    origin = f"http://127.0.0.1:{site.port}/"
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))

    def go(view):
        page.goto(f"{site.url}#/{view}")
        return page

    yield go
    context.close()
    assert faults == []


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()
