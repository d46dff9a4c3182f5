"""The fold's result, kept in SQLite and brought up to date one slot at a time.

A change touches a few slots, and a merge those of its source, so no cost here grows with the whole history.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import msgspec

from memfold_proto import changes_pb2 as pb
from memfold_sync import names
from memfold_sync.batches import batched
from memfold_sync.database import EACH, Database, listed
from memfold_sync.fold.documents import Blobs, Document, Version, by_document
from memfold_sync.fold.files import File, fold_slot
from memfold_sync.fold.stores import Event, Stores
from memfold_sync.settled import Settled

_encode = msgspec.msgpack.Encoder().encode
_decode_version = msgspec.msgpack.Decoder(Version).decode
_decode_file = msgspec.msgpack.Decoder(File).decode


class View:
    def __init__(self, database: Database) -> None:
        self._db = database
        # Told of each store that may have changed, with the slots concerned.
        self.listeners: list[Callable[[str, Collection[str]], None]] = []
        self.settled = Settled(database)
        self._load_stores()
        database.on_rollback.append(self._load_stores)

    def _load_stores(self) -> None:
        self._events = [
            Event((clock, change, position), machine, pb.Operation.FromString(operation))
            for clock, change, position, machine, operation in self._db.rows("SELECT * FROM events")
        ]
        self.stores = Stores(self._events)

    # Folding

    def apply(self, changes: Iterable[pb.Change]) -> None:
        """Folds changes in, within the caller's transaction."""
        # By identity. An identity with no slots has changed in some other way.
        touched: dict[str, set[str]] = defaultdict(set)
        events, versions = [], []
        for change in changes:
            for position, operation in enumerate(change.operations):
                if operation.HasField("version"):
                    versions.append((change, operation.version))
                elif operation.HasField("settle") or operation.HasField("reopen"):
                    self.settled.apply(change, operation)
                else:
                    events.append(Event((change.clock, change.id, position), change.machine, operation))
        self._add_versions(versions, touched)
        dirty = self._add_events(events) if events else defaultdict(set)
        for identity, slots in touched.items():
            dirty[self.stores.holder(identity)] |= slots
        for store, slots in dirty.items():
            changed = self._refold(store, slots)
            for listener in self.listeners:
                listener(store, changed)

    def clear(self) -> None:
        """Forgets the fold, so that the whole log can be applied again."""
        for table in "events", "undone", "versions", "conditional", "settled", "reopened", "documents", "files":
            self._db.execute(f"DELETE FROM {table}")
        self._load_stores()

    def _add_versions(self, made: list[tuple[pb.Change, pb.Version]], touched: dict[str, set[str]]) -> None:
        rows, documents, blobs = [], [], []
        for change, v in made:
            home, path, content = v.home, v.path, v.content
            slot, document, digest = names.slot(path), names.document_id(home, path), names.digest(content)
            version = Version(
                change.clock, change.id, v.id, home, path, tuple(v.replaces), v.state, v.purged_digest or digest,
                change.time_ms, change.machine, tuple(v.homes), v.apart,
                (*v.after_purges, *[v.id] * v.purges), bool(v.purged_digest),
            )  # fmt: skip
            rows.append((home, slot, document, change.id, version.id, _encode(version)))
            documents.append((document, home, path))
            blobs.append((digest, content))
            touched[home].add(slot)
            if len(v.homes) > 1:
                self._db.execute("INSERT OR IGNORE INTO conditional VALUES (?, ?)", home, slot)
        self._db.execute_many("INSERT OR REPLACE INTO versions VALUES (?, ?, ?, ?, ?, ?)", rows)
        self._db.execute_many("INSERT OR IGNORE INTO documents VALUES (?, ?, ?)", documents)
        self._db.execute_many("INSERT OR IGNORE INTO blobs VALUES (?, ?)", blobs)

    def _add_events(self, events: list[Event]) -> dict[str, set[str]]:
        """Returns the slots to fold again, by store."""
        dirty: dict[str, set[str]] = defaultdict(set)
        self._db.execute_many(
            "INSERT OR IGNORE INTO undone VALUES (?, ?)",
            [(event.operation.undo.change, event.change) for event in events if event.operation.HasField("undo")],
        )
        # Only the undo of a merge bears on the stores. It builds on that merge, and so is never folded before it.
        merges = {*self.stores.merges, *(event.change for event in events if event.operation.HasField("merge"))}
        events = [e for e in events if not e.operation.HasField("undo") or e.operation.undo.change in merges]
        if not events:
            return dirty
        self._db.execute_many(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?)",
            [(*event.order, event.machine, event.operation.SerializeToString()) for event in events],
        )
        self._events += events
        before, after = self.stores, Stores(self._events)
        self.stores = after
        for store in after.known:
            old, new = (() if s.is_retired(store) else s.held(store) for s in (before, after))
            if old != new:
                # Those that stay may still change places, and so which of them keeps a contested name.
                stay = [identity for identity in old if identity in new]
                reordered = stay != [identity for identity in new if identity in old]
                dirty[store] |= self.slots_of({*old, *new} - (set() if reordered else set(stay)))
                dirty[store].update(self._db.column(f"SELECT slot FROM conditional WHERE home IN {EACH}", listed(stay)))
            elif before.is_present(store) != after.is_present(store):
                dirty[store] |= set()
        return dirty

    def _refold(self, store: str, slots: set[str]) -> set[str]:
        if self.stores.is_retired(store):
            self._db.execute("DELETE FROM files WHERE store = ?", store)
            return slots
        held = self.stores.held(store)
        # A file cannot have a folder's name, so a slot that is also a folder follows the slots inside it.
        folders = {slot.rpartition("/")[0] for slot in slots} - {""}
        above = {folder.rsplit("/", up)[0] for folder in folders for up in range(folder.count("/") + 1)}
        for batch in batched(slots - above, 2000):
            self._store(store, batch, self.fold(held, batch))
        contested = self._versions(held, above).keys() | (above & slots)
        for slot in sorted(contested, reverse=True):
            self._store(store, [slot], self.fold(held, [slot]))
        return slots | contested

    def fold(self, held: Sequence[str], slots: Collection[str]) -> tuple[list[File], Blobs]:
        """What these slots show in a store that holds these identities. Nothing is stored."""
        blobs, folders = Blobs(self.content), self._folders(held[0], slots)
        return [
            file
            for slot, versions in self._versions(held, slots).items()
            for file in fold_slot(versions, held, blobs, folders.get(slot, ()))
        ], blobs

    def _store(self, store: str, slots: list[str], folded: tuple[list[File], Blobs]) -> None:
        files, blobs = folded
        self._db.execute(f"DELETE FROM files WHERE store = ? AND slot IN {EACH}", store, listed(slots))
        self._db.execute_many(
            "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?)",
            [
                (store, names.slot(f.parts[0].path), f.path, names.is_fact(f.path), f.live,
                 f.live and bool(f.parts[0].conflict), _encode(f))
                for f in files
            ],
        )  # fmt: skip
        if blobs.made:
            self._db.execute_many("INSERT OR IGNORE INTO blobs VALUES (?, ?)", blobs.made.items())
            self._db.execute_many(
                "INSERT OR IGNORE INTO composed VALUES (?, ?)",
                [(names.slot(file.parts[0].path), file.digest) for file in files if file.digest in blobs.made],
            )

    def _folders(self, store: str, slots: Collection[str]) -> dict[str, set[str]]:
        """By slot, the folded paths in it that are folders."""
        folders = defaultdict(set)
        for slot, path in self._db.rows(
            "SELECT e.value, f.path FROM json_each(?) e CROSS JOIN files f"
            " ON store = ? AND slot > e.value || '/' AND slot < e.value || '0'",
            *(listed(slots), store),
        ):
            folders[slot].add(names.folded("/".join(path.split("/")[: slot.count("/") + 1])))
        return folders

    def _versions(self, homes: Sequence[str], slots: Collection[str]) -> dict[str, list[Version]]:
        by_slot = defaultdict(list)
        for slot, version in self._db.rows(
            f"SELECT slot, version FROM versions WHERE home IN {EACH} AND slot IN {EACH}", listed(homes), listed(slots)
        ):
            by_slot[slot].append(_decode_version(version))
        return by_slot

    # Stores

    def shows(self, store: str) -> bool:
        """A store shows while it is present or has a file, unless it is retired."""
        return self.stores.is_present(store) or bool(
            self._db.value("SELECT 1 FROM files WHERE store = ? LIMIT 1", store)
        )

    def shown_stores(self) -> list[str]:
        # Skips along the index from store to store, where DISTINCT would read every file.
        with_files = self._db.column(
            "WITH RECURSIVE s(name) AS (SELECT min(store) FROM files UNION ALL"
            " SELECT (SELECT min(store) FROM files WHERE store > name) FROM s WHERE name IS NOT NULL)"
            " SELECT name FROM s WHERE name IS NOT NULL"
        )
        return sorted({*with_files, *filter(self.stores.is_present, self.stores.known)})

    def count_facts(self, store: str, live: bool = True) -> int:
        return int(self._db.value("SELECT count(*) FROM files WHERE fact AND store = ? AND live = ?", store, live))

    def count_files(self, store: str) -> int:
        return int(self._db.value("SELECT count(*) FROM files WHERE store = ?", store))

    def slots_shown(self, store: str) -> set[str]:
        return set(self._db.column("SELECT slot FROM files WHERE store = ?", store))

    def slots_of(self, homes: Iterable[str]) -> set[str]:
        return set(self._db.column(f"SELECT slot FROM versions WHERE home IN {EACH}", listed(homes)))

    # Files

    def files(self, store: str, slots: Iterable[str] | None = None) -> list[File]:
        if slots is None:
            return self._files("store = ?", store)
        return self._files(f"store = ? AND slot IN {EACH}", store, listed(slots))

    def file(self, store: str, path: str) -> File | None:
        return next(iter(self._files("store = ? AND slot = ? AND path = ?", store, names.slot(path), path)), None)

    def facts(self, store: str, live: bool = True, after: str = "", limit: int = -1) -> list[File]:
        return self._files(
            "fact AND store = ? AND live = ? AND path > ? ORDER BY path LIMIT ?", store, live, after, limit
        )

    def conflicts(self) -> list[tuple[str, File]]:
        rows = self._db.rows("SELECT store, file FROM files WHERE conflict")
        return [(store, _decode_file(file)) for store, file in rows]

    def _files(self, where: str, *parameters: object) -> list[File]:
        return [_decode_file(file) for file in self._db.column(f"SELECT file FROM files WHERE {where}", *parameters)]

    def content(self, digest: str) -> bytes:
        return bytes(self._db.value("SELECT content FROM blobs WHERE digest = ?", digest))

    def contents(self, digests: Sequence[str]) -> Iterator[bytes]:
        for batch in batched(digests, 200):
            found = dict(self._db.rows(f"SELECT digest, content FROM blobs WHERE digest IN {EACH}", listed(batch)))
            # A purge may have come between the caller's look at a file and this.
            yield from (found.get(digest, b"") for digest in batch)

    def digests_in_use(self) -> set[str]:
        versions = map(_decode_version, self._db.column("SELECT version FROM versions"))
        shown = (digest for file in self._files("1") for digest in (file.digest, *(part.digest for part in file.parts)))
        return {*(version.digest for version in versions if not version.blanked), *shown}

    def documents_holding(self, texts: Iterable[bytes], digests: Iterable[str]) -> set[str]:
        """The ids of the documents that ever had one of these texts in them, or these contents. It reads everything."""
        holding = "SELECT digest FROM blobs WHERE instr(content, ?)"
        wanted = {*digests, *(digest for text in texts for digest in self._db.column(holding, text))}
        rows = self._db.rows("SELECT document, version FROM versions")
        versions = ((document, _decode_version(encoded)) for document, encoded in rows)
        return {document for document, version in versions if version.digest in wanted and not version.blanked}

    def keep(self, content: bytes) -> str:
        """Makes content readable by its digest."""
        digest = names.digest(content)
        self._db.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", digest, content)
        return digest

    def has_shown(self, identity: str, path: str, digest: str) -> bool:
        """Whether these bytes are a known version of that path, or a text composed from some."""
        slot = names.slot(path)
        versions = self._versions(self.stores.ever_joined(identity), [slot])[slot]
        return any(v.digest == digest and (v.state != pb.REMOVED or v.blanked) for v in versions) or bool(
            versions and self._db.value("SELECT 1 FROM composed WHERE slot = ? AND digest = ?", slot, digest)
        )

    # Documents

    def document(self, home: str, path: str) -> Document | None:
        versions = self._db.column(
            "SELECT version FROM versions WHERE home = ? AND slot = ? AND document = ?",
            home,
            names.slot(path),
            names.document_id(home, path),
        )
        held = self.stores.held(self.stores.holder(home))
        return Document(map(_decode_version, versions), held, Blobs(self.content)) if versions else None

    def documents(self, homes: Sequence[str], paths: Iterable[str]) -> list[Document]:
        """The documents of these homes that are in the slots of these paths."""
        slots = self._versions(homes, set(map(names.slot, paths))).values()
        return [
            document for versions in slots for document in by_document(versions, homes, Blobs(self.content)).values()
        ]

    def documents_starting(self, prefix: str) -> list[tuple[str, str]]:
        """(home, path) of up to two documents whose ids start like this."""
        return self._db.rows("SELECT home, path FROM documents WHERE id >= ? AND id < ? LIMIT 2", prefix, prefix + "~")

    def is_undone(self, change: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM undone WHERE change = ?", change))

    def undone_by(self, undo: str) -> str:
        """One of the changes that this change undid, if any."""
        return str(self._db.value("SELECT change FROM undone WHERE undo = ?", undo) or "")

    def events_before(self, change: pb.Change) -> list[Event]:
        return [event for event in self._events if event.order[:2] < (change.clock, change.id)]
