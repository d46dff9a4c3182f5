"""What the scan knows of one store."""

import posixpath
import re
from dataclasses import dataclass

from memfold_daemon import checkouts, stores
from memfold_daemon.identity import identity_of
from memfold_proto import api_pb2 as api
from memfold_sync import markdown, names
from memfold_sync.errors import MemfoldError
from memfold_sync.fold.stores import Root
from memfold_sync.replica import Replica

MAX_SAMPLE = 12
MAX_ROOTS = 8

_WORD = re.compile(r"[^\W_]+")


def words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(names.folded(text)))


@dataclass(frozen=True, eq=False)
class Profile:
    evidence: api.Evidence
    # Each name that the store goes by, as its words: its label, folders and repositories.
    names: frozenset[frozenset[str]]
    # What its checkouts' remotes are now, and what they were when recorded here.
    remotes: frozenset[str]
    recorded_remotes: frozenset[str]
    # Recorded remotes that one checkout has left while another still uses them.
    split_remotes: frozenset[str]
    root_commits: frozenset[str]
    roots: tuple[Root, ...]
    fingerprints: frozenset[str]
    resolves_here: bool

    @property
    def name(self) -> str:
        return self.evidence.name

    @property
    def rank(self) -> tuple[bool, int, str]:
        """The smaller, the better a target."""
        return not self.resolves_here, -self.evidence.fact_count, self.name


@dataclass(frozen=True)
class _Now:
    """A recorded checkout, as it is today as far as this machine can tell."""

    remote: str
    root_commit: str
    exists: bool = True
    resolves_to: str = ""


def profile(replica: Replica, store: str, handle: str) -> Profile:
    view = replica.view
    roots = view.stores.roots(store)
    today = [_look(replica, root) for root in roots]
    left = {root.remote for root, now in zip(roots, today, strict=True) if root.remote != now.remote}
    commits = [root.root_commit or now.root_commit for root, now in zip(roots, today, strict=True)]
    files = view.facts(store)
    notes = [markdown.parse(content) for content in view.contents([file.digest for file in files])]
    label = view.stores.label(store)
    own_names = [label, *(name for root in roots for name in (root.name, posixpath.basename(root.path)))]
    return Profile(
        api.Evidence(
            name=store,
            label=label,
            handle=handle,
            roots=stores.roots(view, store)[:MAX_ROOTS],
            remote=next((root.remote for root in roots if root.remote), ""),
            root_commit=next(filter(None, commits), ""),
            fact_count=len(files),
            titles=_sample([note.title for note in notes if note.title]),
            topics=_sample([topic for file in files if (topic := names.topic(file.path))]),
        ),
        names=frozenset(filter(None, map(words, own_names))),
        remotes=frozenset(now.remote for now in today if now.remote),
        recorded_remotes=frozenset(root.remote for root in roots if root.remote),
        split_remotes=frozenset(now.remote for now in today if now.exists and now.remote and now.remote in left),
        root_commits=frozenset(filter(None, commits)),
        roots=tuple(roots),
        fingerprints=frozenset(note.fingerprint for note in notes if note.text),
        resolves_here=any(view.stores.holder(now.resolves_to) == store for now in today),
    )


def _look(replica: Replica, root: Root) -> _Now:
    latest, machine = replica.view.stores.checkouts[root.place], replica.log.machine
    if root.machine != machine:
        return _Now(latest.remote, latest.root_commit)
    try:
        checkout = checkouts.find_again(latest.path, machine, latest.checkout)
    except (MemfoldError, OSError):
        checkout = None
    if not checkout or (checkout.git_dir and not latest.checkout):
        return _Now(latest.remote, latest.root_commit, exists=False)
    commit = latest.root_commit or checkout.root_commit()
    return _Now(checkout.remote, commit, resolves_to=identity_of(checkout, machine, latest.checkout))


def _sample(texts: list[str]) -> list[str]:
    """Spread over the whole store, not just its start."""
    distinct = list(dict.fromkeys(texts))
    count = min(len(distinct), MAX_SAMPLE)
    return [distinct[index * len(distinct) // count] for index in range(count)]
