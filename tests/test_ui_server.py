"""The review page's server: who gets in, the routes for scripts, and the command."""

import json
import re
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from memfold_client.ui import markdown, server
from memfold_proto import api_pb2 as api
from page_rig import Site
from rig import eventually, put

ROOT = Path(__file__).parent.parent
SCAN, MERGE = "/api/v1/memory_stores/merge_scan", "/api/v1/memory_stores/merge"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """For the tests that change nothing."""
    site = Site(tmp_path_factory.mktemp("site"))
    try:
        site.source, site.target = site.serve().twins()
        yield site
    finally:
        site.stop()


@pytest.mark.parametrize(
    "line",
    ["GET /", "GET /?token=", "GET /?token=wrong", "GET /?token=%C3%A9", "GET /?ticket=", "GET /openapi.json",
     "GET /assets/wrong/main.js", f"POST {SCAN}", f"POST {MERGE}", "POST /page/call/Status", "GET /nothing"],
)  # fmt: skip
def test_nothing_is_served_without_the_token(shared, line):
    answer = shared.request(*line.split(), signed=False)
    assert (answer.status, answer.json["error"]["code"]) == (401, "UNAUTHENTICATED")
    assert shared.token not in answer.text


def test_the_token_serves_as_a_header_or_in_the_query_and_never_as_a_cookie(shared):
    assert shared.request("POST", SCAN).status == 200
    assert shared.request("POST", f"{SCAN}?token={shared.token}", signed=False).status == 200
    assert shared.request("POST", SCAN, signed=False, Cookie=f"token={shared.token}").status == 401
    page = shared.request("GET", f"/?token={shared.token}", signed=False)
    assert (page.status, page.headers["Set-Cookie"]) == (200, None)


def test_another_host_or_origin_is_refused_even_with_the_token(shared):
    body = {"source": shared.source, "target": shared.target}
    for headers in (
        {"Host": f"example.invalid:{shared.port}"},
        {"Host": f"localhost.example.invalid:{shared.port}"},
        {"Origin": "https://example.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert shared.request("POST", MERGE, body, **headers).status == 403
    assert len(shared.projects()) == 2
    own = f"localhost:{shared.port}"
    assert shared.request("POST", SCAN, Host=own, Origin=f"http://{own}").status == 200


@pytest.mark.parametrize("signed", [True, False])
def test_every_answer_has_a_strict_policy_and_is_not_cached(shared, signed):
    headers = shared.request("GET", "/", signed=signed).headers
    policy = dict(rule.split(" ", 1) for rule in headers["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    assert headers["Cache-Control"] == "no-store"


def test_it_listens_on_loopback_only():
    with server.listen(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize("name", ["Stop", "Import", "Init", "Purge", "close"])
def test_the_token_reaches_only_the_calls_that_the_page_makes(shared, name):
    assert shared.request("POST", f"/page/call/{name}", {}).status == 404


@pytest.mark.parametrize("body", [b"{", b"\xff", b"5", b'{"page_size": -1}', b'{"nothing": 1}'])
def test_a_malformed_call_of_the_page_is_refused(shared, body):
    assert shared.request("POST", "/page/call/Log", body).status == 400


def test_a_script_gets_the_same_json_as_the_command_prints(shared):
    scan = shared.request("POST", SCAN).json
    assert scan == shared.json("merge-scan")
    assert len(scan["proposals"]) == 1
    preview = shared.request("POST", MERGE, {"source": shared.source, "target": shared.target, "dry_run": True})
    assert preview.json == shared.json("merge", shared.source, shared.target, "--dry-run")


def test_a_script_merges_and_cannot_merge_a_retired_store(site):
    source, target = site.twins()
    body = {"source": source, "target": target, "organize": False}
    merged = site.request("POST", MERGE, body).json
    assert (merged["aliases"], merged["reorg_status"], site.projects()) == ([source], "skipped", {target})
    again = site.request("POST", MERGE, body)
    assert again.status == 409
    assert target in again.json["error"]["message"]


@pytest.mark.parametrize(
    ("change", "status"),
    [({"source": "global"}, 400), ({"source": "nowhere"}, 404), ({"source": ""}, 400), ({"source": 7}, 400),
     ({"source": "ledger"}, 400), ({"source": "\ud800"}, 400), ({"organize": "no"}, 400), ({"dryrun": True}, 400),
     ({"source": "x" * (5 << 20)}, 413), (b"", 400), (b"[]", 400), (b"not JSON", 400), (b'{"source": "\xff"}', 400)],
    ids=lambda value: ascii(value)[:30],
)  # fmt: skip
def test_a_refused_merge_is_a_4xx_that_says_why_and_changes_nothing(shared, change, status):
    body = change if isinstance(change, bytes) else {"source": shared.source, "target": shared.target} | change
    answer = shared.request("POST", MERGE, body)
    assert (answer.status, set(answer.json["error"])) == (status, {"code", "message"})
    assert len(shared.projects()) == 2


def assert_describes(schema, descriptor):
    assert list(schema["properties"]) == [field.name for field in descriptor.fields]
    for field in descriptor.fields:
        described = schema["properties"][field.name]
        assert (described["type"] == "array") == field.is_repeated
        described = described.get("items", described)
        if field.message_type:
            assert_describes(described, field.message_type)
        else:
            kinds = {field.TYPE_STRING: "string", field.TYPE_BOOL: "boolean", field.TYPE_UINT32: "integer"}
            assert described["type"] == kinds[field.type]


def test_the_openapi_document_agrees_with_the_proto_and_with_real_answers(shared):
    from fastapi.openapi.models import OpenAPI
    from jsonschema import validate

    document = shared.request("GET", "/openapi.json").json
    OpenAPI.model_validate(document)
    assert set(document["paths"]) == {SCAN, MERGE}

    def schema(path, status=None):
        operation = document["paths"][path]["post"]
        part = operation["responses"][str(status)] if status else operation["requestBody"]
        return part["content"]["application/json"]["schema"]

    assert_describes(schema(SCAN, 200), api.MergeScanResponse.DESCRIPTOR)
    assert_describes(schema(MERGE, 200), api.MergeResponse.DESCRIPTOR)
    taken = {field.name.removeprefix("no_") for field in api.MergeRequest.DESCRIPTOR.fields}
    assert (set(schema(MERGE)["properties"]), schema(MERGE)["required"]) == (taken, ["source", "target"])
    pair = {"source": shared.source, "target": shared.target}
    for path, body in (SCAN, {}), (MERGE, pair | {"dry_run": True}), (MERGE, pair | {"source": "nowhere"}):
        answer = shared.request("POST", path, body)
        validate(body, schema(path))
        validate(answer.json, schema(path, answer.status))


def test_a_stopped_daemon_is_a_503_and_stays_stopped_until_its_user_starts_it(site):
    site.run("daemon", "stop")
    assert [site.request("POST", SCAN).status for _ in range(3)] == [503] * 3
    site.run("daemon", "start")
    assert site.request("POST", SCAN).status == 200


@pytest.mark.parametrize("path", [SCAN, "/page/call/MergeScan"])
def test_ctrl_c_ends_the_command_at_once_during_a_long_call(site, chat, path):
    site.configure(chat.settings())
    for label in "one", "two":
        site.new_store(label, {"a": f"About {label}."})
    release = threading.Event()
    chat.answer = lambda data: release.wait(60)
    with ThreadPoolExecutor() as pool:
        try:
            answer = pool.submit(site.request, "POST", path, {})
            eventually(lambda: chat.requests)
            site.interrupt()
        finally:
            release.set()
    assert json.loads(answer.result().text.splitlines()[-1])["error"]["code"] == "CANCELLED"


def test_a_port_in_use_is_an_error_that_says_what_to_do(shared):
    assert "--port" in shared.run("ui", "--no-browser", "--port", shared.port, status=1).stderr


def test_the_browser_is_given_a_ticket_that_works_once_and_not_the_token(tmp_path):
    opened = tmp_path / "opened"
    browser = put(tmp_path / "browser", f'#!/bin/sh\necho "$1" >"{opened}"\n')
    browser.chmod(0o755)
    site = Site(tmp_path / "site")
    try:
        site.serve([], BROWSER=str(browser))
        address = eventually(lambda: opened.exists() and opened.read_text().strip())
        assert site.token not in address
        path = address.removeprefix(f"http://127.0.0.1:{site.port}")
        assert site.request("GET", path, signed=False).headers["Location"] == site.url
        assert site.request("GET", path, signed=False).status == 401
    finally:
        site.stop()


def test_the_wheel_holds_every_asset_and_none_names_another_server(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    assets = {str(p.relative_to(ROOT / "client")): p for p in (ROOT / "client/memfold_client/ui/assets").iterdir()}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert set(assets) <= set(wheel.namelist())
    named = {host for file in assets.values() for host in re.findall(r"https?://([\w.]+)", file.read_text())}
    # The example of an engine's settings, and the namespace of SVG.
    assert named == {"localhost", "www.w3.org"}


def test_markdown_links_only_to_the_web_and_keeps_html_as_text():
    tree = json.dumps(
        markdown.tree("[a](https://example.org) [b](/page/x) [c](javascript:f()) [d](//x.invalid) <b>e</b>")
    )
    assert re.findall(r'"href": "(.*?)"', tree) == ["https://example.org"]
    assert " <b>e</b>" in tree


def test_markdown_that_is_huge_or_nests_without_end_still_shows():
    assert "deep" in json.dumps(markdown.tree("*a " * 3000 + "deep" + " a*" * 3000))
    huge = "*a* " * markdown.MAX_RENDERED
    assert markdown.tree(huge) == [["pre", {}, huge]]
