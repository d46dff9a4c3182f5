"""Adds and removes one item in the text of a JSON document. Every other character stays as it is.

The text must be valid JSON. A place is a path of keys and indexes.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

Place = Sequence[str | int]

_BETWEEN = re.compile(r"[ \t\r\n,:]*")
_INDENT = re.compile(r"[\r\n]([ \t]+)\S")
_LINE_END = re.compile(r"\r\n|\r|\n")
_decode = json.JSONDecoder().raw_decode


class _Item(NamedTuple):
    key: str | int
    start: int
    value: int
    end: int


def append(text: str, place: Place, value: object, key: str | None = None) -> str:
    """Adds a last item to an array, or with a `key` to an object, laid out like the rest."""
    opening, items, closing = _container(text, place)
    indent, line_end = _INDENT.search(text), _LINE_END.search(text)
    unit, newline = indent[1] if indent else "  ", line_end[0] if line_end else "\n"
    outer = newline + unit * len(place)
    lines = json.dumps(value, indent=unit, ensure_ascii=False).split("\n")
    item = outer + unit + (f"{json.dumps(key)}: " if key else "") + (outer + unit).join(lines)
    if items:
        return f"{text[: items[-1].end]},{item}{text[items[-1].end :]}"
    return text[: opening + 1] + item + outer + text[closing:]


def remove(text: str, place: Place) -> str:
    opening, items, closing = _container(text, place[:-1])
    index = _find(items, place[-1])
    if len(items) == 1:
        return text[: opening + 1] + text[closing:]
    if index == 0:
        return text[: items[0].start] + text[items[1].start :]
    return text[: items[index - 1].end] + text[items[index].end :]


def _container(text: str, place: Place) -> tuple[int, list[_Item], int]:
    opening = _skip(text, 0)
    items, closing = _items(text, opening)
    for key in place:
        opening = items[_find(items, key)].value
        items, closing = _items(text, opening)
    return opening, items, closing


def _find(items: list[_Item], key: str | int) -> int:
    """Of two members with one key, the last counts."""
    return max(index for index, item in enumerate(items) if item.key == key)


def _items(text: str, opening: int) -> tuple[list[_Item], int]:
    items: list[_Item] = []
    start = _skip(text, opening + 1)
    while text[start] not in "]}":
        key, after = _decode(text, start) if text[opening] == "{" else (len(items), start)
        value = _skip(text, after)
        items.append(_Item(key, start, value, _decode(text, value)[1]))
        start = _skip(text, items[-1].end)
    return items, start


def _skip(text: str, position: int) -> int:
    between = _BETWEEN.match(text, position)
    return between.end() if between else position
