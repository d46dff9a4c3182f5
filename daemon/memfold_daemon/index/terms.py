"""Cuts text into keywords, the same way for what is stored and what is asked."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

# Scripts without spaces between words, and Korean, whose words carry their endings.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = rf"[^\W{_UNSPACED}]+"
# A word, or words joined as in a path, a version or a flag.
_TOKEN = re.compile(rf"[{_UNSPACED}]+|{_WORD}(?:[-./:@]{_WORD})*[+#]{{0,2}}")
_PIECE = re.compile(r"[^\W_]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_HASH = re.compile(r"(?=[a-f]*\d)[0-9a-f]{8,}")
_ACCENT = re.compile("[\u0300-\u036f]")
# As short as git abbreviates a hash.
_HASH_PREFIX = 7

_stem = Stemmer.Stemmer("english", 0).stemWord


def terms(text: str) -> list[str]:
    return [term for token in _TOKEN.findall(unicodedata.normalize("NFKC", text)) for term in _expand(token)]


@lru_cache(maxsize=1 << 13)
def _expand(token: str) -> tuple[str, ...]:
    if _RUN.match(token):
        return *token, *(token[start : start + 2] for start in range(len(token) - 1))
    token = _ACCENT.sub("", unicodedata.normalize("NFD", token))
    pieces = _PIECE.findall(token)
    humps = [hump for piece in pieces if len(parts := _HUMP.split(piece)) > 1 for hump in parts]
    words = [word.casefold() for word in (*pieces, *humps)]
    # An identifier is found by its parts, and better still as a whole.
    whole = [token.casefold()] if pieces != [token] else []
    return *whole, *map(_stem, words), *(word[:_HASH_PREFIX] for word in words if _HASH.fullmatch(word))
