"""Gathers what needs the user's attention."""

from collections import Counter
from collections.abc import Iterable

from memfold_daemon import lookup, paging
from memfold_proto import api_pb2 as api
from memfold_sync import names
from memfold_sync.errors import Problem
from memfold_sync.replica import Replica

MAX_LISTED = 500


def problem_messages(problems: Iterable[Problem]) -> list[api.Problem]:
    messages = [api.Problem(kind=p.kind, message=p.message, path=p.path) for p in problems]
    if (more := len(messages) - MAX_LISTED) > 0:
        messages[MAX_LISTED:] = [api.Problem(kind="more", message=f"And {more} more.")]
    return messages


def sync_state(replica: Replica) -> str:
    return "none" if not replica.area else "available" if replica.area.is_available() else "unavailable"


def machines(replica: Replica) -> list[api.MachineStatus]:
    heard, waiting = replica.log.last_heard(), Counter(machine for machine, _ in replica.log.waiting())
    return [
        api.MachineStatus(
            name=name,
            last_heard=paging.timestamp(heard[name]) if name in heard else None,
            is_this=name == replica.log.machine,
            waiting=waiting[name],
        )
        for name in sorted({*heard, replica.log.machine})
    ]


def problems(replica: Replica) -> list[Problem]:
    view = replica.view
    found = replica.problems()
    for merge in view.stores.contests():
        winner, loser = view.stores.holder(merge.source), view.stores.holder(merge.target)
        message = (
            f"Two machines merged {lookup.describe(view, merge.source)} into different stores. It went to {winner} "
            f"({view.stores.label(winner)}), not to {loser} ({view.stores.label(loser)}). If those are one project, "
            f"run `memfold merge {names.short(loser)} {names.short(winner)}`. If not, `memfold undo {merge.change}`."
        )
        found.append(Problem("contested_merge", message))
    for store, file in view.conflicts():
        copy = str(replica.directory(store) / file.path)
        message = (
            f"Conflict: {file.parts[0].path} in {lookup.describe(view, store)} has two texts that do not merge. "
            f"The other is in {copy}. Put what you want into the first, then delete the other."
        )
        found.append(Problem("conflict", message, copy))
    waiting = replica.log.waiting()
    for machine, count in Counter(machine for machine, _ in waiting).items():
        missing = sorted({parent for sender, parents in waiting if sender == machine for parent in parents})
        message = (
            f"{count} change(s) from {machine} wait for {', '.join(missing[:3]) or 'other waiting changes'}"
            f"{' and more' * (len(missing) > 3)}, which the sync tool has not delivered yet. "
            f"If that lasts, run `memfold sync --repair` on {machine}."
        )
        found.append(Problem("waiting", message))
    return found
