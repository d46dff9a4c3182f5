"""Cuts bulk work into pieces, so that the database's lock is never held for long."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from memfold_sync.changes import BATCH_BYTES

T = TypeVar("T")

# (stage, done, total). It may raise, to cancel the work.
Progress = Callable[[str, int, int], None]


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def batched(items: Iterable[T], count: int, size: Callable[[T], int] = lambda _: 0) -> Iterator[list[T]]:
    """Lists of at most `count` items, each ending once it holds BATCH_BYTES."""
    batch: list[T] = []
    total = 0
    for item in items:
        batch.append(item)
        total += size(item)
        if len(batch) >= count or total >= BATCH_BYTES:
            yield batch
            batch, total = [], 0
            # Python's locks are not fair: without this, a waiting write would not get its turn.
            time.sleep(0)
    if batch:
        yield batch
