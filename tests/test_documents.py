"""Concurrent changes to one document, forgetting, removing and undoing, between real machines."""

import pytest

from memfold_proto import api_pb2 as api
from memfold_proto.changes_pb2 import LIVE
from memfold_sync.errors import NotFound, Refused
from memfold_sync.fold.documents import Blobs, Version
from memfold_sync.fold.files import fold_slot
from rig import area_files, converge, copy_file, deliver, put

NOTES = "knowledge/notes.md"


@pytest.fixture
def store(a, b):
    name = a.new_store("shop", {NOTES: "one\ntwo\nthree\n", "knowledge/other.md": "other\n"})
    converge(a, b)
    return name


def test_two_machines_that_take_in_the_same_file_make_one_document(a, b):
    for box in a, b:
        box.edit("global", NOTES, "one\ntwo\n")
    a.edit("global", NOTES, "ONE\ntwo\n")
    converge(a, b)
    assert b.files("global") == {NOTES: "ONE\ntwo\n"}


def test_a_document_with_one_version_folds_as_it_would_the_long_way():
    versions = [Version(7, "change", "id", "global", NOTES, (), LIVE, "digest", 1234, "machine")]
    short, long = (fold_slot(versions, ["global"], Blobs(bytes), folders) for folders in ([], ["unrelated"]))
    assert short == long != []


def test_equal_concurrent_edits_show_once(a, b, store):
    for box in a, b:
        box.edit(store, NOTES, "same\n")
    converge(a, b)
    assert a.texts(store) == ["other", "same"]


def test_concurrent_edits_merge_by_line_and_keep_both_additions(a, b, store):
    a.edit(store, NOTES, "ONE\ntwo\nthree\nfrom a\n")
    b.edit(store, NOTES, "one\ntwo\nTHREE\nfrom b\n")
    converge(a, b)
    merged = a.files(store)[NOTES].splitlines()
    assert sorted(merged) == ["ONE", "THREE", "from a", "from b", "two"]
    assert a.problems() == []


def test_machines_that_keep_crossing_never_conflict_or_repeat_a_line(a, b, store):
    for round_ in range(15):
        for name, box in ("a", a), ("b", b):
            box.edit(store, NOTES, box.files(store)[NOTES] + f"{name}{round_}\n")
        converge(a, b)
    lines = a.files(store)[NOTES].splitlines()
    assert len(lines) == len(set(lines)) == 33
    assert a.problems() == []


def test_edits_of_the_same_line_show_both_files_until_one_is_deleted(a, b, store):
    a.edit(store, NOTES, "one\nA\nthree\n")
    b.edit(store, NOTES, "one\nB\nthree\n")
    converge(a, b)
    assert a.texts(store) == ["one\nA\nthree", "one\nB\nthree", "other"]
    assert len({fact.id for fact in a.facts(store)}) == 3
    assert a.problems() == b.problems() == ["conflict"]

    [copy] = [path for path in a.files(store) if "--conflict-" in path]
    b.edit(store, NOTES, "one\nA and B\nthree\n")
    assert copy in b.files(store)
    b.file(store, copy).unlink()
    converge(a, b)
    assert a.texts(store) == ["one\nA and B\nthree", "other"]
    assert a.problems() == []


def test_different_files_created_at_one_path_both_show(a, b):
    a.edit("global", NOTES, "from a\n")
    b.edit("global", NOTES, "from b\n")
    converge(a, b)
    assert a.texts("global") == ["from a", "from b"]


def test_journals_begun_on_two_machines_join_in_order_of_time(a, b, store):
    for box, text in (a, "first"), (b, "second"), (a, "third"):
        path = box.journal(text, store).path
        a.skew = b.skew = a.skew + 0.01
    converge(a, b)
    assert [line for line in a.files(store)[path].splitlines() if line.isalpha()] == ["first", "second", "third"]


@pytest.mark.parametrize("skew", [-3e7, 3e7])
@pytest.mark.parametrize("removal", ["delete", "forget", "remove store"])
def test_an_edit_beats_a_concurrent_removal_whatever_the_clocks_say(a, b, store, removal, skew):
    a.skew = skew
    if removal == "delete":
        a.file(store, NOTES).unlink()
    elif removal == "forget":
        a.forget(a.fact(store, NOTES).id)
    else:
        a.remove(store)
    b.edit(store, NOTES, "edited\n")
    converge(a, b)
    assert a.files(store)[NOTES] == "edited\n"


def test_a_later_change_wins_although_its_machine_s_clock_is_a_year_behind(a, b, store):
    b.skew = -3e7
    a.label(store, "first")
    converge(a, b)
    b.label(store, "second")
    converge(a, b)
    assert a.stores()[store].label == "second"


def test_a_change_waits_for_those_it_builds_on_and_for_no_others(a, b, store):
    sent = []
    for path, content in (NOTES, "v2\n"), (NOTES, "v3\n"), ("knowledge/new.md", "new\n"):
        before = set(area_files(a))
        a.edit(store, path, content)
        sent += set(area_files(a)) - before
    for file in sent[1:]:
        copy_file(file, a, b)
    b.sync()
    assert b.texts(store) == ["new", "one\ntwo\nthree", "other"]
    assert b.problems() == ["waiting"]
    b.restart()
    deliver(a, b)
    assert b.texts(store) == ["new", "other", "v3"]
    assert b.problems() == []


def test_a_forgotten_fact_is_kept_in_superseded_and_undo_brings_it_back(a, b, store):
    fact = a.fact(store, NOTES)
    change = a.forget(fact.id[:6]).change
    converge(a, b)
    assert b.texts(store) == ["other"]
    assert [(f.id, f.path) for f in b.facts(store, invalidated=True) if not f.live] == [
        (fact.id, "superseded/notes.md")
    ]
    assert (b.stores()[store].live_count, b.stores()[store].total_count) == (1, 2)
    b.undo(change)
    converge(a, b)
    assert a.files(store)[NOTES] == "one\ntwo\nthree\n"
    with pytest.raises(Refused, match="undone already"):
        a.undo(change)


def test_an_edit_in_superseded_outlasts_a_concurrent_undo(a, b, store):
    change = a.forget(a.fact(store, NOTES).id).change
    converge(a, b)
    a.undo(change)
    b.edit(store, "superseded/notes.md", "one\ntwo\nthree\nfour\n")
    converge(a, b)
    assert a.files(store)[NOTES].endswith("four\n")


def test_moving_a_file_out_of_superseded_revives_it(a, store):
    a.forget(a.fact(store, NOTES).id)
    a.file(store, "superseded/notes.md").rename(a.file(store, NOTES))
    a.sync()
    assert sorted(a.files(store)) == [NOTES, "knowledge/other.md"]


def test_removing_a_store_hides_only_what_its_author_saw(a, b, store):
    change = a.remove(store).change
    assert a.stores() == {}
    assert not (a.stores_dir / store).exists()
    b.remember("unseen", store)
    converge(a, b)
    assert a.texts(store) == ["unseen"]
    a.undo(change)
    assert a.texts(store) == ["one\ntwo\nthree", "other", "unseen"]


def test_undoing_an_edit_keeps_the_edits_made_since(a, store):
    a.edit(store, NOTES, "ONE\ntwo\nthree\n")
    [first] = a.log("edit")
    a.edit(store, NOTES, "ONE\ntwo\nTHREE\n")
    a.undo(first.change)
    assert a.files(store)[NOTES] == "one\ntwo\nTHREE\n"


def test_undoing_a_journal_entry_keeps_the_others(a, store):
    first, second, _ = (a.journal(text, store) for text in ("first", "second", "third"))
    a.undo(second.change)
    a.undo(first.change)
    assert [line for line in a.files(store)[first.path].splitlines() if line.isalpha()] == ["third"]


def test_undo_never_removes_a_fact_that_was_edited_since(a, store):
    written = a.remember("draft", store)
    a.edit(store, written.path, "improved\n")
    with pytest.raises(Refused, match="changed since"):
        a.undo(written.change)
    assert "improved" in a.texts(store)


def test_undoing_a_label_puts_back_the_one_before(a, store):
    a.undo(a.label(store, "typo").change)
    assert a.stores()[store].label == "shop"


def test_history_still_has_a_deleted_fact(a, store):
    fact = a.fact(store, NOTES)
    a.edit(store, NOTES, "second\n")
    a.file(store, NOTES).unlink()
    a.sync()
    versions = a.call("History", api.HistoryRequest(id=fact.id)).versions
    assert [(v.kind, v.state, v.text) for v in versions] == [
        ("delete", "removed", ""),
        ("edit", "live", "second"),
        ("import", "live", "one\ntwo\nthree"),
    ]
    with pytest.raises(NotFound, match="history"):
        a.call("ShowFact", api.FactRequest(id=fact.id))


def test_a_hand_edit_just_before_a_journal_entry_is_kept(a, store):
    path = a.journal("first", store).path
    put(a.file(store, path), a.files(store)[path] + "by hand\n")
    a.journal("second", store)
    assert all(text in a.files(store)[path] for text in ("first", "by hand", "second"))


@pytest.mark.parametrize("how", ["saved", "imported"])
def test_a_new_file_at_a_forgotten_fact_s_path_leaves_that_fact_in_superseded(a, b, tmp_path, how):
    store = a.new_store("s", {"knowledge/x.md": "old\n"})
    a.forget(a.facts(store)[0].id)
    converge(a, b)
    for machine in a, b:
        if how == "saved":
            machine.edit(store, "knowledge/x.md", "new\n")
        else:
            assert machine.import_path(put(tmp_path / "x.md", "new\n"), store).imported == 1
    converge(a, b)
    assert [(fact.text, fact.live) for fact in a.facts(store, invalidated=True)] == [("new", True), ("old", False)]


def test_moving_a_fact_back_out_of_superseded_revives_it(a):
    store = a.new_store("s", {"knowledge/x.md": "old\n"})
    a.forget(a.facts(store)[0].id)
    a.file(store, "superseded/x.md").rename(a.file(store, "knowledge/x.md"))
    a.sync()
    assert a.files(store) == {"knowledge/x.md": "old\n"}


def test_an_edit_of_an_absorbed_fact_beats_a_concurrent_removal(a, b):
    store = a.without_models().new_store("s", {"knowledge/x.md": "same\n", "knowledge/y.md": "same\n"})
    converge(a, b)
    b.remove(store)
    a.consolidate(store, apply=True)
    [path] = (path for path in a.files(store) if path.startswith("superseded/"))
    a.edit(store, path, a.files(store)[path] + "and a remark\n")
    converge(a, b)
    assert b.texts(store, invalidated=True) == ["same\nand a remark"]


@pytest.mark.parametrize("hiding", ["forget", "remove"])
def test_an_edit_beats_a_concurrent_removal_even_once_it_has_survived_a_consolidation(a, b, hiding):
    store = a.without_models().new_store("s", {"knowledge/x.md": "old\n"})
    converge(a, b)
    b.forget(b.facts(store)[0].id) if hiding == "forget" else b.remove(store)
    a.remember("new", store)
    a.skew += 60
    a.edit(store, "knowledge/x.md", "new\n")
    [cluster] = a.consolidate(store, apply=True).clusters
    assert cluster.survivor == a.fact(store, "knowledge/x.md").id
    converge(a, b)
    assert b.texts(store) == ["new"]
