"""Asks git what a directory is: its main checkout, remote, root commit, and memfold's token in it."""

import os
import secrets
import subprocess
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from memfold_daemon import remotes
from memfold_sync import disk, names
from memfold_sync.errors import InvalidInput, MemfoldError

_TIMEOUT_SECONDS = 60
_WANTED_SETTINGS = r"^(remote\.origin\.url|memfold\.project|url\..*\.insteadof|core\.repositoryformatversion)$"
# Set if the daemon was started from a git hook. They would point every question at that one repository.
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_CONFIG_PARAMETERS",
)


@dataclass(frozen=True)
class Checkout:
    """A repository with all of its worktrees, or a folder outside git."""

    path: str
    git_dir: str = ""
    remote: str = ""
    # The value of `git config memfold.project`.
    pin: str = ""

    def token(self, machine: str) -> str:
        """A hash of this machine's token here. Each machine has its own, so a copy from another proves nothing."""
        try:
            token = Path(self.git_dir, "memfold", machine).read_bytes().strip() if self.git_dir else b""
        except OSError:
            return ""
        return names.digest(token) if token else ""

    def leave_token(self, machine: str) -> str:
        path = Path(self.git_dir, "memfold", machine)
        path.parent.mkdir(exist_ok=True)
        with path.open("w") as file:
            file.write(secrets.token_hex(16) + "\n")
            file.flush()
            os.fsync(file.fileno())
        return self.token(machine)

    def root_commit(self) -> str:
        """Empty before the first commit, and in a shallow clone, whose oldest commit is not the root."""
        if not self.git_dir or os.path.exists(f"{self.git_dir}/shallow"):
            return ""
        refs = (f"{self.git_dir}/{name}" for name in ("HEAD", "logs/HEAD", "refs/heads", "reftable"))
        return _root_commit(self.path, _stamps(*refs))


def probe(directory: str) -> Checkout:
    if not os.path.isabs(directory) or "\0" in directory or not os.path.isdir(directory):
        raise InvalidInput(f"{directory!r} is not the absolute path of a directory.")
    directory = os.path.realpath(directory)
    git_dir = _common_git_dir(directory)
    if not git_dir:
        return Checkout(directory)
    parent, name = os.path.split(git_dir)
    home = os.path.expanduser("~")
    sources = f"{git_dir}/config", f"{home}/.gitconfig", f"{home}/.config/git/config", f"{home}/.ssh/config"
    return _describe(parent if name in (".git", ".bare") else git_dir, git_dir, _stamps(*sources))


def find_again(path: str, machine: str, token: str) -> Checkout | None:
    """The checkout recorded at a path, if that very one is still there."""
    if not os.path.isdir(path):
        return None
    checkout = probe(path)
    return checkout if checkout.path == path and checkout.token(machine) == token else None


def is_tracked(directory: str) -> bool:
    return bool(_common_git_dir(directory) and _git(directory, "ls-files").stdout)


def environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if key not in _REPOSITORY_VARIABLES}


def forget_answers() -> None:
    """Answers are kept until a settings file changes, but files that those include are not watched."""
    _describe.cache_clear()


def _common_git_dir(directory: str) -> str:
    """Follows gitrepository-layout(5) without starting git, since every write asks."""
    while True:
        dot_git = os.path.join(directory, ".git")
        if os.path.isfile(dot_git):
            git_dir = _follow(dot_git, "gitdir: ")
            if not os.path.isdir(git_dir):
                raise InvalidInput(f"{dot_git} points to {git_dir}, which is gone. Try `git worktree repair`.")
            return _follow(f"{git_dir}/commondir") if os.path.isfile(f"{git_dir}/commondir") else git_dir
        for git_dir in dot_git, directory:
            if os.path.isfile(f"{git_dir}/HEAD") and os.path.isdir(f"{git_dir}/objects"):
                return git_dir
        if directory == (directory := os.path.dirname(directory)):
            return ""


def _follow(pointer: str, prefix: str = "") -> str:
    target = os.fsdecode(Path(pointer).read_bytes()).strip().removeprefix(prefix)
    return os.path.realpath(os.path.join(os.path.dirname(pointer), target))


def _stamps(*paths: str) -> tuple[str, ...]:
    return tuple(disk.stamp(os.stat(path)) if os.path.exists(path) else "" for path in paths)


@lru_cache(maxsize=4096)
def _describe(path: str, git_dir: str, _stamps: tuple[str, ...]) -> Checkout:
    answer = _git(path, "config", "--null", "--get-regexp", _WANTED_SETTINGS).stdout
    pairs = [entry.partition("\n")[::2] for entry in answer.split("\0") if entry]
    settings = dict(pairs)
    # `git config` silently skips a repository that git refuses to open.
    if "core.repositoryformatversion" not in settings and (error := _git(path, "rev-parse").stderr.strip()):
        raise InvalidInput(f"git cannot read {path}: {error}")
    urls = [value for key, value in pairs if key == "remote.origin.url"][:1]
    if urls and any(key.startswith("url.") for key in settings):
        urls.insert(0, _git(path, "remote", "get-url", "origin").stdout)
    remote = next(filter(None, (remotes.normalize(url, _ask_ssh) for url in urls)), "")
    return Checkout(path, git_dir, remote, settings.get("memfold.project", "").strip())


@lru_cache(maxsize=4096)
def _root_commit(path: str, _stamps: tuple[str, ...]) -> str:
    return _git(path, "rev-list", "--max-parents=0", "--first-parent", "HEAD", "--").stdout.strip()


def _ask_ssh(address: remotes.Address) -> remotes.Address:
    config = os.path.expanduser("~/.ssh/config")
    command = ["ssh", "-G", "-F", config if os.path.exists(config) else os.devnull]
    command += [*(["-l", address.user] if address.user else []), "--", address.host]
    try:
        answer = dict(line.partition(" ")[::2] for line in _run(command).stdout.splitlines())
    except MemfoldError:
        return address  # Without ssh there are no aliases.
    host = answer.get("hostname", address.host).lower()
    # A port that one machine sets for a host's real name must not split the project from its other clones.
    port = address.port or (int(answer["port"]) if host != address.host and answer["port"] != "22" else None)
    return remotes.Address(host, port, answer.get("user", address.user))


def _git(path: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    return _run(["git", "-C", path, *arguments])


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            env=environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MemfoldError(f"Cannot run {command[0]}: {error}") from None
