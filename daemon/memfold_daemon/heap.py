"""Keeps the daemon's memory near what it uses. glibc holds on to freed memory unless it is asked not to."""

import ctypes
import gc
import time

from memfold_sync.database import Database

_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")
_M_ARENA_MAX = -8
_WORK_SECONDS = 0.05


class Heap:
    """Make it before any thread starts."""

    def __init__(self) -> None:
        # Bulk work makes many objects and few cycles, so the collector's default pace only costs time.
        gc.freeze()
        gc.set_threshold(20_000)
        if _IS_GLIBC:
            # Otherwise each thread keeps a heap of its own, as large as the most that it ever needed.
            _libc.mallopt(_M_ARENA_MAX, 1)
        self._trimmed, self._was_busy = 0.0, False

    def trim(self, database: Database) -> None:
        """Gives back what has been freed, and the database's cache, during work and once more after it."""
        is_busy = time.process_time() - self._trimmed > _WORK_SECONDS
        if _IS_GLIBC and (is_busy or self._was_busy) and database.drop_cache():
            _libc.malloc_trim(0)
            self._trimmed, self._was_busy = time.process_time(), is_busy
