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
from memfold_sync.catalog import Catalog, Seal
from memfold_sync.database import Database
from memfold_sync.directory import Directory, Doubt
from memfold_sync.displaced import Displaced
from memfold_sync.errors import Problem, Refused
from memfold_sync.log import Log
from memfold_sync.records import Records
from memfold_sync.view import View


@dataclass(frozen=True)
class _Mirror:
    directory: Directory
    seal: Seal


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
        # Called after a purge, to drop whatever else was derived from content.
        self.on_purge: list[Callable[[], None]] = []
        # Told after files in the sync area were written or replaced.
        self.on_published: list[Callable[[], None]] = []
        # Linked folders, each with the identity that its new files belong to.
        self.links: dict[str, str] = dict(db.rows("SELECT folder, identity FROM links"))
        # By key: a store's name, or a linked folder's path.
        self._mirrors: dict[str, _Mirror] = {}
        # The keys of directories that have not caught up with the fold.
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
            for key in self._keys():
                mirror = self._mirror(key)
                mirror.directory.suspect(doubt)
                if doubt == Doubt.CRASHED:
                    mirror.seal.outdated = True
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

    def sync(self, repair: bool = False, progress: Progress = no_progress) -> int:
        """Brings all three places up to date. Returns how many changes it published."""
        with self.lock:
            self.receive(progress=progress)
            self.reconcile_all(settled=True, progress=progress)
            self.write_catalogs()
            return self.publish(repair)

    # The sync area

    def receive(self, hints: Iterable[str] | None = None, progress: Progress = no_progress) -> int:
        with self.lock:
            return self.area.read(hints, progress) if self.area else 0

    def publish(self, repair: bool = False) -> int:
        with self.lock:
            published = self.area.publish(repair) if self.area else 0
            if (self.area and self.area.tidy(pack=bool(published))) or published:
                for listener in self.on_published:
                    listener()
            return published

    def count_unpublished(self) -> int:
        return int(self.db.value("SELECT count(*) FROM outbox"))

    # Single writes

    @contextmanager
    def writing(self, identity: str, paths: Collection[str], new: bool = False) -> Iterator[None]:
        """Brackets a change to a few files: hand edits are taken in before, unless they are `new`, and shown after."""
        with self.db.lock:
            mirror = self._mirror(self.view.stores.holder(identity))
            intact = mirror.seal.is_intact() and not mirror.directory.doubt
            if intact and not new:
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

    def link(self, folder: Path, identity: str) -> None:
        """Keeps a folder in step with the knowledge/ of an identity's store. What it holds is taken in.

        Linked again to another identity, it shows that store instead, and nothing is copied between the two.
        """
        key, real = str(folder), folder.resolve()
        with self.lock:
            others = [self.root, *([self.area.root] if self.area else []), *map(Path, self.links.keys() - {key})]
            for other in map(Path.resolve, others):
                if real.is_relative_to(other) or other.is_relative_to(real):
                    raise Refused(f"{folder} cannot be linked: it overlaps {other}, which memfold keeps already.")
            if key in self.links:
                self.reconcile(key)
            with self.db.transaction():
                self.db.execute("INSERT OR REPLACE INTO links VALUES (?, ?)", key, identity)
                self.links = self.links | {key: identity}
                self._follow(key)
            self.reconcile(key)
            self.catch_up()

    def unlink(self, folder: Path) -> None:
        """Takes in the folder's last edits, and leaves its files where they are."""
        with self.lock:
            self.reconcile(str(folder))
            self.cut(str(folder))
            self.catch_up()

    def cut(self, folder: str) -> None:
        """Ends a link, if there is one, without a last look at the folder."""
        with self.lock, self.db.transaction():
            if folder in self.links:
                self.db.execute("DELETE FROM links WHERE folder = ?", folder)
                Records(self.db, folder).clear()
                self._mirror(folder).seal.remove()
                del self._mirrors[folder]
                self.links = {other: identity for other, identity in self.links.items() if other != folder}
                self._behind.discard(folder)

    def capture(self, key: str, paths: Iterable[str]) -> bool:
        """Takes in the files that a watcher named. Returns whether the directory needs `reconcile` as well."""
        with self.lock:
            mirror = self._mirrors.get(key)
            if not mirror or not mirror.seal.is_intact():
                return True
            self._behind.add(key)
            mount = mirror.directory.tree.mount
            return mirror.directory.capture(mount + path for path in paths) or bool(mirror.directory.doubt)

    def reconcile_all(self, settled: bool, progress: Progress = no_progress) -> set[str]:
        """Returns the keys of the directories that have yet to settle."""
        with self.lock:
            self.sweep()
            waiting = {key for key in self._keys() if self.reconcile(key, settled, progress)}
            self.catch_up(progress)
            return waiting

    def reconcile_store(self, store: str, progress: Progress = no_progress) -> None:
        """Takes in every edit of a store, in its own directory and in the folders that are linked to it."""
        with self.lock:
            for key in *self._links_to(store), store:
                self.reconcile(key, progress=progress)

    def reconcile(self, key: str, settled: bool = True, progress: Progress = no_progress) -> bool:
        """A whole pass over one directory. Returns whether it has to be repeated once that has `settled`."""
        with self.lock:
            if not names.is_store(key) and key not in self.links:
                return False  # Unlinked since it was asked for.
            with self._reporting(key):
                return self._reconcile(key, self._mirror(key), settled, progress)
            return False

    def _reconcile(self, key: str, mirror: _Mirror, settled: bool, progress: Progress) -> bool:
        directory, exists = mirror.directory, bool(mirror.directory.tree.identity())
        if not mirror.seal.is_intact():
            if not settled:
                return True
            if exists and not directory.doubt:
                self.receive()
            directory.suspect(Doubt.REPLACED)
            if exists and directory.home not in self.view.stores.known:
                self.log.write("provision", [changes.presence(directory.home, True)])
        if directory.capture_all(settled, progress):
            return True
        self._behind.discard(key)
        if self._stays(key):
            directory.create()
        directory.show_pending(progress)
        if not self._stays(key):
            self._retire(mirror)
        elif not mirror.seal.is_intact():
            mirror.seal.write()
        return False

    def catch_up(self, progress: Progress = no_progress) -> None:
        """Makes the directories show what the fold does."""
        with self.lock:
            while self._behind:
                with self.db.lock:
                    # Retired stores first and new ones last, so that files can move from the one to the other.
                    keys = sorted(self._behind, key=lambda key: (self._stays(key), not self._mirror(key).seal.is_set()))
                for key in keys:
                    mirror = self._mirror(key)
                    self._behind.discard(key)
                    with self._reporting(key):
                        if not self._stays(key) or not mirror.seal.is_set():
                            self.reconcile(key, progress=progress)
                        elif mirror.seal.is_intact():
                            mirror.directory.show_pending(progress)
            if self.log.purges.needs_scrub:
                self._scrub()

    def _scrub(self) -> None:
        """Finishes a purge, now that the directories no longer need what it took away."""
        self.sweep(release=True)
        self.write_catalogs()
        for forget in self.on_purge:
            forget()
        self.log.purges.scrub()
        self.publish()

    def reread_all(self) -> None:
        """Makes the next pass read every file, whatever its size and times say."""
        with self.lock:
            for key in self._keys():
                Records(self.db, key).distrust_stamps()
                self._mirror(key).directory.suspect(Doubt.NONE)
                self._mirror(key).seal.outdated = True

    def sweep(self, release: bool = False) -> bool:
        """Takes in late writes to files that were just replaced. Returns whether more may come."""
        with self.db.lock:
            self._displaced.sweep(release)
            return bool(self._displaced)

    def write_catalogs(self) -> None:
        with self.lock:
            for key, mirror in list(self._mirrors.items()):
                if mirror.seal.outdated and self._stays(key) and mirror.seal.is_intact():
                    with self._reporting(key):
                        mirror.seal.write()

    def problems(self) -> list[Problem]:
        with self.db.lock:
            found = [problem for mirror in self._mirrors.values() for problem in mirror.directory.problems()]
            found += [*self._failures.values(), *self._strays]
        return sorted(found + (self.area.problems() if self.area else []))

    def _on_folded(self, store: str, slots: Collection[str]) -> None:
        for key in store, *self._links_to(store):
            mirror = self._follow(key) if key in self.links else self._mirror(key)
            mirror.directory.pending.update(slots)
            mirror.seal.outdated = True
            self._behind.add(key)

    def _links_to(self, store: str) -> list[str]:
        return [folder for folder, identity in self.links.items() if self.view.stores.holder(identity) == store]

    def _follow(self, folder: str) -> _Mirror:
        """Points a linked folder at the store that holds its identity now."""
        mirror = self._mirror(folder)
        directory = mirror.directory
        directory.home = self.links[folder]
        if directory.store != (holder := self.view.stores.holder(directory.home)):
            directory.store = holder
            directory.suspect(Doubt.NONE)
        return mirror

    def _stays(self, key: str) -> bool:
        return key in self.links or self.view.shows(key)

    def _mirror(self, key: str) -> _Mirror:
        with self.db.lock:
            if key not in self._mirrors:
                linked = key in self.links
                tree = disk.Tree(Path(key), names.KNOWLEDGE) if linked else disk.Tree(self.directory(key))
                directory = Directory(
                    key, tree, self.links.get(key, key), self.db, self.log, self.view, self._displaced
                )
                if linked:
                    directory.store = self.view.stores.holder(directory.home)
                else:
                    directory.heir = self._heir
                seal = Seal(key, tree, self.db) if linked else Catalog(key, tree, self.db, self.view)
                self._mirrors[key] = _Mirror(directory, seal)
            return self._mirrors[key]

    def _heir(self, identity: str) -> Directory | None:
        """The directory of the store that holds an identity, if it is as memfold left it or has yet to be made."""
        mirror = self._mirror(self.view.stores.holder(identity))
        is_sound = mirror.seal.is_intact() or not mirror.seal.is_set()
        return mirror.directory if is_sound and not mirror.directory.doubt else None

    def _keys(self) -> list[str]:
        """Every link, and every store that shows, has a directory, or had one when last seen."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with os.scandir(self.root) as entries:
            folders = {entry.name for entry in entries if entry.is_dir() and entry.name[0] != "."}
        self._strays = [
            Problem("not_a_store", f"{path} is ignored: a store is named global or project-<ULID>.", str(path))
            for path in (self.root / name for name in folders if not names.is_store(name) and name.isprintable())
        ]
        sealed = [key for key, mirror in list(self._mirrors.items()) if mirror.seal.is_set()]
        return sorted({*filter(names.is_store, folders), *self.view.shown_stores(), *sealed, *self.links})

    def _retire(self, mirror: _Mirror) -> None:
        self.sweep()
        mirror.seal.remove()
        if not mirror.directory.tree.remove_if_empty():
            path = str(mirror.directory.tree.root)
            message = f"{path} belongs to a retired store, and stays because it holds files that are not synced."
            self._failures[mirror.directory.store] = Problem("left_alone", message, path)

    @contextmanager
    def _reporting(self, key: str) -> Iterator[None]:
        """One directory's failure is reported, and does not stop the others."""
        self._failures.pop(key, None)
        try:
            yield
        except OSError as error:
            path = str(self._mirror(key).directory.tree.root)
            self._failures[key] = Problem("unwritable", f"Cannot update {path}: {disk.describe(error)}.", path)
        except BaseException:
            self._behind.add(key)  # Cancelled, perhaps: the next `catch_up` goes on from here.
            raise
