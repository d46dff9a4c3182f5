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
        self.texts: list[str] = []
        self._paths: dict[str, tuple[str, ...]] = {}
        self._states = bytearray()
        self._lengths = array("f")
        self._vector_rows = array("i")
        self._postings: dict[str, array[int]] = defaultdict(lambda: array("I"))
        self._gone = 0

    @property
    def is_cluttered(self) -> bool:
        return self._gone > max(500, len(self.by_row) // 2)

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

    def absorb(self, other: "Shelf") -> Collection[str]:
        """Takes over a retired store's rows, so that its files need not be read again. Returns the slots to update."""
        first = len(self.by_row)
        self.by_row += other.by_row
        self.texts += other.texts
        self._lengths += other._lengths
        self._vector_rows += other._vector_rows
        self._states += other._states
        self._gone += other._gone
        for term, postings in other._postings.items():
            self._postings[term].extend([posting + (first << _COUNT_BITS) for posting in postings])
        for path, (file_id, _, digest, rows) in other.by_path.items():
            shelved = Shelved(file_id, path, digest, range(first + rows.start, first + rows.stop))
            self.by_row[shelved.rows.start : shelved.rows.stop] = [shelved] * len(rows)
            if path in self.by_path:
                self._drop(shelved)
            else:
                self._shelve(shelved)
        return other._paths.keys()

    def update(self, slots: Collection[str]) -> None:
        files = {file.path: file for file in self._view.files(self.store, slots) if passages.is_searched(file.path)}
        for old in [self.by_path.pop(path) for slot in slots for path in self._paths.pop(slot, ())]:
            new = files.get(old.path)
            if new and (new.id, new.digest) == (old.id, old.digest):
                self._shelve(old)
            else:
                self._drop(old)
        fresh = [file for file in files.values() if file.path not in self.by_path]
        contents = self._view.contents([file.digest for file in fresh])
        meanings = [
            meaning for file, content in zip(fresh, contents, strict=True) for meaning in self._add(file, content)
        ]
        self._vector_rows.extend(self._vectors.reserve(meanings))

    def _shelve(self, file: Shelved) -> None:
        slot = names.slot(file.path)
        self.by_path[file.path] = file
        self._paths[slot] = (*self._paths.get(slot, ()), file.path)

    def _drop(self, file: Shelved) -> None:
        self._states[file.rows.start : file.rows.stop] = bytes(len(file.rows))
        self._gone += len(file.rows)

    def _add(self, file: File, content: bytes) -> list[str]:
        found = passages.split(file.path, content)
        first = len(self.by_row)
        shelved = Shelved(file.id, file.path, file.digest, range(first, first + len(found)))
        self._shelve(shelved)
        for row, passage in enumerate(found, first):
            words = terms(f"{passage.tags} {passage.meaning}")
            for term, count in Counter(words).items():
                self._postings[term].append(row << _COUNT_BITS | min(count, _MAX_COUNT))
            self._lengths.append(len(words))
            self._states.append(LIVE if file.live else INVALIDATED)
            self.by_row.append(shelved)
            self.texts.append(passage.text)
        return [passage.meaning for passage in found]
