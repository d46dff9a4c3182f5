"""Recall@10 through a real daemon, with the default int8 embedder, with the peers' fp32 file of it, and with none.

DATA/recall holds NAME.facts.jsonl (`id`, `text`) and NAME.queries.jsonl (`query`, `relevant`) for each conversation.
"""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import environments
from bench import Bench
from harness import machine
from memfold_daemon.models import NONE
from memfold_daemon.search import KEYWORD
from results import Reaches, Row

_GOAL = 0.73
_SHARE_OF_FP32 = 0.99


def recall_at_10(bench: Bench) -> Iterator[Row]:
    int8, fp32, keywords = (
        _scores(bench.data / "recall", bench.folder(), model) for model in (None, str(environments.FP32_MODEL), NONE)
    )
    work, size, ours = "Recall@10, int8", f"{len(int8):,} queries", statistics.mean(int8)
    yield Reaches(work, size, ours, "goal", _GOAL, 1, "")
    yield Reaches(work, size, ours, "fp32", statistics.mean(fp32), _SHARE_OF_FP32, "")
    yield Reaches(work, size, ours, "keywords only", statistics.mean(keywords), None, "")


def _rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def _scores(data: Path, home: Path, model: str | None) -> list[float]:
    (home / "config.toml").write_text(f"[embedder]\nmodel = {json.dumps(model)}" if model else "")
    scores = []
    with machine(home) as client:
        for facts in sorted(data.glob("*.facts.jsonl")):
            name = facts.name.partition(".")[0]
            (project := home / name).mkdir()
            ids = {client.remember(fact["text"], project).id: fact["id"] for fact in _rows(facts)}
            for query in _rows(data / f"{name}.queries.jsonl"):
                found, relevant = client.recall(query["query"], project), set(query["relevant"])
                assert (found.embedder == KEYWORD) == (model == NONE), client.status().problems
                scores.append(len({ids[hit.id] for hit in found.hits} & relevant) / len(relevant))
    return scores
