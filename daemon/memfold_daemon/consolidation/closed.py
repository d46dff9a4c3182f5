"""Tells which pairs are settled. What it finds is kept from run to run, so a run looks up its new pairs only."""

from memfold_daemon.consolidation.members import Member, pair_key
from memfold_sync import settled
from memfold_sync.view import View


class Closed:
    def __init__(self, view: View, store: str, earlier: "Closed | None") -> None:
        self._settled, self._held = view.settled, view.stores.held(store)
        self._withdrawals = view.settled.withdrawals()
        holds = earlier and (earlier._held, earlier._withdrawals) == (self._held, self._withdrawals)
        # A fact that changes becomes another member, so nothing here is about an old text.
        self._earlier: set[tuple[Member, Member, str]] = earlier._found if earlier and holds else set()
        self._found: set[tuple[Member, Member, str]] = set()

    def __contains__(self, judged: tuple[Member, Member, str]) -> bool:
        """Whether this judge, or the user, has settled the two."""
        a, b, judge = judged
        if judged not in self._earlier:
            judges = self._settled.judges(self._held, *pair_key(a.file, b.file))
            if judges.isdisjoint((judge, settled.USER)):
                return False
        self._found.add(judged)
        return True
