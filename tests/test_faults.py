"""Deaths, full and read-only disks, bursts, crowds and limits. The area's own faults are in test_area.py."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from memfold_client.errors import MemfoldError
from memfold_sync import batchfile
from rig import NO_MODELS, converge, deliver, eventually, put, tree


def test_kill_9_at_random_moments_loses_nothing_and_leaves_nothing_half_applied(tmp_path):
    script = Path(__file__).with_name("crashing.py")
    done = subprocess.run(
        [sys.executable, script, tmp_path, os.environ.get("KILLS", "40")], capture_output=True, text=True
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def disk(needs):
    """Mounts a small file system of its own at a path. It returns a function that mounts it anew with options."""
    mounted = []

    def mount(path, size):
        path.mkdir(parents=True, exist_ok=True)
        command = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", path]
        needs(
            sys.platform == "linux" and not subprocess.run(command, capture_output=True).returncode,
            "mounting (as root)",
        )
        mounted.append(path)
        return lambda options: subprocess.run(["mount", "-o", f"remount,{options}", path], check=True)

    yield mount
    for path in mounted:
        subprocess.run(["umount", "--lazy", path], check=True)


@pytest.mark.parametrize("place", ["home", "home/stores", "area"])
def test_a_full_disk_gives_a_clear_error_or_a_problem_and_loses_nothing(disk, daemon, tmp_path, place):
    remount = disk(tmp_path / "one" / place, "2m")
    one, other = daemon("one"), daemon("other")
    for machine in one, other:
        machine.run("init", "--sync-dir", machine.area)
    acknowledged, errors = [], []
    with one.client() as client:
        for number in range(30):
            try:
                acknowledged.append(client.remember(f"{number} " + "x" * 100_000, "global").id)
            except MemfoldError as error:
                errors.append(str(error))
        complaints = errors or [problem.message for problem in client.sync().problems]
        assert complaints
        assert all("full" in complaint or "No space" in complaint for complaint in complaints)
        remount("size=100m")
        converge(one, other)
        assert client.status().problems == []
    assert {fact["id"] for fact in other.json("list", "--store", "global")["facts"]} == set(acknowledged)


def test_a_read_only_area_is_reported_and_still_read(disk, box, b, tmp_path):
    remount = disk(tmp_path / "a" / "area", "10m")
    a = box("a")
    b.remember("from b", "global")
    b.sync()
    for path, content in tree(b.area).items():
        put(a.area / path, content)
    remount("ro")
    a.remember("from a", "global")
    assert ([problem.kind for problem in a.sync().problems], len(a.texts("global"))) == (["area_unwritable"], 2)
    remount("rw")
    deliver(a, b)
    assert (a.problems(), len(b.texts("global"))) == ([], 2)


def test_a_burst_that_overflows_the_watcher_is_taken_in_with_no_command(daemon):
    one = daemon("one")
    with one.client() as client:
        for number in range(20_000):
            put(one.stores_dir / f"global/knowledge/{number % 50}/{number}.md", f"fact {number}")
        assert eventually(lambda: client.stores().stores[0].live_count == 20_000, seconds=120)


def test_32_clients_write_and_recall_during_a_merge(daemon, tmp_path):
    one = daemon("one")
    put(one.home / "config.toml", NO_MODELS)
    (project := tmp_path / "project").mkdir()
    for number in range(2000):
        put(tmp_path / "bulk" / f"{number}.md", f"bulk {number}")
    started, merged = threading.Barrier(33), threading.Event()

    def work(name):
        with one.client() as client:
            started.wait()
            for number in range(200):
                text = f"client{name}write{number}"
                client.remember(text, project)
                assert client.recall(text, project).hits[0].text == text
                if merged.is_set():
                    break
            return number + 1

    with one.client() as client, ThreadPoolExecutor(32) as pool:
        source = client.import_path(tmp_path / "bulk", project).store
        target = client.import_path(tmp_path / "bulk" / "0.md", label="target").store
        counts = pool.map(work, range(32))
        started.wait()
        client.merge(source, target)
        merged.set()
        expected = 2000 + sum(counts)
        client.sync()
        assert len(client.facts(target).facts) == len(tree(one.stores_dir)) == expected


def test_what_is_past_a_limit_is_refused(daemon):
    one = daemon("one")
    assert "1 MiB" in one.run("remember", "-", "--store", "global", stdin="x" * (50 << 20), status=2).stderr
    with one.client() as client, pytest.raises(MemfoldError) as refusal:
        client.remember("x" * (5 << 20), "global")
    assert refusal.value.exit_status == 2


def test_a_sync_file_past_the_limit_is_reported(a):
    with put(a.area / "changes/x/huge.mfc", b"memfold-changes 1 \n").open("ab") as file:
        file.truncate(20 * batchfile.MAX_BYTES)
    assert "larger than" in a.sync().problems[0].message
