"""The sync area: write-once files of changes, in a folder that some other tool replicates.

Absence means nothing. A file that is missing, partial or unreadable only puts its changes back in the outbox,
and a change is known by the id inside, so copies and renamed files are harmless.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from memfold_proto import changes_pb2 as pb
from memfold_sync import batchfile, changes, disk, packing
from memfold_sync.batches import Progress, batched, no_progress
from memfold_sync.database import EACH, Database, listed
from memfold_sync.errors import InvalidInput, Problem
from memfold_sync.log import Log, new_id

# A sync tool may deliver a deletion before the file that replaces it, so give it time before publishing again.
REPUBLISH_SECONDS = 60.0

_UNFINISHED = re.compile(r"[.~].*|.*\.(tmp|partial)", re.S)
# The stamp of a file that has to be read again whether or not it changes.
_RETRY = "retry"


@dataclass
class _Reading:
    path: str
    stamp: str
    changes: list[pb.Change] = field(default_factory=list)
    size: int = 0
    problem_kind: str = ""
    problem: str = ""


class Area:
    def __init__(self, root: Path, db: Database, log: Log) -> None:
        self.root = root
        self._changes = root / "changes"
        self._db, self._log = db, log
        self._write_failure = ""
        # What a crash left half written may hold text that is purged later.
        with suppress(OSError):
            for leftover in (self._changes / log.machine).glob("~syncthing~*.tmp"):
                leftover.unlink()
        if db.meta("area") != str(root):
            with db.transaction():
                self._forget(db.column("SELECT number FROM area_files"))
                db.execute("UPDATE outbox SET due = 0")
                db.set_meta("area", str(root))

    def is_available(self) -> bool:
        return os.path.isdir(self.root)

    def problems(self) -> list[Problem]:
        if not self.is_available():
            message = f"The sync area {self.root} is unavailable. Work goes on locally until it is back."
            return [Problem("area_unavailable", message, str(self.root))]
        problems = [
            Problem(kind, f"{self._changes / path}: {problem}", str(self._changes / path))
            for path, kind, problem in self._db.rows(
                "SELECT path, problem_kind, problem FROM area_files WHERE problem != ''"
            )
        ]
        if self._write_failure:
            message = f"Cannot write to the sync area {self.root}: {self._write_failure}. Changes wait here."
            problems.append(Problem("area_unwritable", message, str(self.root)))
        return problems

    # Reading

    def read(self, hints: Iterable[str] | None = None, progress: Progress = no_progress) -> int:
        """Reads the files at these absolute paths, or all, that are new. Returns how many changes were."""
        if not self.is_available():
            return 0
        if hints is None:
            found = dict(self._walk(str(self._changes)))
            known = self._db.rows("SELECT path, stamp, number FROM area_files")
        else:
            inside = [hint for hint in hints if hint.startswith(f"{self._changes}/")]
            found = {path: stamp for hint in inside for path, stamp in self._walk(hint)}
            hinted = listed([*found, *map(self._relative, inside)])
            known = self._db.rows(f"SELECT path, stamp, number FROM area_files WHERE path IN {EACH}", hinted)
        unchanged = {path for path, stamp, _ in known if found.get(path) == stamp}
        if stale := [number for path, _, number in known if path not in unchanged]:
            with self._db.transaction(durable=False):
                self._forget(stale)
                if hints is None and not found:
                    self._db.execute("UPDATE outbox SET due = 0")

        new = sorted(found.keys() - unchanged, key=os.path.basename)
        readings = (self._read(path, found[path]) for path in new)
        received = done = 0
        for batch in batched(readings, 500, lambda reading: reading.size):
            progress("Reading the sync area", done, len(new))
            with self._db.transaction():
                received += self._log.receive(change for reading in batch for change in reading.changes)
                for reading in batch:
                    self._note(reading)
            done += len(batch)
        return received

    def all_changes(self) -> Iterator[pb.Change]:
        """Every sound change that the area holds, read anew."""
        return (change for path, stamp in self._walk(str(self._changes)) for change in self._read(path, stamp).changes)

    def _walk(self, path: str) -> Iterator[tuple[str, str]]:
        try:
            status = os.lstat(path)
            inside = os.listdir(path) if stat.S_ISDIR(status.st_mode) else []
        except OSError:
            return
        if stat.S_ISREG(status.st_mode) and not _UNFINISHED.fullmatch(os.path.basename(path)):
            yield self._relative(path), disk.stamp(status)
        for name in inside:
            if not _UNFINISHED.fullmatch(name) and name.isprintable():
                yield from self._walk(f"{path}/{name}")

    def _relative(self, path: str) -> str:
        return path.removeprefix(f"{self._changes}/").encode(errors="backslashreplace").decode()

    def _read(self, path: str, stamp: str) -> _Reading:
        reading = _Reading(path, stamp)
        try:
            with open(self._changes / path, "rb") as file:
                content = file.read(len(batchfile.MAGIC))
                if content != batchfile.MAGIC and batchfile.EXTENSION not in path:
                    return reading
                content += file.read(min(os.fstat(file.fileno()).st_size, batchfile.MAX_BYTES))
            arrived = batchfile.decode(content)
        except batchfile.NewerFormat as error:
            return _Reading(path, _RETRY, [], 0, "newer_format", f"{error}. Upgrade memfold on this machine.")
        except (batchfile.Damaged, OSError) as error:
            cause = disk.describe(error) if isinstance(error, OSError) else error
            advice = "It is read again until it is whole. If it stays so, run `memfold sync --repair` on each"
            return _Reading(path, _RETRY, [], 0, "damaged_file", f"{cause}. {advice} machine, then delete it.")
        reading.size = len(content)
        for change in arrived:
            try:
                changes.check(change)
                reading.changes.append(change)
            except InvalidInput as error:
                reading.problem_kind, reading.problem = "refused_change", f"a change was refused: {error}."
        return reading

    def _note(self, reading: _Reading) -> None:
        number = self._db.value(
            "INSERT INTO area_files VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING number",
            *(reading.path, reading.stamp, reading.problem_kind, reading.problem, reading.size),
            any(self._log.purges.blanked(change) is not change for change in reading.changes),
        )
        ids = [change.id for change in reading.changes]
        self._db.execute_many("INSERT OR IGNORE INTO area_holds VALUES (?, ?)", [(number, i) for i in ids])
        self._db.execute(f"DELETE FROM outbox WHERE change IN {EACH}", listed(ids))

    def _forget(self, numbers: list[int]) -> None:
        files = listed(numbers)
        held = self._db.column(f"DELETE FROM area_holds WHERE file IN {EACH} RETURNING change", files)
        self._db.execute(f"DELETE FROM area_files WHERE number IN {EACH}", files)
        self._db.execute(
            "INSERT OR IGNORE INTO outbox SELECT value, ? FROM json_each(?)"
            " WHERE NOT EXISTS (SELECT 1 FROM area_holds WHERE change = value)",
            self._log.now() + REPUBLISH_SECONDS,
            listed(held),
        )

    # Writing

    def publish(self, repair: bool = False) -> int:
        """Writes the changes that are due, or with `repair` all that the area lacks. Returns how many."""
        due = self._db.rows(
            "SELECT seq, length(body) FROM outbox CROSS JOIN changes ON id = change WHERE ? OR due <= ? ORDER BY seq",
            repair,
            self._log.now(),
        )
        with self._writing():
            published = self._write_all(due) if self.is_available() else 0
            # Only now, or `status` would miss a lasting failure while the next try is under way.
            self._write_failure = ""
            return published
        return 0

    def tidy(self, pack: bool) -> bool:
        """Replaces files that hold purged content and, with `pack`, our many small ones. Returns whether it did."""
        tainted = self._db.column("SELECT number FROM area_files WHERE tainted")
        ours = (
            "SELECT number, size FROM area_files WHERE path > ?1 || '/' AND path < ?1 || '0' AND problem = '' AND size"
        )
        small = packing.choose(dict(self._db.rows(ours, self._log.machine))) if pack else []
        if not (tainted or small) or not self.is_available():
            return False
        old = listed({*tainted, *small})
        # A pack keeps all that its files held. Two machines that relied on each other's copies could drop both.
        needed = self._db.rows(
            f"SELECT seq, length(body) FROM changes WHERE id IN (SELECT change FROM area_holds h WHERE file IN {EACH}"
            f" AND (file IN {EACH} OR NOT EXISTS (SELECT 1 FROM area_holds WHERE change = h.change AND file NOT IN"
            f" {EACH}))) ORDER BY seq",
            *(old, listed(small), old),
        )
        with self._writing():
            self._write_all(needed)
            for number, path in self._db.rows(f"SELECT number, path FROM area_files WHERE number IN {EACH}", old):
                (self._changes / path).unlink(missing_ok=True)
                with self._db.transaction(durable=False):
                    self._forget([number])
        return True

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._write_failure = disk.describe(error)

    def _write_all(self, due: list[tuple[int, int]]) -> int:
        """`due` has the number and size of each change."""
        for batch in batched(due, 100_000, lambda row: row[1]):
            bodies = self._db.column(
                f"SELECT body FROM changes WHERE seq IN {EACH} ORDER BY seq", listed(seq for seq, _ in batch)
            )
            reading = self._write([pb.Change.FromString(body) for body in bodies])
            with self._db.transaction(durable=False):
                self._note(reading)
        return len(due)

    def _write(self, batch: list[pb.Change]) -> _Reading:
        folder = self._changes / self._log.machine
        # Never the root itself: if that is gone, the area is unavailable.
        self._changes.mkdir(exist_ok=True)
        folder.mkdir(exist_ok=True)
        target = folder / (new_id().lower() + batchfile.EXTENSION)
        # Syncthing and Dropbox both pass over a name of this shape.
        temporary = folder / f"~syncthing~{target.name}.tmp"
        try:
            with open(temporary, "xb") as file:
                file.write(batchfile.encode(batch))
                file.flush()
                os.fsync(file.fileno())
            os.rename(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
        status = target.stat()
        return _Reading(self._relative(str(target)), disk.stamp(status), batch, status.st_size)
