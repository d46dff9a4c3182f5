"""Starts a home's daemon, and waits for it to come or go."""

import importlib.util
import os
import socket
import subprocess
import sys
import time

from memfold_client.errors import MemfoldError
from memfold_client.home import Home

# A first start may have years of changes to read.
_START_SECONDS = 600
_STOP_SECONDS = 120
_POLL_SECONDS = 0.02


def command(home: Home) -> list[str]:
    if not importlib.util.find_spec("watchfiles"):
        raise MemfoldError("This is a client-only install, without a daemon. Use --remote, or install all of memfold.")
    places = {"config": home.config, "state": home.state, "stores": home.stores, "socket": home.socket}
    # -P keeps the working directory, which may hold anything, off the import path.
    return [sys.executable, "-P", "-m", "memfold_daemon", *(f"--{key}={path}" for key, path in places.items())]


def is_listening(home: Home) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(os.fsencode(home.socket)) == 0


def is_alive(home: Home) -> bool:
    """Whether a daemon holds the home's lock. It does so before it listens, and after."""
    from filelock import FileLock, Timeout

    try:
        if home.lock.exists():
            with FileLock(home.lock, timeout=0):
                pass
    except Timeout:
        return True
    return False


def start(home: Home) -> None:
    """Returns once a daemon listens. Any number of processes may call this at once."""
    if is_listening(home):
        return
    from filelock import FileLock

    command(home)
    try:
        home.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(home.state / "start.lock", timeout=_START_SECONDS):
            _start(home)
    except OSError as error:
        raise MemfoldError(f"Cannot start the daemon: {error}") from None


def _start(home: Home) -> None:
    deadline = time.monotonic() + _START_SECONDS
    process, log_start = None, 0
    while not is_listening(home):
        if time.monotonic() > deadline:
            raise MemfoldError(f"The daemon did not start within {_START_SECONDS} s. See {home.log}.")
        if (process is None or process.poll() is not None) and not is_alive(home):
            if process is not None:
                said = home.log.read_bytes()[log_start:].decode(errors="replace").strip()[-2000:]
                code = "INVALID_ARGUMENT" if process.returncode == 2 else "UNAVAILABLE"
                raise MemfoldError(f"The daemon cannot start. {said}", code)
            with open(home.log, "ab") as log:
                log_start = log.tell()
                process = subprocess.Popen(
                    command(home), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/", start_new_session=True
                )
        time.sleep(_POLL_SECONDS)


def wait_until_gone(home: Home, pid: int) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    while is_alive(home):
        if time.monotonic() > deadline:
            raise MemfoldError(f"The daemon (process {pid}) is still running after {_STOP_SECONDS} s.")
        time.sleep(_POLL_SECONDS)
