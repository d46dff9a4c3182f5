"""semhash on ready vectors, by its documented path: `from_embeddings`, with the default index, and then
`self_deduplicate`."""

import numpy as np
from protocol import seconds, serve
from semhash import SemHash


def deduplicate(vectors_file: str, texts: list[str], threshold: float) -> float:
    vectors = np.load(vectors_file)[: len(texts)]
    return seconds(lambda: SemHash.from_embeddings(vectors, texts, model=None).self_deduplicate(threshold=threshold))


def merges(vectors_file: str, threshold: float) -> list[bool]:
    """For each two rows, whether one is dropped as the other's duplicate."""
    vectors = np.load(vectors_file)
    indexes = (SemHash.from_embeddings(pair, ["a", "b"], model=None) for pair in np.split(vectors, len(vectors) // 2))
    return [bool(index.self_deduplicate(threshold=threshold).filtered) for index in indexes]


serve(deduplicate, merges)
