"""The command that serves the review page."""

import json

import click

from memfold_client.cli import output
from memfold_client.cli.base import Group, connect, wants_json
from memfold_client.client import Client

commands = Group()


@commands.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port. The default is any free one.")
@click.option("--no-browser", is_flag=True, help="Print the address, and open no browser.")
@click.pass_context
def ui(context: click.Context, port: int, no_browser: bool) -> None:
    """Serve the review page on this machine, until Ctrl-C.

    It shows the stores, their duplicates and the log, and lets you merge, consolidate and undo.
    The address holds a token: whoever has it can do the same while this command runs.
    """
    from memfold_client.ui import server
    from memfold_client.ui.link import Link

    def reconnect() -> Client:
        # The server calls this from its own threads, which do not have the command's options.
        with context.scope(cleanup=False):
            return connect()

    def announce(url: str, token: str) -> None:
        output.say(json.dumps({"url": url, "token": token}) if wants_json() else url)
        output.say("The review page is at that address. Press Ctrl-C to stop it.", err=True)

    with server.listen(port) as listener:
        server.serve(listener, Link(reconnect), announce, browser=not no_browser)
