"""Import, warm recall and durable writes, beside mem0.

memfold is timed from its Python client, over gRPC, and mem0 inside its own process. Both get the same texts, and
return ten hits. memfold's embedder is int8 and mem0's is fp32; the `quality` part shows what that does to recall.
"""

from collections.abc import Iterator

import numpy as np

import processes
import systems
from bench import CALLS, SAME, Bench
from harness import timer, warm_medians
from memfold_daemon.index import passages
from results import Beats, Row, Within

PRECISION = "int8 against fp32"
_DIMENSIONS = 384


def importing(bench: Bench) -> Iterator[Row]:
    work = "Import, until searchable by vector"
    for size in bench.small, bench.medium:
        ours, theirs = bench.memfold(size).import_seconds, bench.mem0(size).import_seconds
        yield Beats(work, f"{size:,}", ours, "mem0", theirs, 4, note=PRECISION)
    large, medium = (bench.memfold(size).import_seconds for size in (bench.large, bench.medium))
    yield Within(work, f"{bench.large:,}", large, f"memfold at {bench.medium:,}", medium, None)


def recall(bench: Bench) -> Iterator[Row]:
    work = "Warm recall, p50"
    for size, target in (bench.small, 2), (bench.medium, 10):
        timers = {"memfold": bench.memfold(size).recall, "mem0": bench.mem0(size).recall}
        ours, theirs = warm_medians(timers, bench.corpus.queries(CALLS, size)).values()
        yield Beats(work, f"{size:,}", ours, "mem0", theirs, target, note=f"hybrid against dense only; {PRECISION}")
    matrix = np.random.default_rng(0).standard_normal((bench.large, _DIMENSIONS), np.float32)
    timers = {"memfold": bench.memfold(bench.large).recall, "product": timer(lambda _: matrix @ matrix[0])}
    ours, bare = warm_medians(timers, bench.corpus.queries(CALLS, bench.large)).values()
    yield Within(work, f"{bench.large:,}", ours, "NumPy product", bare, 3)


def write(bench: Bench) -> Iterator[Row]:
    work, small, medium, large = "Durable write, p50", bench.small, bench.medium, bench.large
    timers = {("memfold", size): bench.memfold(size).write for size in (small, medium, large)}
    timers |= {("mem0", size): bench.mem0(size).write for size in (small, medium)}
    times = warm_medians(timers, bench.corpus.new_facts(CALLS))
    for size in small, medium:
        note = "memfold embeds after it answers, mem0 before"
        yield Beats(work, f"{size:,}", times["memfold", size], "mem0", times["mem0", size], 2, note=note)
    yield Within(work, f"{large:,}", times["memfold", large], f"memfold at {small:,}", times["memfold", small], SAME)


def after_single_writes(bench: Bench) -> Iterator[Row]:
    """A store that is written a fact at a time, with its index open, against the same facts imported."""
    size, facts = bench.medium, bench.corpus.facts(bench.medium)
    timers = {"imported": bench.memfold(size).recall, "mem0": bench.mem0(size).recall}
    with systems.memfold(bench.folder(), facts[:1]) as written:
        written.write(facts[1:])
        written.client.sync()
        processes.wait_until_quiet(written.pid)
        times = warm_medians({"written": written.recall} | timers, bench.corpus.queries(CALLS, size))
    work = "Recall after single writes, p50"
    yield Within(work, f"{size:,}", times["written"], "imported", times["imported"], SAME)
    yield Beats(work, f"{size:,}", times["written"], "mem0", times["mem0"], 10)


def documents(bench: Bench) -> Iterator[Row]:
    """mem0 embeds a document's start, and memfold each of its passages, up to the same count of tokens."""
    texts, size = bench.corpus.documents(bench.small), f"{bench.small:,}"
    pieces = [piece.meaning for text in texts for piece in passages.split("knowledge/notes.md", text.encode())]
    with systems.memfold(bench.folder(), texts) as ours, systems.mem0(bench.folder(), texts) as theirs:
        note = (
            f"memfold embeds {theirs.call('embedded_share', pieces):.0%} of a document, "
            f"in {len(pieces) / len(texts):.1f} passages, and mem0 {theirs.call('embedded_share', texts):.0%}"
        )
        yield Beats("Import of 2 KB documents", size, ours.import_seconds, "mem0", theirs.import_seconds, 4, note=note)
        times = warm_medians({"ours": ours.recall, "mem0": theirs.recall}, bench.corpus.queries(CALLS, bench.medium))
        yield Beats("Recall of 2 KB documents, p50", size, times["ours"], "mem0", times["mem0"], 2)
