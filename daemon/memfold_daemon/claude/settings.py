"""Claude Code's settings.json: where it keeps memory, and memfold's hook in it.

The file is the user's. Only the hook's own text is added or removed, and a file that cannot be read is left alone.
"""

import codecs
import errno
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memfold_daemon.claude import json_text
from memfold_sync import disk
from memfold_sync.errors import Refused

# A backstop: the hook gives up by itself well before this.
_HOOK_TIMEOUT_SECONDS = 10
_EVENT = ("hooks", "SessionStart")
# Any installation's hook, so that linking again after an upgrade or a move replaces the old one.
_OUR_COMMAND = re.compile(r"(?:^|[ /])memfold(?:_client)?'? hook$")
_EMPTY = "{}\n"


@dataclass(frozen=True)
class Settings:
    path: Path
    text: str
    # None if there is no file.
    content: bytes | None

    @property
    def values(self) -> Any:
        return json.loads(self.text)

    def memory_directory(self) -> str:
        value = self.values.get("autoMemoryDirectory")
        valid = isinstance(value, str) and value.startswith(("/", "~/")) and value.isprintable()
        return os.path.normpath(os.path.expanduser(value)) if valid else ""

    def hook_commands(self, known: str) -> list[str]:
        """The commands of memfold's hooks. `known` is one that counts as such, whatever it looks like."""
        return [command for _, _, command in _our_hooks(self.values, known)]

    def lacking(self) -> int:
        """How many of the hook's surroundings are missing: its event, the `hooks` object, the file."""
        if self.content is None:
            return 3
        return 2 if "hooks" not in self.values else int(_EVENT[1] not in self.values["hooks"])

    def add_hook(self, command: str, known: str) -> None:
        text = _without_hooks(self.text, known)
        group = {"hooks": [{"type": "command", "command": command, "timeout": _HOOK_TIMEOUT_SECONDS}]}
        match self.lacking():
            case 0:
                self._save(json_text.append(text, _EVENT, group))
            case 1:
                self._save(json_text.append(text, _EVENT[:1], [group], _EVENT[1]))
            case _:
                self._save(json_text.append(text, (), {_EVENT[1]: [group]}, _EVENT[0]))

    def remove_hook(self, known: str, lacked: int) -> None:
        """With the hook go the surroundings that were `lacked` before it, as far as they are empty."""
        text = _without_hooks(self.text, known)
        if lacked >= 1 and json.loads(text)["hooks"][_EVENT[1]] == []:
            text = json_text.remove(text, _EVENT)
        if lacked >= 2 and json.loads(text)["hooks"] == {}:
            text = json_text.remove(text, _EVENT[:1])
        if lacked >= 3 and text == _EMPTY:
            self.path.resolve().unlink()
        else:
            self._save(text)

    def _save(self, text: str) -> None:
        target = self.path.resolve()
        if self.content is not None and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        mark = codecs.BOM_UTF8 if (self.content or b"").startswith(codecs.BOM_UTF8) else b""
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Never readable by more people than before: settings may hold keys.
        disk.write_private(target, mark + text.encode(), keep_mode=True)


def read(path: Path) -> Settings:
    try:
        content = path.read_bytes()
        settings = Settings(path, content.decode("utf-8-sig") if content.strip() else _EMPTY, content)
        match settings.values:
            case {"hooks": {"SessionStart": groups}} if not isinstance(groups, list):
                fault = "its hooks.SessionStart is not a list"
            case {"hooks": hooks} if not isinstance(hooks, dict):
                fault = 'its "hooks" is not an object'
            case dict():
                return settings
            case _:
                fault = "it is not a JSON object"
    except FileNotFoundError:
        return Settings(path, _EMPTY, None)
    except OSError as error:
        fault = disk.describe(error)
    except UnicodeDecodeError:
        fault = "it is not UTF-8"
    except (ValueError, RecursionError) as error:
        fault = f"it is not valid JSON ({error})"
    raise Refused(f"Cannot use {path}: {fault}. It was left alone. Fix it, and run the command again.")


def _our_hooks(values: Any, known: str) -> list[tuple[int, int, str]]:
    """(group, position in it, command) of each."""
    found = []
    for number, group in enumerate(values.get("hooks", {}).get(_EVENT[1], [])):
        hooks = group.get("hooks") if isinstance(group, dict) else None
        for position, hook in enumerate(hooks if isinstance(hooks, list) else []):
            match hook:
                case {"command": str(command)} if command and (command == known or _OUR_COMMAND.search(command)):
                    found.append((number, position, command))
    return found


def _without_hooks(text: str, known: str) -> str:
    for group, position, _ in reversed(_our_hooks(json.loads(text), known)):
        alone = len(json.loads(text)["hooks"][_EVENT[1]][group]["hooks"]) == 1
        text = json_text.remove(text, (*_EVENT, group) if alone else (*_EVENT, group, "hooks", position))
    return text
