"""One daemon's life: take the lock, open the machine, serve until told to stop, close in order."""

import logging
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import quote

import grpc
from filelock import FileLock, Timeout
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from memfold_daemon.heap import Heap
from memfold_daemon.keeper import Keeper
from memfold_daemon.machine import Machine
from memfold_daemon.notify import Notifier
from memfold_daemon.remote.gate import Gate
from memfold_daemon.servicer import Servicer
from memfold_daemon.settings import Places
from memfold_proto import api_pb2, api_pb2_grpc
from memfold_sync.errors import MemfoldError

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 4 << 20
_WORKERS = 48
_GRACE_SECONDS = 5
_SERVICE = api_pb2.DESCRIPTOR.services_by_name["Memfold"].full_name


def serve(places: Places) -> None:
    stop, notifier, heap = threading.Event(), Notifier(), Heap()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stop.set())
    places.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    places.state.chmod(0o700)
    with ExitStack() as stack:
        # Before binding: a second gRPC server would silently take over a live socket.
        lock = places.state / "daemon.lock"
        try:
            stack.enter_context(FileLock(lock, timeout=0.1))
        except Timeout:
            raise MemfoldError(f"A daemon is already running for {places.state}.") from None
        held = stack.enter_context(open(lock))

        machine = Machine(places)
        stack.callback(machine.close)
        servicer = Servicer(machine, stop.set)
        # Two pools, so that remote callers can never keep the owner from revoking them.
        local, remote = (stack.enter_context(ThreadPoolExecutor(_WORKERS)) for _ in range(2))
        machine.listener.make_server = lambda authority: _server(servicer, remote, Gate(authority))
        stack.callback(machine.listener.close)
        machine.follow_settings()
        machine.carrier.go()
        keeper = Keeper(machine)
        keeper.start()
        stack.callback(keeper.stop)

        server = _server(servicer, local, Gate(None))
        # The socket's folder is the owner's alone, which covers the moment before the chmod.
        server.add_insecure_port(f"unix:{quote(os.fsencode(places.socket))}")
        places.socket.chmod(0o600)
        server.start()
        stack.callback(lambda: server.stop(_GRACE_SECONDS).wait())
        log.info("Serving as %s on %s", machine.replica.log.machine, places.socket)
        notifier.send("READY=1")

        while not stop.wait(0.5):
            if os.fstat(held.fileno()).st_nlink == 0:
                # Another daemon can start now, so this one must not touch the socket or the stores again.
                log.error("The local state was deleted. Stopping.")
                os._exit(1)
            # Alive means able to take a write, and with the background work still going.
            if notifier.is_due() and keeper.is_alive() and machine.replica.db.lock.acquire(timeout=1):
                machine.replica.db.lock.release()
                notifier.alive()
            heap.trim(machine.replica.db)
        notifier.send("STOPPING=1")
    log.info("Stopped")


def _server(servicer: Servicer, pool: ThreadPoolExecutor, gate: Gate) -> grpc.Server:
    # With reuseport, a second server would silently share the TCP port.
    options = [("grpc.max_receive_message_length", MAX_REQUEST_BYTES), ("grpc.so_reuseport", 0)]
    server = grpc.server(pool, interceptors=[gate], options=options)
    api_pb2_grpc.add_MemfoldServicer_to_server(servicer, server)
    checker = health.HealthServicer(experimental_non_blocking=False)
    checker.set(_SERVICE, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    reflection.enable_server_reflection([_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    return server
