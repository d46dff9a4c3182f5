"""Running under systemd or launchd, and `doctor`."""

import plistlib
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from memfold_client import service
from memfold_client.home import Home
from memfold_proto import api_pb2 as api
from rig import MEMFOLD, NO_MODELS, area_files, checkout, converge, git, put, tree

UNIT = Path(__file__).parent.parent / "systemd" / "memfold.service"


def test_the_shipped_unit_is_the_one_that_install_writes():
    assert UNIT.read_text() == service.unit("%h/.local/bin/memfold daemon run", {})


def test_systemd_accepts_the_installed_unit(daemon, tmp_path, needs):
    needs(shutil.which("systemd-analyze"), "systemd-analyze")
    daemon('a "home" with 100%').run("service", "install", HOME=str(tmp_path))
    unit = tmp_path / ".config/systemd/user/memfold.service"
    assert 'a \\"home\\" with 100%%' in unit.read_text()
    done = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_on_macos_it_is_a_launchd_agent(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    path, start = service.install(Home.find(tmp_path / "home"), "darwin")
    assert plistlib.loads(path.read_bytes())["ProgramArguments"][-2:] == ["daemon", "run"]
    assert start.startswith("launchctl")


def test_the_daemon_is_ready_only_after_the_boot_pass_then_feeds_the_watchdog(daemon, tmp_path):
    one, repository = daemon("one"), checkout(tmp_path / "shop")
    old = one.json("resolve", cwd=repository)["store"]
    one.stop()
    git(repository, "remote", "add", "origin", "https://github.com/acme/shop")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(60)
        environment = one.environment(NOTIFY_SOCKET=str(tmp_path / "notify"), WATCHDOG_USEC="300000")
        with subprocess.Popen([MEMFOLD, "daemon", "run"], env=environment, stderr=subprocess.DEVNULL) as process:
            assert systemd.recv(99) == b"READY=1"
            assert not (one.stores_dir / old).exists()
            assert [systemd.recv(99), systemd.recv(99)] == [b"WATCHDOG=1"] * 2
            process.terminate()
            assert b"STOPPING=1" in iter(lambda: systemd.recv(99), b"")
        assert process.returncode == 0


def test_the_daemon_s_log_holds_no_fact_text_and_no_keys(daemon, chat):
    one = daemon("one")
    put(one.home / "config.toml", NO_MODELS + chat.settings('api_key = "top-secret"'))
    chat.answer = lambda data: (500, {"error": {"message": str(data)}})
    for text in "confidential one", "confidential two":
        one.run("remember", text, "--store", "global", "--key", "k", OPENAI_LOG="debug")
    one.run("consolidate", "--store", "global", "--yes", status=1)
    one.stop()
    log = (one.state / "daemon.log").read_text()
    assert "Serving" in log
    assert not any(word in log for word in ("confidential", "top-secret"))


def test_status_shows_each_machine_and_what_waits_on_what(a, b):
    for text in "one", "two":
        b.edit("global", "knowledge/x.md", text)
    first, second = area_files(b)
    put(a.area / "changes/b" / second.name, second.read_bytes())
    a.sync()
    status = a.machine.status()
    assert {(m.is_this, m.HasField("last_heard"), m.waiting) for m in status.machines} == {
        (True, False, 0),
        (False, True, 1),
    }
    assert b.log()[-1].change in status.problems[0].message
    assert first.exists()


def outcomes(box):
    return {check.name: check.outcome for check in box.call("Doctor", api.DoctorRequest()).checks}


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        ("DELETE FROM files", "fold"),
        ("DELETE FROM events", "fold"),
        ("UPDATE blobs SET content = x'00'", "fold"),
        ("UPDATE changes SET body = x'ff' WHERE kind = 'remember'", "log"),
        ("area", "area"),
    ],
)
def test_doctor_repairs_what_is_derived(a, b, damage, check):
    source, target = a.new_store("s", {"MEMORY.md": "- s\n"}), a.new_store("t", {"MEMORY.md": "- t\n"})
    a.merge(source, target)
    a.sync()
    a.remember("fact", target)
    a.sync()
    before = tree(a.stores_dir), a.texts(target)
    assert set(outcomes(a).values()) == {"ok"}
    if damage == "area":
        area_files(a)[-1].unlink()
    else:
        a.replica.db.execute(damage)
    assert outcomes(a)[check] == ("ok" if "events" in damage else "repaired")
    assert set(outcomes(a).values()) == {"ok"}
    a.restart()
    converge(a, b)
    assert (tree(b.stores_dir), a.texts(target)) == before


@pytest.mark.parametrize("mark", ["../.stfolder", "stores/.stfolder", "stores/global/.git", ".dropbox.cache"])
def test_doctor_warns_when_another_tool_syncs_the_stores(daemon, mark):
    one = daemon("one")
    one.run("doctor")
    (one.home / mark).mkdir()
    assert "synced_twice" in {problem["kind"] for problem in one.json("doctor", status=1)["problems"]}
