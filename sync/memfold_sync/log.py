"""This machine's copy of every change. A local change and one that arrives take the same path into the view."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from ulid import ULID

from memfold_proto import changes_pb2 as pb
from memfold_sync import changes
from memfold_sync.database import EACH, Database, listed
from memfold_sync.purges import Purges
from memfold_sync.view import View

# Who the changes made in this context are for, if that is a remote caller.
caller: ContextVar[str] = ContextVar("caller", default="")
# These only record what was found on disk, whoever happened to be calling.
_NO_CALLER = ("edit", "delete")


@dataclass(frozen=True)
class Entry:
    """One run of changes. A change that stands alone is a run with its own id."""

    run: str
    clock: int
    kind: str
    machine: str
    time_ms: int
    home: str
    files: int
    caller: str


def new_id() -> str:
    return str(ULID())


class Log:
    def __init__(self, database: Database, view: View, machine: str, now: Callable[[], float]) -> None:
        self._db = database
        self._view = view
        self.machine = machine
        self.now = now
        self.purges = Purges(database, view)
        # Told of each change made here.
        self.listeners: list[Callable[[], None]] = []
        self._clock: int = database.value("SELECT max(clock) FROM changes") or 0

    def write(self, kind: str, operations: Sequence[pb.Operation], run: str = "", change_id: str = "") -> pb.Change:
        """Makes a change and folds it in. It is durable once the outermost transaction ends."""
        with self._db.transaction():
            time_ms = int(self.now() * 1000)
            change = pb.Change(
                id=change_id or new_id(),
                machine=self.machine,
                clock=max(self._clock + 1, time_ms << 16),
                time_ms=time_ms,
                parents=sorted(self._parents(operations)),
                operations=operations,
                kind=kind,
                run=run,
                caller="" if kind in _NO_CALLER else caller.get(),
            )
            changes.check(change)
            self.purges.note_descent(change)
            if (blanked := self.purges.blanked(change)) is not change:
                change = blanked
                self.purges.ask_for_scrub()
            self._insert(change, applied=True)
            self._db.execute("INSERT INTO outbox VALUES (?, 0)", change.id)
            self._view.apply([change])
            self.purges.carry_out([change])
        for listener in self.listeners:
            listener()
        return change

    def receive(self, arrived: Iterable[pb.Change]) -> int:
        """Takes in checked changes, and folds in each whose parents are here. Returns how many were new."""
        new = 0
        with self._db.transaction():
            ready = []
            for change in map(self.purges.blanked, arrived):
                if self._db.value("SELECT 1 FROM changes WHERE id = ?", change.id):
                    continue
                new += 1
                parents = set(change.parents)
                if parents:
                    here = f"SELECT id FROM changes WHERE applied AND id IN {EACH}"
                    parents -= set(self._db.column(here, listed(parents)))
                self._insert(change, applied=not parents)
                if parents:
                    self._db.execute_many("INSERT INTO awaits VALUES (?, ?)", [(p, change.id) for p in parents])
                else:
                    ready.append(change)
            for change in ready:
                ready += self._release(change.id)
            self._view.apply(ready)
            self.purges.carry_out(ready)
        return new

    def _release(self, parent: str) -> list[pb.Change]:
        """The changes that waited for this one alone."""
        children = self._db.column("DELETE FROM awaits WHERE parent = ? RETURNING change", parent)
        return [
            pb.Change.FromString(body)
            for child in children
            if not self._db.value("SELECT 1 FROM awaits WHERE change = ?", child)
            for body in self._db.column("UPDATE changes SET applied = 1 WHERE id = ? RETURNING body", child)
        ]

    def _insert(self, change: pb.Change, applied: bool) -> None:
        self._clock = max(self._clock, change.clock)
        self._db.execute(
            "INSERT INTO machines VALUES (?, ?, ?) ON CONFLICT DO UPDATE"
            " SET clock = excluded.clock, time_ms = excluded.time_ms WHERE excluded.clock > clock",
            *(change.machine, change.clock, change.time_ms),
        )
        home = next((identity for op in change.operations for identity in changes.identities(op)), "")
        files = {op.version.path for op in change.operations if op.HasField("version")}
        self._db.execute(
            "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(change.id, change.run or change.id, change.clock, change.machine, change.time_ms),
            *(change.kind, home, len(files), change.caller, applied, change.SerializeToString()),
        )

    def _parents(self, operations: Sequence[pb.Operation]) -> set[str]:
        parents: set[str] = set()
        for operation in operations:
            version = operation.version
            # A purge waits for nothing: it holds for versions that have yet to arrive too.
            if (
                version.replaces
                and not version.purges
                and (document := self._view.document(version.home, version.path))
            ):
                parents |= {document.versions[old].change for old in version.replaces if old in document.versions}
            elif operation.HasField("merge"):
                parents |= self._view.stores.merge_history(operation.merge.source, operation.merge.target)
            elif operation.HasField("undo"):
                parents.add(operation.undo.change)
        return parents

    # Reading

    def changes_of(self, run_or_id: str) -> list[pb.Change]:
        bodies = self._db.column(
            "SELECT body FROM changes WHERE applied AND (run = ?1 OR id = ?1) ORDER BY clock, id", run_or_id
        )
        return [pb.Change.FromString(body) for body in bodies]

    def ids_starting(self, prefix: str) -> list[str]:
        """Up to two ids, of runs or changes, that start like this."""
        return self._db.column(
            "SELECT run FROM changes WHERE run >= ?1 AND run < ?2 AND applied"
            " UNION SELECT id FROM changes WHERE id >= ?1 AND id < ?2 AND applied LIMIT 2",
            prefix,
            prefix + "~",
        )

    def entry(self, run_or_id: str) -> Entry:
        # With max(), SQLite takes the bare columns from that same row.
        [row] = self._db.rows(
            "SELECT ?1, max(clock), kind, machine, time_ms, home, sum(files), caller FROM changes"
            " WHERE applied AND (run = ?1 OR id = ?1)",
            run_or_id,
        )
        return Entry(*row)

    def entries(self, before: str, limit: int) -> list[Entry]:
        """Newest first, starting after the run `before` if one is given."""
        last = "SELECT clock, id FROM changes WHERE run = ? AND applied ORDER BY clock DESC LIMIT 1"
        [start] = self._db.rows(last, before) or [(1 << 62, "")]
        runs = self._db.column(
            "SELECT run FROM changes c WHERE applied AND (clock, id) < (?, ?) AND NOT EXISTS"
            " (SELECT 1 FROM changes WHERE run = c.run AND clock > c.clock AND applied)"
            " ORDER BY clock DESC, id DESC LIMIT ?",
            *start,
            limit,
        )
        return [self.entry(run) for run in runs]

    def last_change_in(self, run: str) -> str:
        return str(self._db.value("SELECT id FROM changes WHERE run = ? ORDER BY clock DESC LIMIT 1", run) or run)

    def run_of(self, change: str) -> str:
        return str(self._db.value("SELECT run FROM changes WHERE id = ?", change))

    def kind_of(self, change: str) -> str:
        return str(self._db.value("SELECT kind FROM changes WHERE id = ?", change))

    def waiting(self) -> list[tuple[str, list[str]]]:
        """For each change that waits: its machine, and those of its parents that have not arrived at all."""
        rows = self._db.rows(
            "SELECT c.machine, group_concat(iif(p.id IS NULL, parent, NULL)) FROM awaits CROSS JOIN changes c"
            " ON c.id = change LEFT JOIN changes p ON p.id = parent GROUP BY change"
        )
        return [(machine, parents.split(",") if parents else []) for machine, parents in rows]

    def last_heard(self) -> dict[str, int]:
        return dict(self._db.rows("SELECT name, time_ms FROM machines"))

    def revision(self) -> str:
        return str(self._db.value("SELECT id FROM changes ORDER BY seq DESC LIMIT 1") or "none")
