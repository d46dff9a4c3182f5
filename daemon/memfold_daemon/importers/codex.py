"""Reads the facts in Codex's MEMORY.md: the bullets of each task group, which names its project by `cwd`."""

import os
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from markdown_it import MarkdownIt

from memfold_daemon.identity import identity_from
from memfold_daemon.importers import records, rows
from memfold_daemon.importers.records import Record, Table
from memfold_daemon.importers.rows import Row
from memfold_daemon.importers.source import Scope, Source
from memfold_sync import changes, markdown, names
from memfold_sync.batches import Progress
from memfold_sync.errors import InvalidInput

FORMAT = "codex"

_CATEGORIES = {"user preferences": "preferences", "reusable knowledge": "patterns", "failures": "cases"}
_GROUP = re.compile(r"task\s+group\s*:\s*(.*)", re.I | re.S)
_TASK = re.compile(r"task\s+(\d{1,9})\b", re.I)
_CITATION = re.compile(r"(?:[ \t]?\[task [\d, ]{1,40}\]){1,40}(?=\.?[ \t]*$)", re.I | re.M)
_HEADER = re.compile(r"(?:scope|applies_to)\s*:", re.I)
_APPLIES_TO = re.compile(r"applies_to\s*:\s*cwd\s*=\s*([^;\n]+)", re.I)
_ROLLOUT_CWD = re.compile(r"\bcwd=([^,)\n]+)", re.I)
_UPDATED_AT = re.compile(r"\bupdated_at=([^,)\n]+)", re.I)
_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s*")
_MAX_SNIFFED = 64 << 10


@dataclass
class _Group:
    title: str
    cwd: str = ""
    rollout_cwds: set[str] = field(default_factory=set)
    # When each task's rollouts were last updated.
    times: dict[int, list[datetime]] = field(default_factory=dict)
    # (line, category, text)
    facts: list[tuple[int, str, str]] = field(default_factory=list)


def fits(path: Path) -> bool:
    handbook = _handbook(path)
    if not handbook.is_file() or not names.is_markdown(handbook.name) or (path / names.KNOWLEDGE).is_dir():
        return False
    with handbook.open("rb") as file:
        start = markdown.decode(file.read(_MAX_SNIFFED))
    # Its first headings only, or a note that quotes the format would pass for it.
    headings = re.findall(r"^ {0,3}#\s+(.*)", start.partition("```")[0], re.M)[:2]
    return any(map(_GROUP.match, headings))


def read(path: Path, progress: Progress) -> Source:
    handbook = _handbook(path)
    loose, *groups = _groups(records.read_text(handbook, changes.MAX_FILE_BYTES))
    if not groups:
        raise InvalidInput(f'{handbook} has no "# Task Group:" heading, so it is not Codex\'s. Try --format markdown.')
    found = [
        (f"{handbook}:{line}", {"text": text, "category": category, "group": number})
        for number, group in enumerate(groups)
        for line, category, text in group.facts
    ]

    def convert(record: Record) -> tuple[Scope, Row]:
        group = groups[int(record.word("group"))]
        return _scope(group), _row(group, record.text("text"), record.text("category"))

    source = rows.collect(Table(found), FORMAT, convert, progress)
    for line, _, _ in loose.facts:
        source.leave_out(f"{handbook}:{line}", "it is in no task group, so its project is unknown")
    if others := [name for name in ("memory_summary.md", "skills", "extensions") if (path / name).exists()]:
        source.warnings.append(
            f"Left out, since they belong to no one project: {', '.join(others)}. "
            f"To keep one: memfold import {path / others[0]} --store global"
        )
    return source


def _handbook(path: Path) -> Path:
    if not path.is_dir():
        return path
    return next((file for file in sorted(path.iterdir()) if names.is_memory_index(file.name)), path / "MEMORY.md")


def _blocks(text: str) -> Iterator[tuple[int, str, str]]:
    """(line, tag, text) of each heading, outermost list item, and other block that is in no list."""
    lines = text.split("\n")
    tokens = MarkdownIt().disable(["inline", "lheading"]).parse(text)
    for number, token in enumerate(tokens):
        if not token.map or token.type in ("hr", "html_block") or token.type.endswith("_list_open"):
            continue
        start, end = token.map
        if token.type == "heading_open" and token.level == 0:
            yield start + 1, token.tag, tokens[number + 1].content.strip()
        elif token.type == "list_item_open" and token.level == 1:
            first, rest = _BULLET.sub("", lines[start], count=1), textwrap.dedent("\n".join(lines[start + 1 : end]))
            yield start + 1, token.tag, f"{first}\n{rest}".strip()
        elif token.level == 0:
            yield start + 1, token.tag, "\n".join(lines[start:end]).strip()


def _groups(text: str) -> list[_Group]:
    """The first holds whatever stands outside the task groups."""
    groups = [_Group("")]
    group, task, category = groups[0], None, ""
    for line, tag, block in _blocks(text):
        if tag == "h1":
            if opening := _GROUP.match(block):
                groups.append(_Group(opening[1]))
            group, task, category = groups[-1 if opening else 0], None, ""
        elif tag.startswith("h") and (known := [c for h, c in _CATEGORIES.items() if block.lower().startswith(h)]):
            task, category = None, known[0]
        elif tag == "h2":
            task, category = int(numbered[1]) if (numbered := _TASK.match(block)) else None, ""
        elif task is not None:
            group.rollout_cwds.update(_ROLLOUT_CWD.findall(block))
            group.times.setdefault(task, []).extend(filter(None, map(markdown.parse_time, _UPDATED_AT.findall(block))))
        elif not category and _HEADER.match(block):
            group.cwd = applies[1] if (applies := _APPLIES_TO.search(block)) else group.cwd
        elif block and not tag.startswith("h"):
            group.facts.append((line, category, block))
    return groups


def _scope(group: _Group) -> Scope:
    """A model writes the `cwd`, so it may be a family of paths or a workflow's name. Those get stores of their own."""
    only = next(iter(group.rollout_cwds)) if len(group.rollout_cwds) == 1 else ""
    cwd = (group.cwd or only).strip().strip("`\"'")
    name = cwd.rstrip("/\\") or cwd or group.title or "untitled task group"
    label = re.split(r"[/\\]", name.rstrip("/\\*"))[-1] if cwd else name
    return Scope(name, identity_from("import", FORMAT, name), label or name, os.path.expanduser(name) if cwd else "")


def _row(group: _Group, text: str, category: str) -> Row:
    cited = map(int, re.findall(r"\d+", "".join(_CITATION.findall(text))))
    times = [time for task in cited for time in group.times.get(task, ())]
    return Row(
        _CITATION.sub("", text),
        max(times or [time for task in group.times.values() for time in task], default=None),
        category,
        # Codex regroups its bullets and renumbers their tasks, so only the text says which fact this is.
        known_by_text=True,
        details={"task_group": group.title},
    )
