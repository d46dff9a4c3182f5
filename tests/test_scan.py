"""The merge scan, without an engine and with one."""

import threading
import time

import pytest

from memfold_daemon.scan.signals import Signals
from rig import checkout, clone, converge, git, tree

SHOP, RENAMED = "https://github.com/acme/shop", "https://github.com/acme/store"
YES = {"same_project": True, "confidence": "high", "reason": "Both are the shop."}
NO = YES | {"same_project": False}


def notes(*topics):
    return {f"{topic}.md": f"What we know about {topic}.\n" for topic in topics}


def found(box):
    return [(p.source, p.target, p.confidence, p.judged_by) for p in box.scan().proposals]


def test_shared_history_is_proposed_with_evidence_and_nothing_changes(a, b, tmp_path):
    repository = checkout(tmp_path / "1" / "shop")
    here = a.remember("Deploy from main.", repository).store
    there = b.resolve(clone(repository, tmp_path / "2" / "shop"))
    for number in range(30):
        b.edit(there, f"knowledge/topic-{number}.md", f"# Title {number}\n")
    a.remember("global facts are no project's", "global")
    converge(a, b)
    before = tree(a.stores_dir, derived=True), a.log()

    response = a.scan()

    assert (response.engine, response.truncated, response.scanned) == ("no_model", False, 2)
    assert found(a) == [(there, here, "high", "history")]
    assert found(b) == [(here, there, "high", "history")]
    evidence = response.proposals[0].source_evidence
    assert (evidence.label, evidence.fact_count, len(evidence.titles), len(evidence.topics)) == ("shop", 30, 12, 12)
    assert evidence.root_commit == git(repository, "rev-parse", "HEAD")
    assert evidence.roots[0].machine == b.replica.log.machine
    assert (tree(a.stores_dir, derived=True), a.log()) == before


def test_a_changed_remote_is_less_sure_while_the_old_one_is_in_use_elsewhere(a, b, tmp_path):
    here = checkout(tmp_path / "here", SHOP)
    there = clone(here, tmp_path / "there", SHOP)
    a.resolve(here)
    b.resolve(there)
    for box, repository, confidence in (a, here, "medium"), (b, there, "certain"):
        git(repository, "remote", "set-url", "origin", RENAMED)
        box.resolve(repository)
        converge(a, b)
        assert [proposal[2:] for proposal in found(a)] == [(confidence, "remote")]


def test_a_fork_is_of_low_confidence_and_hides_no_true_pair(a, tmp_path):
    fork = checkout(tmp_path / "fork", SHOP)
    for text in "one", "two":
        a.remember(text, fork)
    upstream = a.resolve(clone(fork, tmp_path / "upstream", RENAMED))
    twins = {a.resolve(clone(fork, tmp_path / side / "blog")) for side in "12"}
    confidences = {frozenset(proposal[:2]): proposal[2] for proposal in found(a)}
    assert confidences[frozenset(twins)] == "high"
    assert confidences[frozenset([upstream, a.resolve(fork)])] == "low"


def test_a_small_store_inside_a_large_one_with_a_matching_name_is_proposed(a):
    large = a.new_store("shop", notes(*range(100)))
    small = a.new_store(
        "Shop-old", {name: text.upper().replace("\n", "\r\n") for name, text in notes(1, 2, 3, 4).items()}
    )
    a.new_store("blog", notes(1, 2, 3, 4))
    assert found(a) == [(small, large, "medium", "content")]


def test_a_parent_folder_a_common_name_or_copied_rules_prove_nothing(a, tmp_path):
    for parent, name in ("work", "x"), ("work", "y"), ("one", "app"), ("two", "app"):
        store = a.resolve(checkout(tmp_path / parent / name))
        for path, text in notes("tabs", "commits", "tests", "style", "reviews", f"{parent}-{name}").items():
            a.edit(store, f"knowledge/{path}", text)
    assert found(a) == []


def test_proposals_are_pairs_never_chains(a):
    x = a.new_store("shop", notes(1, 2, 3))
    y = a.new_store("shop", notes(*range(1, 8)))
    z = a.new_store("shop", notes(4, 5, 6))
    assert {proposal[:2] for proposal in found(a)} == {(x, y), (z, y)}


def test_the_target_is_the_store_with_more_facts_then_the_smaller_name(a):
    first, second = sorted(a.new_store("shop", notes(1, 2, 3)) for _ in range(2))
    assert found(a)[0][:2] == (second, first)
    a.remember("one more", second)
    assert found(a)[0][:2] == (first, second)


def test_explain_says_why_a_pair_is_or_is_not_proposed(a):
    x, y, z = a.new_store("shop", notes(1, 2, 3)), a.new_store("shop", notes(1, 2, 3)), a.new_store("blog", notes(1))
    assert len(a.scan(x, y).proposals) == 1
    refused = a.scan(x, z)
    assert refused.proposals == []
    assert "names do not match" in refused.explanation[-1]


def test_many_stores_do_not_mean_comparing_all_pairs(a, monkeypatch):
    for number in range(120):
        a.new_store("app", notes("rule", "another rule", *(f"{number}-{n}" for n in range(4))))
    judged = []
    judge = Signals.judge
    monkeypatch.setattr(Signals, "judge", lambda *arguments: judged.append(1) or judge(*arguments))
    assert found(a) == []
    assert len(judged) <= 120


@pytest.fixture
def pair(a, chat):
    a.configure(chat.settings("timeout_seconds = 1"))
    return a.new_store("shop", {"x.md": "Title\n\nThe body stays here.\n"}), a.new_store("webstore")


@pytest.mark.parametrize(
    "reply",
    [YES, 'Sure:\n```json\n{"same_project": true, "confidence": 0.9, "reason": "Both are the shop."}\n```',
     YES | {"confidence": "certain"}],
)  # fmt: skip
def test_the_engine_judges_the_remaining_pairs_on_their_evidence(a, chat, pair, reply):
    chat.answer = lambda data: reply
    response = a.scan()
    [proposal] = response.proposals
    assert (response.engine, response.judged, response.skipped) == ("stand-in", 1, 0)
    assert (proposal.judged_by, proposal.confidence, proposal.reason) == ("engine", "high", "Both are the shop.")
    [request] = chat.requests
    assert "Title" in request["messages"][1]["content"]
    assert "The body" not in str(request)


@pytest.mark.parametrize(
    "answer",
    [lambda _: "I think so", lambda _: YES | {"same_project": "yes"}, lambda _: {"same_project": True},
     lambda _: (200, {"choices": []}), lambda _: (200, {"choices": [{"message": {"refusal": "No."}}]}),
     lambda _: (500, {}), lambda _: time.sleep(2) or YES],
)  # fmt: skip
def test_a_bad_reply_skips_that_pair_only_and_is_counted(a, chat, pair, answer):
    a.new_store("third")
    chat.answer = lambda data: answer(data) if "third" not in str(data) else YES
    response = a.scan()
    assert (len(response.proposals), response.judged, response.skipped, len(chat.requests)) == (2, 2, 1, 3)
    assert len(response.skip_reasons) == 1


def test_the_engine_gets_the_fifty_most_promising_pairs_several_at_once(a, chat):
    a.configure(chat.settings())
    for number in range(12):
        a.new_store(f"p{number}", {"x.md": f"t{number}"})
    twins = {a.new_store(label, {"x.md": "Zebra invoices"}) for label in ("billing", "billing-v2")}
    together = threading.Barrier(2, timeout=10)

    def answer(data):
        together.wait()
        return YES if {data["a"]["name"], data["b"]["name"]} == twins else NO

    chat.answer = answer
    response = a.scan()
    assert (len(chat.requests), response.judged, response.truncated) == (50, 50, True)
    assert [{proposal.source, proposal.target} for proposal in response.proposals] == [twins]


def test_the_merge_lock_is_not_held_across_a_model_call(a, chat, pair):
    chat.answer = lambda data: NO | {"reason": a.merge(*pair).change}
    assert a.scan().judged == 1
    assert len(a.stores()) == 1


def test_an_endpoint_that_rejects_the_schema_is_asked_without_it(a, chat, pair):
    rejection = 400, {"error": {"message": "response_format is not supported"}}
    chat.answer = lambda data: rejection if "response_format" in chat.requests[-1] else YES
    assert len(a.scan().proposals) == 1


def test_a_key_lying_in_the_environment_is_not_consent(a, chat, monkeypatch):
    ambient = {"OPENAI_API_KEY": "ambient", "OPENAI_BASE_URL": chat.url, "OPENAI_ORG_ID": "ambient", "MINE": "named"}
    for name, value in ambient.items():
        monkeypatch.setenv(name, value)
    a.new_store("x")
    a.new_store("y")
    assert (a.scan().engine, chat.requests) == ("no_model", [])
    a.configure(chat.settings())
    a.scan()
    a.configure('api_key_env = "MINE"')
    a.scan()
    assert "ambient" not in str(chat.headers)
    assert "Bearer named" in chat.headers[1].values()
