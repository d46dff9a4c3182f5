"""semhash on ready vectors, by its documented path: `from_embeddings`, with the default index, and then
`self_deduplicate`."""

import numpy as np
from protocol import seconds, serve
from semhash import SemHash


def deduplicate(vectors_file: str, texts: list[str], threshold: float) -> float:
    vectors = np.load(vectors_file)[: len(texts)]
    return seconds(lambda: SemHash.from_embeddings(vectors, texts, model=None).self_deduplicate(threshold=threshold))


serve(deduplicate)
