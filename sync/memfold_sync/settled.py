"""The pairs of facts that were judged and left apart. For each pair and judge, the latest change counts."""

from collections.abc import Iterable
from typing import NamedTuple

from memfold_proto import changes_pb2 as pb
from memfold_sync.database import EACH, Database, listed

USER = "user"
# For each identity. Past this the oldest are judged again, except those that a user settled.
# It is above the links of 100,000 facts, the default scan limit, or such a store could never converge.
MAX_PAIRS = 1_500_000

_STANDING = f"identity IN {EACH} AND NOT EXISTS (SELECT 1 FROM undone WHERE change = settled.change)"


class Pair(NamedTuple):
    a: str
    b: str
    judge: str
    fingerprint: str
    time_ms: int


class Settled:
    def __init__(self, database: Database) -> None:
        self._db = database

    def apply(self, change: pb.Change, operation: pb.Operation) -> None:
        if operation.HasField("reopen"):
            identity = operation.reopen.identity
            self._db.execute(
                "INSERT INTO reopened VALUES (?, ?) ON CONFLICT DO UPDATE SET clock = max(clock, excluded.clock)",
                *(identity, change.clock),
            )
        else:
            identity, judge = operation.settle.identity, operation.settle.judge
            made = change.clock, change.id, change.time_ms
            self._db.execute_many(
                "INSERT INTO settled VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
                " (fingerprint, clock, change, time_ms) = (?5, ?6, ?7, ?8) WHERE (?6, ?7) > (clock, change)",
                [(identity, pair.a, pair.b, judge, pair.fingerprint, *made) for pair in operation.settle.pairs],
            )
        self._db.execute(
            "DELETE FROM settled WHERE identity = ?1 AND clock <= (SELECT clock FROM reopened WHERE identity = ?1)",
            identity,
        )
        if (excess := self._db.value("SELECT count(*) FROM settled WHERE identity = ?", identity) - MAX_PAIRS) > 0:
            self._db.execute(
                "DELETE FROM settled WHERE identity = ?1 AND (a, b, judge) IN (SELECT a, b, judge FROM settled"
                " WHERE identity = ?1 AND judge != ?2 ORDER BY clock, a, b LIMIT ?3)",
                *(identity, USER, excess),
            )

    def judges(self, identities: Iterable[str], a: str, b: str, fingerprint: str) -> set[str]:
        """Those who have settled this pair."""
        query = f"SELECT judge FROM settled WHERE {_STANDING} AND (a, b, fingerprint) = (?, ?, ?)"
        return set(self._db.column(query, listed(identities), a, b, fingerprint))

    def withdrawals(self) -> tuple[int, list[int]]:
        """Differs once a settled pair may have been reopened."""
        return self._db.value("SELECT count(*) FROM undone"), self._db.column("SELECT clock FROM reopened")

    def pairs(self, identities: Iterable[str]) -> list[Pair]:
        rows = self._db.rows(
            f"SELECT a, b, judge, fingerprint, time_ms FROM settled WHERE {_STANDING}", listed(identities)
        )
        return list(map(Pair._make, rows))
