"""The judge that needs no chat model: rules, and an entailment model for the questions that they leave open."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache
from pathlib import Path

from memfold_daemon import models
from memfold_daemon.judging.entailment import Entailment
from memfold_daemon.judging.rules import Opinion, Reading, consider
from memfold_daemon.judging.sameness import Question
from memfold_daemon.judging.statements import Ruling, Statement
from memfold_sync.batches import Progress, batched, no_progress

DEFAULT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
# Raise it with any change that can alter a ruling, so that settled pairs are judged again.
RULES_VERSION = 1

_READINGS_KEPT = 4096
_QUESTIONS_AT_ONCE = 64
_MAX_THREADS = 4


class EmbeddedJudge:
    def __init__(self, model: str | None, cache: Path) -> None:
        self._model = model or DEFAULT_MODEL
        self._cache = cache
        self.name = f"rules-{RULES_VERSION}+{self._model}"
        # Why the last call had to do without the model.
        self.unavailable = ""
        # The model's answers so far, by a hash of model and question. One judge may hand them on to the next.
        self.answers: dict[int, bool] = {}

    def judge(
        self, pairs: Sequence[tuple[Statement, Statement, float | None]], progress: Progress = no_progress
    ) -> list[Ruling]:
        """A ruling for each pair, which depends on that pair alone."""
        self.unavailable = ""
        reading = lru_cache(_READINGS_KEPT)(Reading)
        rulings: list[Ruling] = []
        undecided: dict[int, Opinion] = {}
        for at, (a, b, cosine) in enumerate(pairs):
            progress("Judging", at, len(pairs))
            opinion = consider(reading(a), reading(b), cosine)
            rulings.append(opinion.ruling)
            if opinion.questions:
                undecided[at] = opinion
        reading.cache_clear()
        if undecided and self._model != models.NONE:
            self._ask([question for opinion in undecided.values() for question in opinion.questions], progress)
            for at, opinion in undecided.items():
                if all(self.answers.get(self._key(question)) for question in opinion.questions):
                    rulings[at] = opinion.confirmed
        return rulings

    def _key(self, question: Question) -> int:
        return hash((self._model, question))

    def _ask(self, questions: list[Question], progress: Progress) -> None:
        """Loads the model only if there is a question that it has not answered before."""
        new = [question for question in dict.fromkeys(questions) if self._key(question) not in self.answers]
        if not new:
            return
        progress("Loading the entailment model", 0, 0)
        try:
            model = Entailment(self._model, self._cache)
        except models.ModelUnavailable as error:
            self.unavailable = str(error)
            return
        with closing(model), ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1), "entailment") as pool:
            for done, batch in enumerate(batched(new, _QUESTIONS_AT_ONCE)):
                progress("Asking the entailment model", done * _QUESTIONS_AT_ONCE, len(new))
                self.answers.update(list(zip(map(self._key, batch), pool.map(model.affirms, batch), strict=True)))
