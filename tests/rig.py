"""Machines for tests. A `Box` is a real machine without threads or a socket, so a test decides when it looks.
A `Daemon` is the real process, driven through the installed command."""

import contextlib
import inspect
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from memfold_client import launch
from memfold_client.client import Client, reference
from memfold_client.home import Home
from memfold_daemon.machine import Machine
from memfold_daemon.servicer import Servicer
from memfold_daemon.settings import Places
from memfold_proto import api_pb2 as api
from memfold_sync.batches import no_progress

MEMFOLD = str(Path(sys.executable).with_name("memfold"))
NO_MODELS = '[embedder]\nmodel = "none"\n[judge]\nmodel = "none"\n'


def git(directory, *arguments):
    command = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def checkout(path, remote=None, commit=True):
    path.mkdir(parents=True)
    git(path, "init", "--quiet")
    if commit:
        git(path, "commit", "--allow-empty", "-m", f"Start {path}")
    if remote:
        git(path, "remote", "add", "origin", remote)
    return path


def clone(source, path, remote=None):
    git(source, "clone", "--quiet", str(source), str(path))
    git(path, "remote", *(["set-url", "origin", remote] if remote else ["remove", "origin"]))
    return path


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def tree(root, derived=False):
    files = (path for path in sorted(root.rglob("*")) if path.is_file() and not path.is_symlink())
    return {str(p.relative_to(root)): p.read_bytes() for p in files if derived or p.name != "INDEX.md"}


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(FileNotFoundError):  # A daemon is moving the files that are being looked at.
            if result := condition():
                return result
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def area_files(machine):
    return sorted(path for path in machine.area.rglob("*.mfc"))


def copy_file(file, sender, receiver):
    put(receiver.area / file.relative_to(sender.area), file.read_bytes())


def deliver(sender, receiver):
    """What a sync tool does, in one direction."""
    sender.sync()
    for file in area_files(sender):
        if not (receiver.area / file.relative_to(sender.area)).exists():
            copy_file(file, sender, receiver)
    receiver.sync()


def converge(*machines):
    for _ in range(2):
        for other in machines[1:]:
            deliver(other, machines[0])
        for other in machines[1:]:
            deliver(machines[0], other)
    trees = [tree(machine.stores_dir, derived=True) for machine in machines]
    assert all(found == trees[0] for found in trees)


class Box:
    def __init__(self, root, area=True, clock=time.time):
        self.root, self.area, self.stores_dir, self.state = root, root / "area", root / "stores", root / "state"
        self.clock, self.skew = clock, 0.0
        self.machine = None
        self.start()
        if area:
            self.call("Init", api.InitRequest(sync_dir=str(self.area)))

    def start(self):
        places = Places(self.root / "config.toml", self.state, self.stores_dir, self.root / "socket")
        self.machine = Machine(places, lambda: self.clock() + self.skew)
        self.replica = self.machine.replica
        self.servicer = Servicer(self.machine, lambda: None)

    def stop(self):
        if self.machine:
            self.machine.close()
            self.machine = None

    def crash(self):
        self.replica.db.close()
        self.machine = None

    def restart(self):
        self.stop()
        self.start()

    def wipe_state(self):
        self.stop()
        shutil.rmtree(self.state)
        self.start()

    def call(self, name, request, progress=no_progress):
        method = getattr(Servicer, name).__wrapped__
        streams = "progress" in inspect.signature(method).parameters
        return method(self.servicer, request, *[progress] * streams)

    def sync(self, repair=False):
        return self.call("Sync", api.SyncRequest(repair=repair))

    def resolve(self, where):
        return self.call("Resolve", api.ResolveRequest(store=reference(where))).store

    def new_store(self, label, files=None):
        folder = self.root / "sources" / os.urandom(4).hex()
        for path, content in (files or {f"knowledge/{label}.md": f"About {label}.\n"}).items():
            put(folder / path, content)
        return self.call("Import", api.ImportRequest(path=str(folder), label=label)).store

    def import_path(self, path, store):
        return self.call("Import", api.ImportRequest(path=str(path), store=reference(store)))

    def remember(self, text, store, **fields):
        return self.call("Remember", api.RememberRequest(store=reference(store), text=text, **fields))

    def journal(self, text, store):
        return self.call("Journal", api.JournalRequest(store=reference(store), text=text))

    def forget(self, fact_id):
        return self.call("Forget", api.FactRequest(id=fact_id))

    def purge(self, fact_id):
        return self.call("Purge", api.PurgeRequest(id=fact_id, confirmed=True))

    def facts(self, store, invalidated=False):
        request = api.ListFactsRequest(store=reference(store), include_invalidated=invalidated)
        return list(self.call("ListFacts", request).facts)

    def texts(self, store, invalidated=False):
        return sorted(fact.text for fact in self.facts(store, invalidated))

    def fact(self, store, path):
        return next(fact for fact in self.facts(store, invalidated=True) if fact.path == path)

    def stores(self):
        found = self.call("ListStores", api.ListStoresRequest()).stores
        return {store.name: store for store in found if store.name != "global"}

    def label(self, store, label):
        return self.call("LabelStore", api.LabelStoreRequest(store=reference(store), label=label))

    def remove(self, store):
        return self.call("RemoveStore", api.RemoveStoreRequest(store=reference(store)))

    def heal(self):
        return self.call("Heal", api.HealRequest())

    def scan(self, *explain):
        return self.call("MergeScan", api.MergeScanRequest(explain=explain))

    def merge(self, source, target, **options):
        return self.call("Merge", api.MergeRequest(source=source, target=target, **options))

    def recall(self, query, store, **options):
        return list(self.call("Recall", api.RecallRequest(store=reference(store), query=query, **options)).hits)

    def consolidate(self, store, apply=False, **options):
        request = api.ConsolidateRequest(store=reference(store), apply=apply, **{"consent": True} | options)
        return self.call("Consolidate", request)

    def apply(self, plan, *clusters):
        return self.call("Consolidate", api.ConsolidateRequest(plan=plan.plan, apply=True, clusters=clusters))

    def without_models(self):
        self.configure(NO_MODELS)
        return self

    def undo(self, change):
        return self.call("Undo", api.UndoRequest(change=change))

    def log(self, kind=None):
        return [entry for entry in self.call("Log", api.LogRequest()).entries if kind in (None, entry.kind)]

    def problems(self):
        return [problem.kind for problem in self.machine.status().problems]

    def configure(self, text):
        with open(self.root / "config.toml", "a") as file:
            file.write("\n" + text)

    def file(self, store, path):
        return self.stores_dir / store / path

    def files(self, store):
        return {path: content.decode() for path, content in tree(self.stores_dir / store).items()}

    def edit(self, store, path, content):
        """A save by someone who has read the file: long after memfold last wrote it, then captured."""
        file = put(self.file(store, path), content)
        later = time.time() + 3600
        os.utime(file, (later, later))
        self.sync()


class Daemon:
    def __init__(self, root):
        root.mkdir(parents=True, exist_ok=True)
        self.root, self.area = root, root / "area"
        self.home = root / "home"
        self.stores_dir, self.state = self.home / "stores", self.home / "state"

    def environment(self, **more):
        return os.environ | {"MEMFOLD_HOME": str(self.home)} | more

    def run(self, *arguments, cwd=None, status=0, stdin="", **environment):
        done = subprocess.run(
            [MEMFOLD, *map(str, arguments)],
            cwd=cwd or self.root,
            env=self.environment(**environment),
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def client(self):
        return Client(self.home)

    def sync(self):
        with self.client() as client:
            return client.sync()

    def kill(self, number=signal.SIGKILL):
        with self.client() as client:
            os.kill(client.status().pid, number)
        eventually(lambda: not launch.is_alive(Home.find(self.home)))

    def stop(self):
        if launch.is_alive(Home.find(self.home)):
            with self.client() as client:
                client.stop()
