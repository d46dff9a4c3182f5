"""What linking and judging take and give."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Verdict = Literal["skip", "merge", "supersede", "contradict"]


# Compared by identity, which makes it a cheap key for whatever has been worked out about it.
@dataclass(frozen=True, eq=False)
class Statement:
    id: str
    # The Markdown body: a sentence or a whole document, in any language.
    text: str
    category: str = ""
    key: str = ""
    # Equal times mean that the order is unknown.
    time_ms: int = 0


class Link(NamedTuple):
    """Two statements worth judging, by index, `a < b`. The cosine is None where there are no vectors."""

    a: int
    b: int
    cosine: float | None


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    # The id of the statement that stays, for `merge` and `supersede`.
    survivor: str
    reason: str
