"""Tells Syncthing about each new file at once. Left to its own watcher, it waits up to ten seconds."""

import os
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

import msgspec

from memfold_daemon.settings import SyncthingSettings
from memfold_daemon.transports.background import Background
from memfold_sync.errors import MemfoldError, Problem

_TIMEOUT_SECONDS = 30


class _Folder(msgspec.Struct):
    id: str
    path: str


class Nudge:
    def __init__(self, settings: SyncthingSettings, written_to: Path) -> None:
        self._settings, self._written_to = settings, written_to
        self._query = ""
        self.background = Background(self._scan, every=None)
        # Plain HTTP and HTTPS only: the key must follow no redirect, and pass through no proxy.
        self._opener = urllib.request.OpenerDirector()
        for handler in urllib.request.HTTPHandler, urllib.request.HTTPSHandler:
            self._opener.add_handler(handler())

    def close(self) -> None:
        self.background.stop()

    def problems(self) -> list[Problem]:
        if not self.background.failure:
            return []
        message = (
            f"Cannot ask Syncthing at {self._settings.url} to scan: {self.background.failure}. It still syncs, later."
        )
        return [Problem("syncthing", message)]

    def _scan(self) -> None:
        query, self._query = self._query or self._find_folder(), ""
        self._call("POST", f"db/scan?{query}")
        self._query = query

    def _find_folder(self) -> str:
        try:
            folders = msgspec.json.decode(self._call("GET", "config/folders"), type=list[_Folder])
        except msgspec.DecodeError:
            raise MemfoldError("what answers there is not Syncthing") from None
        for folder in folders:
            root = Path(os.path.expanduser(folder.path)).resolve()
            if self._written_to.is_relative_to(root):
                return urlencode({"folder": folder.id, "sub": self._written_to.relative_to(root)})
        raise MemfoldError("none of its folders holds the sync area")

    def _call(self, method: str, path: str) -> bytes:
        url = f"{self._settings.url.rstrip('/')}/rest/{path}"
        request = urllib.request.Request(url, method=method, headers={"X-API-Key": self._settings.api_key})
        with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
            if response.status != 200:
                raise MemfoldError(f"it answered HTTP {response.status}; check syncthing.url and syncthing.api_key")
            return bytes(response.read())
