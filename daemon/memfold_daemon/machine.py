"""Everything that one daemon owns, opened and closed together."""

import hashlib
import os
import re
import socket
import time
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, TypeVar

from memfold_daemon import lookup, status
from memfold_daemon.claude.linking import ClaudeLinks
from memfold_daemon.engine import NO_MODEL, Engine
from memfold_daemon.identity import Identities
from memfold_daemon.remote.authority import Authority
from memfold_daemon.remote.listener import Listener
from memfold_daemon.search import Search
from memfold_daemon.settings import Places, SettingsFile
from memfold_daemon.transports.carrying import Carrier
from memfold_proto import api_pb2 as api
from memfold_sync.database import Database
from memfold_sync.errors import InvalidInput, NotFound, Problem
from memfold_sync.replica import Replica

if TYPE_CHECKING:
    from memfold_daemon.consolidation.runs import Runs

T = TypeVar("T")


class Machine:
    def __init__(self, places: Places, now: Callable[[], float] = time.time) -> None:
        self.places = places
        self.settings = SettingsFile(places)
        area = self.settings.sync_dir()
        places.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = Database(places.state / "memfold.db")
        if not database.meta("machine"):
            database.set_meta("machine", _machine_id(places))
        self.replica = Replica(database, places.stores, database.meta("machine"), now)
        self.identities = Identities(self.replica)
        self.claude = ClaudeLinks(self.replica, self.identities)
        # What goes wrong in the background, by the name of the work.
        self.failures: dict[str, Problem] = {}
        self.search = Search(self.replica, self.settings, places.state / "index")
        self.replica.on_purge.append(self.search.wipe)
        self.version = version("memfold")
        self.carrier = Carrier(self.replica, self.settings)
        self.listener = Listener(Authority(places.state / "remote"))
        self.replica.start(area)
        self.carrier.follow_settings()
        self.identities.boot_pass()

    def close(self) -> None:
        self.carrier.close()
        self.search.close()
        self.replica.close()

    def follow_settings(self) -> None:
        self.carrier.follow_settings()
        self.listener.follow_settings(self.settings)

    def engine(self) -> Engine | None:
        settings = self.settings.current().engine
        return Engine(settings) if settings else None

    @cached_property
    def runs(self) -> "Runs":
        """Imported on first use, like the index, since it brings NumPy with it."""
        from memfold_daemon.consolidation.runs import Runs
        from memfold_daemon.judging.embedded import EmbeddedJudge

        def judges() -> tuple[EmbeddedJudge, Engine | None]:
            return EmbeddedJudge(self.settings.current().judge.model, self.places.state / "models"), self.engine()

        return Runs(self.replica, self.search, judges)

    def store_to_read(self, reference: api.StoreRef) -> str:
        """Empty if a directory has no store yet."""
        if reference.WhichOneof("by") == "directory":
            return self.identities.find(reference.directory)
        if reference.WhichOneof("by") in ("remote", "pin"):
            return self.identities.find_elsewhere(reference.remote, reference.pin)
        return lookup.find_store(self.replica.view, reference.name)

    def read(self, reference: api.StoreRef, reader: Callable[[str], T]) -> T:
        """Reads without the lock, and again if a merge or an undo came between finding the store and reading it."""
        while True:
            before = self.replica.view.stores
            result = reader(self.store_to_read(reference))
            if self.replica.view.stores is before:
                return result

    def existing_store(self, reference: api.StoreRef) -> str:
        if store := self.store_to_read(reference):
            return store
        raise NotFound(f"{reference.directory or 'That project'} has no store yet. `memfold resolve` creates one.")

    def home_to_write(self, reference: api.StoreRef) -> str:
        """The identity that a write belongs to: for a checkout its own, even if that has been merged away."""
        if reference.WhichOneof("by") == "directory":
            return self.identities.provide(reference.directory)
        if reference.WhichOneof("by") in ("remote", "pin"):
            return self.identities.provide_elsewhere(reference.remote, reference.pin)
        return lookup.find_store(self.replica.view, reference.name)

    def problems(self) -> list[api.Problem]:
        found = [
            *self.failures.values(),
            *self.identities.problems,
            *self.claude.problems(),
            *status.problems(self.replica),
        ]
        try:
            found += [*self.carrier.problems(), *self.listener.problems, *self.search.problems()]
            self.settings.sync_dir()
        except InvalidInput as error:
            found.insert(0, Problem("settings", str(error), str(self.places.config)))
        return status.problem_messages(found)

    def status(self) -> api.StatusResponse:
        replica = self.replica
        engine = self.settings.last().engine
        return api.StatusResponse(
            pid=os.getpid(),
            machine=replica.log.machine,
            problems=self.problems(),
            version=self.version,
            config_file=str(self.places.config),
            stores_directory=str(self.places.stores),
            socket=str(self.places.socket),
            sync_dir=str(replica.area.root) if replica.area else "",
            sync_state=self.carrier.state(),
            sync_git=self.carrier.git_url,
            listening=self.listener.address,
            unpublished=replica.count_unpublished() if replica.area else 0,
            waiting=len(replica.log.waiting()),
            store_count=len(replica.view.shown_stores()),
            engine=engine.model if engine else NO_MODEL,
            embedder=self.search.embedder(),
            machines=status.machines(replica),
            revision=replica.log.revision(),
        )


def _machine_id(places: Places) -> str:
    """Derived, not random, so that checkouts without a remote find their stores after the state is wiped."""
    host = socket.gethostname().partition(".")[0].lower()
    evidence = [host.encode(), os.fsencode(places.state.resolve())]
    if os.path.exists("/etc/machine-id"):
        with open("/etc/machine-id", "rb") as file:
            evidence.append(file.read())
    name = "-".join(re.findall(r"[a-z0-9]+", host))[:24].strip("-") or "machine"
    return f"{name}-{hashlib.sha256(bytes(1).join(evidence)).hexdigest()[:6]}"
