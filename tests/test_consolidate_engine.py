"""Consolidating with an engine: one that behaves, and one that is slow, rate-limited and wrong."""

import itertools
import time

import pytest

from memfold_daemon.consolidation import asking
from rig import NO_MODELS, converge, put


def pair(topic):
    """Two facts that only a shared key links, so that each pair is one cluster."""
    return f"Alpha{topic} uses port 80{topic}.", f"Beta{topic} lives in app/{topic}.py."


def behave(data, verdict="merge", text=" ".join, survivor=lambda facts: max(facts, key=lambda f: f["written"])):
    """Answers both kinds of call at once; each takes the fields that it needs."""
    return {
        "answers": [
            {
                "index": cluster["index"],
                "verdict": verdict,
                "members": [fact["number"] for fact in cluster["facts"]],
                "survivor": survivor(cluster["facts"])["number"],
                "reason": "So it seems.",
                "text": text(sorted(fact["text"] for fact in cluster["facts"])),
            }
            for cluster in data["clusters"]
        ]
    }


@pytest.fixture
def a(box, chat):
    ticks = itertools.count(1_800_000_000)
    made = box("a", clock=lambda: next(ticks)).without_models()
    made.configure(chat.settings("timeout_seconds = 1\nconcurrency = 1"))
    chat.answer = behave
    return made


@pytest.fixture(autouse=True)
def _link_by_key_alone(monkeypatch):
    """These tests are about what becomes of a link, so which facts link must not depend on their words."""

    def links(statements, *_):
        indexed = itertools.combinations(enumerate(statements), 2)
        return [(i, j, None) for (i, x), (j, y) in indexed if x.key == y.key]

    monkeypatch.setattr("memfold_daemon.consolidation.runs.find_links", links)


def fill(box, count, store="global", **fields):
    for topic in range(count):
        for text in pair(topic):
            box.remember(text, store, key=f"k{topic}", **fields)


def outcomes(response):
    return sorted(cluster.outcome.partition(":")[0] for cluster in response.clusters)


def test_nothing_is_sent_without_consent_and_the_cost_is_real(a, chat):
    fill(a, 25)
    preview = a.consolidate("global", apply=True, consent=False)
    assert (preview.needs_consent, preview.cost.clusters, preview.cost.calls, chat.requests) == (True, 25, 3, [])
    plan = a.consolidate("global")
    assert len(chat.requests) == preview.cost.max_calls
    sent = sum(len(message["content"]) for request in chat.requests for message in request["messages"])
    assert sent / 5 < preview.cost.max_tokens < sent / 2
    assert {request["temperature"] for request in chat.requests} == {0}

    chat.requests.clear()
    assert outcomes(a.apply(plan)) == ["applied"] * 25
    assert (chat.requests, a.texts("global")) == ([], sorted(" ".join(pair(topic)) for topic in range(25)))


def test_a_prompt_is_bounded_and_a_fact_is_never_cut_to_fit(a, chat):
    for number in range(6):
        a.remember(f"{number} " + "word " * 2000, "global", key="k")
    a.remember("huge " * 10_000, "global", key="k")
    chat.answer = lambda data: behave(data, "skip")
    a.consolidate("global")
    assert max(len(request["messages"][1]["content"]) for request in chat.requests) < asking.MAX_PROMPT_BYTES + 2000
    assert "huge" not in str(chat.requests)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda answers: answers.pop(0),
        lambda answers: answers.append(answers[0]),
        lambda answers: answers[0].update(index=99),
        lambda answers: answers[0].update(index="1"),
        lambda answers: answers[0].update(verdict="delete"),
        lambda answers: answers.__setitem__(0, None),
    ],
)
def test_a_bad_answer_drops_that_cluster_only_and_does_not_settle_it(a, chat, spoil):
    def answer(data):
        reply = behave(data, "skip")
        spoil(reply["answers"])
        return reply

    fill(a, 3)
    chat.answer = answer
    response = a.consolidate("global", apply=True)
    assert (outcomes(response), response.failed) == (["failed", "settled", "settled"], 1)
    assert a.consolidate("global", consent=False).candidates == 1


@pytest.mark.parametrize("failure", [lambda: (500, {}), lambda: "no json", lambda: time.sleep(1.5) or {}])
def test_a_failed_call_strands_its_own_chunk_only(a, chat, failure):
    fill(a, 12)
    chat.answer = lambda data: failure() if len(data["clusters"]) == 2 else behave(data, "skip")
    assert outcomes(a.consolidate("global", apply=True)) == ["failed"] * 2 + ["settled"] * 10


def test_a_rate_limit_is_waited_out(a, chat):
    fill(a, 1)
    chat.answer = lambda data: (429, {}) if len(chat.requests) == 1 else behave(data)
    assert outcomes(a.consolidate("global", apply=True)) == ["applied"]


@pytest.mark.parametrize(
    "wrong",
    [
        {"text": lambda texts: texts[0]},
        {"text": lambda texts: " ".join(texts).replace("800", "900")},
        {"text": lambda texts: ""},
        {"verdict": "supersede", "survivor": lambda facts: min(facts, key=lambda fact: fact["written"])},
        {"survivor": lambda facts: {"number": 7}},
    ],
)
def test_a_lossy_text_or_a_supersede_by_an_older_fact_is_rejected(a, chat, wrong):
    fill(a, 1)
    chat.answer = lambda data: behave(data, **wrong)
    assert (outcomes(a.consolidate("global", apply=True)), a.texts("global")) == (["failed"], list(pair(0)))


@pytest.mark.parametrize("verdict", ["supersede", "contradict"])
def test_append_only_categories_hold_whatever_the_engine_says(a, chat, verdict):
    fill(a, 1, category="events")
    a.remember("Gamma is a preference.", "global", key="k0", category="preferences")
    chat.answer = lambda data: behave(data, verdict)
    assert [cluster.verdict for cluster in a.consolidate("global", apply=True).clusters] == ["skip"]


@pytest.fixture
def two_stores(a):
    first, second = pair(0)
    source, target = a.new_store("source"), a.new_store("target")
    for store, name in (source, "source"), (target, "target"):
        a.forget(a.fact(store, f"knowledge/{name}.md").id)
    a.remember(first, source, key="shared")
    path = a.remember(f"{second}\n\nLast line.", target, key="shared").path
    return source, target, path


def test_a_merge_organizes_only_what_spans_the_two_stores(a, two_stores):
    source, target, _ = two_stores
    for text in pair(1):
        a.remember(text, target, key="within")
    assert a.merge(source, target).reorg_status == "reorganized"
    assert len(a.texts(target)) == 3


@pytest.mark.parametrize(
    ("answer", "status"), [(lambda data: behave(data, "skip"), "empty"), (lambda data: (500, {}), "error: ")]
)
def test_the_merge_stands_whatever_organizing_does(a, chat, two_stores, answer, status):
    source, target, _ = two_stores
    chat.answer = answer
    assert a.merge(source, target).reorg_status.startswith(status)
    assert (list(a.stores()), len(a.texts(target))) == ([target], 2)


def test_an_undone_merge_takes_its_rewrites_with_it_and_keeps_later_edits(a, b, two_stores):
    source, target, path = two_stores
    first, second = pair(0)
    change = a.merge(source, target).change
    a.edit(target, path, a.files(target)[path] + "Added while merged.\n")
    a.undo(change)
    converge(a, b)
    assert (b.texts(source), b.texts(target)) == ([first], [f"{second}\n\nLast line.\nAdded while merged."])

    # Merged again, the consolidation counts again, with the edits made while apart.
    a.edit(target, path, a.files(target)[path] + "Added while apart.\n")
    a.merge(source, target, no_organize=True)
    converge(a, b)
    assert b.texts(target) == [f"{first} {second}\n\nLast line.\nAdded while merged.\nAdded while apart."]


def test_a_forgotten_survivor_leaks_nothing_after_the_merge_is_undone(a, two_stores):
    source, target, path = two_stores
    change = a.merge(source, target).change
    a.forget(a.fact(target, path).id)
    a.undo(change)
    assert a.texts(target) == []
    assert "Alpha" not in str(a.files(target))


def test_the_command_shows_the_cost_asks_and_exits_1_when_a_cluster_fails(daemon, chat):
    one = daemon("one")
    put(one.home / "config.toml", NO_MODELS + chat.settings())
    for text in pair(0):
        one.run("remember", text, "--store", "global", "--key", "k")
    assert "1 cluster in 1 call" in one.run("consolidate", "--store", "global", status=1).stderr
    assert chat.requests == []
    chat.answer = lambda data: behave(data, text=lambda texts: "Lossy.")
    [cluster] = one.json("consolidate", "--store", "global", "--apply", "--yes", status=1)["clusters"]
    assert "loses" in cluster["outcome"]
