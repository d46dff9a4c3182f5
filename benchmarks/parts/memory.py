"""Resident memory, with any child processes, and processor time while idle."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import processes
from bench import Bench
from harness import folder_of, machine
from results import Row, Within
from systems import Memfold

_USES = 50
_IDLE_SECONDS = 20
# "No growth", with room for the allocator.
_STEADY = 1.05
_RECALLS, _READS = 6, 3
_ROUND = 2 + _RECALLS + 4 * _READS


def after_use(bench: Bench) -> Iterator[Row]:
    """Use is an import, recalls and writes. The daemon that only syncs takes in the same facts from a sync area."""
    size, ours, theirs = f"{bench.medium:,}", bench.memfold(bench.medium), bench.mem0(bench.medium)
    queries, facts = bench.corpus.queries(_USES, bench.medium), bench.corpus.new_facts(_USES)
    for system in ours, theirs:
        system.write(facts)
        system.recall(queries)
    yield Within("Memory after use", size, _settled(ours.pid), "mem0", _settled(theirs.pid), 0.5, "MB")
    yield Within("Peak memory of an import", size, ours.peak_megabytes, "mem0", theirs.peak_megabytes, None, "MB")

    root = bench.folder()
    with machine(root / "first", root / "area") as first, machine(root / "second", root / "area") as second:
        first.import_path(folder_of(root / "notes", bench.corpus.facts(bench.medium)), label="shop")
        first.sync()
        second.sync()
        syncing = second.status().pid
        yield Within("Memory of a daemon that only syncs", size, _settled(syncing), "limit", 100, 1, "MB")
        idlers = {"Idle CPU after use": ours.pid, "Idle CPU of a daemon that only syncs": syncing}
        with ThreadPoolExecutor() as pool:
            shares = list(pool.map(partial(processes.busy_share, seconds=_IDLE_SECONDS), idlers.values()))
        for work, share in zip(idlers, shares, strict=True):
            yield Within(work, size, 100 * share, "limit", 1, 1, "%", f"of one core, over {_IDLE_SECONDS} s")


def endurance(bench: Bench) -> Iterator[Row]:
    """Of 20 operations, one writes a new fact, one undoes that, six recall, and twelve read. So the store keeps its
    size. The baseline is taken after a tenth as many operations again, which fill the caches."""
    ours, rounds = bench.memfold(bench.small), bench.large // _ROUND
    # Recall keeps no answers, so a query may come up again.
    queries = itertools.cycle(bench.corpus.queries(bench.small, bench.small))
    _operate(ours, bench.corpus.new_facts(rounds // 10), queries)
    before = _settled(ours.pid)
    _operate(ours, bench.corpus.new_facts(rounds), queries)
    work = f"Memory after {rounds * _ROUND:,} operations"
    yield Within(work, f"{bench.small:,}", _settled(ours.pid), "before", before, _STEADY, "MB")


def _operate(system: Memfold, facts: list[str], queries: Iterator[str]) -> None:
    client = system.client
    for text in facts:
        written = client.remember(text, system.store)
        system.recall(list(itertools.islice(queries, _RECALLS)))
        for _ in range(_READS):
            client.show(written.id)
            client.history(written.id)
            client.resolve(system.store)
            client.status()
        client.undo(written.change)


def _settled(pid: int) -> float:
    processes.wait_until_quiet(pid, seconds=1.5)
    return processes.megabytes(pid)
