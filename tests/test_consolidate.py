"""Planning, applying and undoing a consolidation, and what the fold makes of concurrent ones."""

import itertools
import sqlite3

import pytest

from memfold_client.client import reference
from memfold_proto import api_pb2 as api
from memfold_sync import markdown
from memfold_sync.errors import NotFound
from rig import NO_MODELS, converge, put, tree

SAME = "Deploy only from the main branch."
PORTS = "The staging port is 8080.", "The staging port is 9090."
APART = "The gateway calls the billing service.", "The billing service calls the gateway."


@pytest.fixture
def a(box):
    ticks = itertools.count(1_800_000_000)
    return box("a", clock=lambda: next(ticks)).without_models()


@pytest.fixture
def b(box, a):
    return box("b", clock=a.clock).without_models()


def write(box, *texts, store="global", **fields):
    return [box.remember(text, store, **fields).id for text in texts]


def verdicts(response):
    return [(cluster.verdict, cluster.outcome) for cluster in response.clusters]


def settle(box, keep, drop=()):
    return box.call("SettleContradiction", api.SettleContradictionRequest(keep=keep, drop=drop))


def settled(box):
    return box.call("ListSettled", api.ListSettledRequest(store=reference("global"))).settled


def test_a_dry_run_shows_a_complete_plan_and_changes_nothing(a):
    old, new = write(a, SAME, SAME)
    write(a, *APART)
    a.sync()
    before = tree(a.root / "area"), tree(a.stores_dir, derived=True), a.log()
    plan = a.consolidate("global")
    a.sync()
    merge = plan.clusters[0]
    assert (merge.verdict, merge.members, merge.survivor, merge.outcome) == (
        "merge",
        sorted([old, new]),
        new,
        "planned",
    )
    assert f"-{SAME}" in merge.diff.splitlines()
    assert (tree(a.root / "area"), tree(a.stores_dir, derived=True), a.log()) == before
    assert a.consolidate("global").clusters == plan.clusters


def test_absorbed_facts_move_to_superseded_with_their_trail_and_the_journal_names_the_agent(a):
    old, new = write(a, "We use npm.", "We use pnpm.", key="package manager")
    response = a.consolidate("global", apply=True, agent="night-job")
    assert (verdicts(response), a.texts("global")) == ([("supersede", "applied")], ["We use pnpm."])
    [gone] = [fact for fact in a.facts("global", invalidated=True) if not fact.live]
    note = markdown.parse(a.file("global", gone.path).read_bytes())
    assert (gone.id, note.text, note.fields["superseded_by"]) == (old, "We use npm.", new)
    assert markdown.parse_time(note.fields["invalidated_at"])
    [journal] = [text for path, text in a.files("global").items() if path.startswith("journal/")]
    assert all(word in journal for word in ("night-job", old, new))


@pytest.mark.parametrize(
    "content", ["plain", "---\r\na: 1\r\n---\r\nplain\r\n", "---\n{a: 1}\n---\nplain", "---\na: b: c\n---\nplain"]
)
def test_stamping_keeps_all_that_a_file_said(content):
    stamped = markdown.with_fields(content.encode(), {"superseded_by": "123"})
    assert markdown.parse(stamped).fields["superseded_by"] == "123"
    assert all(line in stamped.decode() for line in content.splitlines())


def test_many_copies_converge_in_one_run_of_bounded_clusters(a):
    write(a, *[SAME] * 30)
    response = a.consolidate("global", apply=True)
    assert max(len(cluster.members) for cluster in response.clusters) == 8
    assert (a.texts("global"), a.consolidate("global").candidates) == ([SAME], 0)


def test_undo_reverts_one_cluster_or_the_whole_run(a):
    write(a, SAME, SAME, "Indent with tabs.", "Indent with tabs.")
    before = a.files("global")
    response = a.consolidate("global", apply=True)
    a.undo(response.clusters[0].change)
    assert len(a.texts("global")) == 3
    a.undo(response.change)
    assert {path: text for path, text in a.files("global").items() if "journal" not in path} == before


def test_an_undone_supersede_does_not_make_the_old_fact_the_newer(a):
    _, new = write(a, "We use npm.", "We use pnpm.", key="package manager")
    a.undo(a.consolidate("global", apply=True).change)
    assert a.consolidate("global").clusters[0].survivor == new


@pytest.mark.parametrize(
    "change", [lambda text: text + "More.\n", lambda text: text.replace("---\n", "---\nx: y\n", 1)]
)
def test_a_cluster_with_a_member_changed_since_planning_is_skipped_whole(a, change):
    path = a.remember(SAME, "global").path
    write(a, SAME, SAME, "Indent with tabs.", "Indent with tabs.")
    plan = a.consolidate("global")
    put(a.file("global", path), change(a.files("global")[path]))
    response = a.apply(plan)
    assert (verdicts(response), response.failed) == ([("merge", "stale"), ("merge", "applied")], 1)
    assert len(a.texts("global")) == 4


def test_a_plan_can_be_applied_in_part_and_only_while_the_daemon_has_it(a):
    write(a, SAME, SAME, "Indent with tabs.", "Indent with tabs.")
    plan = a.consolidate("global")
    assert [cluster.number for cluster in a.apply(plan, 2).clusters] == [2]
    assert len(a.texts("global")) == 3
    assert (a.apply(plan).failed, len(a.texts("global"))) == (0, 2)
    a.restart()
    with pytest.raises(NotFound):
        a.apply(plan)


def test_skips_are_settled_on_every_machine_until_a_member_changes_or_they_are_reset(a, b):
    first, _ = write(a, *APART)
    assert verdicts(a.consolidate("global", apply=True)) == [("skip", "settled")]
    converge(a, b)
    assert (b.consolidate("global").candidates, len(settled(b))) == (0, 1)

    [path] = [fact.path for fact in b.facts("global") if fact.id == first]
    b.edit("global", path, b.files("global")[path].replace("---\n", "---\ncategory: design\n", 1))
    assert (len(settled(b)), b.consolidate("global", apply=True).candidates) == (0, 1)
    b.call("ResetSettled", api.ResetSettledRequest(store=reference("global")))
    converge(a, b)
    assert a.consolidate("global").candidates == 1


@pytest.mark.parametrize("how", ["undo", "reset"])
def test_a_pair_that_earlier_runs_found_settled_comes_up_again_once_that_is_withdrawn(a, how):
    write(a, *APART)
    change = a.consolidate("global", apply=True).change
    assert [a.consolidate("global").candidates for _ in range(2)] == [0, 0]
    a.undo(change) if how == "undo" else a.call("ResetSettled", api.ResetSettledRequest(store=reference("global")))
    assert a.consolidate("global").candidates == 1


def test_each_run_reads_its_own_store_as_it_is_now(a):
    source, target = a.new_store("s", {"x.md": SAME}), a.new_store("t", {"y.md": SAME, "z.md": "Tabs."})

    def seen(store):
        response = a.consolidate(store)
        return response.scanned, response.candidates

    assert (seen(source), seen(target)) == ((1, 0), (2, 0))
    change = a.merge(source, target).change
    assert seen(target) == (3, 1)
    a.undo(change)
    assert seen(target) == (2, 0)
    a.edit(target, "knowledge/z.md", SAME)
    assert seen(target) == (2, 1)
    a.forget(a.fact(target, "knowledge/y.md").id)
    assert (seen(target), seen(source)) == ((1, 0), (1, 0))


def test_the_settled_pairs_are_bounded(a, monkeypatch):
    monkeypatch.setattr("memfold_sync.settled.MAX_PAIRS", 1)
    write(a, *APART, "The worker feeds the search indexer.", "The search indexer feeds the worker.")
    a.consolidate("global", apply=True)
    assert len(settled(a)) == 1


@pytest.mark.parametrize("keep_both", [False, True])
def test_a_contradiction_shows_in_each_run_until_the_user_settles_it(a, b, keep_both):
    [first], [second] = write(a, PORTS[0]), write(b, PORTS[1])
    converge(a, b)
    for _ in range(2):
        [cluster] = a.consolidate("global", apply=True).clusters
        assert (cluster.verdict, cluster.outcome) == ("contradict", "raised")
    assert len({fact.machine for fact in cluster.facts}) == 2
    settle(a, [first, second]) if keep_both else settle(a, [second], [first])
    converge(a, b)
    assert (b.consolidate("global").candidates, b.texts("global")) == (0, list(PORTS[not keep_both :]))


def test_what_is_left_out(a):
    write(a, SAME, SAME, category="Reflection")
    write(a, "Released 1.0.", "Released 2.0.", category="events", key="release")
    for path in "knowledge/MEMORY.md", "knowledge/x/MEMORY.md", "journal/2026-01-01.md", "journal/2026-01-02.md":
        a.edit("global", path, "- the very same line\n")
    assert {cluster.verdict for cluster in a.consolidate("global").clusters} <= {"skip"}
    assert "merge" in {cluster.verdict for cluster in a.consolidate("global", include_reflection=True).clusters}


def test_the_scan_limit_reads_the_newest_and_reports_truncation(a):
    write(a, SAME, SAME, "Indent with tabs.")
    response = a.consolidate("global", scan_limit=2)
    assert (response.scanned, response.truncated, response.candidates) == (2, True, 0)


def test_links_to_an_absorbed_fact_are_reported(a):
    files = {"old_rule.md": SAME, "other.md": "See [[old-rule]].", "MEMORY.md": "- [Rule](old_rule.md)\n"}
    store = a.new_store("shop", files)
    a.edit(store, "knowledge/new.md", SAME)
    [cluster] = a.consolidate(store, apply=True).clusters
    assert [link.split()[0] for link in cluster.dangling_links] == ["knowledge/MEMORY.md", "knowledge/other.md"]
    assert a.files(store)["knowledge/MEMORY.md"] == files["MEMORY.md"]


def test_two_machines_that_absorb_each_other_s_copy_hide_neither(a, b):
    first, second = write(a, SAME, SAME)
    converge(a, b)
    settle(a, [first], [second])
    settle(b, [second], [first])
    converge(a, b)
    assert a.texts("global") == [SAME, SAME]


def test_two_machines_that_consolidate_alike_agree(a, b):
    write(a, SAME, SAME)
    converge(a, b)
    for box in a, b:
        box.consolidate("global", apply=True)
    converge(a, b)
    assert (a.texts("global"), len(a.facts("global", invalidated=True)), a.problems()) == ([SAME], 2, [])


def test_a_concurrent_forget_of_the_survivor_wins_and_revives_nothing(a, b):
    _, new = write(a, SAME, SAME)
    converge(a, b)
    b.forget(new)
    a.consolidate("global", apply=True)
    converge(a, b)
    assert a.texts("global") == []


def test_a_concurrent_edit_of_an_absorbed_fact_wins(a, b):
    old = a.remember(SAME, "global")
    write(a, SAME)
    converge(a, b)
    a.consolidate("global", apply=True)
    b.edit("global", old.path, "Edited meanwhile.")
    converge(a, b)
    assert a.texts("global") == [SAME, "Edited meanwhile."]


def test_a_void_merge_hides_nothing(a, b):
    x, y, z = (
        a.new_store(name, {f"{name}.md": text}) for name, text in zip("xyz", [SAME, "Other.", SAME], strict=True)
    )
    converge(a, b)
    a.merge(x, y)
    b.merge(x, z)
    assert verdicts(b.consolidate(z, apply=True)) == [("merge", "applied")]
    converge(a, b)
    assert (b.texts(y), b.texts(z)) == ([SAME, "Other."], [SAME])


@pytest.mark.parametrize("failing", range(1, 40))
def test_a_fault_at_any_write_leaves_each_cluster_whole_or_untouched(a, monkeypatch, failing):
    write(a, SAME, SAME, SAME, "Indent with tabs.", "Indent with tabs.", *APART)
    a.sync()
    plan, writes = a.consolidate("global"), itertools.count(1)
    execute_many = a.replica.db.execute_many

    def fail_once(sql, rows):
        if next(writes) == failing:
            raise sqlite3.OperationalError("database or disk is full")
        execute_many(sql, rows)

    monkeypatch.setattr(a.replica.db, "execute_many", fail_once)
    try:
        response = a.apply(plan)
        applied = sum(len(cluster.members) - 1 for cluster in response.clusters if cluster.outcome == "applied")
        assert len(a.texts("global")) == 7 - applied
    except sqlite3.OperationalError:
        pass
    monkeypatch.undo()
    a.sync()
    assert a.texts("global").count(SAME) in (1, 3)
    assert len([path for path in a.files("global") if "journal" not in path]) == 7
    a.consolidate("global", apply=True)
    assert a.texts("global") == sorted([SAME, "Indent with tabs.", *APART])


def test_a_failure_to_note_it_in_the_journal_is_no_failure_to_apply(a, monkeypatch):
    def fail(*_):
        raise OSError("disk full")

    write(a, SAME, SAME)
    monkeypatch.setattr("memfold_daemon.facts.journal", fail)
    response = a.consolidate("global", apply=True)
    assert (response.failed, len(response.warnings), a.texts("global")) == (0, 1, [SAME])


@pytest.mark.parametrize(("keep", "texts"), [("first", ["A"]), ("other", ["B"]), ("both", ["A", "B"])])
def test_an_edit_conflict_is_settled_by_picking_a_side_or_keeping_both(a, b, keep, texts):
    for box, text in (a, "A"), (b, "B"):
        box.edit("global", "knowledge/x.md", text)
    converge(a, b)
    [conflict] = a.call("ListConflicts", api.ListConflictsRequest()).conflicts
    a.call("SettleConflict", api.SettleConflictRequest(id=conflict.other.id, keep=keep))
    converge(a, b)
    assert (b.texts("global"), b.problems()) == (texts, [])


def test_the_command_asks_and_no_answer_is_no(daemon):
    one = daemon("one")
    put(one.home / "config.toml", NO_MODELS)
    for _ in range(2):
        one.run("remember", SAME, "--store", "global")
    command = "consolidate", "--store", "global"
    assert "--apply --yes" in " ".join(one.run("consolidate", "--help").stdout.split())
    assert f"-{SAME}" in one.run(*command, "--apply", status=1).stdout
    [cluster] = one.json(*command, "--apply", stdin="y\n")["clusters"]
    assert (cluster["verdict"], cluster["outcome"]) == ("merge", "applied")
    assert "0 candidates" in one.run(*command).stdout
    assert [hit["id"] for hit in one.json("recall", "deploy", "--store", "global")["hits"]] == [cluster["survivor"]]


def test_a_purge_leaves_no_plan_that_holds_the_text(a):
    old, _ = write(a, SAME, SAME)
    plan = a.consolidate("global")
    a.purge(old)
    with pytest.raises(NotFound):
        a.apply(plan)


def test_a_cluster_still_applies_when_an_earlier_one_has_changed_a_member_s_name(box):
    one = box("one").without_models()
    source = one.new_store("s", {"knowledge/x.md": "Bees hum.\n"})
    target = one.new_store("t", {"knowledge/x.md": "Cats purr.\n"})
    one.merge(source, target)
    for text in "Cats purr.", "Cats purr.", "Bees hum.":
        one.skew += 1
        one.remember(text, target)
    assert [cluster.outcome for cluster in one.consolidate(target, apply=True).clusters] == ["applied"] * 2
