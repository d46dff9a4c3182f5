"""What each file of a directory shows: the versions that an edit of that file replaces."""

from collections.abc import Iterable

import msgspec

from memfold_sync import names
from memfold_sync.database import EACH, Database, listed
from memfold_sync.fold.documents import Part


class Showing(msgspec.Struct, frozen=True, array_like=True, gc=False):
    digest: str
    parts: tuple[Part, ...]
    # Whether this came from a save that was taken for a stale buffer's.
    stale: bool = False


class Record(msgspec.Struct, frozen=True, array_like=True, gc=False):
    path: str
    # The file's stamp when it was last known to hold this. Empty if only its bytes can tell.
    stamp: str
    mtime_ns: int
    showing: Showing
    # What the file showed before each of memfold's own writes since the last save, newest first, with the
    # time of the write that ended it. An editor's buffer may still hold any of them.
    earlier: tuple[tuple[Showing, int], ...] = ()


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode


class Records:
    def __init__(self, database: Database, directory: str) -> None:
        self._db = database
        self._directory = directory

    def stamps(self) -> dict[str, str]:
        return dict(self._db.rows("SELECT path, stamp FROM records WHERE directory = ?", self._directory))

    def slots(self) -> set[str]:
        return set(self._db.column("SELECT slot FROM records WHERE directory = ?", self._directory))

    def in_slots(self, slots: Iterable[str]) -> dict[str, Record]:
        found = self._db.column(
            f"SELECT record FROM records WHERE directory = ? AND slot IN {EACH}", self._directory, listed(slots)
        )
        return {record.path: record for record in map(_decode, found)}

    def any_inside(self, folder: str) -> bool:
        slot = names.slot(folder)
        inside = "SELECT 1 FROM records WHERE directory = ? AND slot > ? AND slot < ? LIMIT 1"
        return bool(self._db.value(inside, self._directory, slot + "/", slot + "0"))

    def put(self, records: Iterable[Record]) -> None:
        self._db.execute_many(
            "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?)",
            [(self._directory, names.slot(r.path), r.path, r.stamp, _encode(r)) for r in records],
        )

    def distrust_stamps(self) -> None:
        self.put(msgspec.structs.replace(record, stamp="") for record in self.in_slots(self.slots()).values())

    def clear(self) -> None:
        self._db.execute("DELETE FROM records WHERE directory = ?", self._directory)

    def drop(self, paths: Iterable[str]) -> None:
        self._db.execute_many(
            "DELETE FROM records WHERE directory = ? AND slot = ? AND path = ?",
            [(self._directory, names.slot(path), path) for path in paths],
        )
