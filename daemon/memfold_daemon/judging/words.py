"""Cuts text into whole words, in any script, and reduces each to a stem."""

import itertools
import re
import unicodedata

from memfold_daemon.judging import lexicon

# Scripts that are written without spaces: Thai, kana and Han.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
HANGUL = "\uac00-\ud7a3"
# `\w` leaves out combining marks, and would cut Indic and Arabic words at each vowel.
MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
LETTER = rf"(?:[^\W{UNSPACED}{HANGUL}]|[{MARKS}])"

_WORD = re.compile(rf"([{UNSPACED}]+)|([{HANGUL}]+|{LETTER}+(?:[./-]{LETTER}+)*)")
_PARTICLE = re.compile("(?<=.)(?:에서는|에서|으로|[은는이가을를에의로])$|(?<=..)(?:한다|하지|합니다|이다)$")
_NO_TOPIC = (
    lexicon.FILLERS
    | lexicon.NEGATIONS
    | lexicon.PREPOSITIONS
    | lexicon.FOREIGN_FILLERS
    | lexicon.FOREIGN_NEGATIONS
    | set(lexicon.PIVOTS)
    | lexicon.words("s t n ne don doesn isn longer anymore")
)


def plain(text: str) -> str:
    """One spelling for what differs only in Unicode form, quotes or the width of punctuation."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text).translate(_PUNCTUATION)


_PUNCTUATION = str.maketrans("’‘“”，：；（）！？\u00a0\u202f\u3000", "''\"\",:;()!?   ")


def stem(word: str) -> str:
    """Of a lower-case word. Crude: it only has to give the forms of one word the same result."""
    if not word.isascii():
        return _PARTICLE.sub("", word)
    word = lexicon.IRREGULAR.get(word, word)
    if len(word) <= 3 or not word.isalpha():
        return word
    if word.endswith(("ies", "ied")):
        return word[:-3] + "y"
    if word[-1] == "s" and word[-2] not in "su":
        word = word[:-1]
    if word.endswith(("ing", "ed")) and len(root := word[: -3 if word[-1] == "g" else -2]) >= 3:
        return root[:-1] if root[-1] == root[-2] and root[-1] in "bgmnprt" else root
    return word.removesuffix("e") if len(word) > 3 else word


def is_past(word: str) -> bool:
    return word.endswith("ed") and not word.endswith("eed")


class Vocabulary(dict[str, tuple[int, ...]]):
    """Numbers the stems that it meets, from 0. It maps each run of characters between spaces to its stems' numbers."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def topic(self, text: str) -> frozenset[int]:
        """What a lower-case text is about."""
        return frozenset(itertools.chain.from_iterable(map(self.__getitem__, text.split())))

    def __missing__(self, run: str) -> tuple[int, ...]:
        self[run] = found = tuple(self._numbers.setdefault(word, len(self._numbers)) for word in _topic_words(run))
        return found


def _topic_words(text: str) -> list[str]:
    """The stems that say what a lower-case text is about. Pairs of characters stand in where there are no spaces."""
    if text.isascii() and (bare := text.rstrip(".,")).isalpha():
        return [] if bare in _NO_TOPIC else [stem(bare)]
    found: list[str] = []
    for run, word in _WORD.findall(text):
        if run:
            found += [run[at : at + 2] for at in range(max(1, len(run) - 1))]
        elif word not in _NO_TOPIC:
            found.append(stem(word))
    return found
