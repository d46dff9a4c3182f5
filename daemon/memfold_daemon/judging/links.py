"""Finds the pairs of statements that are worth judging: by key, vector, topic, and what one of them takes back.

Each statement chooses a bounded number of others, so the links grow no faster than the statements.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from memfold_daemon.judging import guards, reversals
from memfold_daemon.judging.neighbours import Matrix, Pairs, nearest, neighbours, strongest
from memfold_daemon.judging.overlaps import MIN_SHARED, overlaps
from memfold_daemon.judging.sentences import read
from memfold_daemon.judging.statements import Link, Statement
from memfold_daemon.judging.words import Vocabulary, plain
from memfold_sync.batches import Progress, no_progress

MIN_COSINE = 0.7
# How many others a statement chooses: by vector, by topic, and for each thing that it takes back.
MAX_CHOSEN = 5

# Of the statements that have a reversal's rarest word, shortest first.
_MAX_SEARCHED = 500
# Of reversals that do not say what they take back, newest first. Each is compared with every vector.
_MAX_VAGUE = 256
# A line that starts in lower case goes on from the one before.
_PARAGRAPH_END = re.compile(r"\n(?![a-z])")


def find_links(statements: Sequence[Statement], vectors: Matrix | None, progress: Progress = no_progress) -> list[Link]:
    """In order of (a, b). `vectors` has a unit vector for each statement. The same input gives the same links."""
    progress("Comparing words", 0, len(statements))
    vocabulary = Vocabulary()
    texts = [plain(statement.text).lower() for statement in statements]
    topics = list(map(vocabulary.topic, texts))
    claims = [
        (at, vocabulary.topic(claim))
        for at, text in enumerate(texts)
        if reversals.CUE.search(text)
        for claim in _taken_back(statements[at].text)
    ]
    pairs = {*_namesakes(statements, texts), *_listed(strongest(overlaps(topics), MAX_CHOSEN))}
    pairs.update(_reversed(claims, topics))
    if vectors is not None:
        pairs.update(_listed(neighbours(vectors, MIN_COSINE, MAX_CHOSEN, progress)))
        # "We switched to pnpm" has no word of "We use npm".
        vague = sorted({at for at, claim in claims if not claim}, key=lambda at: (-statements[at].time_ms, at))
        if vague:
            rows, everything = np.array(vague[:_MAX_VAGUE]), np.arange(len(vectors))
            pairs.update(_listed(nearest(vectors, rows, everything, reversals.MIN_COSINE, MAX_CHOSEN)))
    ordered = sorted({(a, b) if a < b else (b, a) for a, b in pairs})
    return [Link(a, b, None if vectors is None else float(vectors[a].dot(vectors[b]))) for a, b in ordered]


def _listed(pairs: Pairs) -> Iterator[tuple[int, int]]:
    return zip(pairs.a.tolist(), pairs.b.tolist(), strict=True)


def _namesakes(statements: Sequence[Statement], texts: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Each statement with the newest that has its key, and with the newest that has its text."""
    groups: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for at, (statement, text) in enumerate(zip(statements, texts, strict=True)):
        kind = guards.append_only(statement)
        groups[kind, "", text.rstrip(" \n.!。")].append(at)
        if statement.key:
            groups[kind, statement.key, ""].append(at)
    for group in groups.values():
        if len(group) > 1:
            newest = max(group, key=lambda at: (statements[at].time_ms, statements[at].id))
            yield from ((at, newest) for at in group if at != newest)


def _taken_back(text: str) -> Iterator[str]:
    """For each reversal in the text, the words for what is no longer so."""
    for paragraph in _PARAGRAPH_END.split(text):
        if reversals.CUE.search(plain(paragraph).lower()):
            yield from (found.words for said in read(paragraph) if (found := reversals.reversal(said)))


def _reversed(
    claims: Sequence[tuple[int, frozenset[int]]], topics: Sequence[frozenset[int]]
) -> Iterator[tuple[int, int]]:
    """Each reversal with the shortest statements that have all the words of its claim."""
    wanted = frozenset(word for _, claim in claims for word in claim)
    holders: dict[int, list[int]] = defaultdict(list)
    # Those that take something back come last, so that they do not crowd out what they take back.
    reversing = {at for at, _ in claims}
    for at in sorted(range(len(topics)), key=lambda at: (at in reversing, len(topics[at]))):
        for word in topics[at] & wanted:
            holders[word].append(at)
    for at, claim in claims:
        rarest = min((holders[word] for word in sorted(claim)), key=len, default=[])
        found = (other for other in rarest[:_MAX_SEARCHED] if other != at and claim <= topics[other])
        if len(claim) < MIN_SHARED:
            # One word is enough only for a statement that is about little else.
            found = (other for other in found if len(topics[other]) <= len(claim) + reversals.MAX_OTHER_WORDS + 1)
        yield from ((at, other) for other in itertools.islice(found, MAX_CHOSEN))
