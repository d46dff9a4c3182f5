"""Files that memfold has just replaced or removed, kept open for a moment.

A program that opened a file before it was displaced goes on writing to a file that has no name any more.
Holding it open is the only way to see those bytes.
"""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from memfold_sync import disk

GRACE_SECONDS = 3.0
# Well below the 256 descriptors that macOS allows a process by default.
MAX_OPEN = 64


@dataclass
class _Held:
    descriptor: int
    # None if only the bytes can tell whether the file changed.
    seen: tuple[int, int, int] | None
    mtime_ns: int
    until: float
    save: Callable[[bytes], None]


class Displaced:
    """Callers hold the database's lock."""

    def __init__(self) -> None:
        self._held: list[_Held] = []

    def __bool__(self) -> bool:
        return bool(self._held)

    def hold(self, descriptor: int, status: os.stat_result, exact: bool, save: Callable[[bytes], None]) -> None:
        """`save` gets the file's bytes whenever they may differ from what `status` described."""
        seen = disk.fingerprint(status) if exact else None
        self._held.append(_Held(descriptor, seen, status.st_mtime_ns, time.monotonic() + GRACE_SECONDS, save))
        if len(self._held) > MAX_OPEN:
            self._look(min(self._held, key=lambda held: held.mtime_ns), release=True)

    def sweep(self, release: bool = False) -> None:
        for held in list(self._held):
            self._look(held, release or held.until < time.monotonic())

    def _look(self, held: _Held, release: bool) -> None:
        now = disk.fingerprint(os.fstat(held.descriptor))
        if now != held.seen:
            held.save(disk.read_open(held.descriptor))
            held.seen = None
        if release:
            self._held.remove(held)
            os.close(held.descriptor)
