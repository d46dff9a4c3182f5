"""Keeps Claude Code's memory folders linked to their projects' stores, as projects come, move and go."""

import os
import shlex
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from memfold_daemon.claude import digest, hook, memory_index, notices, placing
from memfold_daemon.claude.ledger import Config, Holding, Ledger
from memfold_daemon.claude.placing import REFUSALS, Placer, Verdict
from memfold_daemon.claude.survey import Folder, Survey
from memfold_daemon.identity import Identities
from memfold_daemon.status import problem_messages
from memfold_proto import api_pb2 as api
from memfold_sync import disk, names
from memfold_sync.errors import InvalidInput, MemfoldError, Problem
from memfold_sync.replica import Replica

# Claude Code may read MEMORY.md before its hooks finish, so one written this recently is passed on as well.
_FRESH_SECONDS = 30
# A starting agent waits no longer than this for a merge or an import.
_BRIEF_WAIT_SECONDS = 2.0


class ClaudeLinks:
    def __init__(self, replica: Replica, identities: Identities) -> None:
        self._replica, self._view, self._identities = replica, replica.view, identities
        self._ledger = Ledger(replica.db, replica.log.machine)
        self._placer = Placer(replica, identities, self._ledger)
        self._survey = Survey(replica.log.machine)
        self._indexes = notices.Indexes(replica)
        # By config folder, where the hook has seen agents start. Their transcripts may not exist yet.
        self._sessions: dict[str, set[str]] = defaultdict(set)
        # By folder: what it and the stores were like when it was last placed, and how that went.
        self._placed: dict[str, tuple[Folder, object, Verdict]] = {}
        # The replica is about to take in what was written while no daemon ran, perhaps by another project.
        for folder in self._look(self._ledger.linked()).values():
            if folder.path in replica.links and self._judge(folder).action in ("switch", *REFUSALS):
                replica.cut(folder.path)

    def link(self, request: api.LinkClaudeRequest) -> api.LinkClaudeResponse:
        if not request.config_dirs or not request.hook_command:
            raise InvalidInput("Linking needs Claude Code's config folder, and a command for its hook.")
        command = shlex.join(request.hook_command)
        response = api.LinkClaudeResponse(dry_run=request.dry_run)
        with self._replica.lock:
            asked = {path: self._ledger.find(path) for path in map(_config_path, request.config_dirs)}
            hook.require_readable(asked)
            troubles = [p for path in asked for p in hook.install(path, asked[path], command, response)]
            if not request.dry_run:
                self._ledger.configs.update(asked)
                for config in asked.values():
                    config.linked = True
                self._ledger.save()
                self._placed = {}
            configs = self._ledger.linked() | asked
            self._survey = Survey(self._replica.log.machine)
            folders = self._look(configs)
            # Judged before anything is linked, so that the answer is the plan that the user agreed to.
            verdicts = {
                path: self._placer.judge(
                    folder, configs[folder.config].holdings.get(path, Holding()), confirmed=folder.config in asked
                )
                for path, folder in folders.items()
            }
            if not request.dry_run:
                self._drop_unused(folders)
                self._place(folders.values(), confirmed=asked)
                verdicts |= {path: placed[2] for path, placed in self._placed.items() if placed[2].action == "failed"}
            for path, verdict in verdicts.items():
                if verdict.action:
                    response.folders.append(self._describe(folders[path], verdict, request.dry_run))
                    troubles += notices.of_verdict(folders[path], verdict)
        response.problems.extend(problem_messages(troubles))
        return response

    def unlink(self) -> api.LinkClaudeResponse:
        response = api.LinkClaudeResponse()
        with self._replica.lock:
            configs = self._ledger.linked()
            hook.require_readable(configs)
            folders = self._look(configs)
            # First, so that no last edit is taken from a folder that has just become another project's.
            self._place(folder for folder in folders.values() if folder.path in self._replica.links)
            for path, config in configs.items():
                for held in config.holdings.keys() & self._replica.links.keys():
                    folder = folders.get(held) or Folder(held, held, path, True)
                    response.folders.append(self._describe(folder, Verdict("unlink", self._judge(folder).project)))
                    self._replica.unlink(Path(held))
                config.linked = False
                response.problems.extend(problem_messages(hook.uninstall(path, config, response)))
            response.folders.sort(key=lambda folder: folder.folder)
            self._ledger.save()
            self._placed = {}
            self._sessions.clear()
        return response

    def discover(self) -> None:
        if self._ledger.linked():
            with self._replica.lock:
                folders = self._look(self._ledger.linked())
                self._drop_unused(folders)
                self._place(folders.values())

    def brief(self, request: api.BriefRequest) -> api.BriefResponse:
        """Without a directory, it only takes up a link that a wiped state has forgotten."""
        config = _config_path(request.config_dir)
        if not self._ledger.find(config).linked:
            return api.BriefResponse()
        if os.path.isabs(request.directory) and "\0" not in request.directory:
            self._sessions[config].add(request.directory)  # Even if the lock is busy: `discover` then sees it.
        folder, notes = None, list[str]()
        if self._replica.lock.acquire(timeout=_BRIEF_WAIT_SECONDS):
            try:
                folder, notes = self._ready(config, request.directory)
            finally:
                self._replica.lock.release()
        store = self._identities.find(request.directory) if request.directory else ""
        linked = folder is not None and folder.path in self._replica.links
        where = folder.entry if folder and linked else str(self._replica.directory(store) / names.KNOWLEDGE)
        with_index = not linked or _is_fresh(f"{where}/{memory_index.NAME}")
        text = digest.compose(self._view, store, self._indexes.get(store), where, with_index, notes)
        return api.BriefResponse(text=text)

    def problems(self) -> list[Problem]:
        found = [p for folder, _, verdict in list(self._placed.values()) for p in notices.of_verdict(folder, verdict)]
        stores: dict[str, str] = {}
        for path, config in self._ledger.linked().items():
            found += hook.check(path, config)
            for folder, holding in list(config.holdings.items()):
                if identity := self._replica.links.get(folder):
                    found += notices.of_switch(self._replica, folder, holding)
                    if holding.root:  # No agent reads an orphan's index.
                        stores.setdefault(self._view.stores.holder(identity), folder)
        return found + [problem for store in stores for problem in self._indexes.problems(store, stores[store])]

    def _ready(self, config: str, directory: str) -> tuple[Folder | None, list[str]]:
        """Places the folders of one directory's project. Returns the one in use, and what the user should hear."""
        self._ledger.configs[config] = self._ledger.find(config)
        self._ledger.save()
        project = self._survey.projects.get(directory) if directory in self._sessions[config] else None
        if not project:
            return None, []
        folders = [f for f in self._look(self._ledger.linked()).values() if project in f.users | f.others]
        self._place(folders)
        self._replica.catch_up()
        used = min((f for f in folders if project in f.users), key=lambda f: f.config != config, default=None)
        if not used:
            return None, []
        found = notices.of_verdict(used, self._placed[used.path][2])
        found += notices.of_switch(self._replica, used.path, self._ledger.holding(used.path))
        return used, [problem.message for problem in found]

    def _look(self, configs: dict[str, Config]) -> dict[str, Folder]:
        known = {
            path: {root for held in config.holdings.values() for root in (held.root, *held.shared) if root}
            | self._sessions[path]
            for path, config in configs.items()
        }
        owned = {path for config in configs.values() for path, held in config.holdings.items() if held.identity}
        return self._survey.run(known, owned)

    def _judge(self, folder: Folder, confirmed: bool = False) -> Verdict:
        return self._placer.judge(folder, self._ledger.holding(folder.path), confirmed)

    def _place(self, folders: Iterable[Folder], confirmed: Collection[str] = ()) -> None:
        stores, changed = self._view.stores, False
        try:
            for folder in folders:
                last = self._placed.get(folder.path)
                # The view has new `stores` after each provision, merge and undo.
                if last and last[:2] == (folder, stores) and last[2].action not in ("failed", "shared"):
                    continue
                verdict, changed = self._judge(folder, folder.config in confirmed), True
                try:
                    self._placer.carry_out(folder, verdict)
                except (MemfoldError, OSError) as error:
                    verdict = Verdict("failed", verdict.project, str(error))
                self._placed[folder.path] = folder, stores, verdict
        finally:
            if changed:
                self._ledger.save()

    def _drop_unused(self, folders: dict[str, Folder]) -> None:
        """Unlinks folders that no setting or symlink leads to any more."""
        self._placed = {path: placed for path, placed in self._placed.items() if path in folders}
        for config in self._ledger.linked().values():
            for path in config.holdings.keys() & self._replica.links.keys() - folders.keys():
                self._replica.cut(path)

    def _describe(self, folder: Folder, verdict: Verdict, dry_run: bool = False) -> api.MemoryFolder:
        project, stores = verdict.project, self._view.stores
        identity = self._replica.links.get(folder.path, "")
        if dry_run and project and verdict.action in ("link", "switch"):
            identity = project.identity
        store = stores.holder(identity) if identity and verdict.action not in REFUSALS else ""
        store = store if store and self._view.shows(store) else ""
        return api.MemoryFolder(
            folder=folder.entry,
            checkout=project.root if project else "",
            store=store,
            label=placing.orphan_label(folder) if verdict.action == "orphan" else stores.label(store),
            files=0 if verdict.action == "unsafe" else sum(1 for _ in disk.Tree(Path(folder.path)).walk()),
            action=verdict.action,
            reason=verdict.reason,
        )


def _config_path(given: str) -> str:
    if not os.path.isabs(given) or "\0" in given:
        raise InvalidInput(f"{given!r} is not the absolute path of a config folder.")
    return os.path.realpath(given)


def _is_fresh(path: str) -> bool:
    return os.path.exists(path) and time.time() - os.path.getmtime(path) < _FRESH_SECONDS
