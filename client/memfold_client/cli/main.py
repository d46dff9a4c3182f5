"""The top of the command line."""

import click

from memfold_client.cli import facts, machine, merging, stores
from memfold_client.cli.base import Group


@click.group(cls=Group, context_settings={"help_option_names": ["--help"], "max_content_width": 100})
@click.version_option(package_name="memfold", message="memfold %(version)s")
def memfold() -> None:
    """Keeps coding agents' project memory in step across machines, and merges duplicate stores for good.

    The first command starts the daemon. Set MEMFOLD_HOME to keep all of a machine's files under one folder.
    Exit status: 0 done, 1 failed or partly failed, 2 wrong usage or refused input.
    """


for module in machine, stores, facts, merging:
    memfold.commands.update(module.commands.commands)
