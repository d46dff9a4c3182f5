"""Commands that let other machines call this daemon, and this machine call theirs."""

import os
from typing import TextIO

import click

from memfold_client import remotes
from memfold_client.cli import output
from memfold_client.cli.base import Group, connect, printed_json
from memfold_client.home import Home
from memfold_proto import api_pb2 as api

commands = Group()

_MAX_CREDENTIAL = 1 << 16


@commands.group()
def remote() -> None:
    """Call one machine's daemon from another, over mutual TLS.

    \b
    On the daemon's machine:  memfold remote listen 0.0.0.0:7433
                              memfold remote grant laptop > laptop.credential
    On the other:             memfold remote add desk laptop.credential
                              memfold --remote desk merge-scan
    """


@remote.command()
@click.argument("address")
def listen(address: str) -> None:
    """Listen on ADDRESS, as HOST:PORT, from now on. `off` stops that."""
    grants = connect().listen("" if address == "off" else address)
    if not printed_json(grants):
        output.say(f"Listening on {grants.address}." if grants.address else "Not listening on TCP.")


@remote.command()
@click.argument("name")
def grant(name: str) -> None:
    """Print a new credential for the client NAME. It is a secret, and is shown once."""
    credential = connect().grant(name)
    if not printed_json(credential):
        output.say(remotes.encode(credential))
    if not credential.address:
        output.say("! The daemon does not listen yet. See `memfold remote listen --help`.", err=True)


@remote.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Take back the credential of the client NAME, at once."""
    if not printed_json(connect().revoke(name)):
        output.say(f"Revoked {name}.")


@remote.command()
@click.argument("name")
@click.argument("file", default="-", type=click.File(encoding="utf-8-sig"))
@click.option("--address", metavar="HOST:PORT", help="Where to reach the daemon, if not at the credential's address.")
def add(name: str, file: TextIO, address: str | None) -> None:
    """Store a credential from FILE or standard input, for `memfold --remote NAME`."""
    credential = remotes.decode(file.read(_MAX_CREDENTIAL))
    credential.address = address or credential.address
    folder = remotes.add(Home.find(), name, credential)
    if not printed_json(api.Grants(names=[name], address=credential.address)):
        output.say(f"Added {name} at {credential.address}, in {folder}. Try: memfold --remote {name} status")


@remote.command()
@click.argument("name")
def remove(name: str) -> None:
    """Delete the stored credential for the remote NAME."""
    remotes.remove(Home.find(), name)
    if not printed_json(api.Grants(names=remotes.names(Home.find()))):
        output.say(f"Removed {name}.")


@remote.command("list")
def list_remotes() -> None:
    """List the clients that may call this daemon, and the remotes that this machine can call."""
    home = Home.find()
    # A machine that is only a client has no daemon to ask.
    grants = connect().grants() if os.path.isdir(home.state) else api.Grants()
    if not printed_json(grants):
        output.fields(
            ("Listening", grants.address or "off"),
            ("Granted to", ", ".join(grants.names) or "nobody"),
            ("Remotes", ", ".join(f"{n} ({remotes.load(home, n).address})" for n in remotes.names(home)) or "none"),
        )
