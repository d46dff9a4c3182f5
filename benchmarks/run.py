"""Measures memfold beside its peers, on Linux. Usage: ./dev python benchmarks/run.py DATA [PART ...]

DATA holds sentences.txt, one fact a line, and recall/. Each module of parts/ gives its method. The first run builds
the peers' environments and fetches the models, into $MEMFOLD_BENCHMARK_CACHE or the user's cache folder. Measuring
then goes on in namespaces of its own, where only loopback is up and no process outlives the run.
"""

import argparse
import compileall
import os
import platform
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

REPOSITORY = Path(__file__).resolve().parent.parent
# For the tests' Syncthing rig.
sys.path.append(str(REPOSITORY / "tests"))

import environments  # noqa: E402
import results  # noqa: E402
import syncthing  # noqa: E402
import systems  # noqa: E402
from bench import Bench  # noqa: E402
from harness import header, machine, ms, row, run, scratch  # noqa: E402
from parts import agents, candidates, cold, commands, growth, joining, memory, quality, serving, tidying  # noqa: E402


class Part(NamedTuple):
    measure: Callable[[Bench], Iterator[results.Row]]
    peer: str | None = None
    shares_systems: bool = False


# Those that read the shared systems come before those that write to them.
PARTS = {
    "import": Part(serving.importing, "mem0", shares_systems=True),
    "recall": Part(serving.recall, "mem0", shares_systems=True),
    "mcp": Part(agents.recall, "basic-memory", shares_systems=True),
    "cold": Part(cold.calls, "mem0", shares_systems=True),
    "write": Part(serving.write, "mem0", shares_systems=True),
    "memory": Part(memory.after_use, "mem0", shares_systems=True),
    "endurance": Part(memory.endurance, shares_systems=True),
    "single-writes": Part(serving.after_single_writes, "mem0", shares_systems=True),
    "documents": Part(serving.documents, "mem0"),
    "candidates": Part(candidates.from_ready_vectors, "semhash"),
    "consolidate": Part(tidying.consolidate),
    "merge": Part(tidying.merge),
    "syncthing": Part(joining.over_syncthing),
    "growth": Part(growth.of_facts),
    "scan": Part(growth.of_stores),
    "commands": Part(commands.every_command),
    "quality": Part(quality.recall_at_10),
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Any of: {', '.join(PARTS)}. The default is all.")
    parser.add_argument(
        "--sizes",
        nargs=3,
        type=int,
        default=[1_000, 10_000, 100_000],
        metavar=("SMALL", "MEDIUM", "LARGE"),
        help="Counts of facts, from which the other counts follow. The targets are set for the default: %(default)s.",
    )
    parser.add_argument("--results", type=Path, default=results.DEFAULT_FILE, help="Parts not run stay in this file.")
    parser.add_argument("--prepared", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no part {', '.join(unknown)}. Choose from: {', '.join(PARTS)}.")
    if not (options.data / "sentences.txt").is_file():
        parser.error(f"{options.data} has no sentences.txt.")
    if not 100 <= options.sizes[0] < options.sizes[1] < options.sizes[2]:
        parser.error("The sizes must rise, from 100 or more.")
    options.parts = [name for name in PARTS if name in options.parts or not options.parts]
    options.peers = sorted({peer for name in options.parts if (peer := PARTS[name].peer)})
    return options


def prepare(peers: list[str]) -> None:
    for peer in peers:
        environments.build(peer)
    environments.fetch_fp32_model()
    # As an install does. Where PYTHONDONTWRITEBYTECODE is set, a checkout would compile on every call.
    for package in "proto", "sync", "daemon", "client":
        compileall.compile_dir(REPOSITORY / package, quiet=1)
    with scratch() as root, machine(root / "home") as client:
        systems.load_judge(client, root)


def setting(options: argparse.Namespace) -> dict[str, Any]:
    names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    pythons = {"memfold": Path(sys.executable)} | {peer: environments.program(peer) for peer in options.peers}
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": run(["git", "describe", "--always", "--dirty"], cwd=REPOSITORY).strip(),
        "sizes": options.sizes,
        "hardware": {
            "processor": names[0].partition(": ")[2] if names else platform.machine(),
            "cores": len(os.sched_getaffinity(0)),
            "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9),
            "system": platform.platform(),
        },
        "versions": {name: environments.versions(python) for name, python in pythons.items()},
    }


def amount(value: float, unit: str) -> str:
    if unit == "s":
        return ms(value) if value < 2 else f"{value:,.1f} s"
    decimals = {"%": 2, "": 3}.get(unit, 0)
    return f"{value:,.{decimals}f} {unit}".strip()


def report(name: str, bench: Bench, file: Path, context: dict[str, Any]) -> None:
    header(f"### {name}", "Work", "Size", "memfold", "Peer", "Ratio", "Target", "Result", "Note")
    started, rows = time.monotonic(), []
    results.write(file, name, context, rows)
    for found in PARTS[name].measure(bench):
        ours, other = amount(found.memfold, found.unit), f"{found.peer}: {amount(found.other, found.unit)}"
        row(found.work, found.size, ours, other, *found.describe(), found.verdict, found.note)
        rows.append(found)
        results.write(file, name, context | {"seconds": round(time.monotonic() - started)}, rows)
    print(f"\nThis part took {time.monotonic() - started:.0f} s.")


def measure(options: argparse.Namespace) -> list[str]:
    """Returns the parts that failed. One that does so does not stop the rest."""
    context, failed = setting(options), []
    with scratch() as root, Bench(options.data, options.sizes, root) as bench:
        for name in options.parts:
            if not PARTS[name].shares_systems:
                bench.unload()
            try:
                report(name, bench, options.results, context)
            except Exception:
                traceback.print_exc()
                failed.append(name)
    return failed


def main() -> None:
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not options.prepared:
        if not syncthing.is_available():
            sys.exit("The benchmark needs `syncthing`, `ip`, and an `unshare` that may make user namespaces.")
        prepare(options.peers)
        os.execvp(syncthing.ISOLATED[0], [*syncthing.ISOLATED, sys.executable, *sys.argv, "--prepared"])
    if failed := measure(options):
        sys.exit(f"These parts failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
