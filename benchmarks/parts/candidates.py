"""Duplicate candidates from ready vectors, beside semhash and an exact scan.

All get the same vectors, made by memfold's embedder and cached between runs. semhash is timed at its default
threshold. At memfold's own threshold, where each fact chooses only its few nearest, the exact scan's pairs are
thinned by the same rule.
"""

import hashlib
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import environments
import systems
from bench import Bench
from memfold_daemon.index import embedders
from memfold_daemon.judging.links import MAX_CHOSEN, MIN_COSINE
from memfold_daemon.judging.neighbours import Matrix, Pairs, joined, neighbours, strongest
from memfold_daemon.settings import EmbedderSettings
from results import Beats, Reaches, Row

_THRESHOLD = 0.9
_SHARE = 0.99
_BLOCK = 1024
_PAUSE_SECONDS = 0.5


def from_ready_vectors(bench: Bench) -> Iterator[Row]:
    texts = bench.corpus.facts(bench.large)
    file = _vectors_file(texts)
    with systems.driver("semhash", bench.folder()) as (_, call):
        for count, rounds in (bench.medium, 5), (bench.large, 1):
            vectors, size = np.load(file)[:count], f"{count:,}"
            ours, theirs = [], []
            for _ in range(rounds):
                theirs.append(call("deduplicate", str(file), texts[:count], _THRESHOLD))
                took, found = _timed(neighbours, vectors, _THRESHOLD)
                ours.append(took)
            work = f"Duplicate candidates at {_THRESHOLD}"
            yield Beats(work, size, statistics.median(ours), "semhash", statistics.median(theirs), 3)
            scanning, exact = _timed(_exact, vectors, min(MIN_COSINE, _THRESHOLD))
            yield _share(work, size, found, _at_least(exact, _THRESHOLD))

            took, found = _timed(neighbours, vectors, MIN_COSINE, MAX_CHOSEN)
            work = f"Duplicate candidates at {MIN_COSINE}, nearest {MAX_CHOSEN}"
            yield Beats(work, size, took, "exact scan", scanning, None)
            yield _share(work, size, found, strongest(_at_least(exact, MIN_COSINE), MAX_CHOSEN))


def _timed(find: Callable[..., Pairs], *arguments: object) -> tuple[float, Pairs]:
    time.sleep(_PAUSE_SECONDS)
    started = time.perf_counter()
    pairs = find(*arguments)
    return time.perf_counter() - started, pairs


def _exact(vectors: Matrix, threshold: float) -> Pairs:
    found = []
    for start in range(0, len(vectors), _BLOCK):
        cosines = vectors[start : start + _BLOCK] @ vectors[start:].T
        a, b = np.divmod(np.flatnonzero(cosines >= threshold), cosines.shape[1])
        a, b = a[a < b], b[a < b]
        found.append(Pairs(a + start, b + start, cosines[a, b]))
    return joined(found)


def _at_least(pairs: Pairs, threshold: float) -> Pairs:
    return Pairs(*(column[pairs.score >= threshold] for column in pairs))


def _share(work: str, size: str, found: Pairs, exact: Pairs) -> Row:
    both = np.intersect1d(found.a << 32 | found.b, exact.a << 32 | exact.b)
    return Reaches(f"{work}: found", size, len(both), "exact scan", len(exact.a), _SHARE, "pairs")


def _vectors_file(texts: list[str]) -> Path:
    embedder = embedders.load(EmbedderSettings())
    digest = hashlib.sha256("\n".join([embedder.identity, *texts]).encode()).hexdigest()
    if not (file := environments.CACHE / f"vectors-{digest[:16]}.npy").exists():
        np.save(unfinished := file.with_suffix(".part.npy"), embedder.embed(texts))
        unfinished.rename(file)
    return file
