"""systemd's notify protocol, as in sd_notify(3): ready, still alive, stopping."""

import contextlib
import os
import socket
import time


class Notifier:
    def __init__(self) -> None:
        # Taken out of the environment, so that git and other children cannot speak for the daemon.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        watchdog = os.environ.pop("WATCHDOG_USEC", "")
        # A third of the time allowed, so that one late message is no restart.
        self._interval = int(watchdog) / 3e6 if watchdog.isdigit() else None
        self._last = 0.0

    def send(self, state: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(OSError):
                sender.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)

    def is_due(self) -> bool:
        return self._interval is not None and time.monotonic() - self._last >= self._interval

    def alive(self) -> None:
        self._last = time.monotonic()
        self.send("WATCHDOG=1")
