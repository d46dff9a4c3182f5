"""The embedded judge, by rules alone and with the real models, and the limits on any verdict.

The cases are model-labelled. In each, `a` was written before `b`.
"""

import json
from pathlib import Path

import pytest

from memfold_daemon import models
from memfold_daemon.index import embedders
from memfold_daemon.judging.embedded import DEFAULT_MODEL, EmbeddedJudge
from memfold_daemon.judging.guards import lost_details
from memfold_daemon.judging.links import find_links
from memfold_daemon.judging.rules import Reading, consider
from memfold_daemon.judging.statements import Statement
from memfold_daemon.settings import EmbedderSettings

CASES = ["facts.jsonl", "more_facts.jsonl"]
PARAPHRASE = "The API server listens on port 8443.", "The API server is listening on port 8443."


def pair(a, b, old=None, new=None):
    """`old` and `new` are further fields of the two."""
    return (
        Statement("old", a, **{"time_ms": 1} | (old or {})),
        Statement("new", b, **{"time_ms": 2} | (new or {})),
        None,
    )


def opinion(*arguments, **fields):
    a, b, cosine = pair(*arguments, **fields)
    return consider(Reading(a), Reading(b), cosine)


def ruled(*arguments, **fields):
    ruling = opinion(*arguments, **fields).ruling
    return ruling.verdict, ruling.survivor


def verdicts(name, judge, embedder=None):
    """Each case of a file, with the verdict that it gets through linking and judging."""
    cases = [json.loads(line) for line in (Path(__file__).parent / "cases" / name).read_text().splitlines()]
    linked = {}
    for at, case in enumerate(cases):
        a, b, _ = pair(case["a"], case["b"])
        for link in find_links([a, b], embedder.embed([a.text, b.text]) if embedder else None):
            linked[at] = a, b, link.cosine
    rulings = dict(zip(linked, judge.judge(list(linked.values())), strict=True))
    return [case | {"verdict": rulings[at].verdict if at in rulings else "skip"} for at, case in enumerate(cases)]


def wrong(cases):
    allowed = {"merge": "duplicate", "supersede": "supersede"}
    return [case for case in cases if allowed.get(case["verdict"], case["label"]) != case["label"]]


def share(cases, label, *expected):
    found = [case["verdict"] in expected for case in cases if case["label"] == label]
    return sum(found) / len(found)


@pytest.fixture(scope="module")
def cache(needs, tmp_path_factory):
    try:
        models.fetch(DEFAULT_MODEL, "model.safetensors")
    except models.ModelUnavailable:
        needs(False, "the entailment model")
    return tmp_path_factory.mktemp("graphs")


@pytest.fixture(scope="module")
def embedder(needs):
    try:
        return embedders.load(EmbedderSettings())
    except models.ModelUnavailable:
        return needs(False, "the embedding model")


@pytest.mark.parametrize("name", CASES)
def test_with_the_models_most_duplicates_merge_most_changes_are_raised_and_nothing_is_wrong(name, cache, embedder):
    cases = verdicts(name, EmbeddedJudge(None, cache), embedder)
    assert wrong(cases) == []
    assert share(cases, "duplicate", "merge") >= 0.75
    assert share(cases, "supersede", "supersede", "contradict") >= 0.75
    assert share(cases, "distinct", "skip") >= 0.95


@pytest.mark.parametrize("name", CASES)
def test_with_no_model_at_all_most_changes_are_raised_and_nothing_is_wrong(name, tmp_path):
    cases = verdicts(name, EmbeddedJudge("none", tmp_path))
    assert wrong(cases) == []
    assert share(cases, "supersede", "supersede", "contradict") >= 0.75


@pytest.mark.parametrize(
    "texts",
    [
        ("Production runs Postgres 14.", "Production runs Postgres 16."),
        ("The offset is 5.", "The offset is -5."),
        ("Billing questions go to Ana.", "Billing questions go to Anna."),
        ("Set retryLimit first.", "Set RetryLimit first."),
        ("The cache is shared.", "The cache is not shared."),
        ("The gateway calls the worker.", "The worker calls the gateway."),
        ("The gateway calls the worker.", "The gateway is called by the worker."),
        ("The gateway sends jobs to the worker.", "Jobs are sent to the gateway by the worker."),
        ("The gateway manages the worker.", "The gateway is controlled by the worker."),
        ("Lint and test the code.", "Test and lint the code."),
        ("The job locks the table.", "The job unlocks the table."),
        ("Scale the workers up at night.", "Scale the workers down at night."),
        ("The replica is a backup.", "The replica has a backup."),
        ("Le serveur est rapide.", "Le serveur est très rapide."),
        ("The worker is " + "very " * 60 + "quick.", "The worker is " + "very " * 60 + "fast."),
    ],
)
def test_no_answer_of_a_model_could_merge_these(texts):
    found = opinion(*texts)
    assert "merge" not in (found.ruling.verdict, found.confirmed.verdict)


@pytest.mark.parametrize(
    "texts",
    [
        ("The worker puts jobs into the queue.", "Jobs are put into the queue by the worker."),
        ("Every pull request needs a review.", "Every PR needs a review."),
        ("The site is static and it is served by nginx.", "The site is static. It is served by nginx."),
    ],
)
def test_a_passive_an_abbreviation_or_a_split_sentence_is_left_to_the_model(texts):
    found = opinion(*texts)
    assert (found.ruling.verdict, found.confirmed.verdict) == ("skip", "merge")


@pytest.mark.parametrize(
    ("texts", "fields"),
    [(("CI runs on Jenkins.", "CI no longer runs on Jenkins."), {}), (("It is npm.", "It is pnpm."), {"key": "tool"})],
)
def test_a_reversal_or_a_key_supersedes_only_if_it_is_known_to_be_later(texts, fields):
    assert ruled(*texts, fields, fields) == ("supersede", "new")
    assert ruled(*texts, fields, fields | {"time_ms": 1}) == ("contradict", "")


def test_an_earlier_reversal_is_only_raised():
    assert ruled("CI no longer runs on Jenkins.", "CI runs on Jenkins.") == ("contradict", "")


def test_events_merge_only_with_events_and_are_never_replaced():
    event = {"category": "Events"}
    assert ruled("Released 1.0.", "Released 1.0.", event, event) == ("merge", "new")
    assert ruled("Released 1.0.", "Released 1.0.", event, {"category": "cases"}) == ("skip", "")
    assert ruled("CI runs on Jenkins.", "CI no longer runs on Jenkins.", event) == ("skip", "")


def test_a_document_is_absorbed_only_by_one_that_keeps_all_that_it_said():
    short = "# Setup\n\nInstall uv.\n\nRun `uv sync`."
    assert ruled(short + "\n\nStart the database.", short) == ("merge", "old")
    assert ruled(short + "\n\nStart the database.", short + "\n\nCopy the settings.") == ("skip", "")


@pytest.mark.parametrize(
    "text", ["", "\0", "```", "# \n- \n|", "[[" * 500, "\ud800 no longer", "PR by by is", "- " * 999]
)
def test_any_text_can_be_linked_and_judged(text):
    a, b, _ = pair(text, text + " We no longer use it.", {"key": "k"}, {"key": "k"})
    assert find_links([a, b], None) == [(0, 1, None)]
    assert consider(Reading(a), Reading(b), None).ruling.survivor == "new"


def test_without_its_model_the_judge_says_why_and_the_rules_still_speak(tmp_path):
    judge = EmbeddedJudge(str(tmp_path / "missing"), tmp_path)
    rulings = judge.judge([pair(*PARAPHRASE), pair("Use tabs.", "use tabs")])
    assert [ruling.verdict for ruling in rulings] == ["skip", "merge"]
    assert "missing" in judge.unavailable


def test_a_damaged_graph_is_built_again(cache):
    EmbeddedJudge(None, cache).judge([pair(*PARAPHRASE)])
    [graph] = cache.iterdir()
    with graph.open("r+b") as file:
        file.seek(graph.stat().st_size // 2)
        sound = file.read(1000)
        file.seek(-1000, 1)
        file.write(b"x" * 1000)
    assert EmbeddedJudge(None, cache).judge([pair(*PARAPHRASE)])[0].verdict == "merge"
    assert sound in graph.read_bytes()


def test_the_model_is_not_loaded_for_questions_that_it_has_answered(cache, monkeypatch):
    judge = EmbeddedJudge(None, cache)
    first = judge.judge([pair(*PARAPHRASE)])
    monkeypatch.delattr("memfold_daemon.judging.embedded.Entailment")
    assert judge.judge([pair(*PARAPHRASE)]) == first


@pytest.mark.parametrize(
    ("detail", "instead"),
    [
        ("8080", "80801"), ("3.11", "3.11.2"), ("-5", "5"), ("50%", "50"), ("$20", "20"), ("1,500", "1 or 500"),
        ("three", "some"), ("9fceb02", "9fceb0"), ("RETRY_LIMIT", "retry_limit"), ("fetchUser", "fetchUsers"),
        ("TLS", "encryption"), ("--force", "force"), ("-x", "-v"), (".env", "env"), ("C++", "C"), ("C#", "C"),
        ("/etc/app", "etc/app"), ("db/migrations", "db/migrations/old"), ("ana@example.org", "example.org"),
        ("`make`", "makefile"), ("`git pull`", "git or pull"), ("[[deploy notes]]", "deploy notes"),
        ("[notes](notes)", "the text"), ("https://example.org/a?b=1&c#d", "https://example.org/a?b=1"),
        ("端口8080上", "端口上"),
    ],
)  # fmt: skip
def test_merged_text_may_lose_no_number_identifier_or_link(detail, instead):
    sources = ["Nothing much.", f"Mind {detail} here."]
    assert lost_details(sources, f"Mind {instead} here.")
    assert lost_details(sources, f"Here, heed ({detail}), or just {detail}.") == []


def test_merged_text_may_change_words_and_how_a_detail_is_set():
    assert lost_details(["Run `make`, e.g. three times.", "端口8080上"], "Invoke make 3 times on **8080**.") == []
