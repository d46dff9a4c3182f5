import os

import pytest

from chat import ChatServer
from page_rig import chromium, site, visit  # noqa: F401
from rig import Box, Daemon


@pytest.fixture(autouse=True, scope="session")
def _private_environment(tmp_path_factory):
    """No test reads the developer's own git, ssh or memfold settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("XDG_", "MEMFOLD_", "CLAUDE_", "OPENAI_", "GIT_DIR", "GIT_CONFIG")):
                patch.delenv(name)
        # Models are downloaded once, not once for each run.
        patch.setenv("HF_HOME", os.environ.get("HF_HOME") or os.path.expanduser("~/.cache/huggingface"))
        patch.setenv("HOME", str(tmp_path_factory.mktemp("user")))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        yield


@pytest.fixture(scope="session")
def needs():
    """`needs(found, what)` skips a test for lack of a program or model, except in CI, where it fails."""

    def check(found, what):
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")
        return found

    return check


def _factory(kind, tmp_path):
    made = []

    def make(name, **options):
        made.append(kind(tmp_path / name, **options))
        return made[-1]

    yield make
    for machine in made:
        machine.stop()


@pytest.fixture
def box(tmp_path):
    yield from _factory(Box, tmp_path)


@pytest.fixture
def daemon(tmp_path):
    yield from _factory(Daemon, tmp_path)


@pytest.fixture
def a(box):
    return box("a")


@pytest.fixture
def b(box):
    return box("b")


@pytest.fixture
def chat():
    with ChatServer() as server:
        yield server
