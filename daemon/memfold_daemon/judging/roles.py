"""Checks that two English sentences give the words they share the same roles, which entailment models overlook."""

from collections import Counter
from collections.abc import Iterator, Sequence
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
    return (
        _in_order(a, b)
        or any(_in_order(active, b) for active in _actives(a))
        or any(_in_order(a, active) for active in _actives(b))
    )


def _actives(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """The ways to read "B is put into C by A" as "A put B into C". The agent may end at any preposition."""
    forms = [token.form for token in tokens]
    if forms.count("by") != 1:
        return
    by = forms.index("by")
    copula = next((at for at in range(by) if forms[at] in lexicon.COPULAS), 0)
    verb = next((at for at in range(copula, by) if tokens[at].kind is Kind.WORD), 0)
    if not copula or not verb or forms[verb].endswith("ing"):
        return
    for end in range(by + 2, len(tokens) + 1):
        if end == len(tokens) or tokens[end].kind is Kind.PREPOSITION:
            agent, patient = tokens[by + 1 : end], tokens[:copula]
            yield [*agent, *tokens[copula : verb + 1], *patient, *tokens[verb + 1 : by], *tokens[end:]]


def _in_order(a: Sequence[Token], b: Sequence[Token]) -> bool:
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
    heads = [(left[run.start], right[order[run.start]]) for run in moved]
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
    if ("by" in one.markers) != ("by" in other.markers):
        # "The post is held by A" is "the post is A", but "B is led by A" is not "B manages A".
        unmarked = other if "by" in one.markers else one
        if not unmarked.markers and not (unmarked.lead and unmarked.lead[-1].form in lexicon.COPULAS):
            return False
    last = {place.lead[-1].form for place in (one, other) if place.lead}
    # "has a backup" against "is a backup"
    return bound[0] == bound[1] and not (last & lexicon.COPULAS and last & {"has", "have", "had"})


def _is_harmless_move(first: tuple[_Place, _Place], second: tuple[_Place, _Place]) -> bool:
    """Two neighbouring runs changed places. Each argument is a run's first word, here and in the other sentence."""
    (x, x_there), (y, y_there) = first, second
    if any(token.kind in CONTENT for token in x.lead + y_there.lead):
        return False  # A word may have taken the place of one that was left out.
    between, between_there = {token.form for token in y.lead}, {token.form for token in x_there.lead}
    if "and" in between & between_there:
        return False
    if x.markers == x_there.markers and y.markers == y_there.markers and x.markers != y.markers:
        return True  # A phrase took its preposition along.
    if between & lexicon.COPULAS and between_there & lexicon.COPULAS:
        return not (y.markers or x_there.markers)  # "A is B"
    if y.markers & x_there.markers or (x.markers != y_there.markers and (x.markers or y_there.markers)):
        return False  # "A into B" against "B into A"
    if between == between_there:
        return not between and any(place.token.form.endswith("ly") for place in (x, y))
    # "the owner of the queue" against "the queue's owner"
    return x.token.kind not in DETAILS or y.token.kind not in DETAILS or "of" in between | between_there
