"""Checks the log, the sync area and the directories against each other, and makes again all that is derived."""

from dataclasses import dataclass

from google.protobuf.message import DecodeError

from memfold_proto import changes_pb2 as pb
from memfold_sync import changes, names
from memfold_sync.batches import Progress, batched
from memfold_sync.database import EACH, listed
from memfold_sync.errors import InvalidInput
from memfold_sync.replica import Replica


@dataclass(frozen=True)
class Check:
    name: str
    # "ok", "repaired" or "failed".
    outcome: str
    detail: str


def verify(replica: Replica, progress: Progress) -> list[Check]:
    with replica.lock:
        if (damage := replica.db.value("PRAGMA quick_check(1)")) != "ok":
            advice = "Stop the daemon and move the state folder away: it is rebuilt from the area and the directories."
            return [Check("log", "failed", f"The database is damaged ({damage}). {advice}")]
        checks = [_log(replica, progress), _fold(replica, progress), _directories(replica, progress)]
        if replica.area and replica.area.is_available():
            lacking = replica.publish(repair=True)
            detail = f"Published {lacking} change(s) that it lacked." if lacking else "It holds every change."
            checks.append(Check("area", "repaired" if lacking else "ok", detail))
        return checks


def _log(replica: Replica, progress: Progress) -> Check:
    """The area's files have checksums, so where the two differ the area is right."""
    db, mended = replica.db, 0
    if replica.area:
        db.execute("UPDATE area_files SET stamp = ''")
        replica.receive(progress=progress)
        for change in map(replica.log.purges.blanked, replica.area.all_changes()):
            body = change.SerializeToString()
            if (ours := db.value("SELECT body FROM changes WHERE id = ?", change.id)) != body and not _is_blanked(ours):
                db.execute("UPDATE changes SET body = ? WHERE id = ?", body, change.id)
                mended += 1
    count = db.value("SELECT count(*) FROM changes")
    if mended:
        return Check("log", "repaired", f"Took {mended} of {count} change(s) from the sync area again.")
    return Check("log", "ok", f"{count} change(s).")


def _is_blanked(body: bytes) -> bool:
    change = _decode(body)
    return bool(change and any(operation.version.purged_digest for operation in change.operations))


def _decode(body: bytes) -> pb.Change | None:
    try:
        change = pb.Change.FromString(body)
        changes.check(change)
    except (DecodeError, InvalidInput):
        return None
    return change


def _fold(replica: Replica, progress: Progress) -> Check:
    db, view = replica.db, replica.view
    applied = db.rows("SELECT seq, length(body) FROM changes WHERE applied ORDER BY seq")
    try:
        with db.transaction():
            before = set(db.rows("SELECT store, file FROM files"))
            spoilt = [
                (digest,)
                for batch in batched(db.column("SELECT digest FROM blobs"), 1000)
                for digest, content in zip(batch, view.contents(batch), strict=True)
                if names.digest(content) != digest
            ]
            db.execute_many("DELETE FROM blobs WHERE digest = ?", spoilt)
            view.clear()
            for number, rows in enumerate(batched(applied, 5000, lambda row: row[1])):
                progress("Folding the log", number * 5000, len(applied))
                bodies = db.column(f"SELECT body FROM changes WHERE seq IN {EACH}", listed(seq for seq, _ in rows))
                if None in (decoded := list(map(_decode, bodies))):
                    raise InvalidInput("A change in the log is damaged, and the sync area has no copy of it.")
                view.apply(filter(None, decoded))
            wrong = len(spoilt) + len(before ^ set(db.rows("SELECT store, file FROM files")))
    except InvalidInput as error:
        return Check("fold", "failed", f"{error} The stores are left as they are.")
    if wrong:
        return Check("fold", "repaired", f"Made {wrong} wrong or missing entries again from the log.")
    return Check("fold", "ok", "The stores are what the log says.")


def _directories(replica: Replica, progress: Progress) -> Check:
    before = replica.log.revision()
    replica.reread_all()
    replica.reconcile_all(settled=True, progress=progress)
    replica.write_catalogs()
    if replica.log.revision() != before:
        return Check("directories", "repaired", "Took in edits that had been missed.")
    return Check("directories", "ok", "Every file was read again.")
