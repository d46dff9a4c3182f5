"""The tests of a pair that need no model, surest first. Each says what it found, for or against."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from memfold_daemon.scan.profiles import Profile, words
from memfold_sync.fold.stores import Stores

CONFIDENCES = ("certain", "high", "medium", "low")

# The share of the smaller store's facts that the larger must hold.
_CONTAINED = 0.6
# A fact that stores with this many different labels hold is a copied rule, not a sign of one project.
_COPIED_RULE_LABELS = 3
# "A few" shared files prove nothing, and under a name that many projects have, it takes more to be past a few.
_MIN_SHARED, _MIN_SHARED_COMMON_NAME = 3, 5
_COMMON_NAMES = words(
    "api app application backend client code copy core demo dev docs frontend lib main master new notes old project "
    "projects repo scripts server service site src temp test tests tmp tools ui web website work workspace www"
)


@dataclass(frozen=True)
class Finding:
    judged_by: str
    # Empty if this test does not propose the pair.
    confidence: str
    reason: str


class Signals:
    def __init__(self, profiles: Sequence[Profile], stores: Stores) -> None:
        self.contested = {
            frozenset((stores.holder(merge.source), stores.holder(merge.target))) for merge in stores.contests()
        }
        self.holders: dict[str, list[Profile]] = defaultdict(list)
        for profile in profiles:
            for fingerprint in profile.fingerprints:
                self.holders[fingerprint].append(profile)
        self.copied_rules = {
            fingerprint
            for fingerprint, holders in self.holders.items()
            if len(holders) >= _COPIED_RULE_LABELS and _count_projects(holders) >= _COPIED_RULE_LABELS
        }

    def findings(self, a: Profile, b: Profile) -> list[Finding]:
        return [_remote(a, b), self._contested(a, b), _checkout(a, b), _history(a, b), self._content(a, b)]

    def judge(self, a: Profile, b: Profile) -> Finding | None:
        return next((finding for finding in self.findings(a, b) if finding.confidence), None)

    def _contested(self, a: Profile, b: Profile) -> Finding:
        if {a.name, b.name} in self.contested:
            return Finding("contested", "high", "One store was merged into each of these, on different machines.")
        return Finding("contested", "", "No store was merged into both.")

    def _content(self, a: Profile, b: Profile) -> Finding:
        shared = a.fingerprints & b.fingerprints
        count = len(shared - self.copied_rules)
        smaller = min(len(profile.fingerprints) - len(profile.fingerprints & self.copied_rules) for profile in (a, b))
        found = f"{count} of the smaller store's {smaller} facts are in the other"
        if count < len(shared):
            found += f" (besides {len(shared) - count} that many projects share)"
        name = shared_name(a, b)
        if not name:
            return Finding("content", "", f"{found}, and their names do not match.")
        needed = _MIN_SHARED_COMMON_NAME if name <= _COMMON_NAMES else _MIN_SHARED
        if count < max(needed, _CONTAINED * smaller):
            return Finding("content", "", f"Their names match, but only {found}.")
        apart = _differ(a.remotes, b.remotes) or _differ(a.root_commits, b.root_commits)
        return Finding("content", "low" if apart else "medium", f"Their names match, and {found}.")


def shared_name(a: Profile, b: Profile) -> frozenset[str]:
    """The words of the most telling name that both go by, perhaps with additions: "shop" and "shop-old"."""
    matches = [x & y for x in a.names for y in b.names if x == y or ((x < y or y < x) and not x & y <= _COMMON_NAMES)]
    return max(matches, key=lambda name: (len(name - _COMMON_NAMES), sorted(name)), default=frozenset())


def _count_projects(holders: list[Profile]) -> int:
    """How many of these stores go by names that do not match, counting no further than matters."""
    distinct: list[Profile] = []
    for profile in holders:
        if not any(shared_name(profile, other) for other in distinct):
            distinct.append(profile)
            if len(distinct) == _COPIED_RULE_LABELS:
                break
    return len(distinct)


def _remote(a: Profile, b: Profile) -> Finding:
    shared = a.remotes & b.remotes
    if not shared:
        both = a.remotes and b.remotes
        return Finding("remote", "", "Their remotes differ." if both else "At least one has no remote.")
    found = f"Their checkouts have the same remote, {min(shared)}"
    if split := (a.split_remotes | b.split_remotes) - shared:
        return Finding("remote", "medium", f"{found}, but the old remote {min(split)} is still in use elsewhere.")
    # A checkout that is recorded in both stores would always agree with itself.
    if _differ(a.root_commits, _commits_beside(b, a)) or _differ(b.root_commits, _commits_beside(a, b)):
        return Finding("remote", "medium", f"{found}, but their histories start at different commits.")
    if old := (a.recorded_remotes | b.recorded_remotes) - shared:
        return Finding("remote", "certain", f"{found}; one was {min(old)} before.")
    return Finding("remote", "certain", f"{found}.")


def _checkout(a: Profile, b: Profile) -> Finding:
    for x in a.roots:
        for y in b.roots:
            # The second case is a plain folder that was made a repository.
            if x.place == y.place or ((x.machine, x.path) == (y.machine, y.path) and not (x.checkout and y.checkout)):
                return Finding("checkout", "medium", f"Both were used from {x.path} on {x.machine}.")
    return Finding("checkout", "", "They share no checkout. A shared parent folder or folder name proves nothing.")


def _history(a: Profile, b: Profile) -> Finding:
    shared = a.root_commits & b.root_commits
    if not shared:
        both = a.root_commits and b.root_commits
        return Finding("history", "", "Their first commits differ." if both else "At least one has no known history.")
    found = f"Their histories start at the same commit, {min(shared)[:10]}"
    if _differ(a.remotes, b.remotes):
        return Finding("history", "low", f"{found}, but their remotes differ, as with a fork or a template.")
    if shared_name(a, b):
        return Finding("history", "high", f"{found}, and their names match.")
    return Finding("history", "medium", f"{found}.")


def _commits_beside(profile: Profile, other: Profile) -> frozenset[str]:
    shared = {root.place for root in other.roots}
    return frozenset(root.root_commit for root in profile.roots if root.root_commit and root.place not in shared)


def _differ(a: frozenset[str], b: frozenset[str]) -> bool:
    return bool(a and b) and a.isdisjoint(b)
