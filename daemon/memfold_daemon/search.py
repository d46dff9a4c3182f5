"""The daemon's way to the index, which it opens on first use: a daemon that only syncs never pays for it."""

import shutil
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from memfold_daemon import models
from memfold_daemon.settings import SettingsFile
from memfold_proto import api_pb2 as api
from memfold_sync import names
from memfold_sync.batches import Progress
from memfold_sync.errors import InvalidInput, Problem
from memfold_sync.repair import Check
from memfold_sync.replica import Replica

if TYPE_CHECKING:
    from memfold_daemon.index.searching import Index

KEYWORD = "keyword"
DEFAULT_LIMIT, MAX_LIMIT = 10, 200
MAX_QUERY = 10_000


class Search:
    def __init__(self, replica: Replica, settings: SettingsFile, folder: Path) -> None:
        self._replica, self._settings, self._folder = replica, settings, folder
        self._lock = threading.RLock()
        self._index: Index | None = None

    def index(self) -> "Index":
        from memfold_daemon.index.searching import Index

        settings = self._settings.current().embedder
        with self._lock:
            if self._index and self._index.vectors.settings != settings:
                self.close()
            self._index = self._index or Index(self._replica, settings, self._folder)
            return self._index

    def close(self, save: bool = True) -> None:
        with self._lock:
            if self._index:
                self._index.close(save)
                self._index = None

    def wipe(self) -> None:
        with self._lock:
            self.close(save=False)
            shutil.rmtree(self._folder, ignore_errors=True)

    def refresh(self, progress: Progress | None = None) -> None:
        """Updates the index if it is open. With `progress`, it also waits for the vectors."""
        if index := self._index:
            rows = index.refresh()
            if progress:
                index.wait(rows, progress)

    def verify(self, progress: Progress) -> Check:
        """Opens the index anew, which drops whatever is damaged, and fills it for every store."""
        if not (self._index or self._folder.exists()):
            return Check("index", "ok", "There is none yet. The first search makes it.")
        self.close()
        index = self.index()
        rows = index.refresh(self._replica.view.shown_stores())
        index.wait(rows, progress)
        if index.vectors.failure:
            return Check("index", "failed", f"There is no embedding model: {index.vectors.failure}.")
        if index.vectors.embedded:
            return Check("index", "repaired", f"Embedded {index.vectors.embedded} passage(s) that it lacked.")
        return Check("index", "ok", f"{len(rows)} passage(s).")

    def recall(self, store: str, request: api.RecallRequest) -> api.RecallResponse:
        if len(request.query) > MAX_QUERY or request.limit > MAX_LIMIT:
            raise InvalidInput(f"A query has at most {MAX_QUERY:,} characters, and a limit is at most {MAX_LIMIT}.")
        stores = list(dict.fromkeys(filter(None, [store, "" if request.project_only else names.GLOBAL])))
        hits = []
        if stores and request.query.strip():
            limit = request.limit or DEFAULT_LIMIT
            hits = self.index().recall(stores, request.query, limit, request.include_invalidated)
        return api.RecallResponse(hits=hits, embedder=self.embedder())

    def embedder(self) -> str:
        model = self._settings.last().embedder.model
        return KEYWORD if model == models.NONE or self.problems() else model

    def problems(self) -> list[Problem]:
        vectors = self._index.vectors if self._index else None
        if not vectors or not vectors.failure or vectors.settings != self._settings.last().embedder:
            return []
        return [Problem("no_embedder", f"Recall works by keyword only, with no embedding model: {vectors.failure}.")]
