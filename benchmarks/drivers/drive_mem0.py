"""mem0 as a library. Usage: drive_mem0.py FOLDER MODEL [QUERY]; with a query it is the one-shot script.

This is mem0's fastest documented local path: the fastembed embedder, its default on-disk Qdrant, and `infer=False`,
so that no chat model is called. An import is one `add` of all texts. Without its optional BM25 and spaCy models its
search is by vector alone, which is less work than memfold's hybrid search.
"""

import sys

from mem0 import Memory
from protocol import seconds, serve

USER = "benchmark"

folder, model, *one_shot = sys.argv[1:]
memory = Memory.from_config(
    {
        "embedder": {"provider": "fastembed", "config": {"model": model}},
        "vector_store": {
            "provider": "qdrant",
            "config": {"path": f"{folder}/qdrant", "on_disk": True, "embedding_model_dims": 384},
        },
        "history_db_path": f"{folder}/history.db",
    }
)


def _add(*texts: str) -> None:
    added = memory.add([{"role": "user", "content": text} for text in texts], user_id=USER, infer=False)
    assert len(added["results"]) == len(texts)


def _search(query: str) -> int:
    return len(memory.search(query, top_k=10, filters={"user_id": USER})["results"])


def load(texts: list[str]) -> float:
    _search("Loads whatever is loaded on first use.")
    took = seconds(_add, *texts)
    assert _search(texts[0]), "mem0 finds nothing"
    return took


def write(texts: list[str]) -> list[float]:
    return [seconds(_add, text) for text in texts]


def recall(queries: list[str]) -> list[float]:
    return [seconds(_search, query) for query in queries]


def embedded_share(texts: list[str]) -> float:
    """The share of these texts' tokens that comes before the tokenizer's cut. Each line must be shorter than that."""
    tokenizer = memory.embedding_model.dense_model.model.tokenizer

    def count(text: str) -> int:
        return len(tokenizer.encode(text).ids) - len(tokenizer.encode("").ids)

    return sum(map(count, texts)) / sum(count(line) for text in texts for line in text.splitlines())


if one_shot:
    print(_search(*one_shot))
else:
    serve(load, write, recall, embedded_share)
