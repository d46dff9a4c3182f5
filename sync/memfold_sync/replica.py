"""One machine's three places, kept in step: the log, the store directories and the sync area.

It starts no thread and watches nothing. Whoever owns it says when to look.
"""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from memfold_proto import changes_pb2 as pb
from memfold_sync import changes, disk, names
from memfold_sync.area import Area
from memfold_sync.batches import Progress, no_progress
from memfold_sync.catalog import Catalog
from memfold_sync.database import Database
from memfold_sync.directory import Directory, Doubt
from memfold_sync.displaced import Displaced
from memfold_sync.errors import Problem
from memfold_sync.log import Log
from memfold_sync.view import View


@dataclass(frozen=True)
class _Mirror:
    directory: Directory
    catalog: Catalog


class Replica:
    def __init__(self, db: Database, stores: Path, machine: str, now: Callable[[], float] = time.time) -> None:
        self.db = db
        self.root = stores
        self.view = View(db)
        self.log = Log(db, self.view, machine, now)
        self.area: Area | None = None
        # The one lock that serializes merge, adoption, the boot pass, undo, the arrival of changes and whole
        # passes over directories. Single writes and reads never wait for it. Take it before the database's.
        self.lock = threading.RLock()
        self._mirrors: dict[str, _Mirror] = {}
        # Stores whose directories have not caught up with the fold.
        self._behind: set[str] = set()
        self._failures: dict[str, Problem] = {}
        self._strays: list[Problem] = []
        self._displaced = Displaced()
        self.view.listeners.append(self._on_folded)

    # Life

    def start(self, area: Path | None) -> None:
        """Reads the sync area, and only then the directories, so that old bytes are known for what they are."""
        with self.lock:
            doubt = Doubt.RESTARTED if self.db.meta("stopped cleanly") else Doubt.CRASHED
            self.db.set_meta("stopped cleanly", "")
            self.use_area(area)
            for store in self._stores():
                mirror = self._mirror(store)
                mirror.directory.suspect(doubt)
                if doubt == Doubt.CRASHED:
                    mirror.catalog.outdated = True
                    mirror.directory.tree.clear_unfinished()
            self.sync()

    def close(self) -> None:
        with self.lock:
            self.sweep(release=True)
            self.catch_up()
            self.write_catalogs()
            self.publish()
            if not any(mirror.directory.doubt for mirror in self._mirrors.values()):
                self.db.set_meta("stopped cleanly", "yes")
            self.db.close()

    def use_area(self, root: Path | None) -> None:
        with self.lock:
            if root != (self.area and self.area.root):
                self.area = Area(root, self.db, self.log) if root else None
                self.receive()

    def sync(self, repair: bool = False, progress: Progress = no_progress) -> tuple[int, int]:
        """Brings all three places up to date. Returns the numbers of changes received and published."""
        with self.lock:
            received = self.receive(progress=progress)
            self.reconcile_all(settled=True, progress=progress)
            self.write_catalogs()
            return received, self.publish(repair)

    # The sync area

    def receive(self, hints: Iterable[str] | None = None, progress: Progress = no_progress) -> int:
        with self.lock:
            return self.area.read(hints, progress) if self.area else 0

    def publish(self, repair: bool = False) -> int:
        with self.lock:
            return self.area.publish(repair) if self.area else 0

    def count_unpublished(self) -> int:
        return int(self.db.value("SELECT count(*) FROM outbox"))

    # Single writes

    @contextmanager
    def writing(self, identity: str, paths: Collection[str]) -> Iterator[None]:
        """Brackets a change to a few files: hand edits of them are taken in before, and they are shown after."""
        with self.db.lock:
            mirror = self._mirror(self.view.stores.holder(identity))
            intact = mirror.catalog.is_intact() and not mirror.directory.doubt
            if intact:
                mirror.directory.capture(paths)
            yield
            if intact:
                mirror.directory.show({names.slot(path) for path in paths})
        # The change is safe in the log, so a directory that needs a whole pass can wait for whoever has the lock.
        if not intact and self.lock.acquire(timeout=0.2):
            try:
                self.reconcile(mirror.directory.store)
            finally:
                self.lock.release()

    def commit(self, kind: str, operations: Sequence[pb.Operation], progress: Progress = no_progress) -> str:
        """Makes a change, and returns its id once the directories show it."""
        with self.lock:
            change = self.log.write(kind, operations)
            self.catch_up(progress)
            return change.id

    # Directories

    def directory(self, store: str) -> Path:
        return self.root / store

    def capture(self, store: str, paths: Iterable[str]) -> bool:
        """Takes in the files that a watcher named. Returns whether the store needs `reconcile` as well."""
        with self.lock:
            mirror = self._mirrors.get(store)
            if not mirror or not mirror.catalog.is_intact():
                return True
            self._behind.add(store)
            return mirror.directory.capture(paths) or bool(mirror.directory.doubt)

    def reconcile_all(self, settled: bool, progress: Progress = no_progress) -> set[str]:
        """Returns the stores that wait for their directories to settle."""
        with self.lock:
            self.sweep()
            waiting = {store for store in self._stores() if self.reconcile(store, settled, progress)}
            self.catch_up(progress)
            return waiting

    def reconcile(self, store: str, settled: bool = True, progress: Progress = no_progress) -> bool:
        """A whole pass over one directory. Returns whether it has to be repeated once that has `settled`."""
        with self.lock, self._reporting(store):
            mirror = self._mirror(store)
            directory, exists = mirror.directory, bool(mirror.directory.tree.identity())
            if not mirror.catalog.is_intact():
                if not settled:
                    return True
                if exists and not directory.doubt:
                    self.receive()
                directory.suspect(Doubt.REPLACED)
                mirror.catalog.outdated = True
                if exists and store not in self.view.stores.known:
                    self.log.write("provision", [changes.presence(store, True)])
            if directory.capture_all(settled, progress):
                return True
            self._behind.discard(store)
            if self.view.shows(store):
                directory.create()
            directory.show_pending(progress)
            if not self.view.shows(store):
                self._retire(mirror)
            elif not mirror.catalog.is_intact():
                mirror.catalog.write()
        return False

    def catch_up(self, progress: Progress = no_progress) -> None:
        """Makes the directories show what the fold does."""
        with self.lock:
            while self._behind:
                with self.db.lock:
                    # Retired stores first: their last sweep may bring more for the survivors.
                    stores = sorted(self._behind, key=self.view.shows)
                for store in stores:
                    mirror = self._mirror(store)
                    self._behind.discard(store)
                    with self._reporting(store):
                        if not self.view.shows(store) or not mirror.catalog.is_sealed():
                            self.reconcile(store, progress=progress)
                        elif mirror.catalog.is_intact():
                            mirror.directory.show_pending(progress)

    def sweep(self, release: bool = False) -> bool:
        """Takes in late writes to files that were just replaced. Returns whether more may come."""
        with self.db.lock:
            self._displaced.sweep(release)
            return bool(self._displaced)

    def write_catalogs(self) -> None:
        with self.lock:
            for store, mirror in list(self._mirrors.items()):
                if mirror.catalog.outdated and self.view.shows(store) and mirror.catalog.is_intact():
                    with self._reporting(store):
                        mirror.catalog.write()

    def problems(self) -> list[Problem]:
        with self.db.lock:
            found = [problem for mirror in self._mirrors.values() for problem in mirror.directory.problems()]
            found += [*self._failures.values(), *self._strays]
        return sorted(found + (self.area.problems() if self.area else []))

    def _on_folded(self, store: str, slots: Collection[str]) -> None:
        mirror = self._mirror(store)
        mirror.directory.pending.update(slots)
        mirror.catalog.outdated = True
        self._behind.add(store)

    def _mirror(self, store: str) -> _Mirror:
        with self.db.lock:
            if store not in self._mirrors:
                tree = disk.Tree(self.directory(store))
                directory = Directory(tree, store, self.db, self.log, self.view, self._displaced)
                self._mirrors[store] = _Mirror(directory, Catalog(tree, store, self.db, self.view))
            return self._mirrors[store]

    def _stores(self) -> list[str]:
        """Every store that shows, has a directory, or had one when last seen."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with os.scandir(self.root) as entries:
            folders = {entry.name for entry in entries if entry.is_dir() and entry.name[0] != "."}
        self._strays = [
            Problem("not_a_store", f"{path} is ignored: a store is named global or project-<ULID>.", str(path))
            for path in (self.root / name for name in folders if not names.is_store(name) and name.isprintable())
        ]
        sealed = [store for store, mirror in list(self._mirrors.items()) if mirror.catalog.is_sealed()]
        return sorted({*filter(names.is_store, folders), *self.view.shown_stores(), *sealed})

    def _retire(self, mirror: _Mirror) -> None:
        self.sweep()
        mirror.catalog.remove()
        if not mirror.directory.tree.remove_if_empty():
            path = str(mirror.directory.tree.root)
            message = f"{path} belongs to a retired store, and stays because it holds files that are not synced."
            self._failures[mirror.directory.store] = Problem("left_alone", message, path)

    @contextmanager
    def _reporting(self, store: str) -> Iterator[None]:
        """One directory's failure is reported, and does not stop the others."""
        self._failures.pop(store, None)
        try:
            yield
        except OSError as error:
            path = str(self.directory(store))
            self._failures[store] = Problem("unwritable", f"Cannot update {path}: {disk.describe(error)}.", path)
        except BaseException:
            self._behind.add(store)  # Cancelled, perhaps: the next `catch_up` goes on from here.
            raise
