"""How well consolidation judges with no engine, beside semhash. Usage: ./dev python benchmarks/judging.py DATA

DATA holds pairs/*.jsonl, with `a`, `b` and `label`. semhash gets the same vectors.
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import environments
import systems
from harness import header, row, scratch
from memfold_daemon.index import embedders
from memfold_daemon.judging import links
from memfold_daemon.judging.embedded import EmbeddedJudge
from memfold_daemon.judging.statements import Statement
from memfold_daemon.settings import EmbedderSettings

CASES = Path(__file__).parent.parent / "tests" / "cases"
THRESHOLD = 0.9


def read(files: Sequence[Path]) -> list[dict]:
    return [json.loads(line) | {"set": file.stem} for file in files for line in file.read_text().splitlines()]


def judge(pairs: list[dict], root: Path) -> None:
    """Gives each pair the verdicts that it gets as a store of two facts, `a` the older."""
    vectors = embedders.load(EmbedderSettings()).embed([pair[side] for pair in pairs for side in "ab"])
    linked = {}
    for at, pair in enumerate(pairs):
        a, b = Statement("a", pair["a"], time_ms=1), Statement("b", pair["b"], time_ms=2)
        for link in links.find_links([a, b], vectors[2 * at : 2 * at + 2]):
            linked[at] = a, b, link.cosine
    for name, model in ("memfold", None), ("memfold, rules alone", "none"):
        embedded = EmbeddedJudge(model, root)
        rulings = dict(zip(linked, embedded.judge(list(linked.values())), strict=True))
        if embedded.unavailable:
            sys.exit(embedded.unavailable)
        for at, pair in enumerate(pairs):
            pair[name] = rulings[at].verdict if at in rulings else "unlinked"
    np.save(root / "vectors.npy", vectors)
    with systems.driver("semhash", root) as (_, call):
        for pair, is_merged in zip(pairs, call("merges", str(root / "vectors.npy"), THRESHOLD), strict=True):
            pair["semhash"] = "merge" if is_merged else "skip"


def share(hits: Sequence[bool]) -> str:
    return f"{sum(hits) / len(hits):.3f} ({sum(hits)}/{len(hits)})" if hits else "-"


def score(name: str, pairs: Sequence[dict], who: str) -> None:
    changes = [pair for pair in pairs if pair["label"] in ("supersede", "contradict")]
    row(
        name,
        who,
        share([pair["label"] == "duplicate" for pair in pairs if pair[who] == "merge"]),
        share([pair[who] == "merge" for pair in pairs if pair["label"] == "duplicate"]),
        share([pair[who] in ("supersede", "contradict") for pair in changes]),
        sum(pair[who] == "supersede" and pair["label"] != "supersede" for pair in pairs),
        share([pair[who] == "contradict" for pair in pairs if pair["label"] in ("distinct", "duplicate")]),
    )


def verdicts(data: Path, root: Path) -> None:
    cases, public = read(sorted(CASES.glob("*facts.jsonl"))), read(sorted(data.glob("pairs/*.jsonl")))
    judge(cases + public, root)
    groups = {name: [p for p in cases + public if p["set"] == name] for name in (p["set"] for p in cases + public)}
    groups |= {"pooled": public, "pooled, odd rows": public[::2], "pooled, even rows": public[1::2]}
    header(
        "Verdicts. Target, pooled: merge precision at least 0.97 at recall at least 0.5.",
        *("Pairs", "Judge", "Merge precision", "Merge recall", "Changes raised", "Wrong supersedes", "False alarms"),
    )
    for name, pairs in groups.items():
        for who in "memfold", "memfold, rules alone", "semhash":
            score(name, pairs, who)


if __name__ == "__main__":
    environments.build("semhash")
    with scratch() as folder:
        verdicts(Path(sys.argv[1]), folder)
