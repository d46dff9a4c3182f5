"""What the benchmarks share: throwaway machines, invented facts, and timing things in turn."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from memfold_client.client import Client

MEMFOLD = str(Path(sys.executable).with_name("memfold"))


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="memfold-bench-") as folder:
        yield Path(folder)


@contextmanager
def machine(home: Path, area: Path | None = None) -> Iterator[Client]:
    with Client(home) as client:
        try:
            client.init(area)
            yield client
        finally:
            with Client(home) as current:
                current.stop()


def invented_facts(count: int, seed: int = 0) -> list[str]:
    chance = random.Random(seed)
    words = ["".join(chance.choices("aeioubcdfgklmnprst", k=chance.randint(3, 9))) for _ in range(5000)]
    return [" ".join(chance.choices(words, k=10)).capitalize() + "." for _ in range(count)]


def folder_of(path: Path, texts: list[str], prefix: str = "fact") -> Path:
    path.mkdir(parents=True)
    for number, text in enumerate(texts):
        (path / f"{prefix}-{number}.md").write_text(text + "\n")
    return path


def command(
    home: Path, *arguments: object, cwd: Path | None = None, environment: dict[str, str] | None = None
) -> Callable[[], object]:
    environment = os.environ | {"MEMFOLD_HOME": str(home)} | (environment or {})
    line = [MEMFOLD, *map(str, arguments)]
    return lambda: subprocess.run(line, env=environment, cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(work: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Runs the entries in turn, so that a busy moment on the machine slows them all alike."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(rounds):
        for name, run in work.items():
            times[name].append(seconds(run))
    return {name: statistics.median(found) for name, found in times.items()}


def ms(duration: float) -> str:
    return f"{duration * 1000:,.{2 if duration < 0.01 else 0}f} ms"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))
