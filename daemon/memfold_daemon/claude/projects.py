"""What a directory is to Claude Code and to memfold. Looking changes nothing."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from memfold_daemon import checkouts
from memfold_daemon.claude import settings
from memfold_daemon.claude.memo import Depend
from memfold_daemon.identity import identity_of
from memfold_sync.errors import MemfoldError, Refused


@dataclass(frozen=True, order=True)
class Project:
    # The directory that Claude Code names the memory folder for.
    root: str
    # Empty for a checkout without a remote that memfold has not marked yet.
    identity: str = ""
    token: str = ""
    git_dir: str = ""
    remote: str = ""
    # The root's inode, outside git.
    plain: int = 0
    # Its own `autoMemoryDirectory`.
    chosen_folder: str = ""
    # Why it could not be examined.
    fault: str = ""

    def grew_from(self, inode: int) -> bool:
        """Whether this is that folder after `git init`. A clone is ruled out, since inodes are reused."""
        if not self.git_dir or os.stat(self.root).st_ino != inode:
            return False
        if self.remote and not os.path.exists(f"{self.git_dir}/logs/HEAD"):
            return False  # Perhaps a clone under way.
        return not any(os.path.exists(f"{self.git_dir}/{name}") for name in ("packed-refs", "shallow", "reftable"))


def examine(machine: str, directory: str, depend: Depend) -> Project | None:
    """None if the directory is gone."""
    depend(directory)
    if not os.path.isdir(directory):
        return None
    real = Path(os.path.realpath(directory))
    for top in real, *real.parents:
        depend(f"{top}/.git")
        if os.path.exists(top / ".git"):
            break
    else:
        top = real
    try:
        if git_dir := checkouts.probe(directory).git_dir:
            depend(f"{git_dir}/config")
            depend(f"{git_dir}/memfold/{machine}")
        checkout = checkouts.probe(directory)
        plain = 0 if git_dir else real.stat().st_ino
    except (MemfoldError, OSError) as error:
        return Project(str(real), fault=str(error))
    # A submodule, or a worktree of a bare repository, has no main checkout to be named for.
    root = checkout.path if os.path.basename(git_dir) == ".git" else str(top)
    token = checkout.token(machine)
    identity = identity_of(checkout, machine, token)
    return Project(root, identity, token, git_dir, checkout.remote, plain, _chosen_folder(root, depend))


def chosen_in(file: str, depend: Depend) -> str:
    """The `autoMemoryDirectory` of a settings file. Claude Code ignores a file that it cannot read."""
    depend(file)
    with contextlib.suppress(Refused):
        return settings.read(Path(file)).memory_directory() if os.path.isfile(file) else ""
    return ""


def _chosen_folder(root: str, depend: Depend) -> str:
    depend(f"{root}/.claude")
    if not os.path.isdir(f"{root}/.claude"):
        return ""
    files = (f"{root}/.claude/{name}" for name in ("settings.local.json", "settings.json"))
    return next(filter(None, (chosen_in(file, depend) for file in files)), "")
