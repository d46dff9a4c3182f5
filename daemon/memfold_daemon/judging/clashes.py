"""Finds two sentences that cannot both hold: one statement, negated or with another value.

Sentences that differ in what they are about ("the staging port", "the production port") do not clash.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from memfold_daemon.judging import lexicon
from memfold_daemon.judging.sameness import MAX_TOKENS, Question, question
from memfold_daemon.judging.sentences import Sentence, sentence
from memfold_daemon.judging.tokens import CONTENT, DETAILS, Kind, Token
from memfold_daemon.judging.words import is_past

_MAX_VALUE = 5
_COPULAS = lexicon.words("is are :") | lexicon.FOREIGN_COPULAS
_CONDITIONS = lexicon.words("if when whenever unless was were did had")
_EMPHATIC = lexicon.words("always must should any")
_COMPARISONS = lexicon.words("over than instead not")


@dataclass(frozen=True)
class Clash:
    reason: str
    # If set, it is a clash only if the two say the same apart from the value.
    provided: Question | None = None


def clash(a: Sentence, b: Sentence) -> Clash | None:
    if max(len(a.tokens), len(b.tokens)) > MAX_TOKENS or not a.content & b.content or "?" in a.wording + b.wording:
        return None
    if a.negations != b.negations:
        denied = abs(a.negations - b.negations) == 1 and _claim(a) == _claim(b)
        return Clash("One denies what the other says.") if denied else None
    if a.content == b.content and _compared(a) and _compared(a) == _compared(b)[::-1] != _compared(b):
        return Clash("They state opposite preferences.")
    return _in_one_frame(a, b) or _in_two_frames(a, b)


def _claim(said: Sentence) -> list[str]:
    ignored = (Kind.FILLER, Kind.NEGATION)
    return [token.stem for token in said.tokens if token.kind not in ignored and token.form not in _EMPHATIC]


def _compared(said: Sentence) -> list[str]:
    """The words on either side of "over" in "tabs over spaces"."""
    terms = [token for token in said.tokens if token.kind in CONTENT or token.form in _COMPARISONS]
    at = next((at for at, token in enumerate(terms[1:-1], 1) if token.form in _COMPARISONS), 0)
    return [terms[at - 1].stem, terms[at + 1].stem] if at else []


def _in_one_frame(a: Sentence, b: Sentence) -> Clash | None:
    """The two have the same words before and after one short stretch."""
    left, right = ([token for token in said.tokens if token.kind is not Kind.FILLER] for said in (a, b))
    start = _common(left, right)
    end = _common(left[start:][::-1], right[start:][::-1])
    x, y = left[start : len(left) - end], right[start : len(right) - end]
    if not x or not y or max(len(x), len(y)) > _MAX_VALUE:
        return None
    if len(x) == len(y) == 1 and (start or x[0].form in ("enable", "disable")) and _exclusive(a, x[0], y[0]):
        return _differing(a, x, b, y)
    if a.negations or (_is_quantity(x) != _is_quantity(y)):
        return None
    return _differing(a, x, b, y) if _is_value(a, x) and _is_value(b, y) else None


def _in_two_frames(a: Sentence, b: Sentence) -> Clash | None:
    """Each has one value that the other lacks, in different words: "the CEO is A", "the chief executive is B"."""
    x, y = _own_details(a, b), _own_details(b, a)
    if not x or not y or a.negations or _is_quantity(x) != _is_quantity(y):
        return None
    if not (_is_value(a, x) or _is_value(b, y)):
        return None
    aligned = sentence(a.text[: x[0].start] + _quote(b, y) + a.text[x[-1].end :], a.english)
    asked = question(aligned, b)
    return Clash(_differing(a, x, b, y).reason, asked) if asked else None


def _common(left: Sequence[Token], right: Sequence[Token]) -> int:
    pairs = zip(left, right, strict=False)
    return next((at for at, (x, y) in enumerate(pairs) if x.stem != y.stem), min(len(left), len(right)))


def _own_details(said: Sentence, other: Sentence) -> Sequence[Token]:
    own = [at for at, token in enumerate(said.tokens) if token.kind in DETAILS and token.stem not in other.content]
    stretch = said.tokens[own[0] : own[-1] + 1] if own else ()
    return stretch if len(stretch) <= _MAX_VALUE and all(token.kind in DETAILS for token in stretch) else ()


def _exclusive(said: Sentence, x: Token, y: Token) -> bool:
    before = _before(said, x)
    predicate = bool(before) and before[-1].form in _COPULAS | lexicon.CHOOSINGS | {"to"}
    tables = (lexicon.EXCLUSIVE, lexicon.EXCLUSIVE_STATES) if predicate else (lexicon.EXCLUSIVE,)
    if x.form in lexicon.UNITS and y.form in lexicon.UNITS:
        return bool(before) and before[-1].kind is Kind.NUMBER
    return any(x.form in table and table[x.form] == table.get(y.form) for table in tables)


def _is_quantity(stretch: Sequence[Token]) -> bool:
    return stretch[0].kind is Kind.NUMBER and all(
        token.kind is Kind.NUMBER or token.form.lower() in lexicon.UNITS for token in stretch
    )


def _is_value(said: Sentence, stretch: Sequence[Token]) -> bool:
    """The stretch says how something is, where it can be only one way. It does not say which thing is meant."""
    before = _before(said, stretch[0])
    after = [token for token in said.tokens if token.start >= stretch[-1].end]
    forms = [token.form for token in before]
    if not _CONDITIONS.isdisjoint(forms) or not lexicon.LISTINGS.isdisjoint(forms):
        return False
    if [token.form for token in after[:2]] == ["is", "the"] and len(before) <= 1:
        return all(token.kind in DETAILS or token is said.tokens[0] for token in stretch)
    if not any(token.kind in CONTENT for token in before):
        return False
    if _is_quantity(stretch):
        return _is_measure(said, before, after)
    named = all(token.kind in DETAILS for token in stretch)
    if len(stretch) == 1 and stretch[0].kind is Kind.CODE and "=" in stretch[0].form:
        return True
    # The start of a name may be common to both: "AWS Lambda", "AWS Batch".
    while named and len(before) > 2 and before[-1].kind in DETAILS:
        before, forms = before[:-1], forms[:-1]
    if forms[-1] in _COPULAS and all(token.kind in DETAILS for token in after):
        return named or (len(stretch) == 1 and len(forms) > 1 and forms[-2] in lexicon.SETTINGS and not after)
    if forms[-1] in lexicon.CHOOSINGS:
        purpose = bool(after) and after[0].form in ("for", "as", "to")
        return len(stretch) <= 2 and purpose and (named or len(stretch) == 1)
    return named and before[-1].kind is Kind.PREPOSITION and len(forms) > 2 and forms[-2] in lexicon.PLACINGS


def _is_measure(said: Sentence, before: Sequence[Token], after: Sequence[Token]) -> bool:
    if before[-1].form.lower() in lexicon.LABELS:
        return False
    # What happened once with one number can happen again with another.
    if said.english and _COPULAS.isdisjoint(said.wording) and any(is_past(token.form) for token in said.tokens):
        return False
    # In "Port 5432 is open" the number is part of the subject.
    opens = len(before) == 1 and before[0].form not in lexicon.CHOOSINGS and not before[0].form.endswith(("는", "은"))
    return not (after and (opens or after[0].form in _COPULAS))


def _before(said: Sentence, first: Token) -> list[Token]:
    ignored = lexicon.ARTICLES | {"now", "currently"}
    return [token for token in said.tokens[: said.tokens.index(first)] if token.form not in ignored]


def _differing(a: Sentence, x: Sequence[Token], b: Sentence, y: Sequence[Token]) -> Clash:
    return Clash(f'One says "{_quote(a, x)[:60]}" where the other says "{_quote(b, y)[:60]}".')


def _quote(said: Sentence, stretch: Sequence[Token]) -> str:
    return said.text[stretch[0].start : stretch[-1].end]
