"""memfold and its peers, started and loaded with texts.

An import is timed with the model already loaded, on both sides, and ends when every text can be found by vector.
memfold always has a sync area, so it also publishes whatever it writes.
"""

import json
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import environments
import processes
from harness import Timer, folder_of, machine, run, seconds, timer
from memfold_client.client import Client
from memfold_daemon.search import KEYWORD


@dataclass(frozen=True)
class Loaded:
    root: Path
    pid: int
    import_seconds: float
    # From the start of the import until its background work has ended.
    peak_megabytes: float
    recall: Timer
    write: Timer


@dataclass(frozen=True)
class Memfold(Loaded):
    client: Client
    store: str

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def project(self) -> Path:
        return self.root / "project"


@dataclass(frozen=True)
class Mem0(Loaded):
    call: Callable[..., Any]

    def one_shot(self) -> Callable[[str], object]:
        """A script that opens the store and searches once. It gets a copy, since Qdrant locks its folder."""
        copy = shutil.copytree(self.root, self.root.with_name(f"{self.root.name}-copy"))
        line, variables = _driver_line("mem0", copy, environments.FASTEMBED_NAME), environments.variables(copy)
        return lambda query: run([*line, query], variables)


def make_searchable(client: Client, store: str) -> None:
    """`sync` waits for the vectors of those stores only that have been searched."""
    embedder = client.recall("Is it all there?", store).embedder
    client.sync()
    if embedder == KEYWORD:
        raise RuntimeError(f"memfold has no embedding model: {client.status().problems}")


def load_judge(client: Client, root: Path) -> None:
    """Makes the daemon fetch and load both of its models, in a store of their own."""
    texts = ["The tests are run before each release.", "Before each release, we run the test suite."]
    store = client.import_path(folder_of(root / "alike", texts), label="alike").store
    make_searchable(client, store)
    if warnings := client.plan(store).warnings:
        raise RuntimeError(" ".join(warnings))


@contextmanager
def memfold(root: Path, texts: Sequence[str]) -> Iterator[Memfold]:
    notes, project = folder_of(root / "notes", texts), root / "project"
    run(["git", "init", project])
    with machine(root / "home", root / "area") as client:
        pid, store = client.status().pid, client.resolve(project).store
        client.recall("Loads the model.", store)
        processes.wait_until_quiet(pid)
        with processes.sampling_memory(pid) as samples:
            took = seconds(lambda: make_searchable(client, client.import_path(notes, store).store))
            processes.wait_until_quiet(pid)
        recall, write = (timer(partial(call, store=store)) for call in (client.recall, client.remember))
        yield Memfold(root, pid, took, max(samples), recall, write, client, store)


@contextmanager
def mem0(root: Path, texts: Sequence[str]) -> Iterator[Mem0]:
    with driver("mem0", root, root, environments.FASTEMBED_NAME) as (pid, call):
        with processes.sampling_memory(pid) as samples:
            took = call("load", texts)
        yield Mem0(root, pid, took, max(samples), partial(call, "recall"), partial(call, "write"), call)


@contextmanager
def driver(peer: str, home: Path, *arguments: object) -> Iterator[tuple[int, Callable[..., Any]]]:
    """A process of drivers/, and the way to call it."""
    line, variables, pipe = _driver_line(peer, *arguments), environments.variables(home), subprocess.PIPE
    log = home / "driver.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(line, env=variables, stdin=pipe, stdout=pipe, stderr=errors, text=True) as process,
    ):

        def call(name: str, *given: object) -> Any:
            assert process.stdout
            print(json.dumps({"call": name, "arguments": given}), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise RuntimeError(f"{peer} ended during {name}: {log.read_text()[-2000:]}")
            return json.loads(answer)

        try:
            yield process.pid, call
        finally:
            process.terminate()


def _driver_line(peer: str, *arguments: object) -> list[str]:
    script = Path(__file__).with_name("drivers") / f"drive_{peer}.py"
    return list(map(str, [environments.program(peer), script, *arguments]))
