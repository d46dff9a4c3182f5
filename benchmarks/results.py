"""One row of results, and the JSON file that keeps them. It needs only the standard library, for plot.py's sake."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

DEFAULT_FILE = Path(__file__).with_name("results.json")


@dataclass(frozen=True)
class Row:
    work: str
    size: str
    memfold: float
    # What memfold is held against: a peer, memfold at another size, or a limit.
    peer: str
    other: float
    target: float | None
    # "s", "MB", "%", "pairs", or "" for a score.
    unit: str = "s"
    note: str = ""

    # The ratio's wording, and whether the target is its floor or its ceiling.
    wording: ClassVar[str]
    is_floor: ClassVar[bool]

    @property
    def ratio(self) -> float:
        return self.memfold / self.other

    @property
    def margin(self) -> float | None:
        """How many times better than the target the ratio is. Below 1 is a miss."""
        if self.target is None:
            return None
        return self.ratio / self.target if self.is_floor else self.target / max(self.ratio, 1e-9)

    @property
    def verdict(self) -> str:
        return "" if self.margin is None else "met" if self.margin >= 1 else "missed"

    def describe(self) -> tuple[str, str]:
        """The ratio and the target, in words."""
        target = "" if self.target is None else f"{'≥' if self.is_floor else '≤'} {self.target:g}"
        return self.wording.format(self.ratio), target


class Within(Row):
    """memfold may cost at most `target` times what the other costs."""

    wording, is_floor = "{:.2f}× as much", False


class Beats(Row):
    """The other must take at least `target` times as long as memfold."""

    wording, is_floor = "{:.2f}× as fast", True

    @property
    def ratio(self) -> float:
        return self.other / self.memfold


class Reaches(Row):
    """More is better: memfold must reach at least `target` times the other's figure."""

    wording, is_floor = "{:.3f} of it", True


def read(file: Path) -> dict[str, Any]:
    return json.loads(file.read_text()) if file.exists() else {}


def write(file: Path, part: str, setting: dict[str, Any], rows: list[Row]) -> None:
    """Replaces one part's results. Other parts keep theirs, each with the setting that it was measured in."""
    fields = [
        asdict(row) | {"ratio": row.ratio, "margin": row.margin, "verdict": row.verdict, "words": row.describe()}
        for row in rows
    ]
    file.write_text(json.dumps(read(file) | {part: setting | {"rows": fields}}, indent=1, ensure_ascii=False) + "\n")
