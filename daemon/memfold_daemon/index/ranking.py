"""Ranks the passages of some shelves for a query, by keyword (BM25) and by vector together."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from memfold_daemon.index import shelf as shelves
from memfold_daemon.index.shelf import Shelf
from memfold_daemon.index.terms import terms

Scores = NDArray[np.float32]

_K1, _B = 1.2, 0.75
# The keywords' share of a score. Scores are fused, not just places: by place, the one fact that has the
# identifier asked for would lose to any that are middling on both lists.
_KEYWORD_SHARE = 0.4


def rank(
    found: Sequence[Shelf], query: str, similarities: Callable[[], Scores] | None, invalidated: bool
) -> Iterator[tuple[Shelf, int, float]]:
    """(shelf, row, score), best first. `similarities` gives one entry for each row of each shelf."""
    states = np.concatenate([shelf.states() for shelf in found])
    wanted = states != shelves.GONE if invalidated else states == shelves.LIVE
    if not wanted.any():
        return
    starts = [0, *itertools.accumulate(len(shelf.by_row) for shelf in found)]
    scores = _bm25(found, starts, query, wanted)
    scores /= max(scores.max(), 1e-9)
    if similarities is not None:
        scores = _KEYWORD_SHARE * scores + (1 - _KEYWORD_SHARE) * np.clip(similarities(), 1e-6, 1)
    scores *= wanted
    for position in _best_first(scores):
        number = next(number for number, end in enumerate(starts[1:]) if position < end)
        yield found[number], position - starts[number], float(scores[position])


def _bm25(found: Sequence[Shelf], starts: list[int], query: str, wanted: NDArray[np.bool_]) -> Scores:
    lengths = np.concatenate([shelf.lengths() for shelf in found])
    total = int(np.count_nonzero(wanted))
    average = max(float(lengths @ wanted) / total, 1.0)
    scores = np.zeros(len(wanted), np.float32)
    for term in dict.fromkeys(terms(query)):
        postings = [shelf.postings(term) for shelf in found]
        rows = np.concatenate([rows + start for (rows, _), start in zip(postings, starts, strict=False)])
        counts = np.concatenate([counts for _, counts in postings]) * wanted[rows]
        if having := np.count_nonzero(counts):
            rarity = math.log(1 + (total - having + 0.5) / (having + 0.5))
            scores[rows] += rarity * counts / (counts + _K1 * (1 - _B) + _K1 * _B / average * lengths[rows])
    return scores


def _best_first(scores: Scores) -> Iterator[int]:
    """Sorts only as many as the caller goes on to take."""
    ceiling, count = math.inf, 32
    while ceiling > 0:
        floor = float(np.partition(scores, -count)[-count]) if count < len(scores) else 0.0
        chosen = np.flatnonzero((scores >= max(floor, 1e-12)) & (scores < ceiling))
        yield from chosen[np.argsort(-scores[chosen], kind="stable")].tolist()
        ceiling, count = floor, count * 8
