"""Finds the pairs of statements that are worth judging: by key, vector, topic, and what one of them takes back.

Each statement chooses a bounded number of others, so the links grow no faster than the statements.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from memfold_daemon.judging import guards, reversals
from memfold_daemon.judging.neighbours import (
    NO_PAIRS,
    Matrix,
    Pairs,
    cosines,
    distinct,
    joined,
    nearest,
    strongest,
    updated,
)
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


class _Words(NamedTuple):
    # Statements that have one of these in common are linked: its text, and its key if it has one.
    names: list[tuple[str, str, str]]
    topic: frozenset[int]
    # The topic of each thing that it takes back.
    claims: list[frozenset[int]]


@dataclass
class Earlier:
    """What one search leaves for the next, so that a store which has hardly changed costs little."""

    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    words: dict[Statement, _Words] = field(default_factory=dict)
    statements: Sequence[Statement] = ()
    # Of those statements, by vector.
    close: Pairs = NO_PAIRS


def find_links(
    statements: Sequence[Statement],
    vectors: Matrix | None,
    progress: Progress = no_progress,
    earlier: Earlier | None = None,
) -> list[Link]:
    """In order of (a, b). `vectors` has a unit vector for each statement. `earlier` is used, and brought up to date."""
    earlier = earlier or Earlier()
    progress("Comparing words", 0, len(statements))
    words = [earlier.words.get(statement) or _words(statement, earlier.vocabulary) for statement in statements]
    topics = [found.topic for found in words]
    claims = [(at, claim) for at, found in enumerate(words) for claim in found.claims]
    named = np.array([*_namesakes(statements, words), *_reversed(claims, topics)], np.intp).reshape(-1, 2)
    close = NO_PAIRS if vectors is None else _close(statements, vectors, earlier, progress)
    found = [
        Pairs(named[:, 0], named[:, 1], np.zeros(len(named), np.float32)),
        strongest(overlaps(topics), MAX_CHOSEN),
        close,
    ]
    # "We switched to pnpm" has no word of "We use npm".
    vague = sorted({at for at, claim in claims if not claim}, key=lambda at: (-statements[at].time_ms, at))
    if vague and vectors is not None:
        rows, everything = np.array(vague[:_MAX_VAGUE]), np.arange(len(vectors))
        found.append(nearest(vectors, rows, everything, reversals.MIN_COSINE, MAX_CHOSEN))
    earlier.words = dict(zip(statements, words, strict=True))
    earlier.statements, earlier.close = () if vectors is None else statements, close
    a, b, _ = distinct(joined(found))
    scores = itertools.repeat(None) if vectors is None else cosines(vectors, a, b).tolist()
    return list(map(Link, a.tolist(), b.tolist(), scores))


def _words(statement: Statement, vocabulary: Vocabulary) -> _Words:
    text = plain(statement.text).lower()
    claims = _taken_back(statement.text) if reversals.CUE.search(text) else ()
    kind = guards.append_only(statement)
    names = [(kind, "", text.rstrip(" \n.!。")), *([(kind, statement.key, "")] if statement.key else [])]
    return _Words(names, vocabulary.topic(text), list(map(vocabulary.topic, claims)))


def _close(statements: Sequence[Statement], vectors: Matrix, earlier: Earlier, progress: Progress) -> Pairs:
    place = {statement: at for at, statement in enumerate(statements)}
    moved_to = np.array([place.get(statement, -1) for statement in earlier.statements], np.intp)
    renumbered = Pairs(moved_to[earlier.close.a], moved_to[earlier.close.b], earlier.close.score)
    new = np.setdiff1d(np.arange(len(statements)), moved_to)
    return updated(vectors, renumbered, new, MIN_COSINE, MAX_CHOSEN, progress)


def _namesakes(statements: Sequence[Statement], words: Sequence[_Words]) -> Iterator[tuple[int, int]]:
    """Each statement with the newest that has its key, and with the newest that has its text."""
    groups: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for at, found in enumerate(words):
        for name in found.names:
            groups[name].append(at)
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
    if not claims:
        return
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
