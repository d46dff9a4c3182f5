"""Start-up cost, write cost, and how each command grows. Usage: ./dev python benchmarks/core.py [PART ...]"""

import compileall
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import memfold_client
import memfold_proto
from harness import command, folder_of, header, invented_facts, machine, medians, ms, row, scratch, seconds

BARE = "import grpc, google.protobuf"


def cold(root: Path) -> None:
    home, checkout = root / "home", root / "shop"
    subprocess.run(["git", "init", "--quiet", checkout], check=True)
    # As an install does. Where PYTHONDONTWRITEBYTECODE is set, a checkout would compile on every call.
    for package in memfold_client, memfold_proto:
        compileall.compile_dir(package.__path__[0], quiet=1)
    with machine(home, root / "area") as client:
        client.import_path(folder_of(root / "notes", invented_facts(20)), checkout)
        work = {BARE: partial(subprocess.run, [sys.executable, "-c", BARE], check=True)}
        for line in "status", "stores", "list", "list --json", "remember text --store global":
            work[f"memfold {line}"] = command(home, *line.split(), cwd=checkout)
        usual = {"MEMFOLD_HOME": "", "HOME": str(root), "XDG_DATA_HOME": "", "XDG_CONFIG_HOME": ""}
        work["memfold stores, without MEMFOLD_HOME"] = command(home, "stores", environment=usual)
        try:
            times = medians(work, 30)
        finally:
            command(home, "daemon", "stop", environment=usual)()
    header("Cold call, median of 30. Target: at most 1.5.", "Command", "Time", "Ratio")
    for name, duration in times.items():
        row(f"`{name}`", ms(duration), f"{duration / times[BARE]:.2f}")


def write(root: Path) -> None:
    with ExitStack() as stack:
        work = {}
        for size in 1_000, 10_000, 100_000:
            client = stack.enter_context(machine(root / f"home{size}", root / f"area{size}"))
            store = client.import_path(folder_of(root / f"notes{size}", invented_facts(size)), label="shop").store
            client.sync()
            work[f"{size:,}"] = partial(client.remember, "The staging server listens on port 8443.", store)
        times = medians(work, 1000)
    header("Durable write over gRPC, median of 1,000. Target: no growth.", "Facts in the store", "Time", "Ratio")
    for name, duration in times.items():
        row(name, ms(duration), f"{duration / times['1,000']:.2f}")


def growth(root: Path) -> None:
    small, large = (_time_commands(root / str(size), size) for size in (1_000, 10_000))
    header("Commands on two stores of each size, from the shell.", "Command", "1,000 facts", "10,000 facts", "Ratio")
    for name in small:
        row(name, ms(small[name]), ms(large[name]), f"{large[name] / small[name]:.1f}")


def _time_commands(root: Path, size: int) -> dict[str, float]:
    run = partial(command, root / "home")
    with machine(root / "home", root / "area") as client:
        first, second = (folder_of(root / name, invented_facts(size, ord(name)), name) for name in "ab")
        times = {"`import`": seconds(run("import", first, "--label", "first"))}
        client.import_path(second, label="second")
        client.sync()
        time.sleep(3)
        lines = "status", "stores", "sync", "log", "list --store first", "merge-scan"
        times |= medians({f"`{line.split()[0]}`": run(*line.split()) for line in lines}, 3)
        times["`merge`"] = seconds(run("merge", "first", "second"))
        times["`undo` of the merge"] = seconds(run("undo", client.log(1).entries[0].change))
        client.stop()
        times["`daemon start`"] = seconds(run("daemon", "start"))
    with machine(root / "new"):
        times["`init` of a new machine"] = seconds(command(root / "new", "init", "--sync-dir", root / "area"))
    return times


def scan(root: Path) -> None:
    header("`merge-scan` over gRPC, stores of 20 facts, median of 3.", "Stores", "Time")
    with machine(root / "home") as client:
        for number in range(1, 1001):
            # Every tenth store repeats the one before it.
            seed = number - (number % 10 == 0)
            client.import_path(folder_of(root / str(number), invented_facts(20, seed)), label=f"project{seed}")
            if number in (100, 1000):
                time.sleep(3)
                row(f"{number:,}", ms(medians({"": client.merge_scan}, 3)[""]))


if __name__ == "__main__":
    for part in cold, write, growth, scan:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with scratch() as folder:
                part(folder)
