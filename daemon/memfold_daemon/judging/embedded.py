"""The judge that needs no chat model."""

from collections.abc import Sequence
from pathlib import Path

from memfold_daemon.judging.guards import may_merge, may_supersede
from memfold_daemon.judging.statements import Ruling, Statement
from memfold_sync.batches import Progress, no_progress

DEFAULT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"


class EmbeddedJudge:
    def __init__(self, model: str | None, cache: Path) -> None:
        self.name = f"rules-0+{model or DEFAULT_MODEL}"
        self.unavailable = ""

    def judge(
        self, pairs: Sequence[tuple[Statement, Statement, float | None]], progress: Progress = no_progress
    ) -> list[Ruling]:
        return [_rule(a, b) for a, b, _ in pairs]


def _rule(a: Statement, b: Statement) -> Ruling:
    old, new = sorted((a, b), key=lambda statement: (statement.time_ms, statement.id))
    x, y = (statement.text.casefold().strip(" \n.").split() for statement in (old, new))
    if x == y and may_merge(a, b):
        return Ruling("merge", new.id, "The texts are the same.")
    if x != y and may_supersede(a, b):
        if a.key and a.key == b.key and a.time_ms != b.time_ms:
            return Ruling("supersede", new.id, "A later fact has the same key.")
        if x[:-1] == y[:-1] and x and y and x[-1].isdigit() and y[-1].isdigit():
            return Ruling("contradict", "", "They give different values.")
    return Ruling("skip", "", "Both can be true.")
