"""Consolidating and merging, over gRPC, each against memfold's own cost of starting from nothing."""

from collections.abc import Iterator
from functools import partial

import processes
import systems
from bench import Bench
from harness import folder_of, seconds
from memfold_client.client import Client
from results import Beats, Row, Within

_NEW_FACTS = 10
_MAX_RUNS = 25


def consolidate(bench: Bench) -> Iterator[Row]:
    """A run plans with the embedded judge, and applies. The models are loaded and the store's vectors are ready."""
    first = {}
    for size in bench.small, bench.medium:
        with systems.memfold(bench.folder(), bench.corpus.facts(size)) as ours:
            systems.load_judge(ours.client, ours.root)
            clusters: list[int] = []
            run = partial(_consolidate, ours.client, ours.store, clusters)
            first[size] = seconds(run)
            if size == bench.small:
                continue
            note = f"{clusters[0]:,} clusters"
            yield Within(
                "First consolidation",
                f"{size:,}",
                first[size],
                f"memfold at {bench.small:,}",
                first[bench.small],
                None,
                note=note,
            )
            while clusters[-1]:
                if len(clusters) == _MAX_RUNS:
                    raise RuntimeError(
                        f"The store does not converge. The runs had these counts of clusters: {clusters}"
                    )
                run()
            note = f"run {len(clusters)} found the store converged"
            processes.wait_until_quiet(ours.pid)
            ours.write(bench.corpus.facts(_NEW_FACTS, skip=size))
            work = f"Consolidate again after {_NEW_FACTS} new facts"
            yield Beats(work, f"{size:,}", seconds(run), "first run", first[size], 20, note=note)


def _consolidate(client: Client, store: str, clusters: list[int]) -> None:
    plan = client.plan(store)
    if plan.clusters:
        client.apply(plan.plan)
    clusters.append(len(plan.clusters))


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
