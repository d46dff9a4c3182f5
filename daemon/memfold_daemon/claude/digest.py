"""The text that an agent gets when its session starts."""

from collections.abc import Iterable
from typing import NamedTuple

from memfold_daemon.claude.memory_index import NAME, Index
from memfold_sync import markdown, names
from memfold_sync.view import View

# Past 10,000 characters, Claude Code shows the agent a preview in place of the text.
_LIMIT = 9_800
_MAX_LINE = 1_000
_ROOM_FOR_A_COUNT = 40


class _Section(NamedTuple):
    heading: str
    lines: Iterable[str]
    total: int


def compose(view: View, store: str, index: Index, folder: str, with_index: bool, notes: list[str]) -> str:
    """`folder` is where the agent finds the files. `with_index` is for a MEMORY.md that it may not have loaded."""
    opening = [f"memfold, for the user: {note}"[:_MAX_LINE] for note in notes[:2]]
    if count := view.count_facts(store):
        opening.insert(0, f"memfold keeps this project's memory in step across machines: {count} file(s) in {folder}")
    loaded = list(filter(None, index.loaded)) if with_index else []
    cut_off = list(filter(None, index.cut_off))
    titles = (
        f"- {file.path.removeprefix(names.KNOWLEDGE)}: {markdown.parse(view.content(file.digest)).title}"
        for file in index.unlisted
    )
    sections = [
        _Section(f"{NAME}, as it is now:", loaded, len(loaded)),
        _Section(f"The end of {NAME}, which is past the limit of what is loaded:", cut_off, len(cut_off)),
        _Section(f"Files that {NAME} does not list, newest first:", titles, len(index.unlisted)),
    ]
    parts = ["\n".join(opening)] if opening else []
    room = _LIMIT - sum(map(_length, parts))
    # Each gets an equal share of what is left, and the short ones go first so that none of theirs is wasted.
    waiting = sorted((section for section in sections if section.total), key=lambda section: section.total)
    texts = {}
    for done, section in enumerate(waiting):
        texts[section.heading] = _fit(section, room // (len(waiting) - done))
        room -= _length(texts[section.heading])
    return "\n\n".join(parts + [texts[section.heading] for section in sections if section.total])


def _fit(section: _Section, room: int) -> str:
    kept = [section.heading]
    room -= len(section.heading) + _ROOM_FOR_A_COUNT
    for whole in section.lines:
        line = whole if len(whole) <= _MAX_LINE else whole[:_MAX_LINE] + "…"
        room -= _length(line) + 1
        if room < 0:
            kept.append(f"(and {section.total + 1 - len(kept)} more)")
            break
        kept.append(line)
    return "\n".join(kept)


def _length(text: str) -> int:
    """As JavaScript counts."""
    return len(text.encode("utf-16-le")) // 2
