"""The local state's SQLite file: its schema, and the one lock and transaction that guard it.

Only `changes` is original. Every other table can be derived from it, the sync area and the directories.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from memfold_sync.errors import Refused

SCHEMA_VERSION = 1

_SCHEMA = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- The log.
CREATE TABLE changes (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, run TEXT NOT NULL, clock INTEGER NOT NULL,
    machine TEXT NOT NULL, time_ms INTEGER NOT NULL, kind TEXT NOT NULL, home TEXT NOT NULL,
    files INTEGER NOT NULL, caller TEXT NOT NULL, applied INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX changes_in_order ON changes (clock, id);
CREATE INDEX changes_by_run ON changes (run, clock);
CREATE TABLE machines (name TEXT PRIMARY KEY, clock INTEGER NOT NULL, time_ms INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE purges (home TEXT, path TEXT, version TEXT, PRIMARY KEY (home, path, version)) WITHOUT ROWID;
CREATE TABLE awaits (parent TEXT, change TEXT, PRIMARY KEY (parent, change)) WITHOUT ROWID;
CREATE INDEX awaits_by_change ON awaits (change);

-- The folded state.
CREATE TABLE events (
    clock INTEGER, change TEXT, position INTEGER, machine TEXT NOT NULL, operation BLOB NOT NULL,
    PRIMARY KEY (clock, change, position)) WITHOUT ROWID;
CREATE TABLE undone (change TEXT, undo TEXT, PRIMARY KEY (change, undo)) WITHOUT ROWID;
CREATE INDEX undone_by ON undone (undo);
CREATE TABLE versions (
    home TEXT, slot TEXT, document TEXT, change TEXT, id TEXT, version BLOB NOT NULL,
    PRIMARY KEY (home, slot, document, change, id)) WITHOUT ROWID;
-- Slots with a version that counts only while several identities share a store.
CREATE TABLE conditional (home TEXT, slot TEXT, PRIMARY KEY (home, slot)) WITHOUT ROWID;
CREATE TABLE settled (
    identity TEXT, a TEXT, b TEXT, judge TEXT, fingerprint TEXT NOT NULL, clock INTEGER NOT NULL,
    change TEXT NOT NULL, time_ms INTEGER NOT NULL, PRIMARY KEY (identity, a, b, judge)) WITHOUT ROWID;
CREATE TABLE reopened (identity TEXT PRIMARY KEY, clock INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE documents (id TEXT PRIMARY KEY, home TEXT NOT NULL, path TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE blobs (digest TEXT NOT NULL UNIQUE, content BLOB NOT NULL);
CREATE TABLE files (
    store TEXT, slot TEXT, path TEXT, fact INTEGER NOT NULL, live INTEGER NOT NULL, conflict INTEGER NOT NULL,
    file BLOB NOT NULL, PRIMARY KEY (store, slot, path)) WITHOUT ROWID;
CREATE INDEX facts ON files (store, live, path) WHERE fact;
CREATE INDEX conflicts ON files (store) WHERE conflict;
-- Content that a slot has shown although it is no version: merged and joined texts.
CREATE TABLE composed (slot TEXT, digest TEXT, PRIMARY KEY (slot, digest)) WITHOUT ROWID;

-- The sync area, as last seen. Every change is either in a sound file there or in the outbox.
CREATE TABLE area_files (
    number INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, stamp TEXT NOT NULL,
    problem_kind TEXT NOT NULL, problem TEXT NOT NULL, size INTEGER NOT NULL, tainted INTEGER NOT NULL);
CREATE INDEX area_tainted ON area_files (number) WHERE tainted;
CREATE INDEX area_problems ON area_files (path) WHERE problem != '';
CREATE TABLE area_holds (file INTEGER, change TEXT, PRIMARY KEY (file, change)) WITHOUT ROWID;
CREATE INDEX area_holders ON area_holds (change);
CREATE TABLE outbox (change TEXT PRIMARY KEY, due REAL NOT NULL) WITHOUT ROWID;

-- Folders of other programs that show the knowledge/ of an identity's store.
CREATE TABLE links (folder TEXT PRIMARY KEY, identity TEXT NOT NULL) WITHOUT ROWID;

-- What each file of each directory shows.
CREATE TABLE records (
    directory TEXT, slot TEXT, path TEXT, stamp TEXT NOT NULL, record BLOB NOT NULL,
    PRIMARY KEY (directory, slot, path)) WITHOUT ROWID;
"""

# `column IN {EACH}` takes a whole list, made with `listed`, as one parameter.
EACH = "(SELECT value FROM json_each(?))"


def listed(values: Iterable[str | int]) -> str:
    return msgspec.json.encode(list(values)).decode()


class Database:
    def __init__(self, path: Path) -> None:
        # Held for one transaction or query at a time. Bulk work lets go of it between batches.
        self.lock = threading.RLock()
        # Called after a rollback, to drop whatever was derived in memory from the lost work.
        self.on_rollback: list[Callable[[], None]] = []
        self._durable = True
        self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA cache_size = -8000; PRAGMA journal_size_limit = 8388608;"
        )
        found = self.value("PRAGMA user_version")
        if found == 0:
            self._connection.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;")
        elif found > SCHEMA_VERSION:
            raise Refused(f"{path} was written by a newer memfold. Upgrade memfold on this machine.")

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[None]:
        """Joins the transaction under way, if any. One that is not `durable` may be lost to a power cut."""
        with self.lock:
            if self._connection.in_transaction:
                yield
                return
            if durable != self._durable:
                self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._connection.commit()
            except BaseException:
                self._connection.rollback()
                for forget in self.on_rollback:
                    forget()
                raise

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        with self.lock:
            return self._connection.execute(sql, parameters).fetchall()

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *parameters)]

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def execute(self, sql: str, *parameters: object) -> None:
        self.execute_many(sql, [parameters])

    def execute_many(self, sql: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self.transaction():
            self._connection.executemany(sql, rows)

    def meta(self, key: str) -> str:
        return str(self.value("SELECT value FROM meta WHERE key = ?", key) or "")

    def set_meta(self, key: str, value: str) -> None:
        self.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, value)

    def drop_cache(self) -> bool:
        """Returns False, and does not wait, if the database is in use."""
        if not self.lock.acquire(blocking=False):
            return False
        try:
            self.rows("PRAGMA shrink_memory")
            return True
        finally:
            self.lock.release()

    def compact(self) -> None:
        """Rewrites the file and empties its write-ahead log, so that nothing deleted is left in either."""
        self.rows("VACUUM")
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self.lock:
            self._connection.close()
