"""The engine path against a real llama-server on loopback, with a model so small that its verdicts are at chance.

It needs `llama-server` on the PATH or in $LLAMA_SERVER, and in $LLAMA_MODEL a GGUF file, such as
HuggingFaceTB/SmolLM2-135M-Instruct after llama.cpp's convert_hf_to_gguf.py.
"""

import itertools
import os
import shutil
import socket
import subprocess
import urllib.request

import pytest

from memfold_daemon.judging.guards import lost_details
from rig import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

PAIRS = [
    ("The API server listens on port 8443.", "The API server is listening on port 8443."),
    ("The staging port is 8080.", "The staging port is 9090."),
    ("Set RETRY_LIMIT in config/app.toml.", "Set RETRY_DELAY in config/app.toml."),
    ("CI runs on Jenkins.", "CI no longer runs on Jenkins."),
    ("The gateway calls the auth service.", "The auth service calls the gateway."),
]


@pytest.fixture(scope="module")
def llama(needs, tmp_path_factory):
    program = needs(shutil.which(os.environ.get("LLAMA_SERVER", "llama-server")), "llama-server")
    model = needs(os.environ.get("LLAMA_MODEL"), "a GGUF model in $LLAMA_MODEL")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("llama") / "log"
    # A model this small may never end its answer.
    options = ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096", "--n-predict", "200", "--threads", "1"]

    def is_ready():
        assert server.poll() is None, log.read_text()
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/health", timeout=5).close()
        except OSError:
            return False
        return True

    with log.open("w") as output, subprocess.Popen([program, "-m", model, *options], stderr=output) as server:
        try:
            eventually(is_ready, 120)
            yield f"{url}/v1"
        finally:
            server.kill()


def test_a_real_server_answers_and_a_bad_model_does_no_harm(box, llama):
    ticks = itertools.count(1_800_000_000)
    a = box("a", clock=lambda: next(ticks)).without_models()
    a.configure(f'[engine]\nbase_url = "{llama}"\nmodel = "tiny"\ntimeout_seconds = 120')
    clusters = []
    for number, texts in enumerate(PAIRS):
        store = a.new_store(f"store-{number}")
        older, _ = (a.remember(text, store).id for text in texts)
        before = a.texts(store)
        assert a.consolidate(store, consent=False).cost.calls == 1

        response = a.consolidate(store, apply=True)
        [cluster] = response.clusters
        clusters.append(cluster)
        assert len(a.facts(store, invalidated=True)) == len(before)
        if cluster.outcome != "applied":
            assert a.texts(store) == before
        elif cluster.verdict == "merge":
            assert lost_details(texts, "\n".join(a.texts(store))) == []
        else:
            assert cluster.survivor != older
        if cluster.outcome.startswith("failed"):
            assert a.consolidate(store, consent=False).needs_consent
        if response.change:
            a.undo(response.change)
        assert a.texts(store) == before

    assert [c.outcome for c in clusters if "HTTP" in c.outcome or "reached" in c.outcome] == []
    assert any(cluster.verdict for cluster in clusters)
