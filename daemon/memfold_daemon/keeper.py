"""The background work that keeps a machine in step with no command: it acts on hints, and on timers."""

import contextlib
import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

from memfold_daemon import watcher
from memfold_daemon.machine import Machine
from memfold_sync import names
from memfold_sync.errors import InvalidInput, Problem

log = logging.getLogger(__name__)

# A directory has settled once it has been quiet for this long, or has been busy for the longer time.
SETTLE_SECONDS, MAX_SETTLE_SECONDS = 1.0, 15.0
# Steady writes share one sync file, one INDEX.md rewrite and one batch of embedding for each of these.
_PUBLISH_SECONDS, _CATALOG_SECONDS, _INDEX_SECONDS = 0.25, 2.0, 1.0
# Whole passes, for what the watchers miss. They are spaced out further if they would take more than this share.
_AREA_PASS_SECONDS, _STORES_PASS_SECONDS, _PASS_SHARE = 10.0, 30.0, 0.003
_DISCOVER_SECONDS = 5.0
# More hints than this at once mean that some were probably lost.
_MAX_HINTS = 1000


class Keeper:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._replica = machine, machine.replica
        self._stop, self._wake = threading.Event(), threading.Event()
        self._lock = threading.Lock()
        self._area_hints: set[str] = set()
        self._store_hints: dict[str, set[str]] = defaultdict(set)
        # By store: when it will count as settled, and the latest that this can be put off to.
        self._settling: dict[str, tuple[float, float]] = {}
        # When each job is next due. Jobs run in this order.
        self._due: dict[Callable[[], None], float] = dict.fromkeys(
            [
                self._read_area,
                self._read_hints,
                self._read_stores,
                self._discover,
                self._settle,
                self._show,
                self._publish,
                self._catalog,
                self._index,
            ],
            0.0,
        )
        self._published = 0.0
        self._threads = [
            threading.Thread(target=self._run, name="keeper"),
            threading.Thread(target=watcher.watch, args=(self._area_roots, self._hint_area, self._stop)),
            threading.Thread(target=watcher.watch, args=(self._directory_roots, self._hint_directories, self._stop)),
        ]

    def start(self) -> None:
        self._due[self._read_stores] = math.inf  # The watcher asks for it as soon as it is listening.
        self._schedule(self._read_stores, _STORES_PASS_SECONDS)
        self._replica.view.listeners.append(self._on_folded)
        self._replica.log.listeners.append(self._on_written)
        for thread in self._threads:
            thread.start()

    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def stop(self) -> None:
        self._stop.set()
        self._wake.set()
        for thread in self._threads:
            thread.join()

    # What sets jobs going

    def _schedule(self, job: Callable[[], None], delay: float = 0.0) -> None:
        due = time.monotonic() + delay
        with self._lock:
            if due < self._due[job]:
                self._due[job] = due
                self._wake.set()

    def _on_folded(self, store: str, slots: Collection[str]) -> None:
        self._schedule(self._show, 0.05)
        self._schedule(self._catalog, _CATALOG_SECONDS)
        self._schedule(self._index, _INDEX_SECONDS)

    def _on_written(self) -> None:
        self._schedule(self._publish, max(0.005, self._published + _PUBLISH_SECONDS - time.monotonic()))

    def _area_roots(self) -> list[Path]:
        return [area.root / "changes"] if (area := self._replica.area) else []

    def _directory_roots(self) -> list[Path]:
        return [self._replica.root, *map(Path, self._replica.links)]

    def _hint_area(self, hints: watcher.Hints) -> None:
        if hints is None or sum(map(len, hints.values())) > _MAX_HINTS:
            self._schedule(self._read_area)
            return
        with self._lock:
            self._area_hints |= {f"{root}/{path}" for root, paths in hints.items() for path in paths if path}
        self._schedule(self._read_hints)

    def _hint_directories(self, hints: watcher.Hints) -> None:
        if hints is None:
            self._schedule(self._read_stores)
            return
        with self._lock:
            for root, paths in hints.items():
                for path in paths:
                    key, _, inside = path.partition("/") if root == self._replica.root else (str(root), "", path)
                    known = names.is_store(key) or root != self._replica.root
                    if known and not any(map(names.is_scratch, inside.split("/"))):
                        self._store_hints[key].add(inside)
        self._schedule(self._read_hints)

    def _await_quiet(self, store: str) -> None:
        now = time.monotonic()
        _, latest = self._settling.get(store, (0, now + MAX_SETTLE_SECONDS))
        self._settling[store] = min(now + SETTLE_SECONDS, latest), latest
        self._schedule(self._settle, SETTLE_SECONDS)

    # The jobs

    def _run(self) -> None:
        while not self._stop.is_set():
            self._wake.clear()
            for job in self._due:
                with self._lock:
                    is_due = self._due[job] <= time.monotonic()
                    if is_due:
                        self._due[job] = math.inf
                if is_due and not self._stop.is_set():
                    self._attempt(job)
            self._wake.wait(min(*self._due.values(), time.monotonic() + 60) - time.monotonic())

    def _attempt(self, job: Callable[[], None]) -> None:
        try:
            job()
            self._machine.failures.pop(job.__name__, None)
        except Exception as error:
            if job.__name__ not in self._machine.failures:
                log.exception("Background work failed")
            message = f"Background work failed and is being retried: {error}"
            self._machine.failures[job.__name__] = Problem("background", message)
            self._schedule(job, 5.0)

    def _repeat(self, job: Callable[[], None], seconds: float, cpu_before: float) -> None:
        self._schedule(job, max(seconds, (time.thread_time() - cpu_before) / _PASS_SHARE))
        self._schedule(self._show)

    def _read_area(self) -> None:
        started = time.thread_time()
        with contextlib.suppress(InvalidInput):  # `status` reports bad settings.
            self._machine.follow_settings()
        if self._replica.receive():
            started = time.thread_time()
        self._schedule(self._publish)
        self._repeat(self._read_area, _AREA_PASS_SECONDS, started)

    def _read_stores(self) -> None:
        started = time.thread_time()
        for store in self._replica.reconcile_all(settled=False):
            self._await_quiet(store)
        self._schedule(self._catalog)
        self._repeat(self._read_stores, _STORES_PASS_SECONDS, started)

    def _discover(self) -> None:
        started = time.thread_time()
        self._machine.claude.discover()
        self._repeat(self._discover, _DISCOVER_SECONDS, started)

    def _read_hints(self) -> None:
        with self._lock:
            area, self._area_hints = self._area_hints, set()
            stores, self._store_hints = self._store_hints, defaultdict(set)
        if area:
            self._replica.receive(area)
        for store, paths in stores.items():
            whole = "" in paths or len(paths) > _MAX_HINTS
            if whole or self._replica.capture(store, paths) or store in self._settling:
                self._await_quiet(store)
        self._schedule(self._show)

    def _settle(self) -> None:
        for store, (due, _) in list(self._settling.items()):
            if due > time.monotonic():
                self._schedule(self._settle, due - time.monotonic())
            else:
                self._replica.reconcile(store)
                del self._settling[store]
        self._schedule(self._show)

    def _show(self) -> None:
        self._replica.catch_up()
        if self._replica.sweep():
            self._schedule(self._show, 0.5)

    def _publish(self) -> None:
        if self._replica.publish():
            self._published = time.monotonic()

    def _catalog(self) -> None:
        self._replica.write_catalogs()

    def _index(self) -> None:
        self._machine.search.refresh()
