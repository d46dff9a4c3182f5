"""Carries the sync area through one branch of a git repository, with the user's own credentials.

Nothing is ever merged. Files have unique names and are never edited, so each round lays this machine's additions
and deletions on top of whatever the branch has now, and a push that loses a race is simply made again.
"""

import contextlib
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

from memfold_daemon import checkouts
from memfold_daemon.transports.background import Background
from memfold_sync.errors import MemfoldError, Problem
from memfold_sync.replica import Replica

BRANCH = "refs/heads/memfold"

_TIMEOUT_SECONDS = 300
_PUSH_ATTEMPTS = 8
_FETCHED = "refs/remotes/area/memfold"
_NEVER_PROMPT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "LC_ALL": "C",
}
# Whatever the user's settings or the repository's contents say, files are bytes and nothing is run.
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.symlinks=false",
    "core.fsmonitor=false",
    "gc.autoDetach=false",
    "push.gpgSign=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
)


def redacted(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


class GitArea:
    def __init__(self, url: str, folder: Path, replica: Replica, poll_seconds: float) -> None:
        self.url, self._folder, self._replica = url, folder, replica
        self.background = Background(self._exchange, poll_seconds)
        self._process: subprocess.Popen[str] | None = None
        self._closed = False
        # The tip that the folder was last seen to equal, and the count of wakes then.
        self._level: tuple[str, int] | None = None
        self._prepare()

    def close(self) -> None:
        self._closed = True
        self.background.stop()
        self._kill()

    def problems(self) -> list[Problem]:
        if not self.background.failure:
            return []
        message = f"Cannot sync with {self.url}: {self.background.failure} Work goes on locally, and it is retried."
        return [Problem("git_unreachable", redacted(message))]

    def _prepare(self) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        (self._folder / "changes").mkdir(exist_ok=True)
        git_dir = self._folder / ".git"
        # Only this daemon runs git here, so any lock is one that a crash left.
        for lock in (*git_dir.glob("*.lock"), *git_dir.glob("refs/**/*.lock")):
            lock.unlink()
        if not (git_dir / "info" / "attributes").exists():
            self._git("init", "--quiet", "--template=")
            (git_dir / "info").mkdir(exist_ok=True)
            (git_dir / "info" / "attributes").write_text("* -text -filter -ident -working-tree-encoding\n")

    def _exchange(self) -> None:
        if not (self._folder / ".git" / "info" / "attributes").exists():
            self._prepare()
        for attempt in range(_PUSH_ATTEMPTS):
            wakes, tip = self.background.wakes, self._fetch()
            if (tip, wakes) == self._level or not (commit := self._commit_on(tip)):
                self._level = tip, wakes
                return
            try:
                self._git("push", "--quiet", "--", self.url, f"{commit}:{BRANCH}")
            except MemfoldError:
                if self._fetch() == tip or attempt == _PUSH_ATTEMPTS - 1:
                    raise
                time.sleep(random.uniform(0, 0.1 * 2**attempt))
            else:
                self._git("read-tree", "--reset", commit)
                self._git("update-ref", "HEAD", commit)
                return

    def _fetch(self) -> str:
        """The branch's tip, or "" if it has none yet."""
        try:
            self._git("fetch", "--quiet", "--no-tags", "--", self.url, f"+{BRANCH}:{_FETCHED}")
        except MemfoldError as error:
            if "couldn't find remote ref" in str(error):
                return ""
            raise
        return self._git("rev-parse", _FETCHED)

    def _commit_on(self, tip: str) -> str:
        """Brings the folder up to the tip. Returns a commit with what this machine adds or deletes, if anything."""
        with self._replica.lock:
            deleted = self._git("ls-files", "-z", "--deleted", "--", "changes").split("\0")
            # With no tip the index is emptied, so that all that is here gets pushed.
            self._git("read-tree", *(["--reset", "-u", tip] if tip else ["--empty"]))
            for path in filter(None, deleted):
                (self._folder / path).unlink(missing_ok=True)
            (self._folder / "changes").mkdir(exist_ok=True)
            self._replica.receive()
            self._replica.catch_up()
            self._replica.publish()
            # In an index of its own: the real one has to stay at the tip until the push has gone through.
            index = {"GIT_INDEX_FILE": str(self._folder / ".git" / "next-index")}
            (self._folder / ".git" / "next-index").write_bytes((self._folder / ".git" / "index").read_bytes())
            before = self._git("write-tree", **index)
            self._git("add", "--all", "--force", "--", "changes", ":!*.tmp", **index)
            tree = self._git("write-tree", **index)
        if tree == before:
            return ""
        machine = self._replica.log.machine
        who = {"NAME": "memfold", "EMAIL": f"memfold@{machine}.invalid"}
        author = {f"GIT_{role}_{field}": value for role in ("AUTHOR", "COMMITTER") for field, value in who.items()}
        return self._git("commit-tree", tree, *(["-p", tip] if tip else []), "-m", f"Changes from {machine}", **author)

    def _git(self, *arguments: str, **variables: str) -> str:
        if self._closed:
            raise MemfoldError("The daemon is stopping.")
        # Named, so that git never looks for a repository above the folder.
        place = {"GIT_DIR": str(self._folder / ".git"), "GIT_WORK_TREE": str(self._folder)}
        # A session of its own has no terminal for ssh to ask on.
        with subprocess.Popen(
            ["git", *(part for setting in _SETTINGS for part in ("-c", setting)), *arguments],
            cwd=self._folder,
            env=checkouts.environment() | _NEVER_PROMPT | place | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as self._process:
            try:
                output, said = self._process.communicate(timeout=_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                self._kill()
                raise MemfoldError(f"git {arguments[0]} gave no answer for {_TIMEOUT_SECONDS} s.") from None
        if self._process.returncode:
            raise MemfoldError(" ".join(said.split())[:400] or f"git {arguments[0]} failed.")
        return output.strip()

    def _kill(self) -> None:
        if self._process and self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGTERM)
