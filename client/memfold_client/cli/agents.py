"""Commands that connect coding agents. `hook` runs at every session's start, so imports here stay light."""

import contextlib
import os
import sys
import threading
from pathlib import Path

import click

from memfold_client.cli import output
from memfold_client.cli.base import Group, agrees, connect, printed_json, wants_json
from memfold_client.errors import MemfoldError
from memfold_proto import api_pb2 as api

commands = Group()

# The longest that an agent waits. A daemon that is still starting goes on, and links the folder by itself.
_HOOK_SECONDS = 4.0
_FAILURES = ("claude_failed", "claude_hook")

_config_dirs = click.option(
    "--config-dir",
    "config_dirs",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="A config folder of Claude Code. Repeat it for several.  [default: $CLAUDE_CONFIG_DIR, or ~/.claude]",
)


@commands.group()
def link() -> None:
    """Keep an agent's own memory folders in step with the stores."""


@commands.group()
def unlink() -> None:
    """End a link. The memories stay where they are."""


@link.command("claude")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@_config_dirs
def link_claude(yes: bool, dry_run: bool, config_dirs: tuple[str, ...]) -> None:
    """Make Claude Code's memory follow each project to other machines and paths.

    It shows the memory folders that it found, and asks. From then on each is kept in step with its project's
    store, both ways, and so are those of new projects. It adds one SessionStart hook to settings.json.
    """
    client, folders = connect(), config_dirs or (_default_config_dir(),)
    if dry_run or not yes:
        plan = client.link_claude(folders, _hook_command(), dry_run=True)
        if not wants_json():
            _describe_link(plan, folders)
        if dry_run or not agrees("Go ahead?"):
            printed_json(plan)
            if not dry_run:
                raise MemfoldError("Nothing was linked. To go ahead without the question, pass --yes.", "CANCELLED")
            return
    response = client.link_claude(folders, _hook_command())
    if not printed_json(response):
        if yes:
            _describe_link(response, folders)
        else:
            output.problems(problem for problem in response.problems if problem.kind in _FAILURES)
        linked = output.count(sum(bool(folder.store) for folder in response.folders), "memory folder")
        output.say(f"Linked {linked}. New projects are linked as they appear. To end it: memfold unlink claude")
    sys.exit(any(problem.kind in _FAILURES for problem in response.problems))


@unlink.command("claude")
@_config_dirs
def unlink_claude(config_dirs: tuple[str, ...]) -> None:
    """Stop keeping Claude Code's memory in step, in every linked config folder, and remove the hook.

    The memory folders and the stores keep all of their files.
    """
    client = connect()
    for folder in config_dirs or (_default_config_dir(),):
        client.brief("", folder)  # A daemon whose state was wiped has to be shown where it was linked.
    response = client.unlink_claude()
    if not printed_json(response):
        for path in response.settings_files:
            output.say(f"Removed the hook from {path}.")
        if response.folders or response.settings_files:
            output.say(f"Unlinked {output.count(len(response.folders), 'memory folder')}. Their files stay.")
        else:
            output.say("Nothing was linked.")
        output.problems(response.problems)
    sys.exit(bool(response.problems))


@commands.command()
def hook() -> None:
    """Claude Code's SessionStart hook: ready the project's memory folder, and print a digest.

    It reads the hook's JSON from standard input. Whatever happens, it exits with 0 within a few seconds.
    """
    answers: list[str] = []
    # Reading the input, starting the daemon and calling it can each hang, so all are left behind at the deadline.
    worker = threading.Thread(target=lambda: answers.append(_ask_for_brief()), daemon=True)
    worker.start()
    worker.join(_HOOK_SECONDS)
    with contextlib.suppress(OSError):
        if not answers:
            output.say(f"memfold: the daemon gave no digest within {_HOOK_SECONDS:g} s.", err=True)
        elif answers[0]:
            click.echo(answers[0].encode())


@commands.command()
def mcp() -> None:
    """Serve remember, recall and other tools to an agent, over MCP on standard input and output."""
    from memfold_client import mcp_server

    mcp_server.build(connect).run("stdio")


def _ask_for_brief() -> str:
    import json

    try:
        event = json.loads((not sys.stdin.isatty() and sys.stdin.buffer.read().strip()) or "{}")
        # <config>/projects/<name>/<session>.jsonl
        projects = Path(event.get("transcript_path") or "").parent.parent
        config = str(projects.parent) if projects.name == "projects" else _default_config_dir()
        return connect().brief(os.path.abspath(event.get("cwd") or "."), config).text
    except Exception as error:
        output.say(f"memfold: no digest: {error}", err=True)
        return ""


def _default_config_dir() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"))


def _hook_command() -> list[str]:
    """It must reach this installation and this home, whatever PATH and variables the agent is started with."""
    home = os.environ.get("MEMFOLD_HOME")
    environment = ["env", f"MEMFOLD_HOME={Path(home).expanduser().resolve()}"] if home else []
    # -P keeps the project, which may hold anything, off the import path.
    return [*environment, sys.executable, "-P", "-m", "memfold_client", "hook"]


def _describe_link(response: api.LinkClaudeResponse, config_dirs: tuple[str, ...]) -> None:
    if response.folders:
        output.table(
            ["ACTION", "FILES", "STORE", "PROJECT"],
            ((f.action, f.files, _store_column(f), _project_column(f)) for f in response.folders),
        )
    else:
        output.say(f"No project in {', '.join(config_dirs)} has memory yet.")
    if any(folder.action == "orphan" for folder in response.folders):
        output.say("An orphan's checkout is gone, so it gets a store of its own. If it only moved: memfold merge")
    output.problems(response.problems)
    for path in response.settings_files:
        output.say(f"{'Will add' if response.dry_run else 'Added'} a SessionStart hook to {path}.")
    linked = {Path(folder).resolve() for folder in config_dirs}
    for other in sorted(path.parent for path in Path.home().glob(".claude*/projects")):
        if other.resolve() not in linked:
            output.say(f"{other} looks like another config folder. To link it too, name it with --config-dir.")


def _store_column(folder: api.MemoryFolder) -> str:
    return output.store_name(folder.store, folder.label) or ("(new)" if folder.action in ("link", "switch") else "-")


def _project_column(folder: api.MemoryFolder) -> str:
    """A folder outside Claude Code's own is always named, since the user is agreeing to have it synced."""
    usual = Path(folder.folder).match("projects/*/memory") and not folder.reason
    return folder.checkout if folder.checkout and usual else " in ".join(filter(None, (folder.checkout, folder.folder)))
