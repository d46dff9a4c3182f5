"""The limits on a verdict that hold whoever gave it, the embedded judge or a chat model."""

import re
import unicodedata
from collections.abc import Iterable

from memfold_daemon.judging.statements import Statement

_APPEND_ONLY = frozenset(("events", "cases"))
_DETAIL = re.compile(r"\[\[[^\]\n]+\]\]|\w+(?:(?:[./:_-]|://)\w+)+|\w*\d\w*")


def may_merge(a: Statement, b: Statement) -> bool:
    return _category(a) == _category(b) or may_supersede(a, b)


def may_supersede(a: Statement, b: Statement) -> bool:
    """Also says whether the two may be raised as a contradiction."""
    return _APPEND_ONLY.isdisjoint((_category(a), _category(b)))


def lost_details(sources: Iterable[str], merged: str) -> list[str]:
    kept = set(_DETAIL.findall(unicodedata.normalize("NFC", merged)))
    found = (detail for text in sources for detail in _DETAIL.findall(unicodedata.normalize("NFC", text)))
    return [detail for detail in dict.fromkeys(found) if detail not in kept]


def _category(statement: Statement) -> str:
    return statement.category.strip().casefold()
