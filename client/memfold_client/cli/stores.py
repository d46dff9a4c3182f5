"""Commands about stores."""

import sys

import click

from memfold_client.cli import output
from memfold_client.cli.base import Group, complete_store, connect, printed_json, store_option
from memfold_proto import api_pb2 as api

commands = Group()


@commands.command()
@store_option
def resolve(store: str | None) -> None:
    """Show the current directory's store, creating it if need be."""
    response = connect().resolve(store)
    if not printed_json(response):
        output.fields(("Label", response.label), ("Store", response.store), ("Directory", response.directory))


@commands.group(invoke_without_command=True)
@click.pass_context
def stores(context: click.Context) -> None:
    """List the stores, or label, remove or heal them."""
    if context.invoked_subcommand:
        return
    response = connect().stores()
    if not printed_json(response):
        output.table(
            ["LABEL", "ID", "FACTS", "INVALIDATED", "MERGED", "WHERE"],
            (
                (s.label or "-", output.short(s.name), s.live_count, s.total_count - s.live_count,
                 len(s.merged_identities), where(list(s.roots)))
                for s in sorted(response.stores, key=lambda store: (store.name != "global", store.label.lower()))
            ),
        )  # fmt: skip


def where(roots: list[api.Root]) -> str:
    return ", ".join(dict.fromkeys(root.remote or f"{root.machine}:{root.path}" for root in roots))


@stores.command()
@click.argument("words", nargs=-1, required=True, metavar="[STORE] LABEL", shell_complete=complete_store)
@store_option
def label(words: tuple[str, ...], store: str | None) -> None:
    """Give a store a label."""
    if len(words) > (1 if store else 2):
        raise click.UsageError("Give one store and one label. Put a label with spaces in quotes.")
    response = connect().label(words[-1], words[0] if len(words) == 2 else store)
    if not printed_json(response):
        output.say(f"{output.short(response.store)} is now labelled {response.label}.")


@stores.command()
@click.argument("store", shell_complete=complete_store)
def remove(store: str) -> None:
    """Remove a store, on every machine. It can be undone.

    Only what this machine has seen is hidden: if another wrote to the store meanwhile, that still shows.
    """
    response = connect().remove_store(store)
    if not printed_json(response):
        name = output.store_name(response.store, response.label)
        output.say(f"Removed {name}. To bring it back: memfold undo {response.change}")


@stores.command()
def heal() -> None:
    """Run the boot pass: follow checkouts that have gained a remote."""
    response = connect().heal()
    if not printed_json(response):
        for entry in response.adopted:
            output.say(f"Adopted {entry.summary}. To undo: memfold undo {entry.change}")
        if not response.adopted:
            output.say("Nothing to adopt. `memfold merge-scan` proposes what is less sure.")
        output.problems(response.problems)
    sys.exit(bool(response.problems))
