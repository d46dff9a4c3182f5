"""Every passage's vector, by its content, so that a merge, an undo or a restart embeds nothing again.

A text gets its row at once and its vector later, from a thread that embeds in batches and another that saves them.
"""

import contextlib
import hashlib
import itertools
import logging
import threading
from array import array
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from memfold_daemon import models
from memfold_daemon.index import embedders, products, vector_table
from memfold_daemon.index.embedders import Embedder, Matrix
from memfold_daemon.index.mapped import MappedMatrix
from memfold_daemon.models import ModelUnavailable
from memfold_daemon.settings import EmbedderSettings
from memfold_sync import names

log = logging.getLogger(__name__)

Rows = NDArray[np.int32]

_BATCH = 2048
_FEW_CHARACTERS = 50_000
_RETRY_SECONDS = 30.0
_SAVE_SECONDS = 120.0


class Vectors:
    def __init__(self, settings: EmbedderSettings, folder: Path) -> None:
        self.settings, self._folder = settings, folder
        self.enabled = settings.model != models.NONE
        # Why there is no embedder just now.
        self.failure = ""
        self.embedded = 0
        self._embedder: Embedder | None = None
        # Empty until the table has been read. Nothing is saved before that.
        self._table = ""
        self._hurried = threading.Event()
        self._changed = threading.Condition()
        self._closed, self._saves = False, True
        self._rows: dict[int, int] = {}
        self._matrix: MappedMatrix | None = None
        # By row: where its vector is in the matrix, or 0 until it has one.
        self._places = array("i")
        # By key, oldest first.
        self._waiting: dict[int, str] = {}
        self._unsaved: list[int] = []
        self._saved = 0
        self._saver = threading.Thread(target=self._save_continually, name="index saver")
        if self.enabled:
            # A daemon thread, because a download cannot be interrupted.
            threading.Thread(target=self._embed_continually, name="embedder", daemon=True).start()
            self._saver.start()

    def close(self, save: bool) -> None:
        with self._changed:
            self._closed, self._saves = True, save
            self._changed.notify_all()
        if self.enabled:
            self._saver.join()

    def reserve(self, texts: list[str]) -> list[int]:
        """The rows that these texts' vectors have, or will have."""
        if not self.enabled:
            return [0] * len(texts)
        keys = [int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) for text in texts]
        with self._changed:
            rows = list(map(self._row, keys))
            new = {key: text for key, text, row in zip(keys, texts, rows, strict=True) if not self._places[row]}
            if new:
                self._waiting |= new
                self._changed.notify_all()
            return rows

    def count_missing(self, rows: Rows) -> int:
        with self._changed:
            if not self.enabled or (self._embedder and not self._waiting):
                return 0
            return len(rows) - int(np.count_nonzero(self._locate(rows)[1]))

    def hurry(self) -> None:
        """LanceDB takes seconds to start. A local model embeds a small store again in less."""
        with self._changed:
            if not (self._table or self.settings.base_url) and sum(map(len, self._waiting.values())) < _FEW_CHARACTERS:
                self._hurried.set()

    def wait(self, rows: Rows, seconds: float) -> bool:
        """Whether there is nothing more to wait for: the rows are filled, or cannot be now."""
        with self._changed:
            return self._changed.wait_for(
                lambda: bool(self.failure or self._closed) or not self.count_missing(rows), seconds
            )

    def query(self, text: str) -> Matrix | None:
        if not self._embedder or self.failure:
            return None
        try:
            return self._checked(self._embedder.embed([self.settings.query_prefix + text]))[0]  # type: ignore[no-any-return]
        except ModelUnavailable as error:
            self._fail(error)
            return None

    def similarities(self, query: Matrix, rows: Rows) -> Callable[[], Matrix]:
        """Starts on them, and returns the way to get them. A row that is not filled yet scores 0."""
        matrix, places = self._locate(rows)
        return products.start(matrix, places, query) if matrix.size else lambda: np.zeros(len(rows), np.float32)

    def take(self, rows: Rows) -> Matrix | None:
        """None unless all of these rows are filled."""
        if not self.enabled or not len(rows) or self.count_missing(rows):
            return None
        matrix, places = self._locate(rows)
        return matrix[places]

    def _locate(self, rows: Rows) -> tuple[Matrix, Rows]:
        with self._changed:
            matrix = self._matrix.rows if self._matrix else np.zeros((0, 0), np.float32)
            return matrix, np.frombuffer(self._places, np.int32).take(rows)

    def _row(self, key: int) -> int:
        row = self._rows.setdefault(key, len(self._rows))
        if row == len(self._places):
            self._places.append(0)
        return row

    def _fill(self, keys: list[int], vectors: Matrix) -> None:
        with self._changed:
            self._matrix = self._matrix or MappedMatrix(self._folder.parent, vectors.shape[1])
            for key, place in zip(keys, self._matrix.append(vectors), strict=True):
                self._places[self._row(key)] = place
                self._waiting.pop(key, None)
            self._changed.notify_all()

    def _checked(self, vectors: Matrix) -> Matrix:
        if (self._matrix and self._matrix.rows.shape[1] != vectors.shape[1]) or not np.isfinite(vectors).all():
            raise ModelUnavailable(f"{self.settings.model} gave vectors unlike its earlier ones; delete {self._folder}")
        return vectors

    def _fail(self, error: Exception) -> None:
        with self._changed:
            self.failure = str(error) or type(error).__name__
            self._changed.notify_all()

    # Embedding

    def _embed_continually(self) -> None:
        # The table and the model each take a while, so the table is read before it is known to be this model's.
        pool = ThreadPoolExecutor(1)
        reading = {
            name: pool.submit(vector_table.read, self._folder, name) for name in vector_table.names(self._folder)
        }
        pool.shutdown(wait=False)
        while not self._closed:
            try:
                self._embed_next(self._open(reading))
            except Exception as error:  # Whatever it is, recall goes on by keyword and `status` says why.
                self._fail(error)
            with self._changed:
                if self.failure:
                    self._changed.wait_for(lambda: self._closed, _RETRY_SECONDS)
                else:
                    self._changed.wait_for(lambda: self._closed or self._waiting or self.failure)

    def _embed_next(self, embedder: Embedder) -> None:
        with self._changed:
            # Newest first, so that a fresh write is not stuck behind a large import.
            batch = dict(itertools.islice(reversed(self._waiting.items()), _BATCH))
        if batch:
            vectors = self._checked(embedder.embed([self.settings.text_prefix + text for text in batch.values()]))
            with self._changed:
                self._fill(list(batch), vectors)
                self._unsaved += batch
                self.embedded += len(batch)
                self.failure = ""
        elif self.failure:
            self._checked(embedder.embed(["Is it back?"]))
            self.failure = ""

    def _open(self, reading: dict[str, Future[tuple[vector_table.Keys, Matrix]]]) -> Embedder:
        self._embedder = embedder = self._embedder or embedders.load(self.settings)
        if self._table:
            return embedder
        table = f"vectors-{names.digest(embedder.identity.encode())[:12]}"
        if table in reading:
            while wait([reading[table]], 0.01).not_done:
                if self._hurried.is_set():
                    self._hurried.clear()
                    self._embed_next(embedder)
            with contextlib.suppress(vector_table.TableFailed):
                self._take_saved(*reading[table].result())
        reading.clear()
        with self._changed:
            self._table = table
            self._changed.notify_all()
        return embedder

    def _take_saved(self, keys: vector_table.Keys, vectors: Matrix) -> None:
        # LanceDB has no checksums, but damaged bytes do not make a unit vector.
        with np.errstate(all="ignore"):
            sound = np.abs(np.einsum("ij,ij->i", vectors, vectors) - 1) < 1e-3
        self._saved = len(keys) if sound.all() else 0
        found = keys[sound].tolist()
        self._fill(found, vectors if self._saved else vectors[sound])
        self._unsaved = list(set(self._unsaved).difference(found))

    # Saving

    def _save_continually(self) -> None:
        closing = False
        while not closing:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or (self._table and self._unsaved and not self._waiting))
                closing = self._closed
            self._save()
            with self._changed:
                self._changed.wait_for(lambda: self._closed, _SAVE_SECONDS)

    def _save(self) -> None:
        with self._changed:
            keys, self._unsaved = self._unsaved, []
        # If appending fails, the table was damaged or deleted, and is written anew.
        for after in dict.fromkeys([self._saved, 0]) if keys and self._saves and self._table else ():
            with self._changed:
                keys = keys if after else [key for key, row in self._rows.items() if self._places[row]]
                vectors = np.take(*self._locate(np.array([self._rows[key] for key in keys], np.int32)), axis=0)
                if self._matrix:
                    self._matrix.release()
            try:
                vector_table.write(self._folder, self._table, np.array(keys, np.uint64), vectors, after)
                self._saved = after + len(keys)
                return
            except vector_table.TableFailed as error:
                log.warning("Cannot save the index: %s", error)
                self._saved = 0
