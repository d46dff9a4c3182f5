"""Describes a planned or applied cluster to the caller."""

import difflib

from memfold_daemon import facts
from memfold_daemon.consolidation.members import Cluster
from memfold_proto import api_pb2 as api
from memfold_sync import names
from memfold_sync.view import View

# Of each fact's text, and of a diff. `show` has the rest.
_MAX_TEXT = 50_000


def describe(view: View, store: str, number: int, cluster: Cluster) -> api.Cluster:
    message = api.Cluster(
        number=number,
        verdict=cluster.verdict,
        members=[member.id for member in cluster.members],
        survivor=cluster.survivor.id if cluster.survivor else "",
        reason=cluster.reason,
        outcome=cluster.outcome,
        merged_text=cluster.merged_text,
        change=cluster.change,
        dangling_links=cluster.dangling_links,
        diff=_cut(_diff(cluster)),
    )
    for member in cluster.members if cluster.verdict != "skip" else ():
        fact = facts.fact(view, store, member.file)
        fact.text = _cut(fact.text)
        message.facts.append(fact)
    return message


def _diff(cluster: Cluster) -> str:
    if not cluster.survivor or not cluster.absorbed:
        return ""
    lines: list[str] = []
    for member in cluster.absorbed:
        path = member.file.path
        lines += difflib.unified_diff(member.note.text.splitlines(), [], path, names.invalidated(path), lineterm="")
    path, old = cluster.survivor.file.path, cluster.survivor.note.text.splitlines()
    if cluster.merged_text:
        lines += difflib.unified_diff(old, cluster.merged_text.splitlines(), path, path, n=len(old), lineterm="")
    else:
        lines += [f"--- {path}", f"+++ {path}", f"@@ -1,{len(old)} +1,{len(old)} @@", *(f" {line}" for line in old)]
    return "\n".join(lines)


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "\n…"
