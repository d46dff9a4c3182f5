"""Rules on a pair of statements as far as rules can, and says what a model would have to confirm to rule otherwise."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from memfold_daemon.judging.clashes import clash
from memfold_daemon.judging.guards import may_merge, may_supersede
from memfold_daemon.judging.reversals import Reach, Reversal, reach, reversal
from memfold_daemon.judging.sameness import MAX_TOKENS, Question, plainly_same, question
from memfold_daemon.judging.sentences import Sentence, read, sentence
from memfold_daemon.judging.statements import Ruling, Statement

SKIP = Ruling("skip", "", "Nothing shows that they say the same, or that they clash.")

# Below this cosine, no paraphrase is put to the model.
_MIN_COSINE = 0.6
# Of pairs of sentences, in two documents.
_MAX_COMPARISONS = 2000
_DISOWNING = frozenset(
    ("old", "obsolete", "outdated", "deprecated", "former", "previously", "wrong", "false", "bad", "avoid", "rejected")
)


@dataclass(frozen=True)
class Reading:
    statement: Statement

    @cached_property
    def sentences(self) -> tuple[Sentence, ...]:
        return read(self.statement.text)

    @cached_property
    def reversals(self) -> dict[int, Reversal]:
        """By the index of the sentence."""
        return {at: found for at, said in enumerate(self.sentences) if (found := reversal(said))}


@dataclass(frozen=True)
class Opinion:
    ruling: Ruling
    # If a model answers yes to all of these, `confirmed` holds instead.
    questions: tuple[Question, ...] = ()
    confirmed: Ruling = SKIP


def consider(a: Reading, b: Reading, cosine: float | None) -> Opinion:
    old, new = sorted((a, b), key=lambda reading: (reading.statement.time_ms, reading.statement.id))
    keys = old.statement.key, new.statement.key
    if all(keys) and keys[0] != keys[1]:
        return Opinion(Ruling("skip", "", "They have different keys."))
    mergeable = may_merge(old.statement, new.statement)
    if mergeable and (merge := _plain_merge(old, new)):
        return Opinion(merge)
    if may_supersede(old.statement, new.statement):
        opinion = _change(old, new, cosine)
    else:
        opinion = Opinion(Ruling("skip", "", "Events and cases are kept, unless one repeats another of its category."))
    if mergeable and opinion.ruling.verdict != "supersede" and (cosine is None or cosine >= _MIN_COSINE):
        # Of two keyless wordings that a rule finds at odds, no model's word makes one.
        open_to_model = opinion.ruling.verdict == "skip" or all(keys)
        if open_to_model and (questions := _paraphrase(old, new)):
            return Opinion(opinion.ruling, questions, Ruling("merge", _fuller(old, new), "Each implies the other."))
    return opinion


def _plain_merge(old: Reading, new: Reading) -> Ruling | None:
    if old.statement.text == new.statement.text or (old.sentences and _line_up(old, new) == []):
        return Ruling("merge", _fuller(old, new), "They have the same words.")
    for part, whole in (old, new), (new, old):
        # A later, shorter text under the same key replaces the longer one, and a key must not be lost.
        keyed = part.statement.key and (part is new or not whole.statement.key)
        if not keyed and _contains(whole, part):
            return Ruling("merge", whole.statement.id, "One contains all of the other.")
    return None


def _fuller(old: Reading, new: Reading) -> str:
    """Of two that say the same: the one with a key, then the one with more to say, then the later."""

    def rank(reading: Reading) -> tuple[bool, int]:
        return bool(reading.statement.key), sum(len(said.content) for said in reading.sentences)

    return max(new, old, key=rank).statement.id


def _line_up(a: Reading, b: Reading) -> list[tuple[Sentence, Sentence]] | None:
    """The sentences that differ, if the two texts have one outline."""
    if len(a.sentences) != len(b.sentences):
        return None
    pairs = list(zip(a.sentences, b.sentences, strict=True))
    if any(len(x.context) != len(y.context) for x, y in pairs):
        return None
    return [(x, y) for x, y in pairs if not plainly_same(x, y)]


def _paraphrase(a: Reading, b: Reading) -> tuple[Question, ...]:
    """Sentence by sentence, because a model that reads several at once overlooks a difference in one."""
    if any(sum(len(said.tokens) for said in reading.sentences) > MAX_TOKENS for reading in (a, b)):
        return ()
    pairs = _line_up(a, b) or []
    one, two = sorted((a.sentences, b.sentences), key=len)
    if len(one) == 1 and len(two) == 2 and two[1].continues and not (one[0].context or two[0].context):
        pairs = [(one[0], sentence(f"{two[0].text} {two[1].text}", two[0].english))]
    questions = [question(x, y) for x, y in pairs]
    return tuple(filter(None, questions)) if all(questions) else ()


def _contains(whole: Reading, part: Reading) -> bool:
    """Every sentence of the part is in the whole: in order, under the same headings, with no paragraph broken."""
    if not 0 < len(part.sentences) < len(whole.sentences):
        return False
    paragraphs: list[list[Sentence]] = []
    for said in part.sentences:
        if not said.continues or not paragraphs:
            paragraphs.append([])
        paragraphs[-1].append(said)
    at = 0
    for paragraph in paragraphs:
        while not _stands_at(paragraph, whole, at, alone=len(part.sentences) == 1):
            at += 1
            if at >= len(whole.sentences):
                return False
        at += len(paragraph)
    # The whole may quote the part only to take it back, and then the part could be the last word.
    return whole.statement.time_ms > part.statement.time_ms or not _disowns(whole, part)


def _stands_at(paragraph: list[Sentence], whole: Reading, at: int, alone: bool) -> bool:
    found = whole.sentences[at : at + len(paragraph)]
    if len(found) < len(paragraph) or any(x.wording != y.wording for x, y in zip(paragraph, found, strict=True)):
        return False
    own, there = paragraph[0].context, found[0].context
    outer = there[: max(0, len(there) - len(own))]
    # A further heading may narrow a lone sentence ("Staging"), or turn any text round ("Never do this").
    turned = any(not (_DISOWNING | {"not", "never", "no", "if"}).isdisjoint(wording) for wording in outer)
    return outer + own == there and not turned and not (alone and outer)


def _disowns(whole: Reading, part: Reading) -> bool:
    own = {said.wording for said in part.sentences}
    return any(
        at in whole.reversals or not _DISOWNING.isdisjoint(said.wording)
        for at, said in enumerate(whole.sentences)
        if said.wording not in own
    )


def _change(old: Reading, new: Reading, cosine: float | None) -> Opinion:
    ordered = old.statement.time_ms < new.statement.time_ms
    if old.statement.key and old.statement.key == new.statement.key:
        if ordered:
            return Opinion(Ruling("supersede", new.statement.id, "A later fact has the same key."))
        return Opinion(Ruling("contradict", "", "They have the same key, and neither is known to be later."))
    opinion = Opinion(SKIP)
    for i, j in _comparable(old, new):
        x, y = old.sentences[i], new.sentences[j]
        if j in new.reversals and i not in old.reversals:
            extent = reach(new.reversals[j], x, cosine)
            if extent is Reach.ALL and ordered and len(old.sentences) == 1 and j == 0 and _stands_by(new):
                return Opinion(Ruling("supersede", new.statement.id, "A later fact takes it back."))
            if extent is not Reach.NOTHING:
                return Opinion(Ruling("contradict", "", "One takes back something that the other says."))
        elif i in old.reversals and j not in new.reversals:
            if reach(old.reversals[i], y, cosine) is not Reach.NOTHING:
                return Opinion(Ruling("contradict", "", "One says something that the other had taken back."))
        elif i not in old.reversals and (found := clash(x, y)):
            ruling = Ruling("contradict", "", found.reason)
            if not found.provided:
                return Opinion(ruling)
            if len(old.sentences) == len(new.sentences) == 1:
                opinion = Opinion(SKIP, (found.provided,), ruling)
    return opinion


def _stands_by(reading: Reading) -> bool:
    """What follows the opening reversal does not go back on it."""
    turns = _DISOWNING | {"but", "however", "back", "again", "except", "still", "reverted"}
    return all(turns.isdisjoint(said.wording) for said in reading.sentences[1:]) and len(reading.reversals) == 1


def _comparable(a: Reading, b: Reading) -> Iterator[tuple[int, int]]:
    """Indices of the sentences that only one has, and that can be taken to be about the same thing."""
    if len(a.sentences) == len(b.sentences) == 1:
        yield 0, 0
        return
    if not a.sentences or not b.sentences:
        return
    left, right = _own_sentences(a, b), _own_sentences(b, a)
    # Two documents that open differently have different subjects, and each may have its own "the port is …".
    one_subject = a.sentences[0].wording == b.sentences[0].wording
    short = min(len(a.sentences), len(b.sentences)) == 1
    by_word: dict[str, list[int]] = {}
    for j in right:
        for word in b.sentences[j].content:
            by_word.setdefault(word, []).append(j)
    budget = _MAX_COMPARISONS
    for i in left:
        x = a.sentences[i]
        for j in sorted({j for word in x.content for j in by_word.get(word, ())}):
            y = b.sentences[j]
            in_place = x.context == y.context and (one_subject or i == j == 0)
            if in_place or i in a.reversals or j in b.reversals or (short and len(x.content & y.content) >= 3):
                yield i, j
            if (budget := budget - 1) == 0:
                return


def _own_sentences(reading: Reading, other: Reading) -> list[int]:
    shared = {(said.context, said.wording) for said in other.sentences}
    return [
        at
        for at, said in enumerate(reading.sentences)
        if (said.context, said.wording) not in shared and not said.heading
    ]
