"""Cuts a sentence into tokens, and tells the numbers, identifiers and names among them from ordinary words."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from memfold_daemon.judging import lexicon
from memfold_daemon.judging.words import HANGUL, LETTER, UNSPACED, stem


class Kind(Enum):
    NUMBER = auto()
    # An identifier, path, URL, link or symbol. Its letter case matters.
    CODE = auto()
    NAME = auto()
    WORD = auto()
    NEGATION = auto()
    PIVOT = auto()
    PREPOSITION = auto()
    FILLER = auto()


DETAILS = (Kind.NUMBER, Kind.CODE, Kind.NAME)
CONTENT = (*DETAILS, Kind.WORD)


class Token(NamedTuple):
    kind: Kind
    # In lower case, unless the case matters.
    form: str
    stem: str
    # Where it is in its sentence.
    start: int
    end: int


_TOKEN = re.compile(
    rf"""(?<!`)`(?P<code>[^`]+)`(?!`)
    | \[\[[^\[\]]+\]\] | https?://[!-~]*[\w/] | (?<=\w)'s\b
    | \d+(?=[A-Za-z]{{1,2}}\b(?![./-]\w)) | \d{{1,3}}(?:,\d{{3}})+\b
    | [前后][端台] | [{UNSPACED}] | [{HANGUL}]+
    | (?:(?<!{LETTER})[-~$@./*!]{{1,3}})? {LETTER}+ (?:[-./:=@\\*]{{1,3}}{LETTER}+)* (?:\+\+|[+\#/]|\(\))?
    | !(?==) | (?<=\s)-(?=\s\d) | [^\s.,;!"'`()。、–—-]""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"[-~$v]?\d[\d.,:/-]*\+?")
_SPELLINGS = {"can't": "can not", "cannot": "can not", "won't": "will not", "n't": " not", "rather than": "instead of"}
_SPELLING = re.compile(r"\b(?:can't|cannot|won't|rather than)\b|n't\b", re.IGNORECASE)
_PREFERENCE = re.compile(r"(\b[Pp]refers?(?: \S+){1,3}) over\b")
_LOWER_WORD = re.compile(r"(?<![\w`./-])[^\W\d_]+(?![\w`/-])")
_ENGLISH = (lexicon.FILLERS | lexicon.PREPOSITIONS | lexicon.NEGATIONS | set(lexicon.PIVOTS)) - {"a", "as", "do", "no"}
_SMALL = lexicon.FILLERS | _ENGLISH | {"no"}


def is_english(text: str) -> bool:
    """True where nothing speaks against it. Names may be foreign."""
    found = [word for word in _LOWER_WORD.findall(text) if not word.istitle() or word.lower() in _KNOWN]
    foreign = sum(not word.isascii() or word.lower() in lexicon.FOREIGN_FILLERS for word in found)
    if not text.isascii() and re.search(f"[{UNSPACED}{HANGUL}]", text):
        return False
    return not foreign or foreign * 2 < sum(word.lower() in _ENGLISH for word in found)


_KNOWN = _ENGLISH | lexicon.FOREIGN_ARTICLES - {"a", "as"} | {"nous"}


def spell_out(text: str) -> str:
    """With one spelling for negations, and for "instead of"."""
    text = _SPELLING.sub(lambda match: _SPELLINGS[match[0].casefold()], text)
    return _PREFERENCE.sub(r"\1 instead of", text)


def tokenize(sentence: str, english: bool) -> tuple[Token, ...]:
    tokens: list[Token] = []
    for match in _TOKEN.finditer(sentence):
        if code := match["code"]:
            tokens += [Token(Kind.CODE, part, part, *match.span()) for part in code.split()]
        else:
            opens = not tokens or tokens[-1].form == ":"
            tokens.append(Token(*_classify(match[0], opens, english), *match.span()))
    return tuple(tokens)


@lru_cache(maxsize=8192)
def _classify(text: str, opens: bool, english: bool) -> tuple[Kind, str, str]:
    lower = text.lower()
    if text in (":", "'s"):
        return Kind.FILLER, text, text
    if _NUMBER.fullmatch(text):
        return Kind.NUMBER, text, text
    shouted = len(text) > 2 and text.isupper() and lower in _SMALL
    if not shouted and (text[1:] != lower[1:] or not text.replace("-", "").isalpha() or text[0] == "-"):
        return Kind.CODE, text, text
    if "-" in text or (text != lower and not opens and not shouted and lower not in ("i", "the")):
        return Kind.NAME, lower, stem(lower)
    return _english_word(lower) if english else _foreign_word(lower)


def _english_word(word: str) -> tuple[Kind, str, str]:
    if word in lexicon.NEGATIONS:
        return Kind.NEGATION, word, "not"
    if word in lexicon.PIVOTS:
        return Kind.PIVOT, word, lexicon.PIVOTS[word]
    if word in lexicon.NUMBERS:
        return Kind.NUMBER, word, lexicon.NUMBERS[word]
    if word in lexicon.PREPOSITIONS:
        return Kind.PREPOSITION, word, word
    if word in lexicon.FILLERS:
        return Kind.FILLER, word, word
    return Kind.WORD, word, stem(word)


def _foreign_word(word: str) -> tuple[Kind, str, str]:
    if word in lexicon.FOREIGN_NEGATIONS:
        return Kind.NEGATION, word, "not"
    if word in lexicon.FOREIGN_FILLERS or word in ("a", "ne", "n"):
        return Kind.FILLER, word, word
    return Kind.WORD, word, stem(word)
