"""Decides which store each memory folder shows, and links it so.

Invariant: no file goes from one project's memory into another's store. In doubt a folder is left unlinked, and
before a folder changes hands, all that it holds is in its earlier owner's store or in a store of its own. Links
are cut without a last look, since the latest edits may be another project's.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from memfold_daemon import lookup
from memfold_daemon.claude import naming
from memfold_daemon.claude.ledger import Holding, Ledger
from memfold_daemon.claude.projects import Project
from memfold_daemon.claude.survey import Folder
from memfold_daemon.identity import Identities, identity_from, new_identity
from memfold_proto import changes_pb2 as pb
from memfold_sync import changes, disk, names
from memfold_sync.replica import Replica

# The actions that leave a folder unlinked and need the user.
REFUSALS = ("shared", "pooled", "unconfirmed", "unsafe")


@dataclass(frozen=True)
class Verdict:
    # One of REFUSALS, or "link", "keep", "switch", "orphan", "failed", or "" if there is nothing to do or say.
    action: str
    project: Project | None = None
    reason: str = ""
    sharers: tuple[str, ...] = ()


class Placer:
    """Its caller holds the replica's lock."""

    def __init__(self, replica: Replica, identities: Identities, ledger: Ledger) -> None:
        self._replica, self._view, self._identities, self._ledger = replica, replica.view, identities, ledger

    # Deciding

    def owner(self, folder: Folder, holding: Holding) -> str:
        return self._replica.links.get(folder.path, holding.identity)

    def judge(self, folder: Folder, holding: Holding, confirmed: bool) -> Verdict:
        """Changes nothing. `confirmed` says that the user has seen the folder and agreed."""
        owner = self.owner(folder, holding)
        if folder.pooled:
            reason = (
                f"autoMemoryDirectory in {folder.config}/settings.json gives it to every project. "
                "Remove that setting, or set one for each project in its .claude/settings.local.json."
            )
            return Verdict("pooled", reason=reason)
        if sharers := self._sharers(folder, holding):
            reason = (
                f"it is the memory folder of {' and '.join(sharers)}. Rename all but one, or give them an "
                "autoMemoryDirectory in .claude/settings.local.json. Then move the files out, run `memfold sync`, "
                "and put back those that belong."
            )
            return Verdict("shared", reason=reason, sharers=sharers)
        project = min(folder.users or folder.others, default=None)
        if not project:
            if owner:
                return Verdict("keep" if folder.path in self._replica.links else "link")
            return Verdict("orphan", reason="its checkout is gone.") if folder.has_files else Verdict("")
        if project.fault:
            return Verdict("failed", project, project.fault) if folder.has_files else Verdict("")
        if folder.chosen and (refusal := _check_chosen(folder, project, confirmed or holding.root == project.root)):
            return refusal
        if not owner:
            # A chosen folder is linked while still empty, or it would need confirming again.
            wanted = folder.has_files or folder.chosen or (folder.users and self._has_store(project))
            return Verdict("link" if wanted else "", project, "autoMemoryDirectory names it." if folder.chosen else "")
        if not self._is_same(owner, project):
            return Verdict("switch", project, f"it holds the memory of {lookup.describe(self._view, owner)}.")
        return Verdict("keep" if folder.path in self._replica.links else "link", project)

    def _sharers(self, folder: Folder, holding: Holding) -> tuple[str, ...]:
        living, gone = folder.users or folder.others, set[str]()
        owner = self.owner(folder, holding)
        if folder.has_files and (not owner or (holding.shared and not self._is_all_in(folder, owner))):
            # Whoever may have written what is there counts, even if they never will again.
            living = folder.users | folder.others
            gone = folder.gone | set(holding.shared).difference(project.root for project in living)
        stores = {self._view.stores.holder(project.identity) or project.root for project in living}
        return tuple(sorted(gone | {project.root for project in living})) if len(stores) + len(gone) > 1 else ()

    def _recorded(self, project: Project) -> str:
        """The identity that a checkout had before it moved or gained a remote, which adoption may carry over."""
        root = self._view.stores.checkouts.get((self._replica.log.machine, project.token))
        return root.identity if root and not (root.remote or root.pinned) else ""

    def _has_store(self, project: Project) -> bool:
        known = filter(None, (project.identity, self._recorded(project)))
        return any(self._view.shows(self._view.stores.holder(identity)) for identity in known)

    def _is_same(self, owner: str, project: Project) -> bool:
        holder = self._view.stores.holder
        return holder(owner) in (holder(project.identity), holder(self._recorded(project)))

    def _is_all_in(self, folder: Folder, identity: str) -> bool:
        """Whether every file of the folder is a text that the identity's store has had."""
        tree = disk.Tree(Path(folder.path), names.KNOWLEDGE)
        store = self._view.stores.holder(identity)
        files = (path for path, status in tree.walk() if not isinstance(status, OSError))
        try:
            return all(self._view.has_shown(store, path, names.digest(tree.read(path)[0])) for path in files)
        except OSError:
            return False

    # Acting

    def carry_out(self, folder: Folder, verdict: Verdict) -> None:
        holding = self._ledger.holding(folder.path)
        holding = replace(holding, identity=self.owner(folder, holding))
        if verdict.action in REFUSALS:
            self._replica.cut(folder.path)
            holding = replace(holding, shared=verdict.sharers or holding.shared)
        elif verdict.action == "orphan":
            identity = identity_from("memory folder", self._replica.log.machine, folder.path)
            self._give_own_store(folder, identity, orphan_label(folder), min(folder.gone, default=""))
            holding = Holding(identity)
        elif verdict.action in ("link", "keep", "switch"):
            if verdict.project:
                holding = self._give_to(verdict.project, folder, holding)
            elif verdict.action == "link":
                self._replica.link(Path(folder.path), holding.identity)
        if holding != self._ledger.holding(folder.path):
            self._ledger.hold(folder.config, folder.path, holding)

    def _give_to(self, project: Project, folder: Folder, holding: Holding) -> Holding:
        identity, owner = project.identity, holding.identity
        if self._replica.links.get(folder.path) != identity:
            identity = self._identities.provide(project.root)
            stores = self._view.stores
            if owner and stores.holder(owner) != stores.holder(identity):
                if project.grew_from(holding.plain) and not stores.is_retired(owner) and len(stores.held(owner)) == 1:
                    self._replica.cut(folder.path)  # The agent keeps its memory, which the new store takes in.
                else:
                    holding = self._release(folder, holding)
            self._replica.link(Path(folder.path), identity)
        return replace(holding, identity=identity, root=project.root, plain=project.plain, shared=())

    def _release(self, folder: Folder, holding: Holding) -> Holding:
        """Links the folder to a store that has all of its files, so that linking it onwards copies none."""
        if not self._is_all_in(folder, holding.identity):
            # Either project may have written the rest.
            self._replica.cut(folder.path)
            label = _label(self._view.stores.label(holding.identity), "unsorted")
            self._give_own_store(folder, new_identity(), label, holding.root)
        elif folder.path not in self._replica.links:
            self._replica.link(Path(folder.path), holding.identity)
        previous = self._replica.links[folder.path]
        if not self._view.count_facts(self._view.stores.holder(previous)):
            return holding
        return replace(holding, previous=previous, since=self._replica.log.now())

    def _give_own_store(self, folder: Folder, identity: str, label: str, root: str) -> None:
        self._replica.link(Path(folder.path), identity)
        if not self._view.stores.own_label(identity):
            # The path is evidence for the scan.
            roots = [pb.Operation(root=pb.Root(identity=identity, path=root))] if root else []
            self._replica.commit("label", [changes.label(identity, label), *roots])


def orphan_label(folder: Folder) -> str:
    name = os.path.basename(os.path.dirname(folder.entry)).removeprefix(naming.encode(os.path.expanduser("~/")))
    return _label(os.path.basename(min(folder.gone, default="")) or name.strip("-"), "gone")


def _label(name: str, remark: str) -> str:
    """With a remark, so that the bare name goes on meaning the living project."""
    printable = "".join(character if character.isprintable() else " " for character in name)
    return lookup.checked_label(f"{printable[-100:]} ({remark})")


def _check_chosen(folder: Folder, project: Project, confirmed: bool) -> Verdict | None:
    """A project's settings come with its clone, so they alone must not get a folder synced or written to."""
    origin = f"autoMemoryDirectory in {project.root}/.claude names it"
    if any(Path(inner).is_relative_to(folder.path) for inner in (project.root, folder.config, Path.home().resolve())):
        return Verdict("unsafe", project, f"{origin}, but it holds far more than memory. Name a folder of its own.")
    if not confirmed:
        return Verdict("unconfirmed", project, f"{origin}. If that is right, run `memfold link claude` again.")
    return None
