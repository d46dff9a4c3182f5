"""Purge, the one thing that destroys content.

A purge is a removal that blanks every version of its document that does not descend from it, whenever such a
version turns up. Each version names the purges that it descends from, so this needs no other version at hand.
"""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from memfold_proto import changes_pb2 as pb
from memfold_sync import changes, names
from memfold_sync.database import Database
from memfold_sync.fold.documents import Document
from memfold_sync.records import Record, Records
from memfold_sync.view import View

_SCRUB = "needs scrub"


def operation(document: Document) -> pb.Operation:
    heads = (head.id for head in document.heads)
    purge = changes.version(document.first.home, document.first.path, heads, pb.REMOVED)
    purge.version.purges = True
    return purge


class Purges:
    def __init__(self, database: Database, view: View) -> None:
        self._db, self._view = database, view
        self._load()
        database.on_rollback.append(self._load)

    def _load(self) -> None:
        self._known: dict[tuple[str, str], set[str]] = defaultdict(set)
        for home, path, version in self._db.rows("SELECT home, path, version FROM purges"):
            self._known[home, path].add(version)
        # Whether purged bytes may still lie in the database's file.
        self.needs_scrub = bool(self._db.meta(_SCRUB))

    def note_descent(self, change: pb.Change) -> None:
        """Fills in `after_purges` for a change that is being made."""
        made: dict[str, Iterable[str]] = {}
        for version in (op.version for op in change.operations if (op.version.home, op.version.path) in self._known):
            document = self._view.document(version.home, version.path)
            earlier = {old.id: old.after_purges for old in document.versions.values()} if document else {}
            version.after_purges[:] = sorted({p for old in version.replaces for p in (earlier | made).get(old, ())})
            made[version.id] = version.after_purges

    def blanked(self, change: pb.Change) -> pb.Change:
        """A copy without purged content, or the change itself if it has none."""
        if not self._known or not any(self._is_exposed(op.version) for op in change.operations):
            return change
        copy = pb.Change()
        copy.CopyFrom(change)
        for version in (op.version for op in copy.operations if self._is_exposed(op.version)):
            # The digest stays, so that the file is still known for what it is if a backup brings it back.
            version.purged_digest, version.state = names.digest(version.content), pb.REMOVED
            version.content, version.apart = b"", False
            del version.homes[:]
        return copy

    def _is_exposed(self, version: pb.Version) -> bool:
        purges = self._known.get((version.home, version.path))
        return purges is not None and version.state != pb.REMOVED and not purges.issubset(version.after_purges)

    def carry_out(self, applied: Iterable[pb.Change]) -> None:
        """Blanks the log for each purge among these changes, and marks the sync files to replace."""
        for purge in [op.version for change in applied for op in change.operations if op.version.purges]:
            self._known[purge.home, purge.path].add(purge.id)
            self._db.execute("INSERT OR IGNORE INTO purges VALUES (?, ?, ?)", purge.home, purge.path, purge.id)
            bodies = self._db.rows(
                "SELECT body, applied FROM changes WHERE id IN (SELECT change FROM awaits UNION"
                " SELECT change FROM versions WHERE home = ? AND slot = ? AND document = ?)",
                *(purge.home, names.slot(purge.path), names.document_id(purge.home, purge.path)),
            )
            for body, is_applied in bodies:
                self._blank(self.blanked(pb.Change.FromString(body)), purge, is_applied)
            self.ask_for_scrub()

    def _blank(self, change: pb.Change, purge: pb.Version, is_applied: bool) -> None:
        blank = [op for op in change.operations if op.version.purged_digest and op.version.path == purge.path]
        if not blank:
            return
        self._db.execute("UPDATE changes SET body = ? WHERE id = ?", change.SerializeToString(), change.id)
        self._db.execute(
            "UPDATE area_files SET tainted = 1 WHERE number IN (SELECT file FROM area_holds WHERE change = ?)",
            change.id,
        )
        if is_applied:
            header = {"id": change.id, "clock": change.clock, "machine": change.machine, "time_ms": change.time_ms}
            self._view.apply([pb.Change(operations=blank, **header)])  # type: ignore[arg-type]

    def ask_for_scrub(self) -> None:
        self._db.set_meta(_SCRUB, "yes")
        self.needs_scrub = True

    def scrub(self) -> None:
        """Drops all content that nothing shows or holds any more, and rewrites the database's file without it."""
        with self._db.transaction():
            wanted = self._view.digests_in_use()
            for directory in self._db.column("SELECT DISTINCT directory FROM records"):
                records = Records(self._db, directory)
                found: list[Record] = list(records.in_slots(records.slots()).values())
                records.put(msgspec.structs.replace(record, earlier=()) for record in found if record.earlier)
                wanted.update(shown.digest for record in found for shown in (record.showing, *record.showing.parts))
            unwanted = set(self._db.column("SELECT digest FROM blobs")) - wanted
            self._db.execute_many("DELETE FROM blobs WHERE digest = ?", [(digest,) for digest in unwanted])
        self._db.compact()
        self._db.set_meta(_SCRUB, "")
        self.needs_scrub = False
