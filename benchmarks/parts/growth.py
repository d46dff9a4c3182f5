"""What costs more in a larger store, or with more stores. The target is 12 times the cost at 10 times the size.

Calls are timed over gRPC, since a shell's start-up would hide their growth. The review page is timed over HTTP,
with the requests that each of its views makes.
"""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack

import processes
import systems
from bench import Bench
from harness import Work, folder_of, machine, medians, seconds
from memfold_client.client import Client
from page import review_page
from results import Row, Within

_ROUNDS, _STARTS = 9, 3
_STORE_FACTS = 20
_PAGE_SIZE = 50


def of_facts(bench: Bench) -> Iterator[Row]:
    with ExitStack() as stack:
        loaded = {
            size: stack.enter_context(systems.memfold(bench.folder(), bench.corpus.facts(size)))
            for size in (bench.small, bench.medium)
        }
        work = {
            size: _calls(ours) | _views(bench, ours, stack.enter_context(review_page(ours.home)))
            for size, ours in loaded.items()
        }
        for name in work[bench.small]:
            yield _grown(name, medians({size: entries[name] for size, entries in work.items()}, _ROUNDS))
        starts = [{size: _restart(ours) for size, ours in loaded.items()} for _ in range(_STARTS)]
        for step, name in enumerate(["Start-up", "First recall after start-up"]):
            yield _grown(name, {size: statistics.median(run[size][step] for run in starts) for size in loaded})


def of_stores(bench: Bench) -> Iterator[Row]:
    """Stores of 20 facts, of which every tenth repeats the one before it."""
    with ExitStack() as stack:
        clients = {}
        for count in bench.small // 10, bench.small:
            root = bench.folder()
            client = clients[count] = stack.enter_context(machine(root / "home", root / "area"))
            for number in range(count):
                seed = number - (number % 10 == 9)
                facts = bench.corpus.facts(_STORE_FACTS, seed * _STORE_FACTS)
                client.import_path(folder_of(root / str(number) / "notes", facts), label=f"project{seed}")
            assert client.merge_scan().proposals
            processes.wait_until_quiet(client.status().pid)
        for call in "merge_scan", "stores", "status", "sync":
            times = medians({count: getattr(client, call) for count, client in clients.items()}, _ROUNDS)
            yield _grown(f"`{call.replace('_', '-')}`", times, " stores")


def _grown(work: str, times: Mapping[int, float], unit: str = "") -> Row:
    small, large = times
    return Within(work, f"{large:,}{unit}", times[large], f"memfold at {small:,}", times[small], 1.2 * large / small)


def _calls(ours: systems.Memfold) -> dict[str, Work]:
    return {"`sync`": ours.client.sync, "`list`": lambda: ours.client.facts(ours.store), "`status`": ours.client.status}


def _restart(ours: systems.Memfold) -> tuple[float, float]:
    """The seconds until a new daemon has answered `status`, and from then until it has answered a recall."""
    with Client(ours.home) as old:
        old.stop()
    started = time.perf_counter()
    with Client(ours.home) as new:
        pid = new.status().pid
        times = time.perf_counter() - started, seconds(lambda: new.recall("What is there to eat?", ours.store))
    processes.wait_until_quiet(pid)
    return times


def _views(bench: Bench, ours: systems.Memfold, call: Callable[..., None]) -> dict[str, Work]:
    store, fact = {"name": ours.store}, ours.client.facts(ours.store).facts[0].id
    queries = iter(bench.corpus.queries(_ROUNDS, bench.small))
    return {
        "Page: stores": lambda: (call("Status"), call("ListStores")),
        "Page: a store": lambda: call("ListFacts", store=store, page_size=_PAGE_SIZE),
        "Page: a fact": lambda: (call("ShowFact", id=fact), call("History", id=fact)),
        "Page: search": lambda: call("Recall", store=store, query=next(queries), limit=_PAGE_SIZE),
        "Page: activity": lambda: call("Log", page_size=_PAGE_SIZE),
        "Page: duplicates": lambda: call("MergeScan"),
    }
