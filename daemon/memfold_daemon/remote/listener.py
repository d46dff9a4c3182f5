"""The TCP listener. It is off unless the settings name an address, and it speaks mutual TLS only."""

import re
import socket
import threading
from collections.abc import Callable

import grpc

from memfold_daemon.remote.authority import Authority
from memfold_daemon.settings import ADDRESS, SettingsFile
from memfold_proto import api_pb2 as api
from memfold_sync.errors import InvalidInput, Problem, Refused

_ANY_HOST = ("0.0.0.0", "[::]")


class Listener:
    def __init__(self, authority: Authority) -> None:
        self.authority = authority
        # Makes a server, without a port yet. Unset where nothing serves.
        self.make_server: Callable[[Authority], grpc.Server] | None = None
        self.address = ""
        self.problems: list[Problem] = []
        self._lock = threading.RLock()
        self._server: grpc.Server | None = None
        self._wanted = ""

    def _listen(self, wanted: str) -> None:
        with self._lock:
            if not self.make_server or (wanted == self._wanted and not self.problems):
                return
            if self._server:
                self._server.stop(0).wait()
            self._server, self._wanted, self.address, self.problems = None, wanted, "", []
            if not wanted:
                return
            server = self.make_server(self.authority)
            credentials = grpc.ssl_server_credentials([self.authority.server()], self.authority.root(), True)
            try:
                port = server.add_secure_port(wanted, credentials)
            except RuntimeError:
                message = f"Cannot listen on {wanted}: the port is in use, or the address is not this machine's."
                self.problems = [Problem("not_listening", message)]
                return
            server.start()
            self._server, self.address = server, f"{wanted.rpartition(':')[0]}:{port}"

    def close(self) -> None:
        self._listen("")
        self.make_server = None

    def change(self, settings: SettingsFile, address: str) -> None:
        """Saves an address only once it has proved to work, and with the port that it got."""
        if address and (not re.match(ADDRESS, address) or int(address.rpartition(":")[2]) > 65535):
            raise InvalidInput(f"{address!r} is not HOST:PORT. Try 0.0.0.0:7433 for every interface.")
        with self._lock:
            before = settings.current().remote.listen or ""
            self._listen(address)
            if problems := self.problems:
                self._listen(before)
                raise Refused(problems[0].message)
            self._wanted = self.address
            settings.update("remote", listen=self.address or None)

    def follow_settings(self, settings: SettingsFile) -> None:
        with self._lock:
            self._listen(settings.current().remote.listen or "")

    def grants(self) -> api.Grants:
        return api.Grants(names=self.authority.names(), address=self.address)

    def grant(self, name: str) -> api.Credential:
        credential = self.authority.grant(name)
        host, _, port = self.address.rpartition(":")
        credential.address = f"{socket.gethostname()}:{port}" if host in _ANY_HOST else self.address
        return credential
