"""`link claude`, the hook and `unlink claude`, as a user and Claude Code run them, against real daemons."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from rig import NO_MODELS, checkout, clone, eventually, git, put, tree

SHOP = "https://example.org/acme/shop.git"
INDEX = "- [Use pnpm](pnpm.md)\n"


class User:
    def __init__(self, daemon):
        self.daemon, self.home = daemon, daemon.root / "user"
        self.config = self.home / ".claude"
        self.home.mkdir()
        put(daemon.home / "config.toml", NO_MODELS)

    def run(self, *arguments, **options):
        return self.daemon.run(*arguments, HOME=str(self.home), **options)

    def folder(self, path):
        return self.config / "projects" / re.sub("[^A-Za-z0-9]", "-", str(path)) / "memory"

    def project(self, name="shop"):
        path = checkout(self.home / name, SHOP)
        put(self.folder(path).parent / "s.jsonl", json.dumps({"cwd": str(path)}) + "\n")
        put(self.folder(path) / "MEMORY.md", INDEX)
        put(self.folder(path) / "pnpm.md", "Install with pnpm.\n")
        return path

    def start_session(self, path, stdin=None):
        """Runs the hook as settings.json has it, with none of this test's variables."""
        [group] = json.loads((self.config / "settings.json").read_text())["hooks"]["SessionStart"]
        event = {"cwd": str(path), "transcript_path": str(self.folder(path).parent / "new.jsonl"), "source": "startup"}
        done = subprocess.run(
            group["hooks"][0]["command"],
            shell=True,
            cwd=path,
            env={"HOME": str(self.home), "PATH": os.defpath + os.pathsep + os.path.dirname(shutil.which("git"))},
            input=json.dumps(event) if stdin is None else stdin,
            capture_output=True,
            text=True,
            timeout=group["hooks"][0]["timeout"],
        )
        assert (done.returncode, "Traceback" in done.stderr) == (0, False)
        return done.stdout


@pytest.fixture(autouse=True)
def _no_real_claude(monkeypatch):
    for name in list(os.environ):
        if name.startswith("CLAUDE"):
            monkeypatch.delenv(name)


@pytest.fixture
def user(daemon):
    return User(daemon("it's one $HOME"))


def test_memory_follows_a_project_to_a_second_machine_a_worktree_and_a_new_path(user, daemon, tmp_path):
    other, shop = User(daemon("two")), user.project()
    odd = {"배포.md": "금요일 금지\n", "bad.md": "---\nname: a: `b\n---\nx", "big.md": "line\n" * 25_200}
    for name, text in odd.items():
        put(user.folder(shop) / name, text)
    for each in user, other:
        each.run("init", "--sync-dir", tmp_path / "area")
        each.run("link", "claude", stdin="y\n")
        each.run("sync")
    twin = clone(shop, other.home / "my store", SHOP)
    git(twin, "worktree", "add", "--quiet", str(other.home / "wt"))
    assert INDEX in other.start_session(other.home / "wt")
    assert tree(other.folder(twin)) == tree(user.folder(shop))

    other.daemon.stop()
    put(other.folder(twin) / "MEMORY.md", INDEX + "- two\n")
    put(user.folder(shop) / "MEMORY.md", INDEX + "- one\n")
    user.run("sync")
    other.run("daemon", "start")
    for index in user.folder(shop) / "MEMORY.md", other.folder(twin) / "MEMORY.md":
        eventually(lambda index=index: {"- one", "- two"} <= set(index.read_text().splitlines()))

    moved = shop.rename(user.home / "moved")
    user.start_session(moved)
    assert tree(user.folder(moved)) == tree(other.folder(twin))


@pytest.mark.parametrize("answer", ["", "\n", "no\n"])
def test_anything_but_yes_links_nothing(user, answer):
    shop = user.project()
    before = tree(user.home)
    done = user.run("link", "claude", stdin=answer, status=1)
    assert str(shop) in done.stdout
    assert "Nothing was linked" in done.stderr
    assert tree(user.home) == before


def test_the_config_folder_comes_from_the_environment_or_the_option(user):
    user.config = user.home / ".claude-work"
    user.project()
    assert "--config-dir" in user.run("link", "claude", "--dry-run").stdout
    by_option = user.run("link", "claude", "--dry-run", "--json", "--config-dir", user.config)
    linked = user.run("link", "claude", "--yes", "--json", CLAUDE_CONFIG_DIR=str(user.config))
    assert [json.loads(done.stdout)["folders"][0]["label"] for done in (by_option, linked)] == ["", "shop"]


def test_a_project_that_appears_later_is_linked_with_no_command(user):
    user.run("link", "claude", "--yes")
    shop = user.project()
    with user.daemon.client() as client:
        assert eventually(lambda: client.facts(shop).facts)


def test_the_hook_gives_up_on_a_hung_daemon_and_ignores_bad_input(user):
    shop = user.project()
    user.run("link", "claude", "--yes")
    assert [user.start_session(shop, stdin) for stdin in ("{", "[]", '{"cwd": 1}')] == [""] * 3
    pid = user.daemon.json("status")["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        started = time.monotonic()
        assert user.start_session(shop) == ""
        assert time.monotonic() - started < 8
    finally:
        os.kill(pid, signal.SIGCONT)


def test_the_hook_stays_quiet_when_the_daemon_cannot_start(user):
    shop = user.project()
    user.run("link", "claude", "--yes")
    user.daemon.stop()
    put(user.daemon.home / "config.toml", "not toml")
    assert user.start_session(shop) == ""
    put(user.daemon.home / "config.toml", NO_MODELS)


@pytest.mark.parametrize("then", ["session", "unlink"])
def test_a_link_outlasts_a_wiped_state(user, then):
    shop = user.project()
    user.run("link", "claude", "--yes")
    user.daemon.stop()
    shutil.rmtree(user.daemon.state)
    if then == "session":
        assert eventually(lambda: str(user.folder(shop)) in user.start_session(shop))
    user.run("unlink", "claude")
    assert [path.name for path in user.config.iterdir()] == ["projects"]
    assert sorted(tree(user.folder(shop))) == ["MEMORY.md", "pnpm.md"]
