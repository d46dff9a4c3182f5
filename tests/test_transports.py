"""The sync area carried by real Syncthings and by git, and packed."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import syncthing
from memfold_proto import api_pb2 as api
from memfold_sync import area, packing
from rig import area_files, converge, copy_file, deliver, eventually, git, put, tree


def test_three_daemons_over_three_syncthings(tmp_path, needs):
    needs(syncthing.is_available(), "Syncthing, or a network namespace for it,")
    story = [*syncthing.ISOLATED, sys.executable, Path(__file__).with_name("syncthing_story.py"), tmp_path]
    done = subprocess.run(story, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stderr


def test_a_syncthing_that_cannot_be_reached_is_reported(daemon):
    one = daemon("one")
    put(one.home / "config.toml", '[syncthing]\nurl = "http://127.0.0.1:1"\napi_key = "top-secret"\n')
    one.run("init", "--sync-dir", one.area)
    [problem] = eventually(lambda: one.json("status")["problems"])
    assert (problem["kind"], "top-secret" in str(problem)) == ("syncthing", False)


@pytest.fixture
def bare(tmp_path):
    git(tmp_path, "init", "--quiet", "--bare", "area.git")
    return tmp_path / "area.git"


@pytest.fixture
def over_git(box, bare):
    def make(name):
        machine = box(name, area=False)
        machine.call("Init", api.InitRequest(sync_git=str(bare)))
        return machine

    return make


def test_two_machines_that_push_at_once_both_get_through(over_git, bare):
    machines = [over_git(name) for name in "ab"]

    def work(machine):
        for number in range(6):
            machine.remember(f"{machine.root.name}{number}", "global")
            assert machine.sync().sync_state == "available"

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, machines))
    for machine in machines:
        machine.sync()
    assert len(machines[0].texts("global")) == 12
    assert tree(machines[0].stores_dir) == tree(machines[1].stores_dir) == tree(over_git("new").stores_dir)
    tip = git(bare, "rev-parse", "memfold")
    machines[0].sync()
    assert git(bare, "rev-parse", "memfold") == tip


def test_the_daemon_commits_fetches_and_pushes_by_itself(daemon, bare):
    first, second = daemon("first"), daemon("second")
    for machine in first, second:
        put(machine.home / "config.toml", "[sync]\ngit_poll_seconds = 1\n")
        machine.run("init", "--sync-git", bare)
    first.run("remember", "by git", "--store", "global")
    assert eventually(lambda: tree(second.stores_dir))


def test_offline_work_goes_on_and_is_pushed_later(over_git, bare):
    a = over_git("a")
    away = bare.rename(bare.with_name("away"))
    a.remember("offline", "global")
    assert (a.sync().sync_state, a.problems()) == ("unavailable", ["git_unreachable"])
    a.restart()
    away.rename(bare)
    assert (a.sync().sync_state, a.problems()) == ("available", [])
    assert over_git("b").texts("global") == ["offline"]


def test_git_never_prompts_and_credentials_stay_out_of_status(box, chat, monkeypatch, tmp_path):
    def ask_for_a_password(handler):
        handler.send_response(401)
        handler.send_header("WWW-Authenticate", 'Basic realm="git"')
        handler.send_header("Content-Length", "0")
        handler.end_headers()

    monkeypatch.setattr(chat.RequestHandlerClass, "do_GET", ask_for_a_password, raising=False)
    prompt = put(tmp_path / "prompt", f"#!/bin/sh\ntouch {tmp_path}/prompted\n")
    prompt.chmod(0o755)
    monkeypatch.setenv("GIT_ASKPASS", str(prompt))
    for userinfo in "", "user:hunter2@":
        status = box(userinfo[:1] + "a", area=False).call(
            "Init", api.InitRequest(sync_git=chat.url.replace("//", f"//{userinfo}"))
        )
        assert (status.problems[0].kind, "hunter2" in str(status)) == ("git_unreachable", False)
    assert not (tmp_path / "prompted").exists()


@pytest.mark.parametrize("wiped", ["repository", "clone"])
def test_a_wiped_repository_or_clone_is_filled_again(over_git, bare, wiped):
    a = over_git("a")
    a.remember("kept", "global")
    a.sync()
    shutil.rmtree(bare if wiped == "repository" else a.replica.area.root)
    git(bare.parent, "init", "--quiet", "--bare", "area.git")
    a.sync(repair=True)
    assert over_git("b").texts("global") == ["kept"]


def test_packing_and_purging_delete_files_from_the_branch(over_git, bare, monkeypatch):
    monkeypatch.setattr(packing, "TIERS", [(1 << 20, 4)])
    a = over_git("a")
    for number in range(9):
        written = a.remember(f"fact {number}", "global")
        a.sync()
    a.purge(written.id)
    a.sync()
    assert len(git(bare, "ls-tree", "-r", "memfold").splitlines()) < 5
    assert subprocess.run(["git", "-C", bare, "grep", "-q", "fact 8", "memfold"]).returncode == 1
    assert len(over_git("b").texts("global")) == 8


def test_packing_keeps_the_files_few_over_many_single_writes(a, b, monkeypatch):
    monkeypatch.setattr(packing, "TIERS", [(2000, 8), (20_000, 4)])
    most = 0
    for number in range(400):
        a.remember(f"fact {number}", "global")
        a.replica.publish()
        most = max(most, len(area_files(a)))
    assert most < 20
    deliver(a, b)
    assert len(b.texts("global")) == 400


@pytest.mark.parametrize("pack_is_late", [False, True])
def test_packing_is_safe_when_the_deletions_arrive_before_the_pack(a, b, monkeypatch, pack_is_late):
    monkeypatch.setattr(packing, "TIERS", [(1 << 20, 4)])
    for number in range(4):
        deliver(a, b)
        a.remember(f"fact {number}", "global")
    a.sync()
    b.remember("so that the area is not empty", "global")
    b.sync()
    [pack] = area_files(a)
    for file in (b.area / pack.parent.relative_to(a.area)).iterdir():
        file.unlink()
    assert (b.sync().published, len(b.texts("global"))) == (0, 4)
    b.skew = (area.REPUBLISH_SECONDS + 1) * pack_is_late
    assert b.sync().published == 3 * pack_is_late
    copy_file(pack, a, b)
    converge(a, b)
    assert len(a.texts("global")) == 5


def test_start_up_does_not_replay_the_history(a, monkeypatch):
    for number in range(20):
        a.remember(f"fact {number}", "global")
        a.sync()
    monkeypatch.setattr("memfold_sync.view.View.apply", None)
    monkeypatch.setattr("memfold_sync.batchfile.decode", None)
    a.restart()
    assert len(a.texts("global")) == 20
