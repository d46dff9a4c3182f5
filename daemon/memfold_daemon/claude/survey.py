"""Finds Claude Code's memory folders, and every project that may have written to each. It changes nothing."""

import functools
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from memfold_daemon.claude import naming, projects, traces
from memfold_daemon.claude.memo import Depend, Memo
from memfold_daemon.claude.projects import Project
from memfold_sync import names


@dataclass
class Folder:
    # With symlinks resolved, so that two ways to one folder are one folder.
    path: str
    # As Claude Code knows it.
    entry: str
    config: str
    has_files: bool
    # The projects that Claude Code keeps memory for here today.
    users: set[Project] = field(default_factory=set)
    # Those that it may have: older releases gave worktrees and subfolders their own memory.
    others: set[Project] = field(default_factory=set)
    # By each project folder that leads here: directories that it was used from, and that no longer exist.
    gone_by_name: dict[str, set[str]] = field(default_factory=dict)
    # The project folders among those that a living project has.
    in_use: set[str] = field(default_factory=set)
    # Named by a project's `autoMemoryDirectory`, or by the user's, which makes it every project's.
    chosen: bool = False
    pooled: bool = False

    @property
    def gone(self) -> set[str]:
        """An abandoned name beside one in use does not count: someone symlinked the two after a move."""
        return {path for home in self.in_use or self.gone_by_name for path in self.gone_by_name.get(home, ())}


class Survey:
    def __init__(self, machine: str) -> None:
        self.projects = Memo(functools.partial(projects.examine, machine))
        self._pools = Memo(projects.chosen_in)
        self._listings = Memo(_list_projects)
        self._sessions = Memo(self._read_sessions)
        self._contents = Memo(_look_inside)
        self._guesses = Memo(self._guess)
        self._remembered = Memo(_read_remembered)
        # By transcript. A session's first directory never changes.
        self._starts: dict[str, str] = {}

    def run(self, configs: dict[str, set[str]], placed: Collection[str]) -> dict[str, Folder]:
        """By real path. `configs` has, for each config folder, directories that are known to use it.

        The folders in `placed` have a known owner, and need no guessing.
        """
        folders: dict[str, Folder] = {}
        project_at = functools.cache(self.projects.get)
        for config, known in configs.items():
            folder_at = functools.cache(functools.partial(self._folder, folders, config))
            self._survey(config, known, placed, folder_at, project_at)
        return folders

    def _survey(
        self,
        config: str,
        known: set[str],
        placed: Collection[str],
        folder_at: Callable[[str], Folder | None],
        project_at: Callable[[str], Project | None],
    ) -> None:
        pool = self._pools.get(f"{config}/settings.json")
        if pool and (folder := folder_at(pool)):
            folder.pooled = True
        active = set(filter(None, map(project_at, known)))
        # Projects whose folder has a name that cannot be computed.
        housed = set()
        for name in self._listings.get(f"{config}/projects"):
            home = f"{config}/projects/{name}"
            folder, directories = folder_at(f"{home}/memory"), self._sessions.get(home)
            if folder and folder.has_files and folder.path not in placed:
                directories = self._guesses.get(home)
            found = {directory: project_at(directory) for directory in directories}
            living = set(filter(None, found.values()))
            active |= living
            if not folder:
                continue
            if living:
                folder.in_use.add(home)
            folder.gone_by_name[home] = {directory for directory, project in found.items() if not project}
            for project in living:
                named = _is_named_for(name, project.root) and not project.fault
                if named:
                    housed.add(project)
                (folder.users if named and not (pool or project.chosen_folder) else folder.others).add(project)
        for project in sorted(active):
            # In the home directory, the project's settings file is the user's.
            if project.chosen_folder and project.chosen_folder != pool:
                if folder := folder_at(project.chosen_folder):
                    folder.chosen = True
                    folder.users.add(project)
            elif project not in housed and not (pool or project.fault):
                name = naming.encode(project.root)
                if len(name) <= naming.MAX_NAME and (folder := folder_at(f"{config}/projects/{name}/memory")):
                    folder.users.add(project)

    def _folder(self, folders: dict[str, Folder], config: str, entry: str) -> Folder | None:
        path, has_files = self._contents.get(entry)
        return folders.setdefault(path, Folder(path, entry, config, has_files)) if path else None

    def _read_sessions(self, home: str, depend: Depend) -> frozenset[str]:
        depend(f"{home}/")
        started = set()
        for transcript in (f"{home}/{name}" for name in _list(home) if name.endswith(".jsonl")):
            if not self._starts.get(transcript):
                depend(transcript)
                self._starts[transcript] = traces.started_in(transcript) if os.path.isfile(transcript) else ""
            started.add(self._starts[transcript])
        return _real(traces.directory_named(os.path.basename(home), cwd) for cwd in started if cwd)

    def _guess(self, home: str, depend: Depend) -> frozenset[str]:
        """All the evidence, for a folder whose memory may be older than its transcripts."""
        config, _, name = home.rpartition("/projects/")
        found = self._read_sessions(home, depend)
        # A name that was cut matches its neighbours' paths too.
        if not found or len(name) <= naming.MAX_NAME:
            found |= _real(self._remembered.get(config).get(naming.stem(name), ()))
        return found or frozenset(naming.search_disk(name))


@functools.lru_cache(maxsize=8192)
def _is_named_for(name: str, root: str) -> bool:
    return naming.matches(name, root) or not naming.is_from_a_path(name)


def _real(directories: Iterable[str]) -> frozenset[str]:
    return frozenset(map(os.path.realpath, filter(None, directories)))


def _list(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _list_projects(folder: str, depend: Depend) -> list[str]:
    depend(f"{folder}/")
    return [name for name in _list(folder) if name.isprintable() and os.path.isdir(f"{folder}/{name}")]


def _read_remembered(config: str, depend: Depend) -> dict[str, set[str]]:
    for file in f"{config}/history.jsonl", f"{config}/.claude.json", f"{config}.json":
        depend(file)
    return traces.remembered_directories(config)


def _look_inside(entry: str, depend: Depend) -> tuple[str, bool]:
    """The real path, and whether anything is there. No path for a file, or a symlink to an absent disk."""
    depend(f"{entry}/")
    if os.path.lexists(entry) and not os.path.isdir(entry):
        return "", False
    return os.path.realpath(entry), not all(map(names.is_scratch, _list(entry)))
