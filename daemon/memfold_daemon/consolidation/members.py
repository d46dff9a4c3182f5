"""The facts that a consolidation reads, and the clusters that it makes of them."""

import heapq
import threading
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from memfold_daemon.judging.statements import Statement
from memfold_sync import markdown, names
from memfold_sync.batches import batched
from memfold_sync.fold.files import File
from memfold_sync.replica import Replica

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

    @cached_property
    def wording(self) -> tuple[str, str, str]:
        """The same for facts that have the very same words, category and key."""
        return " ".join(self.statement.text.split()), self.statement.category, self.statement.key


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


class Reader:
    """Keeps the store that was read last, and follows the fold, so that another run reads only what has changed."""

    def __init__(self, replica: Replica) -> None:
        self._view, self._folding = replica.view, replica.db.lock
        self._lock = threading.Lock()
        self._store = ""
        # Guarded by the database's lock, since the fold adds to it.
        self._stale: set[str] = set()
        # Both by id. A fact becomes a member only once it is within a run's limit.
        self._files: dict[str, File] = {}
        self._members: dict[str, Member] = {}
        self._ids_by_slot: dict[str, list[str]] = {}
        with self._folding:
            self._view.listeners.append(self._on_folded)

    def _on_folded(self, store: str, slots: Collection[str]) -> None:
        if store == self._store:
            self._stale.update(slots)

    def forget(self) -> None:
        with self._lock:
            self._store, self._files, self._members, self._ids_by_slot = "", {}, {}, {}

    def read(self, store: str, limit: int) -> tuple[list[Member], bool]:
        """The newest live facts, in order of id, and whether any were left unread."""
        with self._lock:
            with self._folding:
                stale = self._stale if store == self._store else self._view.slots_shown(store) | set(self._ids_by_slot)
                self._store, self._stale = store, set()
            try:
                for slots in batched(sorted(stale), 1000):
                    self._replace(slots, self._view.files(store, slots))
            except BaseException:
                self._store = ""  # The next read starts anew.
                raise
            files, members = self._files, self._members
            ids = sorted(files)
            if len(ids) > limit:
                ids = sorted(heapq.nlargest(limit, ids, key=lambda key: (files[key].updated_ms, key)))
            new = [files[key] for key in ids if key not in members]
            for file, content in zip(new, self._view.contents([file.digest for file in new]), strict=True):
                members[file.id] = Member(file, markdown.parse(content))
            return [members[key] for key in ids], len(files) > limit

    def _replace(self, slots: list[str], found: list[File]) -> None:
        for key in (key for slot in slots for key in self._ids_by_slot.pop(slot, ())):
            del self._files[key]
            self._members.pop(key, None)
        conflicted = {file.id.partition(".")[0] for file in found if file.parts[0].conflict}
        for file in found:
            path, is_clear = file.parts[0].path, file.id.partition(".")[0] not in conflicted
            if file.live and is_clear and names.is_fact(file.path) and not names.is_memory_index(path):
                self._files[file.id] = file
                self._ids_by_slot.setdefault(names.slot(path), []).append(file.id)


def is_judged(member: Member, include_reflection: bool) -> bool:
    return bool(member.note.text) and (include_reflection or member.note.category.strip().casefold() != "reflection")
