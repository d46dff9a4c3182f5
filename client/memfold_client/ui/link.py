"""The server's connection to a daemon that may stop and come back."""

import threading
from collections.abc import Callable

from memfold_client import launch
from memfold_client.client import Client
from memfold_client.errors import MemfoldError


class Link:
    def __init__(self, connect: Callable[[], Client]) -> None:
        self._connect = connect
        self._client = connect()
        self._lost = self._closed = False
        self._lock = threading.Lock()

    def client(self) -> Client:
        with self._lock:
            if self._closed:
                raise MemfoldError("`memfold ui` is stopping. Run it again to go on.", "CANCELLED")
            # After a long outage an old channel waits up to two minutes between tries, so it is replaced.
            # But connecting starts a daemon, and an open page must not revive one that its user has stopped.
            if self._lost and launch.is_listening(self._client.home):
                self._client, self._lost = self._connect(), False
            return self._client

    def note_loss(self) -> None:
        self._lost = True

    def close(self) -> None:
        """Cancels the calls under way."""
        self._closed = True
        self._client.close()
