"""Decides whether two sentences say the same: by rule where that is plain, else whether a model may be asked."""

from collections import Counter
from dataclasses import dataclass, replace

from memfold_daemon.judging import lexicon
from memfold_daemon.judging.roles import same_roles
from memfold_daemon.judging.sentences import Sentence, Wording
from memfold_daemon.judging.tokens import DETAILS, Kind, Token
from memfold_daemon.judging.words import is_past, stem

# Two sentences of this length fill the model's window.
MAX_TOKENS = 55
_MAX_NEW_WORDS = 3
_TERMS = frozenset(map(stem, lexicon.TERMS))
# They turn a word round, which the model overlooks.
_PREFIXES = ("un", "de", "dis", "non", "in", "re")
_PAST = frozenset(("was", "were", "did", "had"))
_AUXILIARIES = lexicon.COPULAS | {"get", "gets", "has", "have"}


@dataclass(frozen=True)
class Question:
    """Does each text entail the other?"""

    a: str
    b: str
    # Words that one has in place of the other's. One that the model hardly knows may be a name, such as "pnpm".
    exchanged: tuple[str, ...]


def plainly_same(a: Sentence, b: Sentence) -> bool:
    """The same words, but for articles and for a phrase such as "before a release," at the other end."""
    if a.wording == b.wording:
        return True
    if a.content != b.content:
        return False
    return not _wordings(a).isdisjoint(_wordings(b))


def _wordings(sentence: Sentence) -> set[Wording]:
    tokens = sentence.tokens
    orders = [tokens]
    if tokens[0].form in lexicon.OPENERS and sentence.text.count(",") == 1:
        cut = sum(token.start < sentence.text.index(",") for token in tokens)
        orders.append(tokens[cut:] + tokens[:cut])
    if sentence.english:
        return {tuple(token.form for token in order if not _is_article(token)) for order in orders}
    return {tuple(token.form for token in order[order[0].form in lexicon.FOREIGN_ARTICLES :]) for order in orders}


def _is_article(token: Token) -> bool:
    return token.kind is Kind.FILLER and token.form in lexicon.ARTICLES


def question(a: Sentence, b: Sentence) -> Question | None:
    """None if the two must not count as the same, whatever a model says."""
    if not (a.english and b.english) or max(len(a.tokens), len(b.tokens)) > MAX_TOKENS:
        return None
    texts = a.text, b.text
    a, b = _abbreviated(a, b), _abbreviated(b, a)
    only_a, only_b = a.content - b.content, b.content - a.content
    if max(len(only_a), len(only_b)) > _MAX_NEW_WORDS or len(a.content & b.content) < max(len(only_a), len(only_b), 1):
        return None
    if _fixed(a) != _fixed(b) or not (_keeps_details(a, b) and _keeps_details(b, a)):
        return None
    if (only_a | only_b) & _TERMS and only_a and only_b:
        return None
    if any(prefix + x == y or prefix + y == x for x in only_a for y in only_b for prefix in _PREFIXES):
        return None
    if _changes_tense(a, b) or _changes_tense(b, a) or not same_roles(a.tokens, b.tokens):
        return None
    exchanged = [token.form for token in a.tokens + b.tokens if token.stem in only_a | only_b]
    return Question(*texts, tuple(exchanged) if only_a and only_b else ())


def _abbreviated(said: Sentence, other: Sentence) -> Sentence:
    """With the other's "PR" in place of "pull request"."""
    for short in other.tokens:
        if short.kind is Kind.CODE and short.form.isupper() and len(short.form) > 1 and short.stem not in said.content:
            initials = "".join(
                token.form[0] if token.kind in (Kind.WORD, Kind.NAME) and token.stem not in other.content else " "
                for token in said.tokens
            )
            if (at := initials.find(short.form.lower())) >= 0:
                return replace(said, tokens=(*said.tokens[:at], short, *said.tokens[at + len(short.form) :]))
    return said


def _fixed(sentence: Sentence) -> Counter[str]:
    return Counter(token.stem for token in sentence.tokens if token.kind in (Kind.NEGATION, Kind.PIVOT))


def _keeps_details(a: Sentence, b: Sentence) -> bool:
    """Every number, identifier and name of `a` is in `b`."""
    kept = Counter(token.stem if token.kind is Kind.NUMBER else token.form for token in b.tokens)
    needed = Counter(
        token.stem if token.kind is Kind.NUMBER else token.form for token in a.tokens if token.kind in DETAILS
    )
    first = a.tokens[0]
    # A capital at the start may be a name's.
    return needed <= kept and (first.kind is not Kind.WORD or first.stem in b.content)


def _changes_tense(past: Sentence, present: Sentence) -> bool:
    """ "We used npm" and "the port was 80" against "we use npm" and "the port is 80"."""
    here, there = set(past.wording), set(present.wording)
    if here & _PAST and not there & _PAST and there & {"is", "are", "do", "does", "has", "have"} - here:
        return True
    if here & _AUXILIARIES:
        return False
    gone = {token.stem for token in past.tokens if is_past(token.form) and token.form not in there}
    return any(token.stem in gone and not token.form.endswith("ing") for token in present.tokens)
