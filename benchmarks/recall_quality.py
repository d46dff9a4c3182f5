"""Recall@10 through a real daemon. Usage: ./dev python benchmarks/recall_quality.py DATA/recall

The folder holds NAME.facts.jsonl (`id`, `text`) and NAME.queries.jsonl (`query`, `relevant`) for each conversation.
"""

import json
import statistics
import sys
from pathlib import Path

from harness import header, machine, row, scratch


def rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def measure(data: Path, home: Path, settings: str) -> dict[str, list[float]]:
    home.mkdir()
    (home / "config.toml").write_text(settings)
    scores = {}
    with machine(home) as client:
        for facts in sorted(data.glob("*.facts.jsonl")):
            name = facts.name.partition(".")[0]
            (project := home / name).mkdir()
            ids = {client.remember(fact["text"], project).id: fact["id"] for fact in rows(facts)}
            scores[name] = [
                len({ids[hit.id] for hit in client.recall(query["query"], project).hits} & set(query["relevant"]))
                / len(set(query["relevant"]))
                for query in rows(data / f"{name}.queries.jsonl")
            ]
    return scores


if __name__ == "__main__":
    with scratch() as root:
        header("Recall@10. Target: at least 0.73.", "Embedder", "All queries", "Lowest and highest conversation")
        for name, settings in ("default", ""), ("none", '[embedder]\nmodel = "none"'):
            found = measure(Path(sys.argv[1]), root / name, settings)
            means = sorted(map(statistics.mean, found.values()))
            pooled = statistics.mean(score for scores in found.values() for score in scores)
            row(name, f"{pooled:.3f}", f"{means[0]:.3f}, {means[-1]:.3f}")
