"""Commands that bring facts in from other tools, and write them out."""

import sys

import click

from memfold_client.cli import output
from memfold_client.cli.base import Group, connect, printed_json, store_option

commands = Group()


@commands.command("import")
@click.argument("path", type=click.Path(exists=True))
@store_option
@click.option("--label", help="Import into a new project store with this label.")
def import_path(path: str, store: str | None, label: str | None) -> None:
    """Import a folder of Markdown, byte for byte. It can be undone.

    The files go into knowledge/, with the attachments that they link to. A folder that is laid out as a store
    is taken as it is. The source is not changed, and nothing in the store is overwritten.
    """
    if store is not None and label is not None:
        raise click.UsageError("Give --store or --label, not both.")
    with output.progress() as progress:
        response = connect().import_path(path, store, label=label, progress=progress)
    if not printed_json(response):
        name = output.store_name(response.store, response.label)
        output.say(f"Imported {output.count(response.imported, 'file')}{f' into {name}' if name else ''}.")
        if response.unchanged:
            output.say(f"The store already had {response.unchanged:,}.")
        if response.ignored:
            output.say(f"Left out {output.count(response.ignored, 'other file')} that no Markdown file links to.")
        if response.change:
            output.say(f"To undo: memfold undo {response.change}")
        output.problems(response.problems)
    sys.exit(bool(response.problems))
