"""Keeps the sync area and its transport as the settings say."""

import threading
from typing import TYPE_CHECKING

from memfold_daemon.settings import SettingsFile
from memfold_daemon.transports.git import GitArea, redacted
from memfold_sync.batches import Progress
from memfold_sync.errors import Problem
from memfold_sync.replica import Replica

if TYPE_CHECKING:
    from memfold_daemon.transports.syncthing import Nudge


class Carrier:
    def __init__(self, replica: Replica, settings: SettingsFile) -> None:
        self._replica, self._settings = replica, settings
        self._lock = threading.Lock()
        self._transport: GitArea | Nudge | None = None
        self._made_for: object = None
        # Until `go`, a transport works only when `sync` is called.
        self._is_going = False
        replica.on_published.append(self._wake)

    @property
    def git_url(self) -> str:
        return redacted(self._transport.url) if isinstance(self._transport, GitArea) else ""

    def go(self) -> None:
        with self._lock:
            self._is_going = True
            if self._transport:
                self._transport.background.start()

    def close(self) -> None:
        if self._transport:
            self._transport.close()
            self._transport = None

    def follow_settings(self) -> None:
        settings, area = self._settings.current(), self._settings.sync_dir()
        with self._lock:
            if self._made_for != (settings.sync, settings.syncthing):
                self.close()
                if area and settings.sync.git:
                    self._transport = GitArea(settings.sync.git, area, self._replica, settings.sync.git_poll_seconds)
                elif area and settings.syncthing:
                    from memfold_daemon.transports.syncthing import Nudge

                    self._transport = Nudge(settings.syncthing, area / "changes" / self._replica.log.machine)
                self._made_for = settings.sync, settings.syncthing
                if self._transport and self._is_going:
                    self._transport.background.start()
        self._replica.use_area(area)

    def sync(self, repair: bool, progress: Progress) -> tuple[int, int]:
        """Like `Replica.sync`, with a round trip to the git repository if that is the area.

        Returns the numbers of changes received and published.
        """
        self.follow_settings()
        before = self._replica.log.count_arrived()
        published = self._replica.sync(repair, progress)
        if isinstance(self._transport, GitArea):
            for _ in range(1 + repair):
                progress("Fetching and pushing", 0, 0)
                self._transport.background.run_now()
                published += self._replica.sync(repair, progress)
        return self._replica.log.count_arrived() - before, published

    def state(self) -> str:
        if not (area := self._replica.area):
            return "none"
        return "available" if area.is_available() and not (self.git_url and self.problems()) else "unavailable"

    def problems(self) -> list[Problem]:
        return self._transport.problems() if self._transport else []

    def _wake(self) -> None:
        if self._transport:
            self._transport.background.wake()
