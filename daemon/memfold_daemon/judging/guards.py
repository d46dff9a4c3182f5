"""The limits on a verdict that hold whoever gave it, the embedded judge or a chat model."""

import re
from collections.abc import Iterable

from memfold_daemon.judging import lexicon
from memfold_daemon.judging.statements import Statement
from memfold_daemon.judging.words import LETTER, plain

_APPEND_ONLY = frozenset(("events", "cases"))
# Links and quoted code count whole, spaces and all.
_QUOTED = re.compile(r"(\[\[[^\[\]\n]+\]\])|\]\(<?([^()<>\n]+)>?\)|`([^`\n]+)`")
_TERM = re.compile(
    rf"""{LETTER}+://[!#-&*-;=?-Z^_a-~]*[A-Za-z0-9/=_-]
    | (?:(?<!{LETTER})(?:--?|[~.]{{0,2}}/|[$€£@.]))? {LETTER}+ (?:(?:[-./:=@\\]{{1,3}}|(?<=\d),(?=\d)){LETTER}+)*
      (?:\+\+|[%\#])?""",
    re.VERBOSE,
)
# "One" is as often a pronoun.
_SPELLED = {word: digits for word, digits in lexicon.NUMBERS.items() if word != "one"}
_ABBREVIATIONS = frozenset(("e.g", "i.e", "and/or"))


def may_merge(a: Statement, b: Statement) -> bool:
    return append_only(a) == append_only(b)


def may_supersede(a: Statement, b: Statement) -> bool:
    """Also says whether the two may be raised as a contradiction."""
    return not (append_only(a) or append_only(b))


def append_only(statement: Statement) -> str:
    """The statement's category, if that is one in which nothing is ever replaced."""
    category = statement.category.strip().casefold()
    return category if category in _APPEND_ONLY else ""


def lost_details(sources: Iterable[str], merged: str) -> list[str]:
    """The numbers, identifiers and links of the sources that the merged text lacks. Part of a longer one is lost."""
    merged = plain(merged)
    kept = set(_terms(merged))
    lost = []
    for text in map(plain, sources):
        lost += [term for term in _terms(text) if _is_detail(term) and term not in kept]
        for quoted in map("".join, _QUOTED.findall(text)):
            if quoted not in merged or not kept.issuperset(_terms(quoted)):
                lost.append(quoted)
    return list(dict.fromkeys(lost))


def _terms(text: str) -> list[str]:
    return [_SPELLED.get(term.lower(), term) for term in _TERM.findall(text)]


def _is_detail(term: str) -> bool:
    """Anything but a plain word: it has a digit, a sign, or a capital after its first letter."""
    marked = any(char.isnumeric() or (char.isascii() and not char.isalpha()) for char in term)
    return (marked or term[1:] != term[1:].lower()) and term.lower() not in _ABBREVIATIONS
