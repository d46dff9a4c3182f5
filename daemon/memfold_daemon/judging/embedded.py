"""The judge that needs no chat model: rules, and an entailment model for the questions that they leave open."""

from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path

from memfold_daemon import models
from memfold_daemon.judging.entailment import Entailment
from memfold_daemon.judging.rules import Opinion, Reading, consider
from memfold_daemon.judging.statements import Ruling, Statement
from memfold_sync.batches import Progress, no_progress

DEFAULT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
# Raise it with any change that can alter a ruling, so that settled pairs are judged again.
RULES_VERSION = 1

_READINGS_KEPT = 4096


class EmbeddedJudge:
    def __init__(self, model: str | None, cache: Path) -> None:
        self._model = model or DEFAULT_MODEL
        self._cache = cache
        self.name = f"rules-{RULES_VERSION}+{self._model}"
        # Why the last call had to do without the model.
        self.unavailable = ""

    def judge(
        self, pairs: Sequence[tuple[Statement, Statement, float | None]], progress: Progress = no_progress
    ) -> list[Ruling]:
        """A ruling for each pair, which depends on that pair alone."""
        self.unavailable = ""
        reading = lru_cache(_READINGS_KEPT)(Reading)
        rulings: list[Ruling] = []
        undecided: dict[int, Opinion] = {}
        for at, (a, b, cosine) in enumerate(pairs):
            progress("judging", at, len(pairs))
            opinion = consider(reading(a), reading(b), cosine)
            rulings.append(opinion.ruling)
            if opinion.questions:
                undecided[at] = opinion
        reading.cache_clear()
        if undecided and self._model != models.NONE:
            for at in self._confirmed(undecided, progress):
                rulings[at] = undecided[at].confirmed
        return rulings

    def _confirmed(self, undecided: dict[int, Opinion], progress: Progress) -> list[int]:
        progress("loading the entailment model", 0, len(undecided))
        try:
            model = Entailment(self._model, self._cache)
        except models.ModelUnavailable as error:
            self.unavailable = str(error)
            return []
        confirmed = []
        with closing(model):
            affirms = lru_cache(None)(model.affirms)
            for done, (at, opinion) in enumerate(undecided.items()):
                progress("asking the entailment model", done, len(undecided))
                if all(map(affirms, opinion.questions)):
                    confirmed.append(at)
        return confirmed
