"""Finds the pairs of word sets that overlap from both sides, without comparing all with all.

Sets that overlap that much share two of their rarest words, so only sets that have such a pair in common are compared.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from memfold_daemon.judging.neighbours import NO_PAIRS, Indices, Pairs

# Of the larger set, and so of both.
MIN_SHARE = 0.5
MIN_SHARED = 2

_RAREST = 8
# Where more sets have one pair of words, each is compared with this many before it and after it.
_WINDOW = 8


def overlaps(topics: Sequence[frozenset[int]]) -> Pairs:
    """Words are given as numbers from 0. A pair's score is the share of the larger set that the other has too."""
    sizes = np.fromiter(map(len, topics), np.intp, len(topics))
    if not sizes.any():
        return NO_PAIRS
    a, b = _candidates(_rarest(topics, sizes), sizes)
    shared = np.array([len(topics[x] & topics[y]) for x, y in zip(a.tolist(), b.tolist(), strict=True)], np.float32)
    shares = (shared / np.maximum(sizes[a], sizes[b])).astype(np.float32)
    enough = shares >= MIN_SHARE
    return Pairs(a[enough], b[enough], shares[enough])


def _rarest(topics: Sequence[frozenset[int]], sizes: Indices) -> Indices:
    """For each set, its rarest words that another has too, rarest first, padded with -1."""
    words = np.fromiter(itertools.chain.from_iterable(topics), np.intp)
    owners = np.repeat(np.arange(len(topics)), sizes)
    counts = np.bincount(words)
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    words = words[np.argsort(owners << 32 | rarity[words])]
    place = np.arange(len(words)) - (np.cumsum(sizes) - sizes)[owners]
    # A set can do without only so many of its words, so the first two that it shares come early.
    useful = (counts[words] > 1) & (place < (sizes * (1 - MIN_SHARE)).astype(np.intp)[owners] + MIN_SHARED)
    place -= np.bincount(owners[counts[words] == 1], minlength=len(topics))[owners]
    useful &= place < _RAREST
    table = np.full((len(topics), _RAREST), -1)
    table[owners[useful], place[useful]] = words[useful]
    return table


def _candidates(rarest: Indices, sizes: Indices) -> tuple[Indices, Indices]:
    by_size = np.argsort(sizes, kind="stable")
    first, second = (rarest[by_size][:, columns] for columns in np.triu_indices(_RAREST, 1))
    rows, columns = np.nonzero(second >= 0)
    keys = first[rows, columns] << 32 | second[rows, columns]
    order = np.argsort(keys, kind="stable")
    keys, owners = keys[order], by_size[rows[order]]
    found = []
    for step in range(1, _WINDOW + 1):
        at = np.flatnonzero(keys[step:] == keys[:-step])
        small, large = owners[at], owners[at + step]
        found.append((small << 32 | large)[sizes[small] >= MIN_SHARE * sizes[large]])
    pairs = np.sort(np.concatenate(found))
    return np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], 1 << 32)
