"""The facts that a consolidation reads, and the clusters that it makes of them."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from memfold_daemon.judging.statements import Statement
from memfold_sync import markdown, names
from memfold_sync.fold.files import File
from memfold_sync.view import View

DEFAULT_SCAN_LIMIT, MAX_SCAN_LIMIT = 100_000, 1_000_000


@dataclass(frozen=True, eq=False)
class Member:
    file: File
    note: markdown.Note

    @property
    def id(self) -> str:
        return self.file.id

    @cached_property
    def statement(self) -> Statement:
        file, note = self.file, self.note
        # What a description says is lost with its file, so it is judged too.
        description = note.fields.get("description", "")
        text = note.text if description in note.text else f"{description}\n\n{note.text}".strip()
        stated = markdown.parse_time(note.fields.get("modified", "")) or note.created_at
        is_edited = file.updated_ms != file.created_ms
        time_ms = file.updated_ms if is_edited or not stated else round(stated.timestamp() * 1000)
        return Statement(file.id, text, note.category, note.key, time_ms)


@dataclass
class Cluster:
    verdict: str
    members: list[Member]
    reason: str = ""
    survivor: Member | None = None
    merged_text: str = ""
    # For a skip: who judged, and the pairs that it settles.
    judge: str = ""
    pairs: list[tuple[Member, Member]] = field(default_factory=list)
    outcome: str = "planned"
    change: str = ""
    dangling_links: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.members = sorted(self.members, key=lambda member: member.id)

    @property
    def absorbed(self) -> list[Member]:
        acts = self.survivor and not self.outcome.startswith("failed")
        return [member for member in self.members if member is not self.survivor] if acts else []


def pair_key(a: File, b: File) -> tuple[str, str, str]:
    """(id, id, fingerprint). A file's bytes are both its text and its metadata."""
    a, b = (a, b) if a.id < b.id else (b, a)
    return a.id, b.id, names.digest(f"{a.digest}{b.digest}".encode())[:16]


def read(view: View, store: str, limit: int, known: Iterable[Member]) -> tuple[list[Member], bool]:
    """The newest live facts, in order of id, and whether any were left unread. `known` ones are not parsed again."""
    conflicted = {file.id.partition(".")[0] for _, file in view.conflicts()}
    files = [
        file
        for file in view.facts(store)
        if not names.is_memory_index(file.parts[0].path) and file.id.partition(".")[0] not in conflicted
    ]
    chosen = heapq.nlargest(limit, files, key=lambda file: (file.updated_ms, file.id)) if len(files) > limit else files
    chosen = sorted(chosen, key=lambda file: file.id)
    by_id = {member.file.id: member for member in known}
    new = [file for file in chosen if file.id not in by_id or by_id[file.id].file != file]
    for file, content in zip(new, view.contents([file.digest for file in new]), strict=True):
        by_id[file.id] = Member(file, markdown.parse(content))
    return [by_id[file.id] for file in chosen], len(files) > limit


def is_judged(member: Member, include_reflection: bool) -> bool:
    return bool(member.note.text) and (include_reflection or member.note.category.strip().casefold() != "reflection")
