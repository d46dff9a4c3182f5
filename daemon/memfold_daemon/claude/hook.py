"""Installs, removes and checks the SessionStart hook of a config folder."""

from collections.abc import Iterable
from pathlib import Path

from memfold_daemon.claude import settings
from memfold_daemon.claude.ledger import Config
from memfold_proto import api_pb2 as api
from memfold_sync import disk
from memfold_sync.errors import Problem, Refused


def require_readable(folders: Iterable[str]) -> None:
    """Refuses a request before it has done anything."""
    for folder in folders:
        _read(folder)


def install(folder: str, config: Config, command: str, response: api.LinkClaudeResponse) -> list[Problem]:
    file = _read(folder)
    present = file.hook_commands(config.command or command)
    if present != [command]:
        try:
            if not response.dry_run:
                file.add_hook(command, config.command or command)
        except OSError as error:
            return [_problem(file, f"Cannot add the hook to {file.path}: {disk.describe(error)}. Add", command)]
        response.settings_files.append(str(file.path))
    if not response.dry_run:
        config.command, config.lacked = command, config.lacked if present else file.lacking()
    return []


def uninstall(folder: str, config: Config, response: api.LinkClaudeResponse) -> list[Problem]:
    file = _read(folder)
    if present := file.hook_commands(config.command):
        try:
            file.remove_hook(config.command, config.lacked)
        except OSError as error:
            return [_problem(file, f"Cannot change {file.path}: {disk.describe(error)}. Remove", present[0])]
        response.settings_files.append(str(file.path))
    return []


def check(folder: str, config: Config) -> list[Problem]:
    path = Path(folder, "settings.json")
    try:
        if _read(folder).hook_commands(config.command):
            return []
        message = f"{path} lacks memfold's hook, so new clones get their memory late. Run `memfold link claude`."
    except Refused as error:
        message = str(error)
    return [Problem("claude_hook", message, str(path))]


def _read(folder: str) -> settings.Settings:
    return settings.read(Path(folder, "settings.json"))


def _problem(file: settings.Settings, opening: str, command: str) -> Problem:
    return Problem("claude_hook", f"{opening} this SessionStart command by hand: {command}", str(file.path))
