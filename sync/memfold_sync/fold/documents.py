"""What one document shows, given all of its versions.

Versions that nothing replaces are the heads. An edit beats an invalidation, and that beats a removal.
Heads that win together are merged three-way; those that cannot be merged show side by side.

A consolidation's versions count only while its facts' homes share a store. One that does not count is followed by
an implied version that puts back what it replaced, just as an undo would, so later edits are kept.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec import Struct, structs

from memfold_proto import changes_pb2 as pb
from memfold_sync import names
from memfold_sync.fold import joins, journal, notes

# Of concurrent heads, those whose state comes first here decide whether and where the document shows.
_PRECEDENCE = (pb.LIVE, pb.FORGOTTEN, pb.REMOVED, pb.KEPT, pb.ABSORBED)
LIVE_STATES = (pb.LIVE, pb.KEPT)
_INVALIDATED = (pb.FORGOTTEN, pb.ABSORBED)
_HIDING = (pb.FORGOTTEN, pb.REMOVED)
# A base that needs merges of merges deeper than this counts as no base, which keeps both sides.
_MAX_BASE_DEPTH = 8


@dataclass
class Blobs:
    """Content by digest: what the log holds, read only when needed, and what the fold has made."""

    load: Callable[[str], bytes]
    made: dict[str, bytes] = field(default_factory=dict)

    def __getitem__(self, digest: str) -> bytes:
        return self.made[digest] if digest in self.made else self.load(digest)

    def add(self, content: bytes) -> str:
        digest = names.digest(content)
        self.made[digest] = content
        return digest


class Version(Struct, frozen=True, array_like=True, gc=False):
    clock: int
    change: str
    id: str
    home: str
    path: str
    replaces: Sequence[str]
    state: pb.State.ValueType
    digest: str
    time_ms: int
    machine: str
    homes: Sequence[str] = ()
    apart: bool = False
    # The purges that this version is, or descends from.
    after_purges: Sequence[str] = ()
    blanked: bool = False

    @property
    def order(self) -> tuple[int, str, str]:
        return self.clock, self.change, self.id


class Part(Struct, frozen=True, array_like=True, gc=False):
    """One text of a document, and the heads that an edit of that text replaces."""

    home: str
    path: str
    heads: tuple[str, ...]
    digest: str
    state: pb.State.ValueType
    # Set on each text but the first when a document has several: it tells the conflict copies apart.
    conflict: str = ""


class Document:
    def __init__(self, versions: Iterable[Version], held: Collection[str], blobs: Blobs) -> None:
        """`held` are the identities of the store that shows the document."""
        self._blobs = blobs
        # In order. A version that two changes made counts from the earlier one.
        self.versions: dict[str, Version] = {}
        for version in sorted(versions, key=lambda version: version.order):
            self.versions.setdefault(version.id, version)
        self.first = next(iter(self.versions.values()))
        # For each conditional version, its reverse, unless a change has made that one real.
        self.implied: dict[str, Version] = {}
        for version in [version for version in self.versions.values() if version.homes]:
            if (reverse := self._reverse(version)) and reverse.id not in self.versions:
                self.implied[reverse.id] = reverse
                if set(version.homes).issubset(held) == version.apart:
                    self.versions[reverse.id] = reverse
        self.heads = self._latest(self.versions)

    def parts(self) -> list[Part]:
        """Nothing for a removed document, one part as a rule, and more in a conflict."""
        if not self.heads or (state := self._winning_state()) == pb.REMOVED:
            return []
        shown_as = pb.LIVE if state == pb.KEPT else state
        if len(self.heads) == 1:
            return [Part(self.first.home, self.first.path, (self.heads[0].id,), self.heads[0].digest, shown_as)]
        winners = [head for head in self.heads if head.state in (state, pb.KEPT) or self._edits_invalidated(head)]
        forks = self._forks(winners)
        groups = self._merge(sorted(winners, key=lambda head: forks[head.id].order), depth=0)
        losers = [head.id for head in self.heads if head not in winners]
        return [
            Part(
                self.first.home,
                self.first.path,
                tuple(sorted(heads if number else heads + losers)),
                digest,
                shown_as,
                forks[heads[0]].change[-6:].lower() if number else "",
            )
            for number, (heads, digest) in enumerate(groups)
        ]

    def author_of(self, head: str) -> Version:
        """The version in which someone first wrote a head's text. Consolidating and undoing write none."""
        version = self.versions[head]
        for _ in self.versions:  # Bounded, since the versions of a malformed change may replace each other.
            if not (version.homes and (replaced := self.replaced_by(version))):
                break
            version = strongest(replaced)
        return next(earliest for earliest in self.versions.values() if earliest.digest == version.digest)

    def replaced_by(self, version: Version) -> list[Version]:
        return [self.versions[parent] for parent in version.replaces if parent in self.versions]

    def _winning_state(self) -> pb.State.ValueType:
        """A forget or a removal beats a consolidation, but not an edit from before it that their authors never saw."""
        state = strongest(self.heads).state
        if state not in _HIDING or len(self.heads) == 1:
            return state
        seen = self._lineage(head.id for head in self.heads if head.state in _HIDING)
        edited = {head.state for head in self.heads if any(map(self._is_edit, self._lineage([head.id]) - seen))}
        if pb.KEPT in edited:
            return pb.KEPT
        if state == pb.REMOVED and (edited or any(map(self._edits_invalidated, self.heads))):
            return pb.ABSORBED
        return state

    def _is_edit(self, version_id: str) -> bool:
        """A consolidation's rewrite that does not count is none."""
        return self.versions[version_id].state == pb.LIVE and _reverse_id(version_id) not in self.versions

    def _edits_invalidated(self, head: Version) -> bool:
        """An edit of a file in superseded/ is an edit too: its text outlasts a concurrent revival or removal."""
        return head.state in _INVALIDATED and all(old.state in _INVALIDATED for old in self.replaced_by(head))

    def _reverse(self, version: Version) -> Version | None:
        if not (replaced := self.replaced_by(version)):
            return None
        previous = strongest(replaced)
        return structs.replace(
            version,
            id=_reverse_id(version.id),
            replaces=(version.id,),
            state=pb.KEPT if previous.state in LIVE_STATES else previous.state,
            digest=previous.digest,
            apart=not version.apart,
        )

    def _latest(self, ids: Iterable[str]) -> list[Version]:
        versions = [self.versions[version_id] for version_id in ids]
        replaced = {parent for version in versions for parent in version.replaces}
        return sorted((v for v in versions if v.id not in replaced), key=lambda version: version.order)

    def _lineage(self, ids: Iterable[str]) -> set[str]:
        found: set[str] = set()
        pending = list(ids)
        while pending:
            if (version_id := pending.pop()) not in found and version_id in self.versions:
                found.add(version_id)
                pending += self.versions[version_id].replaces
        return found

    def _forks(self, heads: list[Version]) -> dict[str, Version]:
        """Where each head's own branch began. Names go by this, so that editing a side never renames it."""
        if len(heads) == 1:
            return {heads[0].id: heads[0]}
        forks = {}
        for head in heads:
            own = self._lineage([head.id]) - self._lineage(other.id for other in heads if other is not head)
            forks[head.id] = next(version for version in self.versions.values() if version.id in own)
        return forks

    def _merge(self, heads: list[Version], depth: int) -> list[tuple[list[str], str]]:
        """Gathers heads into as few texts as merge cleanly, each as (head ids, digest)."""
        groups: list[tuple[list[str], str]] = []
        for head in heads:
            for number, (ids, digest) in enumerate(groups):
                if (merged := self._combine(ids, digest, head, depth)) is not None:
                    groups[number] = ([*ids, head.id], merged)
                    break
            else:
                groups.append(([head.id], head.digest))
        return groups

    def _combine(self, ids: list[str], digest: str, head: Version, depth: int) -> str | None:
        if digest == head.digest:
            return digest
        first, second = self._blobs[digest], self._blobs[head.digest]
        if notes.same(head.path, first, second):
            return digest
        base = self._base(self._lineage(ids) & self._lineage([head.id]), depth)
        merged: bytes | None = None
        if names.is_journal(head.path):
            merged = journal.merge(base or b"", first, second)
        elif base is not None:
            merged = notes.merge(head.path, base, first, second)
        elif joins.joinable(head.path):
            merged = joins.join(head.path, [first, second])
        return None if merged is None else self._blobs.add(merged)

    def _base(self, common: set[str], depth: int) -> bytes | None:
        """The text that both sides started from. A document written anew after a removal starts from none."""
        latest = [version for version in self._latest(common) if version.state != pb.REMOVED]
        groups = self._merge(latest, depth + 1) if depth < _MAX_BASE_DEPTH else []
        return self._blobs[groups[0][1]] if len(groups) == 1 else None


def _reverse_id(version_id: str) -> str:
    return names.digest(f"reverse {version_id}".encode())


def by_document(versions: Iterable[Version], held: Collection[str], blobs: Blobs) -> dict[tuple[str, str], Document]:
    groups = defaultdict(list)
    for version in versions:
        groups[version.home, version.path].append(version)
    return {key: Document(group, held, blobs) for key, group in groups.items()}


def strongest(versions: Iterable[Version]) -> Version:
    return min(versions, key=lambda version: _PRECEDENCE.index(version.state))
