"""The top of the command line. A call imports only the module that has its command."""

from importlib import import_module

import click

from memfold_client.cli.base import Group

_MODULES = {
    "machine": "init status sync daemon completion demo",
    "stores": "resolve stores",
    "facts": "remember journal recall forget list show history",
    "transfer": "import export",
    "merging": "merge-scan merge log undo",
    "consolidating": "consolidate settle settled",
    "agents": "link unlink hook mcp",
    "ui": "ui",
}
_HOMES = {command: module for module, commands in _MODULES.items() for command in commands.split()}


class _Commands(Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(_HOMES)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in _HOMES:
            return None
        commands: Group = import_module(f"memfold_client.cli.{_HOMES[name]}").commands
        return commands.get_command(context, name)


@click.group(cls=_Commands, context_settings={"max_content_width": 100})
@click.version_option(package_name="memfold", message="memfold %(version)s")
def memfold() -> None:
    """Keeps coding agents' project memory in step across machines, and merges duplicate stores for good.

    The first command starts the daemon. Set MEMFOLD_HOME to keep all of a machine's files under one folder.
    Exit status: 0 done, 1 failed or partly failed, 2 wrong usage or refused input.
    """
