"""Keeps the shelves of the stores that have been searched current, and answers from them."""

import threading
import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from memfold_daemon.index import ranking
from memfold_daemon.index.embedders import Matrix, unit
from memfold_daemon.index.shelf import Shelf
from memfold_daemon.index.vectors import Rows, Vectors
from memfold_daemon.settings import EmbedderSettings
from memfold_proto import api_pb2 as api
from memfold_sync import names
from memfold_sync.batches import Progress, batched
from memfold_sync.fold.files import File
from memfold_sync.replica import Replica

# A recall waits for vectors this long after a shelf last grew. Past that, the rest is found by keyword for now.
_PATIENCE_SECONDS = 60.0


class Index:
    def __init__(self, replica: Replica, settings: EmbedderSettings, folder: Path) -> None:
        self._replica, self._view, self._folder = replica, replica.view, folder
        self.vectors = Vectors(settings, folder)
        # Taken before the database's lock.
        self._lock = threading.RLock()
        self._shelves: dict[str, Shelf] = {}
        # By store. Guarded by the database's lock, since the fold adds to it.
        self._stale: dict[str, set[str]] = {}
        self._patience_ends = 0.0
        with replica.db.lock:
            self._view.listeners.append(self._on_folded)

    def close(self, save: bool) -> None:
        with self._replica.db.lock:
            self._view.listeners.remove(self._on_folded)
        self.vectors.close(save)

    def _on_folded(self, store: str, slots: Collection[str]) -> None:
        if store in self._stale:
            self._stale[store].update(slots)

    def refresh(self, also: Iterable[str] = ()) -> Rows:
        """Brings every shelf up to date. Their vectors follow; returns the rows to `wait` for."""
        with self._lock:
            for store in [store for store in self._shelves if not self._view.shows(store)]:
                self._retire(store)
            return _vector_rows([self._shelf(store) for store in {*self._shelves, *also}])

    def _retire(self, store: str) -> None:
        with self._replica.db.lock:
            retired, survivor = self._shelves.pop(store), self._view.stores.holder(store)
            del self._stale[store]
            if survivor in self._shelves:
                self._stale[survivor].update(self._shelves[survivor].absorb(retired))

    def wait(self, rows: Rows, progress: Progress) -> None:
        while not self.vectors.wait(rows, 0.2):
            progress("Embedding", len(rows) - self.vectors.count_missing(rows), len(rows))

    def _shelf(self, store: str) -> Shelf:
        with self._replica.db.lock:
            for source in self._shelves.keys() & self._view.stores.held(store)[1:]:
                self._retire(source)
            if store not in self._shelves or self._shelves[store].is_cluttered:
                self._shelves[store] = Shelf(store, self._view, self.vectors)
                self._stale[store] = self._view.slots_shown(store)
            slots, self._stale[store] = self._stale[store], set()
        shelf = self._shelves[store]
        try:
            for batch in batched(sorted(slots), 1000):
                shelf.update(batch)
                self._patience_ends = time.monotonic() + _PATIENCE_SECONDS
        except BaseException:
            del self._shelves[store]
            raise
        return shelf

    def recall(self, stores: Sequence[str], query: str, limit: int, invalidated: bool) -> list[api.Hit]:
        with self._lock:
            rows = _vector_rows([self._shelf(store) for store in stores])
        self.vectors.hurry()
        self.vectors.wait(rows, max(1.0, self._patience_ends - time.monotonic()))
        vector = self.vectors.query(query) if len(rows) else None
        with self._lock:
            shelves = [self._shelf(store) for store in stores]
            similarities = None if vector is None else self.vectors.similarities(vector, _vector_rows(shelves))
            best: dict[tuple[str, int], api.Hit] = {}
            for shelf, row, score in ranking.rank(shelves, query, similarities, invalidated):
                file = shelf.by_row[row]
                # A document counts once, with its best passage. Each entry of a journal counts by itself.
                if (key := (shelf.store, row if names.is_journal(file.path) else file.rows.start)) not in best:
                    best[key] = self._hit(shelf, row, score)
                if len(best) == limit:
                    break
        return list(best.values())

    def _hit(self, shelf: Shelf, row: int, score: float) -> api.Hit:
        file = shelf.by_row[row]
        return api.Hit(
            id=file.id,
            text=shelf.texts[row],
            store=shelf.store,
            label=self._view.stores.label(shelf.store),
            score=round(score, 4),
            path=file.path,
            live=not file.path.lower().startswith(names.SUPERSEDED),
        )

    def fact_vectors(self, store: str, files: Sequence[File], progress: Progress) -> Matrix | None:
        """One for each file: the mean of its passages'. None without an embedder."""
        with self._lock:
            shelf = self._shelf(store)
            vector_rows = shelf.vector_rows()
            # A file that has changed since the caller read it gets no vector.
            spans = [s.rows if (s := shelf.by_path.get(f.path)) and s.digest == f.digest else range(0) for f in files]
        rows = vector_rows[[row for span in spans for row in span]]
        self.wait(rows, progress)
        if (vectors := self.vectors.take(rows)) is None:
            return None
        counts = np.array([len(span) for span in spans])
        if (counts == 1).all():
            return vectors
        sums = np.zeros((len(files), vectors.shape[1]), np.float32)
        sums[counts > 0] = np.add.reduceat(vectors, (np.cumsum(counts) - counts)[counts > 0])
        return unit(sums)


def _vector_rows(shelves: Sequence[Shelf]) -> Rows:
    return np.concatenate([np.zeros(0, np.int32), *(shelf.vector_rows() for shelf in shelves)])
