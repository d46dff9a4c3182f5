"""Runs a transport's one job in a thread of its own: when woken, on a timer, and ever later after failures."""

import logging
import threading
from collections.abc import Callable

from memfold_sync.errors import MemfoldError

log = logging.getLogger(__name__)

_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 2.0, 300.0


class Background:
    def __init__(self, job: Callable[[], None], every: float | None) -> None:
        self._job, self._every = job, every
        # Why the job last failed, if it did.
        self.failure = ""
        self.wakes = 0
        self._running = threading.Lock()
        self._wake, self._stop = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._loop, name="transport", daemon=True)

    def start(self) -> None:
        self._wake.set()
        self._thread.start()

    def wake(self) -> None:
        self.wakes += 1
        self._wake.set()

    def stop(self) -> None:
        self._stop.set()
        self._wake.set()

    def run_now(self) -> None:
        self.wakes += 1
        self._run()

    def _run(self) -> None:
        with self._running:
            try:
                self._job()
                self.failure = ""
            except Exception as error:
                if not isinstance(error, MemfoldError | OSError) and not self._stop.is_set():
                    log.exception("A transport failed")
                self.failure = str(error)

    def _loop(self) -> None:
        backoff = _FIRST_BACKOFF_SECONDS
        while not self._stop.is_set():
            self._wake.wait(self._every)
            self._wake.clear()
            if not self._stop.is_set():
                self._run()
            if self.failure:
                # New writes do not cut this short, or an offline machine would try on every one.
                self._stop.wait(backoff)
                self._wake.set()
            backoff = min(backoff * 2, _MAX_BACKOFF_SECONDS) if self.failure else _FIRST_BACKOFF_SECONDS
