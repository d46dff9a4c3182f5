"""A local entailment model, loaded for one run. The graph that is built from its weights is kept in a cache folder."""

import hashlib
import json
import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from memfold_daemon import models
from memfold_daemon.judging.sameness import Question
from memfold_sync import disk

# In tokens, for both texts together.
_WINDOW = 128
# Part of a cached graph's name. Raise it when `graph.py` builds something else.
_GRAPH_VERSION = 1
_MIN_ENTAILMENT = 0.9
# The vocabulary is in order of frequency. "directory" is in this part of it, and "nginx" is not.
_COMMON_WORDS = 30_000


class Entailment:
    def __init__(self, model: str, cache: Path) -> None:
        from tokenizers import Tokenizer

        try:
            config = json.loads(models.fetch(model, "config.json").read_bytes())
            labels = {label.lower(): int(index) for index, label in config.get("id2label", {}).items()}
            if "entailment" not in labels:
                raise ValueError("it has no label `entailment`")
            self._label = labels["entailment"]
            weights, vocabulary = (models.fetch(model, name) for name in ("model.safetensors", "tokenizer.json"))
            with ThreadPoolExecutor(1) as pool:
                tokenizer = pool.submit(lambda: Tokenizer.from_file(str(vocabulary)).compile())
                self._session = models.session(_graph(config, weights, cache))
                self._tokenizer = tokenizer.result()
        except models.ModelUnavailable:
            raise
        except Exception as error:  # Each of four libraries has its own errors for a file that it cannot read.
            raise models.ModelUnavailable(f"{model} cannot be used as an entailment model: {error}") from error

    def affirms(self, question: Question) -> bool:
        if not all(map(self._is_common, question.exchanged)):
            return False
        # The shorter text is the less likely to entail the other, and one no saves the second run.
        short, long = sorted((question.a, question.b), key=lambda text: (len(text), text))
        return self.entails(short, long) >= _MIN_ENTAILMENT and self.entails(long, short) >= _MIN_ENTAILMENT

    def entails(self, premise: str, hypothesis: str) -> float:
        """A probability. It is 0 for texts past the window, since a cut could hide their difference."""
        texts = tuple(text.encode(errors="replace").decode() for text in (premise, hypothesis))
        ids = self._tokenizer.encode(texts, encode_special_tokens=True, padding=None, truncation=None).ids
        if len(ids) > _WINDOW:
            return 0.0
        return float(self._session.run(None, {"tokens": np.asarray(ids, np.int64)})[0][0, self._label])

    def close(self) -> None:
        del self._session, self._tokenizer

    def _is_common(self, word: str) -> bool:
        ids = self._tokenizer.encode(word, add_special_tokens=False, padding=None, truncation=None).ids
        return len(ids) == 1 and (ids[0] < _COMMON_WORDS or word.endswith(("ing", "ed", "ly")))


def _graph(config: dict[str, Any], weights: Path, cache: Path) -> bytes:
    """The cached file is a checksum and the graph: ONNX Runtime would not notice damaged weights."""
    status = weights.stat()
    source = f"{_GRAPH_VERSION} {weights.resolve()} {status.st_size} {status.st_mtime_ns} {config}"
    path = cache / f"entailment-{hashlib.sha256(os.fsencode(source)).hexdigest()[:16]}.graph"
    with suppress(OSError), path.open("rb", buffering=0) as file:
        checksum, graph = file.read(4), file.read()
        if graph and checksum == zlib.crc32(graph).to_bytes(4):
            return graph

    from memfold_daemon.judging.graph import build

    graph = build(config, weights, _WINDOW)
    # A cache that cannot be written only costs the next run some seconds.
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
        for stale in cache.glob("*entailment-*"):
            stale.unlink()
        disk.write_private(path, zlib.crc32(graph).to_bytes(4) + graph)
    return graph
