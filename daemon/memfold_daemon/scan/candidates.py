"""Picks the pairs worth judging through inverted indexes, so that n stores never mean n² comparisons."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence

from memfold_daemon.scan.profiles import Profile, words
from memfold_daemon.scan.signals import Signals

# (the suggested source, the suggested target)
Pair = tuple[Profile, Profile]

# What more stores than this share is not compared pair by pair.
_MAX_GROUP = 24


def ordered(a: Profile, b: Profile) -> Pair:
    return (a, b) if b.rank < a.rank else (b, a)


def signalled(profiles: Sequence[Profile], signals: Signals) -> set[Pair]:
    """Every pair that a test without a model may propose. `profiles` is in order of rank."""
    by_name = {profile.name: profile for profile in profiles}
    pairs = {ordered(*map(by_name.__getitem__, pair)) for pair in signals.contested if pair <= by_name.keys()}
    for group in _groups(profiles, lambda profile: profile.remotes):
        pairs.update(_star(group))
    for group in _groups(profiles, lambda p: {key for r in p.roots for key in (r.place, (r.machine, r.path))}):
        pairs.update(_all_pairs(group))
    for group in _groups(profiles, lambda profile: profile.root_commits):
        # Stores of one name pair with each other first, so that a fork or template among them hides no pair.
        namesakes = {source: target for named in _groups(group, lambda p: p.names) for source, target in _star(named)}
        pairs.update((source, namesakes.get(source, target)) for source, target in _star(group))
    holders = {
        tuple(group) for key, group in signals.holders.items() if len(group) > 1 and key not in signals.copied_rules
    }
    for holding in holders:
        pairs.update(_all_pairs(holding))
    return pairs


def most_promising(profiles: Sequence[Profile], signals: Signals, settled: Collection[Pair], count: int) -> list[Pair]:
    """Ranks pairs by the rare words and facts that they share. Pairs that share nothing come last."""
    scores: dict[Pair, float] = defaultdict(float)
    for weight, groups in (
        (5.0, _groups(profiles, lambda p: frozenset().union(*p.names))),
        (3.0, _groups(profiles, lambda p: p.root_commits)),
        (2.0, [group for group in signals.holders.values() if len(group) > 1]),
        (0.5, _groups(profiles, lambda p: words(" ".join([*p.evidence.titles, *p.evidence.topics])))),
    ):
        for group in groups:
            rarity = math.log(1 + len(profiles) / len(group)) / (len(group) - 1)
            for pair in _all_pairs(group):
                scores[pair] += weight * rarity
    scored = (pair for pair in scores if pair not in settled)
    best = heapq.nsmallest(count, scored, key=lambda pair: (-scores[pair], pair[0].name, pair[1].name))
    rest = ((source, target) for target, source in itertools.combinations(profiles, 2))
    unscored = (pair for pair in rest if pair not in scores and pair not in settled)
    return best + list(itertools.islice(unscored, count - len(best)))


def _groups(profiles: Iterable[Profile], keys: Callable[[Profile], Iterable[Hashable]]) -> list[list[Profile]]:
    groups = defaultdict(list)
    for profile in profiles:
        for key in keys(profile):
            groups[key].append(profile)
    return sorted((group for group in groups.values() if len(group) > 1), key=lambda g: g[0].rank, reverse=True)


def _star(group: Sequence[Profile]) -> Iterator[Pair]:
    """Each store with the group's best target, so that all of the group's proposals can be carried out."""
    return ((source, group[0]) for source in group[1:])


def _all_pairs(group: Sequence[Profile]) -> Iterator[Pair]:
    if len(group) > _MAX_GROUP:
        return _star(group)
    return ((source, target) for target, source in itertools.combinations(group, 2))
