"""Checks that two English sentences give the words they share the same roles, which entailment models overlook."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from memfold_daemon.judging import lexicon
from memfold_daemon.judging.tokens import CONTENT, DETAILS, Kind, Token

_DIRECTIONS = {"from": "from", "to": "to", "into": "to", "onto": "to"}
_BINDING = (Kind.NEGATION, Kind.PIVOT)


class _Place(NamedTuple):
    """A word that both sentences have."""

    # Its stem, and which occurrence of that it is.
    key: tuple[str, int]
    token: Token
    # The other tokens since the last such word, without articles.
    lead: tuple[Token, ...]

    @property
    def markers(self) -> set[str]:
        return {token.stem for token in self.lead if token.kind in (Kind.PREPOSITION, Kind.PIVOT)}


def same_roles(a: Sequence[Token], b: Sequence[Token]) -> bool:
    """The shared words keep their order, or change it only as a passive, a copula or a moved phrase does."""
    left, right = _places(a, b), _places(b, a)
    partner = {place.key: place for place in right}
    if not all(_same_marking(place, partner[place.key]) for place in left):
        return False
    position = {place.key: at for at, place in enumerate(right)}
    order = [position[place.key] for place in left]
    # Runs of words that stay together, as ranges of `left`.
    cuts = [0, *(at for at in range(1, len(order)) if order[at] != order[at - 1] + 1), len(order)]
    runs = [range(start, end) for start, end in pairwise(cuts) if end > start]
    moved = [run for run in runs if order[run.start] != run.start or _is_crossed(order, run)]
    agents = [place for place in left if ("by" in place.markers) != ("by" in partner[place.key].markers)]
    heads = [(left[run.start], right[order[run.start]]) for run in moved]
    if len(moved) == 3 and order[moved[0].start] > order[moved[1].start] > order[moved[2].start]:
        return _is_passive(heads, agents)
    if any(not (place.markers and partner[place.key].markers) for place in agents):
        return False
    return not moved or (len(moved) == 2 and _is_harmless_move(*heads))


def _is_crossed(order: list[int], run: range) -> bool:
    return any(earlier > order[run.start] for earlier in order[: run.start])


def _places(tokens: Sequence[Token], others: Sequence[Token]) -> list[_Place]:
    available = Counter(token.stem for token in others if token.kind in CONTENT)
    seen: Counter[str] = Counter()
    places: list[_Place] = []
    lead: list[Token] = []
    for token in tokens:
        if token.kind in CONTENT and seen[token.stem] < available[token.stem]:
            seen[token.stem] += 1
            places.append(_Place((token.stem, seen[token.stem]), token, tuple(lead)))
            lead = []
        elif token.form not in lexicon.ARTICLES:
            lead.append(token)
    return places


def _same_marking(one: _Place, other: _Place) -> bool:
    """Each negation and pivot is bound to the same word, and no direction is turned round."""
    bound = [sorted(token.stem for token in place.lead if token.kind in _BINDING) for place in (one, other)]
    ways = [{_DIRECTIONS[word] for word in place.markers if word in _DIRECTIONS} for place in (one, other)]
    if ways[0] != ways[1] and ("from" in ways[0] | ways[1]) and "of" not in one.markers | other.markers:
        return False
    return bound[0] == bound[1]


def _is_passive(heads: list[tuple[_Place, _Place]], agents: list[_Place]) -> bool:
    """Three runs came out reversed: "A owns B" against "B is owned by A", and not against "B owns A"."""
    (first, first_there), (verb, verb_there), (last, last_there) = heads
    passive_there = "by" in first_there.markers and not last.markers and verb.token.form != verb_there.token.form
    passive_here = "by" in last.markers and not first_there.markers and verb.token.form != verb_there.token.form
    return len(agents) == 1 and (passive_here or passive_there) and first.markers == last_there.markers


def _is_harmless_move(first: tuple[_Place, _Place], second: tuple[_Place, _Place]) -> bool:
    """Two neighbouring runs changed places. Each argument is a run's first word, here and in the other sentence."""
    (x, x_there), (y, y_there) = first, second
    if x.markers == x_there.markers and y.markers == y_there.markers and x.markers != y.markers:
        return True  # A phrase took its preposition along.
    between, between_there = {token.form for token in y.lead}, {token.form for token in x_there.lead}
    if between & lexicon.COPULAS and between_there & lexicon.COPULAS:
        return not (y.markers or x_there.markers)  # "A is B"
    if y.markers & x_there.markers or (x.markers != y_there.markers and (x.markers or y_there.markers)):
        return False  # "A into B" against "B into A"
    if between == between_there:
        return not between and any(place.token.form.endswith("ly") for place in (x, y))
    # "the owner of the queue" against "the queue's owner"
    return x.token.kind not in DETAILS or y.token.kind not in DETAILS or "of" in between | between_there
