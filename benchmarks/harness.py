"""What the benchmarks share: throwaway machines, timing things in turn, and Markdown rows."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from memfold_client.client import Client

MEMFOLD = str(Path(sys.executable).with_name("memfold"))

Key = TypeVar("Key", bound=Hashable)
Work = Callable[[], object]
# Makes one call for each text, and returns the seconds that each took.
Timer = Callable[[Sequence[str]], list[float]]

_TURNS = 5
_PAUSE_SECONDS = 0.25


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


def folder_of(path: Path, texts: Sequence[str]) -> Path:
    path.mkdir(parents=True)
    for number, text in enumerate(texts):
        (path / f"{path.name}-{number}.md").write_text(text + "\n")
    return path


def command(
    home: Path, *arguments: object, cwd: Path | None = None, env: Mapping[str, str] | None = None, stdin: str = ""
) -> Callable[[], str]:
    """A call of `memfold`, ready to be timed. It returns what was printed."""
    return partial(run, [MEMFOLD, *arguments], {**os.environ, "MEMFOLD_HOME": str(home), **(env or {})}, cwd, stdin)


def run(line: Sequence[object], env: Mapping[str, str] | None = None, cwd: Path | None = None, stdin: str = "") -> str:
    words = list(map(str, line))
    done = subprocess.run(words, env=env, cwd=cwd, input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"`{' '.join(words)}` ended with {done.returncode}: {(done.stderr or done.stdout)[-2000:]}")
    return done.stdout


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(work: Mapping[Key, Work], rounds: int) -> dict[Key, float]:
    """Runs the entries in turn, so that a busy moment on the machine slows them all alike."""
    times: dict[Key, list[float]] = {name: [] for name in work}
    for _ in range(rounds):
        for name, one in work.items():
            times[name].append(seconds(one))
    return {name: statistics.median(found) for name, found in times.items()}


def timer(call: Callable[[str], object]) -> Timer:
    return lambda texts: [seconds(partial(call, text)) for text in texts]


def warm_medians(timers: Mapping[Key, Timer], texts: Sequence[str]) -> dict[Key, float]:
    """Gives every timer the same texts, a share at a time and in turn. The first share only warms up.

    Turns are not single calls, and a pause follows each, because ONNX Runtime's and BLAS's threads spin after a
    call, and would take a core from the next system.
    """
    times: dict[Key, list[float]] = {name: [] for name in timers}
    for turn in range(_TURNS + 1):
        for name, one in timers.items():
            found = one(texts[turn :: _TURNS + 1])
            times[name] += found if turn else []
            time.sleep(_PAUSE_SECONDS)
    return {name: statistics.median(found) for name, found in times.items()}


def ms(duration: float) -> str:
    return f"{duration * 1000:,.{2 if duration < 0.01 else 0}f} ms"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))
