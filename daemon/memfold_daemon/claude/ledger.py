"""Which config folders are linked, and whose memory each memory folder holds.

The ledger is in the local state. Each config folder also has a copy of its part, since after a wipe nothing else
would tell that the user agreed to the link, or that a folder holds the memory of a path's earlier project.
"""

import contextlib
import logging
from pathlib import Path

import msgspec

from memfold_sync import disk, names
from memfold_sync.database import Database

log = logging.getLogger(__name__)

_KEY = "claude"


class Holding(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is known of one memory folder. It outlasts the folder's link."""

    # The identity whose memory it holds, and the directory that this was worked out from.
    identity: str = ""
    root: str = ""
    # The inode of a root outside git.
    plain: int = 0
    # The roots of the projects that were found to share the folder.
    shared: tuple[str, ...] = ()
    # The identity that it was last taken from, and when.
    previous: str = ""
    since: float = 0


class Config(msgspec.Struct):
    linked: bool = False
    command: str = ""
    # As `Settings.lacking` was before the hook was added.
    lacked: int = 0
    # By the folder's real path.
    holdings: dict[str, Holding] = {}


class Ledger:
    def __init__(self, db: Database, machine: str) -> None:
        self._db, self._machine = db, machine
        # By the config folder's real path.
        self.configs = msgspec.json.decode(db.meta(_KEY) or "{}", type=dict[str, Config])
        self._saved = {path: msgspec.json.encode(config) for path, config in self.configs.items()}

    def linked(self) -> dict[str, Config]:
        return {path: config for path, config in list(self.configs.items()) if config.linked}

    def find(self, path: str) -> Config:
        """What is known of a config folder, be it only from its copy. Put it into `configs` to keep it."""
        if path in self.configs:
            return self.configs[path]
        with contextlib.suppress(OSError, ValueError):
            config = msgspec.json.decode(self._copy(path).read_bytes(), type=Config)
            if all(names.is_store(held.identity or names.GLOBAL) for held in config.holdings.values()):
                return config
        return Config()

    def holding(self, folder: str) -> Holding:
        return next((c.holdings[folder] for c in self.configs.values() if folder in c.holdings), Holding())

    def hold(self, config: str, folder: str, holding: Holding) -> None:
        for other in self.configs.values():
            if other is not self.configs[config]:
                other.holdings.pop(folder, None)
        self.configs[config].holdings[folder] = holding

    def save(self) -> None:
        encoded = {path: msgspec.json.encode(config) for path, config in self.configs.items()}
        if encoded == self._saved:
            return
        self._db.set_meta(_KEY, msgspec.json.encode(self.configs).decode())
        for path, content in encoded.items():
            try:
                if not self.configs[path].linked:
                    self._copy(path).unlink(missing_ok=True)
                elif content != self._saved.get(path):
                    disk.write_private(self._copy(path), content)
            except OSError as error:
                log.warning("Cannot update %s: %s", self._copy(path), error)
        self._saved = encoded

    def _copy(self, config: str) -> Path:
        """Named for the machine, because people sync or copy their config folders."""
        return Path(config, f"memfold-{self._machine}.json")
