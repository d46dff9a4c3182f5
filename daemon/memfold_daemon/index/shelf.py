"""One store's passages in memory: a row for each, with its keywords and the place of its vector."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memfold_daemon.index import passages
from memfold_daemon.index.terms import terms
from memfold_daemon.index.vectors import Rows, Vectors
from memfold_sync import names
from memfold_sync.fold.files import File
from memfold_sync.view import View

GONE, LIVE, INVALIDATED = 0, 1, 2

# A posting is a row's number, with the count of the term in its low bits.
_COUNT_BITS = 4
_MAX_COUNT = (1 << _COUNT_BITS) - 1


class Shelved(NamedTuple):
    id: str
    path: str
    digest: str
    rows: range


class Shelf:
    """Rows are only ever added. A file that changes gets new ones, and its old ones are marked as gone."""

    def __init__(self, store: str, view: View, vectors: Vectors) -> None:
        self.store, self._view, self._vectors = store, view, vectors
        self.by_path: dict[str, Shelved] = {}
        self.by_row: list[Shelved] = []
        self._paths: dict[str, tuple[str, ...]] = {}
        self._states = bytearray()
        self._lengths = array("f")
        self._vector_rows = array("i")
        self._postings: dict[str, array[int]] = defaultdict(lambda: array("I"))
        self._gone = 0

    @property
    def is_cluttered(self) -> bool:
        return self._gone > max(5000, len(self.by_row) // 2)

    def states(self) -> NDArray[np.uint8]:
        return np.array(self._states, np.uint8)

    def lengths(self) -> NDArray[np.float32]:
        return np.array(self._lengths, np.float32)

    def vector_rows(self) -> Rows:
        return np.array(self._vector_rows, np.int32)

    def postings(self, term: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The rows that have a term, and how often each has it."""
        packed = np.array(self._postings.get(term, ()), np.int64)
        return packed >> _COUNT_BITS, packed & _MAX_COUNT

    def update(self, slots: Collection[str]) -> None:
        files = {file.path: file for file in self._view.files(self.store, slots) if passages.is_searched(file.path)}
        for path in (path for slot in slots for path in self._paths.pop(slot, ())):
            old, new = self.by_path[path], files.get(path)
            if not new or (new.id, new.digest) != (old.id, old.digest):
                self._states[old.rows.start : old.rows.stop] = bytes(len(old.rows))
                self._gone += len(self.by_path.pop(path).rows)
        for path in files:
            slot = names.slot(path)
            self._paths[slot] = (*self._paths.get(slot, ()), path)
        fresh = [file for file in files.values() if file.path not in self.by_path]
        contents = self._view.contents([file.digest for file in fresh])
        meanings = [
            meaning for file, content in zip(fresh, contents, strict=True) for meaning in self._add(file, content)
        ]
        self._vector_rows.extend(self._vectors.reserve(meanings))

    def _add(self, file: File, content: bytes) -> list[str]:
        found = passages.split(file.path, content)
        first = len(self.by_row)
        shelved = self.by_path[file.path] = Shelved(file.id, file.path, file.digest, range(first, first + len(found)))
        for row, passage in enumerate(found, first):
            words = terms(f"{passage.tags} {passage.meaning}")
            for term, count in Counter(words).items():
                self._postings[term].append(row << _COUNT_BITS | min(count, _MAX_COUNT))
            self._lengths.append(len(words))
            self._states.append(LIVE if file.live else INVALIDATED)
            self.by_row.append(shelved)
        return [passage.meaning for passage in found]
