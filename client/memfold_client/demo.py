"""`memfold demo`: the main job, played with two real daemons in a temporary folder, and checked as it goes."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from memfold_client.errors import MemfoldError

_LAPTOP_FACTS = ["Deploy only from main.", "The staging server listens on port 8443."]
_DESK_FACTS = ["Install packages with pnpm, not npm."]
_OFFLINE_FACT = "Migrations live in db/migrations."


class _Machine:
    """A home, a checkout, and its own copy of the sync area."""

    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self.checkout, self.area = root / name / "shop", root / name / "Sync"
        self.checkout.mkdir(parents=True)
        # The user's git settings could sign commits or pin every checkout to one store.
        self._environment = {
            key: value for key, value in os.environ.items() if not key.startswith(("GIT_", "MEMFOLD_"))
        } | {"MEMFOLD_HOME": str(root / name / "memfold"), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    def run(self, *command: str) -> str:
        done = subprocess.run(command, cwd=self.checkout, env=self._environment, capture_output=True, text=True)
        if done.returncode:
            raise MemfoldError(f"`{shlex.join(command)}` failed: {done.stderr.strip()}")
        return done.stdout

    def quietly(self, *arguments: str) -> str:
        return self.run(sys.executable, "-P", "-m", "memfold_client", *arguments)

    def ask(self, *arguments: str) -> Any:
        return json.loads(self.quietly("--json", *arguments))

    def show(self, *arguments: str) -> None:
        click.echo(click.style(f"{self.name}$ ", fg="cyan") + shlex.join(["memfold", *arguments]))
        click.echo(self.quietly(*arguments), nl=False)

    def expect(self, stores: int, facts: list[str]) -> None:
        found = sum(store["name"] != "global" for store in self.ask("stores")["stores"])
        texts = sorted(fact["text"] for fact in self.ask("list")["facts"])
        if (found, texts) != (stores, sorted(facts)):
            raise MemfoldError(f"The demo went wrong: {self.name} shows {found} stores and these facts: {texts}")


def play(keep: bool) -> None:
    if not shutil.which("git"):
        raise MemfoldError("The demo needs git. Install it, and try again.")
    root = Path(tempfile.mkdtemp(prefix="memfold-demo-"))
    laptop, desk = _Machine(root, "laptop"), _Machine(root, "desk")
    try:
        _story(laptop, desk)
    finally:
        for machine in laptop, desk:
            machine.quietly("daemon", "stop")
        if keep:
            click.echo(f"The two machines are in {root}.")
        else:
            shutil.rmtree(root)


def _story(laptop: _Machine, desk: _Machine) -> None:
    _tell("1. A project with no remote is checked out on two machines. Each gets a store of its own.")
    laptop.run("git", "init", "--quiet")
    laptop.run(
        "git", "-c", "user.name=demo", "-c", "user.email=demo@example.org", "commit", "--allow-empty", "-m", "Start"
    )
    shutil.copytree(laptop.checkout, desk.checkout, dirs_exist_ok=True)
    for machine, facts in (laptop, _LAPTOP_FACTS), (desk, _DESK_FACTS):
        machine.quietly("init", "--sync-dir", str(machine.area))
        for fact in facts:
            machine.show("remember", fact)

    _tell("2. The stores sync. (Here a plain copy of the sync folder does Syncthing's job.)")
    _deliver(laptop, desk)
    laptop.show("stores")
    laptop.expect(2, _LAPTOP_FACTS)

    _tell("3. The desk goes offline. The laptop finds the duplicate, and merges it.")
    laptop.show("merge-scan")
    [proposal] = laptop.ask("merge-scan")["proposals"]
    laptop.show("merge", proposal["source_evidence"]["handle"], proposal["target_evidence"]["handle"])
    merge = next(entry["change"] for entry in laptop.ask("log")["entries"] if entry["kind"] == "merge")

    _tell("4. The desk knows nothing of that, and goes on writing to its old store.")
    desk.show("remember", _OFFLINE_FACT)

    _tell("5. The desk comes back, and both daemons restart. There is one store, with every fact.")
    _deliver(laptop, desk)
    for machine in laptop, desk:
        machine.quietly("daemon", "stop")
        machine.expect(1, [*_LAPTOP_FACTS, *_DESK_FACTS, _OFFLINE_FACT])
    desk.show("stores")
    desk.show("list")

    _tell("6. Undo gives each store back its own facts, on both machines.")
    desk.show("undo", merge)
    _deliver(laptop, desk)
    laptop.show("stores")
    laptop.expect(2, _LAPTOP_FACTS)
    desk.expect(2, [*_DESK_FACTS, _OFFLINE_FACT])
    _tell("Done. No fact was lost.")


def _deliver(a: _Machine, b: _Machine) -> None:
    for sender, receiver in (a, b), (b, a):
        sender.quietly("sync")
        for file in sender.area.glob("changes/*/*.mfc"):
            if not (copy := receiver.area / file.relative_to(sender.area)).exists():
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(file, copy)
        receiver.quietly("sync")


def _tell(text: str) -> None:
    click.secho(f"\n{text}", bold=True)
