"""Commands about this machine: set-up, the daemon, status and sync."""

import os
import sys

import click

from memfold_client import launch
from memfold_client.cli import output
from memfold_client.cli.base import Group, connect, printed_json
from memfold_client.client import Client
from memfold_client.home import Home
from memfold_proto import api_pb2 as api

commands = Group()

# Problems that mean `sync` did not do all of its job.
_SYNC_FAILURES = ("area_unwritable", "unwritable")


@commands.command()
@click.option(
    "--sync-dir", type=click.Path(file_okay=False), help="A folder that Syncthing, Dropbox or the like replicates."
)
def init(sync_dir: str | None) -> None:
    """Set up this machine, and join a sync area.

    Without a sync area memfold works on this machine alone. It can join one later, with all that it has.
    """
    _print_status(connect().init(sync_dir and os.path.expanduser(sync_dir)))


@commands.command()
def status() -> None:
    """Show the daemon's state and whatever needs attention."""
    _print_status(connect().status())


def _print_status(status: api.StatusResponse) -> None:
    if printed_json(status):
        return
    area = f"{status.sync_dir} ({status.sync_state})" if status.sync_dir else "none; see `memfold init --help`"
    output.fields(
        ("Machine", status.machine),
        ("Daemon", f"memfold {status.version}, process {status.pid}"),
        ("Settings", status.config_file),
        ("Stores", f"{status.store_count} in {status.stores_directory}"),
        ("Sync area", area),
        ("To publish", output.count(status.unpublished, "change") if status.unpublished else ""),
        ("Engine", "none" if status.engine == "no_model" else status.engine),
        ("Recall", "by keyword only" if status.embedder == "keyword" else f"by keyword and {status.embedder}"),
        ("Heard from", ", ".join(f"{m.name} at {output.when(m.last_heard)}" for m in status.machines if not m.is_this)),
        ("Problems", len(status.problems) or "none"),
    )
    for problem in status.problems:
        output.say(f"! {problem.message}")


@commands.command()
@click.option("--repair", is_flag=True, help="Publish now whatever the sync area lacks.")
def sync(repair: bool) -> None:
    """Bring everything up to date, and wait for it.

    Captures hand edits, publishes them, reads the sync area and updates the store directories.
    The daemon does all this by itself within moments; this is for when you need to know that it has.
    """
    with output.progress() as progress:
        response = connect().sync(repair=repair, progress=progress)
    if not printed_json(response):
        done = f"Up to date: received {output.count(response.received, 'change')}, published {response.published:,}."
        output.say(done if response.sync_state == "available" else "Up to date on this machine only.")
        output.problems(response.problems)
    sys.exit(any(problem.kind in _SYNC_FAILURES for problem in response.problems))


@commands.group()
def daemon() -> None:
    """Run, start or stop the daemon."""


@daemon.command()
def run() -> None:
    """Run the daemon in the foreground, until SIGTERM or Ctrl-C."""
    command = launch.command(Home.find())
    os.execv(command[0], command)


@daemon.command()
def start() -> None:
    """Start the daemon in the background, unless it is running."""
    response = Client().status()
    if not printed_json(response):
        output.say(f"The daemon is running, as process {response.pid}.")


@daemon.command()
def stop() -> None:
    """Stop the daemon, and wait until it has."""
    home = Home.find()
    # One that is still starting holds the lock, but does not listen yet.
    response = Client().stop() if launch.is_alive(home) else api.StopResponse()
    if not printed_json(response):
        output.say("The daemon has stopped." if response.pid else "The daemon is not running.")


@commands.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands and stores.

    \b
    bash, zsh:  eval "$(memfold completion bash)"
    fish:       memfold completion fish | source
    """
    from click.shell_completion import shell_complete

    root = click.get_current_context().find_root().command
    shell_complete(root, {}, "memfold", "_MEMFOLD_COMPLETE", f"{shell}_source")


@commands.command()
@click.option("--keep", is_flag=True, help="Leave the temporary folder in place, to look around in.")
def demo(keep: bool) -> None:
    """Watch two machines merge their duplicate stores.

    Runs two real daemons in a temporary folder. It needs git, and leaves your own stores alone.
    """
    from memfold_client.demo import play

    play(keep)
