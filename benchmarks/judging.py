"""Consolidation with no engine. Usage: ./dev python benchmarks/judging.py DATA [verdicts] [neighbours] [runs]

DATA holds pairs/*.jsonl (`a`, `b`, `label`) and sentences.txt. semhash runs in an environment of its own, made by uv.
"""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness import command, header, machine, medians, ms, row, scratch, seconds
from memfold_daemon.index import embedders
from memfold_daemon.judging import links
from memfold_daemon.judging.embedded import EmbeddedJudge
from memfold_daemon.judging.neighbours import Matrix, neighbours
from memfold_daemon.judging.statements import Statement
from memfold_daemon.settings import EmbedderSettings

CASES = Path(__file__).parent.parent / "tests" / "cases"
THRESHOLD = 0.9

# Cuts the vectors into stores of one size. Prints, for each, how many rows semhash drops and how long it takes.
SEMHASH = """
import json, sys, time, numpy, semhash
vectors, size, threshold = numpy.load(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
for start in range(0, len(vectors), size):
    texts, started = list(map(str, range(size))), time.perf_counter()
    index = semhash.SemHash.from_embeddings(vectors[start : start + size], texts, model=None)
    print(json.dumps([len(index.self_deduplicate(threshold=threshold).filtered), time.perf_counter() - started]))
"""


def semhash(vectors: Matrix, size: int, threshold: float, root: Path) -> list[tuple[int, float]]:
    np.save(root / "vectors.npy", vectors)
    uv = ["uv", "run", "--quiet", "--no-project", "--isolated", "--with", "semhash", "python", "-c", SEMHASH]
    done = subprocess.run([*uv, root / "vectors.npy", str(size), str(threshold)], check=True, stdout=subprocess.PIPE)
    return [tuple(json.loads(line)) for line in done.stdout.splitlines()]


def embed(texts: Sequence[str]) -> Matrix:
    return embedders.load(EmbedderSettings()).embed(texts)


def read(files: Sequence[Path]) -> list[dict]:
    return [json.loads(line) | {"set": file.stem} for file in files for line in file.read_text().splitlines()]


def judge(pairs: list[dict], root: Path) -> None:
    """Gives each pair the verdicts that it gets as a store of two facts, `a` the older."""
    vectors = embed([pair[side] for pair in pairs for side in "ab"])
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
    for pair, (dropped, _) in zip(pairs, semhash(vectors, 2, THRESHOLD, root), strict=True):
        pair["semhash"] = "merge" if dropped else "skip"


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


def exact(vectors: Matrix, threshold: float) -> set[tuple[int, int]]:
    found = set()
    for start in range(0, len(vectors), 500):
        close = vectors[start : start + 500] @ vectors[start:].T >= threshold
        a, b = np.divmod(np.flatnonzero(close), close.shape[1])
        found.update(zip((a[a < b] + start).tolist(), (b[a < b] + start).tolist(), strict=True))
    return found


def near_pairs(data: Path, root: Path) -> None:
    everything = embed((data / "sentences.txt").read_text().splitlines())
    header(
        f"Close pairs from ready vectors. Target: 3 times semhash at {THRESHOLD}, with 99% of an exact scan's pairs.",
        *("Vectors", "Threshold", "memfold", "semhash", "Ratio", "Pairs found"),
    )
    for count in 10_000, 100_000:
        vectors = everything[:count]
        for threshold in THRESHOLD, links.MIN_COSINE:
            [(_, theirs)] = semhash(vectors, count, threshold, root)
            ours = medians({"": lambda v=vectors, t=threshold: neighbours(v, t)}, 3)[""]
            pairs = neighbours(vectors, threshold)
            found = set(zip(pairs.a.tolist(), pairs.b.tolist(), strict=True))
            recall = share([pair in found for pair in exact(vectors, threshold)])
            row(f"{count:,}", threshold, ms(ours), ms(theirs), f"{theirs / ours:.1f}", recall)


def converge(name: str, texts: Sequence[str], home: Path) -> None:
    """Times the command on all but the last 30 texts, and three times more, after 10 of those each."""
    home.mkdir()
    source = home / "facts.jsonl"
    source.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts[:-30]))
    consolidate = command(home, "consolidate", "--store", "global", "--apply", "--yes")
    with machine(home) as client:
        command(home, "import", source, "--store", "global")()
        first, runs = seconds(consolidate), 1
        while clusters := client.plan("global").clusters:
            for cluster in clusters:
                if cluster.verdict == "contradict":
                    client.settle_contradiction(cluster.members, ())
            if any(cluster.verdict != "contradict" for cluster in clusters):
                consolidate()
                runs += 1
        again = []
        for start in range(len(texts) - 30, len(texts), 10):
            for text in texts[start : start + 10]:
                client.remember(text, "global")
            again.append(seconds(consolidate))
    row(name, ms(first), runs, ms(sorted(again)[1]), f"{first / sorted(again)[1]:.1f}")


def whole_runs(data: Path, root: Path) -> None:
    sentences = (data / "sentences.txt").read_text().splitlines()
    documents = ["\n".join(sentences[start : start + 42]) for start in range(0, 42 * 1030, 42)]
    header(
        "`consolidate --apply --yes`, right after an import. Target at 10,000: a ratio of 20.",
        *("Store", "First run", "Runs to converge", "After 10 new facts", "Ratio"),
    )
    converge("1,000 sentences", sentences[:1030], root / "small")
    converge("10,000 sentences", sentences[:10_030], root / "large")
    converge("1,000 documents of 2 KB", documents, root / "documents")


if __name__ == "__main__":
    parts = {"verdicts": verdicts, "neighbours": near_pairs, "runs": whole_runs}
    for part in sys.argv[2:] or parts:
        with scratch() as folder:
            parts[part](Path(sys.argv[1]), folder)
