"""Finds the pairs of unit vectors that lie close together, without comparing all with all.

A few thousand vectors are compared exactly. More are grouped into cells around centres, and each is compared with the
members of the cells nearest to it, so the work grows with n ** 1.5. A pair is found if either visits the other's cell.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from memfold_sync.batches import Progress, no_progress

Matrix = NDArray[np.float32]
Indices = NDArray[np.intp]

_EXACT_UP_TO = 3000
_ROWS_AT_ONCE = 1024
# Past this many changed rows, starting anew is about as fast.
_MAX_CHANGED = 256
# Only vectors that are all but equal fill a cell beyond this. It is then searched in pieces.
_MAX_CELL = 3000
_SAMPLES_A_CENTRE, _ROUNDS = 24, 3
# Cells that a row visits, for each unit by which the threshold is below 1.
_VISITS = 40


class Pairs(NamedTuple):
    """Three arrays of one length: `a[i]` and `b[i]` are indices, and `score[i]` says how alike the two are."""

    a: Indices
    b: Indices
    score: Matrix


NO_PAIRS = Pairs(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0, np.float32))


def neighbours(vectors: Matrix, threshold: float, limit: int = 100, progress: Progress = no_progress) -> Pairs:
    """The pairs of rows whose cosine, their `score`, is at least `threshold`: each once, `a < b`, in order of (a, b).

    A pair is left out unless one of its rows is among the `limit` nearest of the other, so there are at most `limit`
    times as many pairs as rows. Among many rows, about one pair in a hundred may be missed. Nothing is random.
    """
    found = [NO_PAIRS]
    # BLAS's threads spin for each other, so many small products take ten times as long if one core is busy.
    with threadpool_limits(1, "blas"):
        for visitors, members in _cells(vectors, threshold, progress):
            found.append(nearest(vectors, visitors, members, threshold, limit))
    return strongest(joined(found), limit)


def updated(
    vectors: Matrix, earlier: Pairs, new: Indices, threshold: float, limit: int, progress: Progress = no_progress
) -> Pairs:
    """As `neighbours`, given its pairs from before the `new` rows came. In those, a row that has gone is -1."""
    whole = (earlier.a >= 0) & (earlier.b >= 0)
    kept = _taken(earlier, np.flatnonzero(whole))
    # A row that lost a neighbour may choose another.
    changed = np.setdiff1d(np.concatenate([new, earlier.a[~whole], earlier.b[~whole]]), [-1])
    # Scores that no longer fit were made with another model.
    fits = len(kept.a) and np.allclose(cosines(vectors, kept.a, kept.b), kept.score, rtol=0, atol=1e-4)
    if not fits or len(changed) > _MAX_CHANGED:
        return neighbours(vectors, threshold, limit, progress)
    with threadpool_limits(1, "blas"):
        # More than `limit`, since an old row may choose a new one that does not choose it.
        fresh = nearest(vectors, changed, np.arange(len(vectors)), threshold, 20 * limit)
    return strongest(joined([kept, fresh]), limit)


def nearest(vectors: Matrix, rows: Indices, among: Indices, threshold: float, limit: int) -> Pairs:
    """Exactly: each of `rows`, as `a`, with at most `limit` others that are `among` these and nearest to it.

    `among` rises, and has no row twice.
    """
    found, others = [NO_PAIRS], (vectors if len(among) == len(vectors) else vectors[among]).T
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[start : start + _ROWS_AT_ONCE]
        scores = vectors[block] @ others
        close = scores >= threshold
        if np.count_nonzero(close) > 4 * (limit + 1) * len(block):
            best = np.argpartition(scores, -limit - 1)[:, -limit - 1 :]
            at = (best + len(among) * np.arange(len(block))[:, None]).ravel()
            at = at[close.ravel()[at]]
        else:
            at = np.flatnonzero(close)
        pairs = Pairs(block[at // len(among)], among[at % len(among)], scores.ravel()[at])
        found.append(_best_of_each(_taken(pairs, np.flatnonzero(pairs.a != pairs.b)), limit))
    return joined(found)


def cosines(vectors: Matrix, a: Indices, b: Indices) -> Matrix:
    """Of each `a[i]` with its `b[i]`, in blocks that stay in the processor's cache."""
    blocks = (slice(start, start + 128) for start in range(0, len(a) + 1, 128))
    return np.concatenate([np.vecdot(vectors[a[block]], vectors[b[block]]) for block in blocks])


def joined(parts: list[Pairs]) -> Pairs:
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def strongest(pairs: Pairs, limit: int) -> Pairs:
    """Those that are among the `limit` best of either index: each once, `a < b`, in order of (a, b)."""
    a, b, score = distinct(pairs)
    return distinct(_best_of_each(joined([Pairs(a, b, score), Pairs(b, a, score)]), limit))


def _taken(pairs: Pairs, at: Indices) -> Pairs:
    return Pairs(pairs.a[at], pairs.b[at], pairs.score[at])


def distinct(pairs: Pairs) -> Pairs:
    low, high = np.minimum(pairs.a, pairs.b), np.maximum(pairs.a, pairs.b)
    return _taken(Pairs(low, high, pairs.score), np.unique(low << 32 | high, return_index=True)[1])


def _best_of_each(pairs: Pairs, limit: int) -> Pairs:
    if len(pairs.a) <= limit or np.unique_counts(pairs.a).counts.max() <= limit:
        return pairs
    order = np.lexsort((pairs.b, -pairs.score, pairs.a))
    owners = pairs.a[order]
    return _taken(pairs, order[np.arange(len(order)) - np.searchsorted(owners, owners) < limit])


def _cells(vectors: Matrix, threshold: float, progress: Progress) -> Iterator[tuple[Indices, Indices]]:
    """The rows that visit each cell, its own included, and the rows that are in it."""
    if len(vectors) <= _EXACT_UP_TO:
        yield np.arange(len(vectors)), np.arange(len(vectors))
        return
    centres = _centres(vectors)
    visits = _visits(vectors, centres, threshold)
    homes, away = _by_cell(visits[:, :1], len(centres)), _by_cell(visits[:, 1:], len(centres))
    for done, (members, guests) in enumerate(zip(homes, away, strict=True)):
        progress("Comparing vectors", done, len(centres))
        pieces = math.ceil(len(members) / _MAX_CELL)
        for piece in range(pieces):
            yield np.concatenate([members[piece::pieces], guests[piece::pieces]]), members[piece::pieces]


def _centres(vectors: Matrix) -> Matrix:
    """A few rounds of k-means on evenly spaced rows."""
    count = round(1.5 * math.sqrt(len(vectors)))
    sample = vectors[np.linspace(0, len(vectors) - 1, count * _SAMPLES_A_CENTRE).astype(np.intp)]
    centres = sample[::_SAMPLES_A_CENTRE]
    for _ in range(_ROUNDS):
        homes = (sample @ centres.T).argmax(axis=1)
        sums = (homes == np.arange(count)[:, None]).astype(np.float32) @ sample
        centres = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
    return centres


def _visits(vectors: Matrix, centres: Matrix, threshold: float) -> Indices:
    """For each row, its nearest cells, nearest first. The further apart a pair may be, the more of them it takes."""
    count = min(len(centres), max(2, round(_VISITS * (1 - threshold))))
    visits = np.empty((len(vectors), count), np.intp)
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        scores = vectors[start : start + _ROWS_AT_ONCE] @ centres.T
        rows = np.arange(len(scores))
        for rank in range(count):
            visits[start + rows, rank] = best = scores.argmax(axis=1)
            scores[rows, best] = -np.inf
    return visits


def _by_cell(visits: Indices, count: int) -> list[Indices]:
    cells = visits.ravel().astype(np.uint16)
    rows = np.argsort(cells, kind="stable") // visits.shape[1]
    return np.split(rows, np.cumsum(np.bincount(cells, minlength=count))[:-1])
