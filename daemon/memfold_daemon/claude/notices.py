"""What `status` and the hook say about Claude Code's memory folders."""

from collections.abc import Collection

from memfold_daemon import lookup
from memfold_daemon.claude import memory_index
from memfold_daemon.claude.ledger import Holding
from memfold_daemon.claude.memory_index import MAX_BYTES, MAX_LINES, NAME, Index
from memfold_daemon.claude.placing import REFUSALS, Verdict
from memfold_daemon.claude.survey import Folder
from memfold_sync import names
from memfold_sync.errors import Problem
from memfold_sync.replica import Replica

_SWITCH_NOTICE_SECONDS = 7 * 24 * 3600
_NAMED_TOPICS = 3


def of_verdict(folder: Folder, verdict: Verdict) -> list[Problem]:
    if verdict.action == "failed":
        return [Problem("claude_failed", f"Cannot link {folder.entry}: {verdict.reason}", folder.entry)]
    if verdict.action in REFUSALS:
        message = f"Nothing is copied into or out of {folder.entry}: {verdict.reason}"
        return [Problem(f"claude_{verdict.action}", message, folder.entry)]
    return []


def of_switch(replica: Replica, folder: str, holding: Holding) -> list[Problem]:
    view = replica.view
    old, new = view.stores.holder(holding.previous), view.stores.holder(holding.identity)
    if not old or old == new or not view.shows(old) or replica.log.now() - holding.since > _SWITCH_NOTICE_SECONDS:
        return []
    message = (
        f"{holding.root} is another project now, or has another remote, so its memory folder shows "
        f"{lookup.describe(view, new)}. The earlier memory is in {lookup.describe(view, old)}. If they are one "
        f"project, `memfold merge {names.short(old)} {names.short(new)}` brings it back."
    )
    return [Problem("claude_switched", message, folder)]


class Indexes:
    """Each store's MEMORY.md, read again only once the store has changed."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._read: dict[str, Index] = {}
        replica.view.listeners.append(self._on_folded)
        replica.db.on_rollback.append(self._read.clear)

    def _on_folded(self, store: str, slots: Collection[str]) -> None:
        self._read.pop(store, None)

    def get(self, store: str) -> Index:
        with self._replica.db.lock:
            if store not in self._read:
                self._read[store] = memory_index.read(self._replica.view, store)
            return self._read[store]

    def problems(self, store: str, folder: str) -> list[Problem]:
        index, path, found = self.get(store), f"{folder}/{NAME}", []
        if index.cut_off:
            message = (
                f"Claude Code loads {MAX_LINES} lines or {MAX_BYTES // 1000} KB of {path}, which leaves out the last "
                f"{len(index.cut_off)} line(s). The hook passes on what fits. Ask the agent to shorten the file."
            )
            found.append(Problem("memory_index_long", message, path))
        if topics := [file.path.removeprefix(names.KNOWLEDGE) for file in index.unlisted_topics]:
            some = ", ".join(topics[:_NAMED_TOPICS]) + (", …" if len(topics) > _NAMED_TOPICS else "")
            message = (
                f"{path} does not list {len(topics)} topic(s): {some}. The hook names them to the agent. "
                "Ask it to add them."
            )
            found.append(Problem("memory_index_incomplete", message, path))
        return found
