"""Real daemons, through the installed command and the Python client."""

import os
import shutil
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from memfold_client import launch
from memfold_client.home import Home
from memfold_proto import api_pb2 as api
from rig import MEMFOLD, checkout, clone, converge, eventually, put, tree


@pytest.fixture
def one(daemon):
    return daemon("one")


def texts(machine, store):
    with machine.client() as client:
        return sorted(fact.text for fact in client.facts(store).facts)


def test_two_machines_find_their_duplicate_stores_merge_them_and_undo_it(daemon, tmp_path):
    laptop, desk = daemon("laptop"), daemon("desk")
    here = checkout(tmp_path / "1" / "shop")
    there = clone(here, tmp_path / "2" / "shop")
    for machine, repository, text in (laptop, here, "from the laptop"), (desk, there, "from the desk"):
        machine.run("init", "--sync-dir", machine.area)
        machine.run("remember", text, cwd=repository)
    converge(laptop, desk)

    [proposal] = laptop.json("merge-scan")["proposals"]
    merged = laptop.json("merge", proposal["source"], proposal["target"])
    desk.run("remember", "- while offline", cwd=there)
    converge(laptop, desk)
    for machine in laptop, desk:
        machine.run("daemon", "stop")
        [store] = [store for store in machine.json("stores")["stores"] if store["name"] != "global"]
        assert (store["name"], store["merged_identities"], store["live_count"]) == (
            merged["target"],
            merged["aliases"],
            3,
        )
    assert merged["target"] in desk.run("remember", "x", "--store", proposal["source"], status=2).stderr

    desk.run("undo", merged["change"])
    converge(laptop, desk)
    assert (texts(laptop, here), texts(desk, there)) == (["from the laptop"], ["- while offline", "from the desk"])


def test_the_demo_plays_and_leaves_nothing_behind(one, tmp_path):
    (tmp_path / "tmp").mkdir()
    assert "No fact was lost" in one.run("demo", TMPDIR=str(tmp_path / "tmp")).stdout
    assert (list((tmp_path / "tmp").iterdir()), one.home.exists()) == ([], False)


def test_hand_edits_cross_to_the_other_machine_with_no_command(daemon, tmp_path):
    first, second = daemon("first"), daemon("second")
    for machine in first, second:
        machine.run("init", "--sync-dir", tmp_path / "shared")

    def arrives():
        return eventually(lambda: tree(second.stores_dir) == tree(first.stores_dir), seconds=20)

    for number in range(200):
        put(first.stores_dir / f"global/knowledge/{number % 20}/{number % 7}/{number}.md", f"fact {number}")
    assert arrives()
    (first.stores_dir / "global/knowledge/0/0/0.md").unlink()
    assert arrives()

    # A watcher goes deaf when its root is replaced.
    first.stores_dir.rename(tmp_path / "gone")
    eventually(lambda: len(tree(first.stores_dir)) == 199)
    put(first.stores_dir / "global/knowledge/after.md", "after")
    assert arrives()
    assert len(texts(second, "global")) == 200


def test_an_acknowledged_write_survives_kill_9(one):
    with one.client() as client:
        written = [client.remember(f"fact {number}", "global") for number in range(50)]
    one.kill()
    assert {fact["id"] for fact in one.json("list", "--store", "global")["facts"]} == {w.id for w in written}


def test_one_daemon_for_each_home_and_a_clean_shutdown_on_sigterm(one):
    with subprocess.Popen([MEMFOLD, "daemon", "run"], env=one.environment(), stderr=subprocess.DEVNULL) as process:
        eventually(lambda: launch.is_listening(Home.find(one.home)))
        assert "already running" in one.run("daemon", "run", status=1).stderr
        assert one.json("status")["pid"] == process.pid
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
    assert not Home.find(one.home).socket.exists()
    assert "not running" in one.run("daemon", "stop").stdout


def test_commands_that_start_at_once_share_one_daemon(one):
    with ThreadPoolExecutor(6) as pool:
        assert len({status["pid"] for status in pool.map(lambda _: one.json("status"), range(6))}) == 1


def test_a_daemon_whose_state_is_deleted_stops(one):
    pid = one.json("status")["pid"]
    one.run("remember", "kept", "--store", "global")
    shutil.rmtree(one.state)
    assert one.json("status")["pid"] != pid
    assert texts(one, "global") == ["kept"]


@pytest.mark.parametrize("name", ["short %41?#é", "long" * 40])
def test_the_socket_is_the_owner_s_alone_and_offers_health_and_reflection(daemon, name):
    machine = daemon(name)
    with machine.client() as client:
        assert stat.S_IMODE(os.stat(client.status().socket).st_mode) == 0o600
        channel = client._channel
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health_pb2.HealthCheckResponse.SERVING
        assert "memfold.v1.Memfold" in ProtoReflectionDescriptorDatabase(channel).get_services()


def test_without_a_home_the_platform_s_folders_serve(one, tmp_path):
    environment = {"MEMFOLD_HOME": "", "HOME": str(tmp_path / "user")}
    try:
        status = one.json("init", **environment)
    finally:
        one.run("daemon", "stop", **environment)
    assert status["config_file"].startswith(str(tmp_path / "user"))
    assert os.path.isdir(status["stores_directory"])


@pytest.mark.parametrize(
    ("settings", "named"),
    [("colour = 1", "colour"), ("[sync]\ndirr = 'x'", "dirr"), ("[sync]\ndir = 5", "sync.dir"), ("[sync", "line 1"),
     ("[engine]\nmodel = 'm'\nbase_url = 'nonsense'", "engine.base_url")],
)  # fmt: skip
def test_a_bad_setting_is_an_error_that_names_it(one, settings, named):
    put(one.home / "config.toml", settings + "\n")
    assert named in one.run("status", status=2).stderr


def test_settings_are_read_again_when_they_change_however_they_were_saved(one):
    one.run("init")
    put(one.home / "config.toml", "typo = 1")
    assert "typo" in one.json("status")["problems"][0]["message"]
    put(one.home / "config.toml", "\ufeff# mine\r\n[engine]\r\nmodel = 'm'\r\nbase_url = 'http://127.0.0.1:1'\r\n")
    assert one.json("init", "--sync-dir", one.area)["engine"] == "m"
    assert "# mine" in (one.home / "config.toml").read_text()


def test_json_has_snake_case_keys_and_empty_fields(one):
    assert one.json("status")["problems"] == []
    assert (
        one.run("--json", "list", "--store", "global").stdout == one.run("list", "--store", "global", "--json").stdout
    )
    [store] = one.json("stores")["stores"]
    assert (store["merged_identities"], store["live_count"], store["total_count"]) == ([], 0, 0)


def test_every_command_prints_something_readable(one, tmp_path):
    repository = checkout(tmp_path / "shop")
    text = "red \x1b[31m[bold]제목[/bold]\nsecond line"
    fact = one.json("remember", "-", "--category", "events", cwd=repository, stdin=text)["id"]
    put(tmp_path / "notes" / "a.md", "a")
    for command, expected in [
        (["resolve"], "shop"),
        (["journal", "did things"], "journal/"),
        (["list"], "[bold]제목"),
        (["show", fact], "second line"),
        (["forget", fact], "memfold undo"),
        (["history", fact], "(forgotten)"),
        (["list", "--include-invalidated"], "(invalidated)"),
        (["import", tmp_path / "notes", "--label", "notes"], "1 file (markdown) into notes"),
        (["stores", "label", "notes", "old notes"], "old notes"),
        (["merge-scan", "--explain", "shop", "old"], "Not proposed"),
        (["merge", "old", "shop", "--dry-run"], "Would merge 1 file"),
        (["stores", "remove", "old"], "Removed old notes"),
        (["stores", "heal"], "Nothing to adopt"),
        (["sync"], "Up to date"),
        (["log"], "remove"),
        (["status"], "Problems"),
    ]:
        printed = one.run(*command, cwd=repository).stdout
        assert expected in printed
        assert "\x1b" not in printed
    assert one.json("show", fact)["text"] == text


def test_exit_statuses(one, tmp_path):
    one.run("merge", "only-one", status=2)
    one.run("show", "ffffffff", status=2)
    one.run("remember", os.fsdecode(b"\xff"), status=2)
    put(tmp_path / "notes" / "a.md", "a").with_name("b.md").symlink_to("a.md")
    assert "b.md" in one.run("import", tmp_path / "notes", "--label", "x", status=1).stderr


def test_the_shell_completes_commands_and_stores(one, tmp_path):
    one.run("resolve", cwd=checkout(tmp_path / "shop"))
    assert "_MEMFOLD_COMPLETE" in one.run("completion", "zsh").stdout
    for words, expected in ("memfold merge-", "merge-scan"), ("memfold merge sh", "shop"):
        completed = one.run(_MEMFOLD_COMPLETE="bash_complete", COMP_WORDS=words, COMP_CWORD=str(words.count(" ")))
        assert completed.stdout == f"plain,{expected}\n"


def test_a_list_larger_than_one_message_comes_whole(one):
    with one.client() as client:
        for number in range(6):
            client.remember(f"{number}" * 1_000_000, "global")
        assert [len(fact.text) for fact in client.facts("global").facts] == [1_000_000] * 6


def test_a_cancelled_scan_stops_asking_the_engine(one, chat, tmp_path):
    put(one.home / "config.toml", chat.settings("concurrency = 1"))
    note = put(tmp_path / "notes" / "a.md", "a")
    with one.client() as client:
        for number in range(10):
            client.import_path(note, label=f"p{number}")
        events = client.stub.MergeScan(api.MergeScanRequest())
        chat.answer = lambda data: events.cancel()
        with pytest.raises(grpc.RpcError):
            list(events)
        client.stop()
    assert len(chat.requests) < 45
