"""Where one machine's files are. The client works this out, and tells the daemon that it starts."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from memfold_client.errors import MemfoldError

# A Unix socket's path ends at 103 bytes on macOS, and at 107 on Linux.
_MAX_SOCKET_PATH = 100


class Home(NamedTuple):
    config: Path
    state: Path
    stores: Path

    @classmethod
    def find(cls, folder: str | os.PathLike[str] | None = None) -> "Home":
        """Under `folder`, or else under $MEMFOLD_HOME, or else in the platform's usual folders."""
        if given := folder or os.environ.get("MEMFOLD_HOME"):
            root = Path(given).expanduser().resolve()
            return cls(root / "config.toml", root / "state", root / "stores")
        from platformdirs import user_config_path, user_data_path

        data = user_data_path("memfold").resolve()
        return cls(user_config_path("memfold") / "config.toml", data / "state", data / "stores")

    @property
    def socket(self) -> Path:
        path = self.state / "daemon.sock"
        if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
            return path
        import hashlib

        # Not $TMPDIR, which differs between a terminal, cron and a service manager.
        folder = Path(f"/tmp/memfold-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise MemfoldError(f"{folder} is not a private folder of yours. Remove it, or use a shorter home.")
        return folder / f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:24]}.sock"

    @property
    def remotes(self) -> Path:
        return self.config.with_name("remotes")

    @property
    def lock(self) -> Path:
        return self.state / "daemon.lock"

    @property
    def log(self) -> Path:
        return self.state / "daemon.log"
