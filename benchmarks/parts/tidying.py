"""Consolidating and merging, over gRPC, each against memfold's own cost of starting from nothing."""

import statistics
from collections.abc import Iterator, Sequence
from functools import partial

import processes
import systems
from bench import Bench
from harness import folder_of, machine, seconds
from memfold_client.client import Client
from memfold_proto import api_pb2 as api
from results import Beats, Row, Within

_NEW_FACTS = 10
_MAX_RUNS = 25
_TURNS = 5


def consolidate(bench: Bench) -> Iterator[Row]:
    """A run plans with the embedded judge, and applies. The models are at hand and the store's vectors are ready, so
    the first run pays for neither. A store converges only once its contradictions are settled, here by keeping both."""
    with systems.memfold(bench.folder(), bench.corpus.facts(bench.small)) as ours:
        systems.load_judge(ours.client, ours.root)
        small = seconds(partial(_consolidate, ours.client, ours.store))
    size = bench.medium
    with systems.memfold(bench.folder(), bench.corpus.facts(size)) as ours:
        systems.load_judge(ours.client, ours.root)
        first = seconds(partial(_consolidate, ours.client, ours.store))
        yield Within("First consolidation", f"{size:,}", first, f"memfold at {bench.small:,}", small, None)
        runs = 1
        while clusters := _consolidate(ours.client, ours.store):
            for cluster in clusters:
                if cluster.verdict == "contradict":
                    ours.client.settle_contradiction(cluster.members)
            if (runs := runs + 1) == _MAX_RUNS:
                raise RuntimeError("The store does not converge.")
        again = []
        for turn in range(_TURNS):
            processes.wait_until_quiet(ours.pid)
            ours.write(bench.corpus.facts(_NEW_FACTS, skip=size + turn * _NEW_FACTS))
            again.append(seconds(partial(_consolidate, ours.client, ours.store)))
    work, note = (
        f"Consolidate again after {_NEW_FACTS} new facts",
        f"{runs} runs to converge; slowest {max(again):.2f} s",
    )
    yield Beats(work, f"{size:,}", statistics.median(again), "first run", first, 20, note=note)
    yield Beats(work, f"{size:,}", statistics.median(again), "first run after an import", _after_import(bench), 20)


def _after_import(bench: Bench) -> float:
    """The first run in a store that has not been searched, so that it has to embed the facts too."""
    root = bench.folder()
    with machine(root / "home", root / "area") as client:
        systems.load_judge(client, root)
        store = client.import_path(folder_of(root / "notes", bench.corpus.facts(bench.medium)), label="shop").store
        processes.wait_until_quiet(client.status().pid)
        return seconds(partial(_consolidate, client, store))


def _consolidate(client: Client, store: str) -> Sequence[api.Cluster]:
    plan = client.plan(store)
    if plan.clusters:
        client.apply(plan.plan)
    return plan.clusters


def merge(bench: Bench) -> Iterator[Row]:
    """Both stores are searchable before, and have no fact in common. It ends when `sync` returns."""
    size = bench.medium
    with systems.memfold(bench.folder(), bench.corpus.facts(size)) as ours:
        client = ours.client
        other = client.import_path(folder_of(ours.root / "other", bench.corpus.facts(size, size)), label="other").store
        systems.make_searchable(client, other)
        processes.wait_until_quiet(ours.pid)
        took = seconds(lambda: systems.make_searchable(client, client.merge(other, ours.store).target))
        assert len(client.facts(ours.store).facts) == 2 * size
    yield Beats("Merge of two stores, until current", f"{size:,}", took, "importing one", ours.import_seconds, 4)
