"""Which identities share a store, and each store's label and roots.

Merges and undos are replayed in order. Each merge that applies adds one edge to a forest, from a store to its
target, and each undo takes that edge away. So every identity has exactly one holder: the root of its tree.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from memfold_proto import changes_pb2 as pb
from memfold_sync import names


@dataclass(frozen=True)
class Event:
    """An operation that is not a version, with its place in the order."""

    order: tuple[int, str, int]
    machine: str
    operation: pb.Operation

    @property
    def change(self) -> str:
        return self.order[1]


@dataclass(frozen=True)
class Root:
    identity: str
    machine: str
    path: str
    remote: str
    root_commit: str
    checkout: str
    pinned: bool

    @property
    def place(self) -> tuple[str, str]:
        """The same for every record of one checkout, wherever it moved and whatever its remote became."""
        return self.machine, self.checkout or self.path

    @property
    def name(self) -> str:
        return posixpath.basename(self.remote or self.path)


@dataclass(frozen=True)
class Merge:
    change: str
    source: str
    target: str
    files: int
    # False for a void merge.
    applied: bool
    # Void because a concurrent merge had already sent the source elsewhere.
    contested: bool
    undone_by: tuple[str, ...] = ()


class Stores:
    def __init__(self, events: Iterable[Event]) -> None:
        self.merges: dict[str, Merge] = {}
        # The latest record of each checkout, by its place.
        self.checkouts: dict[tuple[str, str], Root] = {}
        self.known = {names.GLOBAL}
        self._edges: dict[str, Merge] = {}
        self._present = {names.GLOBAL}
        self._labels: dict[str, str] = {}
        self._roots: dict[str, dict[tuple[str, str], Root]] = defaultdict(dict)
        for event in sorted(events, key=lambda event: event.order):
            self._apply(event)
        self._sources: dict[str, list[str]] = defaultdict(list)
        for source, merge in self._edges.items():
            self._sources[merge.target].append(source)

    def holder(self, identity: str) -> str:
        """The store that shows this identity's documents."""
        while identity in self._edges:
            identity = self._edges[identity].target
        return identity

    def held(self, store: str) -> list[str]:
        """The store's own identity, then those merged into it. Where they compete, the earlier wins."""
        held = [store]
        for identity in held:
            held += self._sources.get(identity, ())
        return held

    def is_retired(self, identity: str) -> bool:
        return identity in self._edges

    def is_present(self, store: str) -> bool:
        """Whether the store shows even while it has no document."""
        return not self.is_retired(store) and not self._present.isdisjoint(self.held(store))

    def own_label(self, identity: str) -> str:
        return self._labels.get(identity, "")

    def label(self, *stores: str) -> str:
        """The first label that someone gave, or else the first checkout's name."""
        held = [identity for store in stores for identity in self.held(store)]
        given = (self.own_label(identity) for identity in held)
        found = (root.name for identity in held for root in self.own_roots(identity))
        return next(filter(None, given), "") or next(found, names.GLOBAL if names.GLOBAL in held else "")

    def own_roots(self, identity: str) -> list[Root]:
        return list(self._roots.get(identity, {}).values())

    def roots(self, store: str) -> list[Root]:
        """One for each checkout, as it was last recorded in this store."""
        roots: dict[tuple[str, str], Root] = {}
        for identity in self.held(store):
            for root in self.own_roots(identity):
                if root.place not in roots or self.checkouts[root.place] == root:
                    roots[root.place] = root
        return list(roots.values())

    def contests(self) -> list[Merge]:
        """Void merges that still leave the user something to decide."""
        return [
            merge
            for merge in self.merges.values()
            if merge.contested
            and not merge.undone_by
            and self.holder(merge.source) not in (merge.source, self.holder(merge.target))
        ]

    def were_parted(self, a: str, b: str) -> bool:
        """Whether someone undid a merge between these two stores."""
        return any(
            merge.undone_by and {self.holder(merge.source), self.holder(merge.target)} == {a, b}
            for merge in self.merges.values()
        )

    def ever_joined(self, identity: str) -> list[str]:
        """The identities that some chain of merges links to this one, void and undone merges included."""
        found = [identity]
        for member in found:
            for merge in self.merges.values():
                if member in (merge.source, merge.target):
                    found += {merge.source, merge.target}.difference(found)
        return found

    def merge_history(self, *stores: str) -> set[str]:
        """The changes that made these stores hold what they hold."""
        held = {identity for store in stores for identity in self.held(self.holder(store))}
        merges = (merge for merge in self.merges.values() if held & {merge.source, merge.target})
        return {change for merge in merges for change in (merge.change, *merge.undone_by)}

    def _apply(self, event: Event) -> None:
        operation = event.operation
        match operation.WhichOneof("operation"):
            case "presence":
                identity = operation.presence.identity
                self.known.add(identity)
                if operation.presence.present or identity == names.GLOBAL:
                    self._present.add(identity)
                else:
                    self._present.discard(identity)
            case "label":
                self._labels[operation.label.identity] = operation.label.label
            case "root":
                r = operation.root
                root = Root(r.identity, event.machine, r.path, r.remote, r.root_commit, r.checkout, r.pinned)
                self._roots[root.identity][root.place] = self.checkouts[root.place] = root
            case "merge":
                self._merge(event.change, operation.merge)
            case "undo" if merge := self.merges.get(operation.undo.change):
                self.merges[merge.change] = replace(merge, undone_by=(*merge.undone_by, event.change))
                self._edges = {key: edge for key, edge in self._edges.items() if edge.change != merge.change}

    def _merge(self, change: str, operation: pb.Merge) -> None:
        self.known |= {operation.source, operation.target}
        source = self.holder(operation.source)
        apart = source != self.holder(operation.target)
        # A source that is retired already stands for its holder only if the author meant that store too.
        meant = source == operation.source or source in operation.held
        merge = Merge(change, operation.source, operation.target, operation.files, apart and meant, apart and not meant)
        self.merges[change] = merge
        if merge.applied:
            self._edges[source] = merge
