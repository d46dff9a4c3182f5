"""Writes planned clusters: one change each, all in one run. It calls no model, and deletes nothing."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from memfold_daemon import facts
from memfold_daemon.consolidation.members import Cluster, pair_key
from memfold_proto import changes_pb2 as pb
from memfold_sync import edits, markdown, names
from memfold_sync.batches import Progress, batched
from memfold_sync.errors import MemfoldError
from memfold_sync.fold.files import File
from memfold_sync.log import new_id
from memfold_sync.replica import Replica

KIND = "consolidate"
_FAILURES = (MemfoldError, OSError, sqlite3.Error)
_PAIRS_A_CHANGE = 20_000
_MAX_NOTED = 200


def apply(replica: Replica, store: str, clusters: Sequence[Cluster], progress: Progress) -> str:
    """Sets each cluster's outcome. Returns the run's id, or "" if nothing was written."""
    run = new_id()
    with replica.lock:
        # A skip that misses a fresh edit does no harm, since it is settled for the old text only.
        if changes_files := any(cluster.absorbed for cluster in clusters):
            replica.reconcile_store(store, progress)
        skips = []
        for done, cluster in enumerate(clusters):
            progress("Applying", done, len(clusters))
            if cluster.outcome not in ("planned", "stale") and not cluster.outcome.startswith("failed: write"):
                continue
            with replica.db.lock:
                current = _unchanged(replica, store, cluster)
                if len(current) < len(cluster.members):
                    cluster.outcome = "stale"
                elif cluster.verdict == "skip":
                    skips.append(cluster)
                elif cluster.survivor:
                    survivor = current.pop(cluster.survivor.id)
                    operations = absorb(replica, survivor, cluster.merged_text, current.values())
                    _write(replica, [cluster], operations, run, "applied")
                else:
                    cluster.outcome = "raised"
        by_judge = defaultdict(list)
        for cluster in skips:
            by_judge[cluster.judge].append(cluster)
        for judge, judged in by_judge.items():
            for batch in batched(judged, _PAIRS_A_CHANGE // 8):
                pairs = ((a.file, b.file) for cluster in batch for a, b in cluster.pairs)
                _write(replica, batch, [settle(store, judge, pairs)], run, "settled")
        if changes_files:
            replica.catch_up(progress)
            replica.write_catalogs()
    return run if replica.log.ids_starting(run) else ""


def _unchanged(replica: Replica, store: str, cluster: Cluster) -> dict[str, File]:
    """By id, not path: a file takes over a plain name once an earlier cluster has absorbed the fact that had it."""
    planned = {(member.id, member.file.digest) for member in cluster.members}
    files = replica.view.files(store, {names.slot(member.file.parts[0].path) for member in cluster.members})
    return {file.id: file for file in files if file.live and (file.id, file.digest) in planned}


def _write(replica: Replica, clusters: list[Cluster], operations: list[pb.Operation], run: str, outcome: str) -> None:
    try:
        change = replica.log.write(KIND, operations, run).id
    except _FAILURES as error:
        change, outcome = "", f"failed: write: {error}"
    for cluster in clusters:
        cluster.change, cluster.outcome = change, outcome


def absorb(replica: Replica, survivor: File, merged_text: str, absorbed: Iterable[File]) -> list[pb.Operation]:
    view = replica.view
    now = markdown.format_time(datetime.fromtimestamp(replica.log.now(), UTC))
    stamp = {"invalidated_at": now, "superseded_by": survivor.id}
    rewritten = markdown.with_text(view.content(survivor.digest), merged_text) if merged_text else None
    stamped = [(file, markdown.with_fields(view.content(file.digest), stamp)) for file in absorbed]
    return edits.consolidate(view, survivor, rewritten, stamped)


def settle(store: str, judge: str, pairs: Iterable[tuple[File, File]]) -> pb.Operation:
    keys = (pair_key(*pair) for pair in pairs)
    settled = [pb.Settle.Pair(a=a, b=b, fingerprint=fingerprint) for a, b, fingerprint in keys]
    return pb.Operation(settle=pb.Settle(identity=store, judge=judge, pairs=settled))


def note_in_journal(replica: Replica, store: str, clusters: Sequence[Cluster], agent: str, run: str) -> str:
    """Returns a warning if it could not. The note has ids only, so it holds nothing that an undo or purge leaves."""
    lines = [
        f"- {cluster.verdict}: {', '.join(member.id for member in cluster.absorbed)} into {cluster.survivor.id}"
        for cluster in clusters
        if cluster.outcome == "applied" and cluster.survivor
    ]
    if not lines:
        return ""
    lines[_MAX_NOTED:] = [f"- and {len(lines) - _MAX_NOTED} more"] if len(lines) > _MAX_NOTED else []
    try:
        facts.journal(replica, store, "\n".join([f"Consolidated by {agent or 'memfold'}, as change {run}:", *lines]))
    except _FAILURES as error:
        return f"The run was applied, but could not be noted in the journal: {error}"
    return ""
