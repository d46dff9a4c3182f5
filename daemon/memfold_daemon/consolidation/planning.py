"""Turns links and rulings on pairs into clusters. Each member of a cluster links directly to its seed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from memfold_daemon.consolidation.members import Cluster, Member
from memfold_daemon.judging.embedded import EmbeddedJudge
from memfold_daemon.judging.statements import Ruling
from memfold_sync.batches import Progress

MAX_MEMBERS = 8

# Two facts, and the cosine of their vectors if they have any.
Pair = tuple[Member, Member, float | None]


def copies(members: Iterable[Member]) -> list[Pair]:
    """Each fact with the newest that has the very same words. These need no model of any kind."""
    groups = defaultdict(list)
    for member in members:
        groups[member.wording].append(member)
    ordered = (sorted(group, key=lambda m: (m.statement.time_ms, m.id)) for group in groups.values() if len(group) > 1)
    return [(older, newest, None) for *rest, newest in ordered for older in rest]


def judged(pairs: Sequence[Pair], judge: EmbeddedJudge, progress: Progress) -> list[Cluster]:
    """A fact is absorbed once. What that leaves unsaid about it comes up in the next run, if it still matters."""
    rulings = judge.judge([(a.statement, b.statement, cosine) for a, b, cosine in pairs], progress)
    by_verdict: dict[str, list[tuple[Member, Member, Ruling]]] = defaultdict(list)
    for (a, b, _), ruling in zip(pairs, rulings, strict=True):
        by_verdict[ruling.verdict].append((b, a, ruling) if ruling.survivor == b.id else (a, b, ruling))

    clusters: list[Cluster] = []
    absorbed: set[Member] = set()
    # Supersedes first: a stale fact must not get the chance to absorb anything.
    for verdict in "supersede", "merge":
        survivors: set[Member] = set()
        for seed, edges in _by_seed(by_verdict[verdict]):
            free = [edge for edge in edges if edge[0] not in absorbed and edge[0] not in survivors]
            if free and seed not in absorbed:
                survivors.add(seed)
                absorbed.update(member for member, _ in free)
                clusters += (Cluster(verdict, *_star(seed, part), survivor=seed) for part in _bounded(free))
    left = {
        verdict: [edge for edge in by_verdict[verdict] if absorbed.isdisjoint(edge[:2])]
        for verdict in ("contradict", "skip")
    }
    clusters += (Cluster("contradict", [a, b], ruling.reason) for a, b, ruling in left["contradict"])
    for seed, edges in _by_seed(left["skip"]):
        for part in _bounded(edges):
            settles = [(seed, member) for member, _ in part]
            clusters.append(Cluster("skip", *_star(seed, part), judge=judge.name, pairs=settles))
    return clusters


def covering(pairs: Sequence[Pair], fits: Callable[[list[Member]], bool]) -> list[Cluster]:
    """Clusters, still without verdicts, that between them hold every pair."""
    open_links: dict[Member, dict[Member, float]] = defaultdict(dict)
    for a, b, cosine in pairs:
        open_links[a][b] = open_links[b][a] = cosine or 0.0
    clusters = []
    for seed in sorted(open_links, key=lambda member: (-len(open_links[member]), member.id)):
        while near := open_links[seed]:
            members = [seed]
            for member in sorted(near, key=lambda member: (-near[member], member.id)):
                if len(members) == 1 or (len(members) < MAX_MEMBERS and fits([*members, member])):
                    members.append(member)
            held = [(a, b) for a in members for b in members if a.id < b.id and b in open_links[a]]
            for a, b in held:
                del open_links[a][b], open_links[b][a]
            clusters.append(Cluster("", members, pairs=held))
    return clusters


def without_overlaps(clusters: Iterable[Cluster]) -> list[Cluster]:
    """Leaves for the next run whatever concerns a fact that an earlier cluster absorbs or rewrites."""
    kept = []
    changed: set[Member] = set()
    survivors: set[Member] = set()
    for cluster in sorted(clusters, key=lambda cluster: not cluster.absorbed):
        if cluster.verdict == "skip":
            cluster.pairs = [pair for pair in cluster.pairs if changed.isdisjoint(pair)]
            cluster.members = [member for member in cluster.members if any(member in pair for pair in cluster.pairs)]
        if cluster.outcome.startswith("failed") or (
            cluster.members and changed.isdisjoint(cluster.members) and survivors.isdisjoint(cluster.absorbed)
        ):
            kept.append(cluster)
            if cluster.absorbed and cluster.survivor:
                changed.update(cluster.members if cluster.merged_text else cluster.absorbed)
                survivors.add(cluster.survivor)
    return kept


def _by_seed(edges: Iterable[tuple[Member, Member, Ruling]]) -> list[tuple[Member, list[tuple[Member, Ruling]]]]:
    """The seed with most members first."""
    groups = defaultdict(list)
    for seed, member, ruling in edges:
        groups[seed].append((member, ruling))
    return sorted(groups.items(), key=lambda group: (-len(group[1]), -group[0].statement.time_ms, group[0].id))


def _bounded(edges: list[tuple[Member, Ruling]]) -> Iterator[list[tuple[Member, Ruling]]]:
    return (edges[start : start + MAX_MEMBERS - 1] for start in range(0, len(edges), MAX_MEMBERS - 1))


def _star(seed: Member, edges: list[tuple[Member, Ruling]]) -> tuple[list[Member], str]:
    """A cluster's members and its reason."""
    return [seed, *(member for member, _ in edges)], " ".join(dict.fromkeys(ruling.reason for _, ruling in edges))
