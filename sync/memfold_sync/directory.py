"""Keeps one directory in step with one store: `capture` takes in edits, and `show` writes out the fold.

Invariant: a file is replaced or removed only after its present bytes are in the log. Each file has a record of
the versions that it shows, and an edit replaces those, so an edit that races an arriving change is simply
concurrent with it.
"""

import enum
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

from memfold_proto import changes_pb2 as pb
from memfold_sync import catalog, disk, edits, names, saves
from memfold_sync.batches import Progress, batched, no_progress
from memfold_sync.database import Database
from memfold_sync.displaced import Displaced
from memfold_sync.errors import InvalidInput, Problem
from memfold_sync.fold.files import File
from memfold_sync.log import Log, new_id
from memfold_sync.records import Record, Records, Showing
from memfold_sync.view import View

BATCH = 250
_STANDING_FOLDERS = (names.KNOWLEDGE, names.JOURNAL)
# How long `status` mentions an accident.
_NOTICE_SECONDS = 24 * 3600
_CLEAN_UP_SECONDS = 120


class Doubt(enum.IntEnum):
    """How far the records can be believed. Each level includes those before it."""

    NONE = 0
    # The daemon was not watching: bytes equal to a known version are that version, not an edit.
    RESTARTED = 1
    # Writes may have been lost: a missing or empty file is restored.
    CRASHED = 2
    # This may be an old copy of the directory: an edit builds on the version most like it.
    REPLACED = 3


class Directory:
    def __init__(self, key: str, tree: disk.Tree, home: str, db: Database, log: Log, view: View, displaced: Displaced):
        self.tree = tree
        # The identity that new files belong to, and the store that shows here. They differ in a linked folder
        # whose project has been merged away.
        self.home = self.store = home
        # Slots that may not show what the fold does.
        self.pending: set[str] = set()
        # It lasts until the next settled pass over the whole directory.
        self.doubt = Doubt.NONE
        # Gives the directory that files of an identity may be moved to, if any.
        self.heir: Callable[[str], Directory | None] = lambda identity: None
        self._db, self._log, self._view, self._displaced = db, log, view, displaced
        self._records = Records(db, key)
        self._troubles: dict[str, Problem] = {}
        # The run of the latest removal, and its time.
        self._removals = "", 0.0
        self._accident: tuple[float, Problem] | None = None

    def problems(self) -> list[Problem]:
        recent = self._accident and self._log.now() - self._accident[0] < _NOTICE_SECONDS
        return [*self._troubles.values(), *([self._accident[1]] if self._accident and recent else [])]

    def suspect(self, doubt: Doubt) -> None:
        with self._db.lock:
            self.doubt = max(self.doubt, doubt)
            self.pending |= self._view.slots_shown(self.store) | self._records.slots()

    # Capturing

    def capture(self, paths: Iterable[str]) -> bool:
        """Takes in these files. Returns whether there is more to do than they tell: then call `capture_all`."""
        found = {path: self._status(path) for path in paths}
        self._take_in_changed({path: status for path, status in found.items() if status})
        absent = [path for path, status in found.items() if not status and path not in self._troubles]
        recorded = self._records.in_slots(map(names.slot, absent))
        return any(p in recorded or self.tree.is_folder(p) or self._records.any_inside(p) for p in absent)

    def capture_all(self, settled: bool, progress: Progress = no_progress) -> bool:
        """Takes in every file. Missing ones count as removed only if `settled`; returns whether any wait."""
        with self._db.lock:
            self.pending |= {names.slot(path) for path in self._troubles}
            self._troubles = {}
        stamps = self._records.stamps()
        changed = {}
        for path, status in self.tree.walk():
            recorded = stamps.pop(path, None)
            if isinstance(status, OSError):
                self._trouble(path, disk.describe(status))
            elif recorded != disk.stamp(status):
                changed[path] = status
        # A file that the walk missed may be there under another letter case.
        unseen = {path: self._status(path) for path in stamps}
        self._take_in_changed(changed | {path: status for path, status in unseen.items() if status}, progress)
        missing = [path for path, status in unseen.items() if not status and path not in self._troubles]
        if settled:
            with self._db.lock:
                self._account_for(missing)
                self.doubt = Doubt.NONE
        return bool(missing) and not settled

    def _take_in_changed(self, found: dict[str, os.stat_result], progress: Progress = no_progress) -> None:
        done = 0
        for paths in batched(sorted(found), 4 * BATCH, lambda path: found[path].st_size):
            progress("Reading files", done, len(found))
            self._take_in(paths)
            done += len(paths)

    def _take_in(self, paths: Collection[str]) -> None:
        with self._db.lock:
            records, wanted = self._load({names.slot(path) for path in paths})
            operations: list[pb.Operation] = []
            updated = []
            spellings = {names.folded(path): path for path in records}
            for path in paths:
                record = records.get(path)
                if read := self._read_if_changed(path, record, spellings):
                    content, status = read
                    if outcome := self._interpret(path, content, status, record, wanted.get(path)):
                        operations += outcome[0]
                        settled = time.time_ns() - status.st_ctime_ns > disk.TICK_NS
                        earlier = record.earlier if record and record.showing == outcome[1] else ()
                        stamp = disk.stamp(status) if settled else ""
                        updated.append(Record(path, stamp, status.st_mtime_ns, outcome[1], earlier))
            if updated:
                with self._db.transaction(durable=bool(operations)):
                    if operations:
                        self._log.write("edit", operations)
                    self._records.put(updated)
                self.pending |= {names.slot(record.path) for record in updated}

    def _read_if_changed(
        self, path: str, record: Record | None, spellings: dict[str, str]
    ) -> tuple[bytes, os.stat_result] | None:
        status = self._status(path)
        if not status or (record and record.stamp == disk.stamp(status)):
            return None
        if not record:
            if fault := names.path_fault(path):
                self._trouble(path, fault)
                return None
            # Where letter case does not matter, this is a recorded file under another spelling.
            spelling = spellings.get(names.folded(path))
            if spelling and (other := self._status(spelling)) and other.st_ino == status.st_ino:
                return None
        try:
            return self.tree.read(path)
        except FileNotFoundError:
            return None
        except OSError as error:
            self._trouble(path, disk.describe(error))
            return None

    def _interpret(
        self, path: str, content: bytes, status: os.stat_result, record: Record | None, wanted: File | None
    ) -> tuple[list[pb.Operation], Showing] | None:
        """What a file's new bytes mean: the operations for them, and what the file then shows."""
        digest = names.digest(content)
        if record and record.showing.digest == digest:
            return [], record.showing
        if wanted and wanted.digest == digest:
            return [], Showing(digest, wanted.parts)
        derived = catalog.is_generated(path, content)
        if derived and not (record or wanted):
            return None
        torn = wanted and self.doubt >= Doubt.CRASHED and not content.strip(b"\0")
        put_back = self.doubt or (record and status.st_mtime_ns < record.mtime_ns)
        if derived or torn or (put_back and self._view.has_shown(self.store, path, digest)):
            # An old copy. Files that are missing beside it are likely missing for the same reason.
            self.doubt = max(self.doubt, Doubt.CRASHED)
            return [], Showing(digest, ())

        if not record:
            base = Showing("", ())
        elif self.doubt >= Doubt.REPLACED:
            base = saves.closest_version(self._view, record.showing, content)
        else:
            base = saves.buffer_base(self._view, record, content, status.st_mtime_ns)
        stale = record is not None and base != record.showing
        if base.digest == digest:
            return [], Showing(digest, base.parts, stale)
        operations, parts = edits.save(self._view, self.home, path, base.parts, content)
        if len(parts) != 1 or parts[0].digest != digest:
            self._view.keep(content)
        return operations, Showing(digest, parts, stale)

    def _account_for(self, paths: list[str]) -> None:
        """Missing files were either deleted, which is a removal, or lost, and then they are restored."""
        records = self._records.in_slots(map(names.slot, paths))
        missing = [records[path] for path in paths if path in records and not self._status(path)]
        if not missing:
            return
        lost = {record.path for record in missing}
        recorded = self._records.stamps().keys()
        emptied = any(
            len(inside := {path for path in recorded if path.startswith(folder)}) > 1 and inside <= lost
            for folder in ("", names.KNOWLEDGE)
        )
        accident = emptied or self.doubt >= Doubt.CRASHED
        parts = [] if accident else [part for record in missing for part in record.showing.parts]
        with self._db.transaction():
            if parts:
                self._log.write("delete", edits.remove(self._view, parts), self._removal_run())
            self._records.drop(lost)
        self.pending |= {names.slot(path) for path in lost}
        if accident and self._view.files(self.store, map(names.slot, lost)):
            message = (
                f"{len(lost)} file(s) vanished from {self.tree.root}, which looked like an accident, so they were "
                "restored. To remove them, delete them again in smaller steps, or use `memfold stores remove`."
            )
            self._accident = self._log.now(), Problem("restored", message, str(self.tree.root))

    def _removal_run(self) -> str:
        """An agent cleans up its folder one file at a time, and one undo should bring them all back."""
        if not self.tree.mount:
            return ""
        run, time_of = self._removals
        if self._log.now() - time_of > _CLEAN_UP_SECONDS or self._view.is_undone(self._log.last_change_in(run)):
            run = new_id()
        self._removals = run, self._log.now()
        return run

    # Showing

    def show_pending(self, progress: Progress = no_progress) -> None:
        done = 0
        while self.pending:
            with self._db.lock:
                # Backwards, so that a folder's files go before a file takes the folder's name.
                slots = sorted(self.pending, reverse=True)
            total = done + len(slots)
            for batch in batched(slots, BATCH):
                progress("Writing files", done, total)
                self.show(batch)
                done += len(batch)

    def show(self, slots: Collection[str]) -> None:
        with self._db.lock:
            records, wanted = self._load(slots)
            found = {path: self._status(path) for path in _outdated(records, wanted)}
            if unread := [p for p, status in found.items() if status and _stamp(records, p) != disk.stamp(status)]:
                self._take_in(unread)
                records, wanted = self._load(slots)
                found = {p: found[p] if p in found else self._status(p) for p in _outdated(records, wanted)}
            self.pending.difference_update(slots)
            # A file that is gone waits for the directory to settle. One without a record was not readable.
            ready = [p for p, status in found.items() if p not in self._troubles and (p in records) == bool(status)]
            try:
                removed = self._remove(
                    [(records[p], status) for p in ready if p not in wanted and (status := found[p])]
                )
                updated = []
                for path in ready:
                    if path in wanted:
                        with self._reporting(path):
                            updated.append(self._write(wanted[path], records.get(path), found[path]))
                self._note(updated, removed)
            except BaseException:
                # The records may name files that we removed, and that must not look like the user's doing.
                self.doubt = max(self.doubt, Doubt.CRASHED)
                raise

    def _remove(self, files: list[tuple[Record, os.stat_result]]) -> list[str]:
        """Files that a merge or an undo sends to another store move there, which is far cheaper than copying."""
        by_home = defaultdict(list)
        for record, status in files:
            if record.stamp and record.showing.parts:
                by_home[record.showing.parts[0].home].append((record, status))
        removed = set()
        for home, offered in by_home.items():
            if (heir := self.heir(home)) and heir is not self:
                removed.update(heir._inherit(self.tree, offered))
        for record, status in files:
            if record.path not in removed:
                with self._reporting(record.path):
                    self._hold(self.tree.take(record.path), record, status)
                    removed.add(record.path)
        for folder in {path.rpartition("/")[0] for path in removed}:
            self.tree.prune(folder, keep=_STANDING_FOLDERS)
        return list(removed)

    def _inherit(self, giver: disk.Tree, offered: list[tuple[Record, os.stat_result]]) -> list[str]:
        """Moves in those files that show just what is lacking here. Returns the paths that they had."""
        records, wanted = self._load({names.slot(record.path) for record, _ in offered})
        lacking = {Showing(file.digest, file.parts): path for path, file in wanted.items() if path not in records}
        moved, is_linked = {}, cache(self.tree.symlink_above)
        for record, status in offered:
            if (path := lacking.get(record.showing)) and not is_linked(path[: path.rfind("/") + 1]):
                with suppress(OSError):
                    stamp = self.tree.move_in(giver.at(record.path), status, path)
                    moved[record.path] = Record(path, stamp, record.mtime_ns, record.showing, record.earlier)
        self._note(list(moved.values()), [])
        return list(moved)

    @contextmanager
    def _reporting(self, path: str) -> Iterator[None]:
        try:
            yield
        except (FileExistsError, FileNotFoundError):
            self._trouble(path, "something else took its place while it was being written")
        except OSError as error:
            self._trouble(path, disk.describe(error))

    def _write(self, file: File, record: Record | None, status: os.stat_result | None) -> Record:
        showing = Showing(file.digest, file.parts)
        if record and record.showing.digest == file.digest:
            return Record(file.path, record.stamp, record.mtime_ns, showing, record.earlier)
        written = self.tree.write(file.path, self._view.content(file.digest), status)
        if record and status and written.displaced is not None:
            self._hold(written.displaced, record, status)
        return Record(file.path, written.stamp, written.mtime_ns, showing, saves.remember(record, written.mtime_ns))

    def _note(self, updated: list[Record], removed: list[str]) -> None:
        if updated or removed:
            with self._db.transaction(durable=False):
                self._records.put(updated)
                self._records.drop(removed)

    def _hold(self, descriptor: int, record: Record, status: os.stat_result) -> None:
        self._displaced.hold(descriptor, status, bool(record.stamp), self._late_saver(record))

    def _late_saver(self, record: Record) -> Callable[[bytes], None]:
        showing = record.showing

        def save(content: bytes) -> None:
            nonlocal showing
            if (digest := names.digest(content)) != showing.digest:
                operations, parts = edits.save(self._view, self.home, record.path, showing.parts, content)
                try:
                    if operations:
                        self._log.write("edit", operations)
                except InvalidInput as error:
                    self._trouble(record.path, str(error))
                showing = Showing(digest, parts)

        return save

    def create(self) -> None:
        for folder in _STANDING_FOLDERS:
            if folder.startswith(self.tree.mount) and not os.path.lexists(self.tree.at(folder).rstrip("/")):
                os.makedirs(self.tree.at(folder), exist_ok=True)

    def _load(self, slots: Collection[str]) -> tuple[dict[str, Record], dict[str, File]]:
        files = (file for file in self._view.files(self.store, slots) if file.path.startswith(self.tree.mount))
        return self._records.in_slots(slots), {file.path: file for file in files}

    def _status(self, path: str) -> os.stat_result | None:
        try:
            status = self.tree.status(path)
        except OSError as error:
            self._trouble(path, disk.describe(error))
            return None
        if self._troubles.pop(path, None):
            self.pending.add(names.slot(path))
        return status

    def _trouble(self, path: str, cause: str) -> None:
        where = self.tree.at(path).encode(errors="backslashreplace").decode()
        self._troubles[path] = Problem("left_alone", f"{where} is left alone and not synced: {cause}.", where)


def _outdated(records: dict[str, Record], wanted: dict[str, File]) -> list[str]:
    shown = {path: (record.showing.digest, record.showing.parts) for path, record in records.items()}
    changed = [path for path, file in wanted.items() if shown.get(path) != (file.digest, file.parts)]
    return changed + [path for path in records if path not in wanted]


def _stamp(records: dict[str, Record], path: str) -> str:
    return records[path].stamp if path in records else ""
