"""Keeps answers for as long as the files that they were read from stay the same, so that looking again is cheap."""

import os
import stat
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from memfold_sync import disk

T = TypeVar("T")
# Called with each path before it is read. A folder counts by its entries if its path ends in "/", and otherwise
# only by which folder it is.
Depend = Callable[[str], None]


class Memo(Generic[T]):
    def __init__(self, read: Callable[[str, Depend], T]) -> None:
        self._read = read
        self._answers: dict[str, tuple[T, dict[str, object]]] = {}

    def get(self, key: str) -> T:
        if key in self._answers:
            answer, stamps = self._answers[key]
            if all(_stamp(path) == stamp for path, stamp in stamps.items()):
                return answer
        stamps = {}
        answer = self._read(key, lambda path: stamps.update({path: _stamp(path)}))
        self._answers[key] = answer, stamps
        return answer


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode) and not path.endswith("/"):
        return status.st_ino
    if 0 <= time.time_ns() - status.st_ctime_ns < disk.TICK_NS:
        return object()  # Equal to nothing, since another write within this tick would not show.
    return status.st_ino, status.st_size, status.st_ctime_ns
