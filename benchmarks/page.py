"""The review page's server, called over HTTP as the page's script calls it."""

import json
import os
import subprocess
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

from harness import MEMFOLD


@contextmanager
def review_page(home: Path) -> Iterator[Callable[..., None]]:
    """Gives a function that takes a call's name and its request's fields, once the server has answered a first."""
    line, variables = [MEMFOLD, "ui", "--no-browser", "--json"], {**os.environ, "MEMFOLD_HOME": str(home)}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(line, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout
        address = json.loads(server.stdout.readline())
        headers = {"Authorization": f"Bearer {address['token']}"}

        def call(name: str, **request: object) -> None:
            url = urljoin(address["url"], f"/page/call/{name}")
            with opener.open(urllib.request.Request(url, json.dumps(request).encode(), headers)) as response:
                if "result" not in (answer := json.loads(response.readlines()[-1])):
                    raise RuntimeError(f"{name} failed: {answer}")

        try:
            call("Status")
            yield call
        finally:
            server.terminate()
