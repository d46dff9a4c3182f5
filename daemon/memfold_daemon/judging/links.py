"""Finds the pairs of statements that are worth judging."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memfold_daemon.judging.statements import Link, Statement
from memfold_sync.batches import Progress, no_progress


def find_links(
    statements: Sequence[Statement], vectors: NDArray[np.float32] | None, progress: Progress = no_progress
) -> list[Link]:
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, statement in enumerate(statements):
        groups["text", statement.text.casefold().strip(" \n.")].append(index)
        if statement.key:
            groups["key", statement.key].append(index)
    pairs = set()
    for group in groups.values():
        centre = max(group, key=lambda index: (statements[index].time_ms, statements[index].id))
        pairs |= {(min(centre, index), max(centre, index)) for index in group if index != centre}
    if vectors is None:
        return [Link(a, b, None) for a, b in sorted(pairs)]
    for start in range(0, len(vectors), 256):
        progress("linking", start, len(vectors))
        for a, row in enumerate(vectors[start : start + 256] @ vectors.T, start):
            near = np.flatnonzero(row >= 0.6)
            pairs |= {(min(a, b), max(a, b)) for b in near[np.argsort(-row[near])[:9]].tolist() if b != a}
    return [Link(a, b, float(vectors[a] @ vectors[b])) for a, b in sorted(pairs)]
