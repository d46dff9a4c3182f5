"""Finds sentences that take something back ("no longer", "quit", "switched from"), and what they take back."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from memfold_daemon.judging import lexicon
from memfold_daemon.judging.sentences import Sentence, sentence
from memfold_daemon.judging.tokens import CONTENT, Kind, Token
from memfold_daemon.judging.words import stem


class Reach(Enum):
    """How much of another sentence a reversal takes back."""

    NOTHING = auto()
    SOME = auto()
    ALL = auto()


@dataclass(frozen=True)
class Reversal:
    # What is no longer so: who or what, and the rest.
    subject: tuple[Token, ...]
    claim: tuple[Token, ...]
    # Stems of what took its place.
    successor: frozenset[str]
    # The words cannot be read as an incident ("the worker stopped sending mail"), and name what was given up.
    explicit: bool
    names_predecessor: bool

    @property
    def words(self) -> str:
        """In lower case, those that whatever it takes back must have."""
        # Characters of a script without spaces are tokens of their own, and are put together again.
        terms = self.subject + _terms(self.claim)
        ends = [-1, *(token.end for token in terms)]
        return "".join(" " * (token.start != end) + token.form for end, token in zip(ends, terms, strict=False)).lower()


_MOVED = "switched|moved|migrated|changed|upgraded|downgraded|transitioned"
_QUIT = "stopped|stop|quit|quits|gave up|given up|ceased|dropped|abandoned|ditched|retired|discontinued|removed"
_NEW = r"(?P<new>.+?)(?P<rest> (?:for|to|as|in|on|when) .*)?"
# Each pattern is matched against a whole clause. The first that fits counts.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<who>.*?)\bno longer (?P<old>.+)",
        r"(?P<who>.*?)\bnot (?P<old>.+?) any ?(?:more|longer)\b(?P<rest>.*)",
        rf"(?P<who>.*?)\b(?:{_MOVED}) (?P<what>.*?)\bfrom (?P<old>.+?) to {_NEW}",
        rf"(?P<who>.*?)\b(?:{_MOVED}) (?P<what>.*?)\bto (?P<new>.+?) from (?P<old>.+)",
        rf"(?P<who>.*?)\b(?:{_MOVED}) (?:away from|off(?: of)?|from) (?P<old>.+)",
        rf"(?P<who>)(?P<old>.+?) (?:was|were|is|has been|have been) replaced (?:by|with) {_NEW}",
        rf"(?P<who>.*?)\breplaced (?P<old>.+?) (?:by|with) {_NEW}",
        rf"(?P<who>.*?)\bnow uses? {_NEW} instead of (?P<old>.+)",
        rf"(?P<who>.*?)\b(?P<quit>{_QUIT}) (?P<old>.+)",
        rf"(?P<who>.*?)\b(?:(?:{_MOVED}) (?P<what>.*?)\bto|now uses?) {_NEW}",
        r"(?P<who>.*?)\b(?:ne |n')(?P<what>\w+) plus (?!de \d|que )(?P<old>.+)",
        r"(?P<who>.*?)\bnão (?P<what>\w+) mais (?!de \d|que |do que )(?P<old>.+)",
        r"(?P<who>.*?)(?:\bjá não |\bya no |\bkhông còn |不再)(?P<old>.+)",
        r"(?P<who>.*?)\bnicht mehr (?!als )(?P<old>.+)",
        r"(?P<who>.*?)더 이상 (?P<old>.+) 않\w+",
    )
]
# Finds every text that a pattern could fit, in lower case, at little cost.
CUE = re.compile(
    rf"\b(?:no longer|any ?more|any longer|{_MOVED}|{_QUIT}|replaced|now uses?|n(?:e |')\w+ plus|não \w+ mais|já não"
    r"|ya no|không còn|nicht mehr)\b|不再|더 이상"
)
_HEDGE = re.compile(
    r"\b(?:if|when|once|unless|until|whether|might|may|could|would|should|will|maybe|perhaps|probably|almost|nearly"
    r"|temporarily|briefly|partly|plans?|planning|wants?|tried|trying|considering|si|se|quand|nếu)\b|\?|~~|如果|만약",
    re.IGNORECASE,
)
_DATE = (
    r"(?:yesterday|today|recently|(?:last|this) \w+|(?:as of|since|in|on) "
    r"(?:\d{4}[-\d]*|(?:january|february|march|april|june|july|august|september|october|november|december)[ \d]*))"
)
_ASIDE = re.compile(
    rf"^(?:(?:{_DATE}|update|note|\d{{4}}-[-\d]+) ?[,:] )+|(?: {_DATE})?(?:,? because .*|; .*| [—–-] .*)?[.!。]?$",
    re.IGNORECASE,
)
_MAX_LENGTH = 300
# These stand for the project as a whole, and for having anything to do with a thing.
_EMPTY = frozenset(map(stem, lexicon.words("use using team project")))
_PEOPLE = frozenset(map(stem, lexicon.words("user i he she")))
_HABITS = frozenset(
    map(stem, lexicon.words("drink eat play run host always usually all day morning afternoon evening night daily"))
)
# How much more a sentence may say, and still be what is taken back.
MAX_OTHER_WORDS = 4
# How near it must be to a reversal that does not say what it takes back.
MIN_COSINE = 0.5


def reversal(said: Sentence) -> Reversal | None:
    if len(said.text) > _MAX_LENGTH or not CUE.search(said.text.lower()):
        return None
    clause = _ASIDE.sub("", said.text)
    match = next(filter(None, (pattern.fullmatch(clause) for pattern in _PATTERNS)), None)
    if not match or _HEDGE.search(clause):
        return None
    parts = {name: text or "" for name, text in match.groupdict().items()}
    who = sentence(parts["who"], said.english)
    claim = sentence(" ".join(parts.get(name, "") for name in ("what", "old", "rest")), said.english)
    if who.negations or claim.negations or who.wording[-1:] == ("to",):
        return None
    subject = _terms(who.tokens)
    explicit = "old" in parts
    if parts.get("quit"):
        by_choice = all(token.stem in _PEOPLE for token in subject) and parts["quit"].lower() not in ("stop", "removed")
        explicit = by_choice or claim.wording[:1] == ("using",)
    successor = sentence(parts.get("new", ""), said.english).content
    return Reversal(subject, claim.tokens, successor, explicit, "old" in parts)


def reach(taken: Reversal, other: Sentence, cosine: float | None) -> Reach:
    """How much of `other`, which is not a reversal itself, is no longer so."""
    claim = _terms(taken.claim)
    wanted = [token.stem for token in taken.subject + claim]
    said = [token.stem for token in _terms(other.tokens)]
    if other.negations or not set(wanted) <= set(said) or (taken.successor and taken.successor <= other.content):
        return Reach.NOTHING
    rest = [word for word in said if word not in wanted and word not in _HABITS]
    if not taken.names_predecessor:
        # "We switched to pnpm" does not say from what, so the other must name one choice of the same kind.
        related = claim or (cosine or 0) >= MIN_COSINE
        chooses = not lexicon.CHOOSINGS.isdisjoint(other.wording) or claim or taken.subject
        return Reach.SOME if related and chooses and len(rest) == 1 else Reach.NOTHING
    if not claim or len(rest) > MAX_OTHER_WORDS or _is_history(other) or _turned(taken.claim, other.tokens):
        return Reach.NOTHING
    if (
        taken.subject
        and (said[: len(taken.subject)] != wanted[: len(taken.subject)] or "'s" in other.wording)
        and (rest or said.index(wanted[0]) > said.index(claim[-1].stem))
    ):
        return Reach.NOTHING  # It is about someone else.
    in_order = [word for word in said if word in wanted] == wanted
    passive = ("by" in other.wording) != any(token.form == "by" for token in taken.claim)
    return Reach.ALL if taken.explicit and in_order and not rest and not passive else Reach.SOME


def _terms(tokens: tuple[Token, ...]) -> tuple[Token, ...]:
    return tuple(token for token in tokens if token.kind in (*CONTENT, Kind.PIVOT) and token.stem not in _EMPTY)


def _is_history(said: Sentence) -> bool:
    """What was so stays true."""
    if not {"was", "were", "formerly", "previously", "until", "ran"}.isdisjoint(said.wording):
        return True
    return "used" in said.wording and lexicon.COPULAS.isdisjoint(said.wording)


def _turned(claim: tuple[Token, ...], said: tuple[Token, ...]) -> bool:
    """ "Deploy from staging" does not take back "deploy to staging"."""
    here, there = ({token.form for token in tokens} & {"from", "to"} for tokens in (claim, said))
    return here != there and "from" in here | there
