"""Merging stores, concurrent merges, and undoing them."""

import os
import shutil
import threading
import time

import pytest

from memfold_proto import api_pb2 as api
from memfold_sync import disk, names
from memfold_sync.errors import Refused
from memfold_sync.fold import journal
from rig import area_files, checkout, converge, copy_file, deliver, put, tree

NOTES, MEMORY, DAY = "knowledge/notes.md", "knowledge/MEMORY.md", "journal/2026-05-01.md"


def stores_on(labels, *boxes):
    made = [boxes[0].new_store(label) for label in labels]
    converge(*boxes)
    return made


def test_a_merge_shows_both_stores_files_in_the_survivor(a):
    target = a.new_store("shop", {NOTES: "mine\n", "knowledge/same.md": "same\n", MEMORY: "# M\n- a\n"})
    source = a.new_store(
        "old", {NOTES: "theirs\n", "knowledge/same.md": "same\r\n", MEMORY: "# M\n- b\n", "data.bin": b"\0\1"}
    )
    renamed = f"knowledge/notes--from-{names.short(source)}.md"
    ids = {fact.text: fact.id for store in (source, target) for fact in a.facts(store)}

    response = a.merge("old", "shop")

    assert a.files(target) == {
        NOTES: "mine\n",
        renamed: "theirs\n",
        "knowledge/same.md": "same\n",
        MEMORY: "# M\n- a\n- b\n",
        "data.bin": "\0\1",
    }
    assert not (a.stores_dir / source).exists()
    assert (response.merged_files, response.identical_files, response.joined_files) == (4, 1, 1)
    assert (response.renamed_files, response.aliases, response.reorg_status) == ([renamed], [source], "no_model")
    assert a.fact(target, renamed).id == ids["theirs"]
    assert a.stores()[target].merged_identities == [source]


def test_a_merge_is_one_small_change_and_one_log_entry_without_any_text(a):
    target, source = a.new_store("shop"), a.new_store("old", {NOTES: "confidential\n" * 1000})
    a.sync()
    entries, files = len(a.log()), set(area_files(a))
    change = a.merge(source, target, no_organize=True)
    a.sync()
    [published] = set(area_files(a)) - files
    assert published.stat().st_size < 500
    assert change.reorg_status == "skipped"
    assert len(a.log()) == entries + 1
    entry = a.log()[0]
    assert (entry.change, entry.kind, entry.source, entry.target, entry.files) == (
        change.change,
        "merge",
        source,
        target,
        1,
    )
    assert "confidential" not in str(a.log())


def test_a_dry_run_changes_nothing(a):
    target, source = a.new_store("shop"), a.new_store("old")
    before = tree(a.stores_dir, derived=True), a.log()
    response = a.merge(source, target, dry_run=True)
    assert (response.change, response.merged_files) == ("", 1)
    assert (tree(a.stores_dir, derived=True), a.log()) == before


@pytest.mark.parametrize(("own", "other"), [("Notes.md", "notes.md"), ("caf\u00e9.md", "cafe\u0301.md")])
def test_paths_that_differ_by_case_or_unicode_form_alone_collide(a, own, other):
    target, source = a.new_store("t", {own: "mine\n"}), a.new_store("s", {other: "theirs\n"})
    a.merge(source, target)
    assert len({names.folded(path) for path in a.files(target)}) == 2
    assert a.files(target)[f"knowledge/{own}"] == "mine\n"


def test_a_file_makes_way_for_a_folder_of_its_name(a):
    target, source = a.new_store("t", {"knowledge/x": "file\n"}), a.new_store("s", {"knowledge/x/y.md": "inside\n"})
    change = a.merge(source, target).change
    assert sorted(a.files(target).values()) == ["file\n", "inside\n"]
    a.undo(change)
    assert a.files(target) == {"knowledge/x": "file\n"}
    assert a.problems() == []


def test_undo_takes_back_a_file_that_made_way_for_a_folder(a):
    source = a.new_store("s", {"knowledge/deep/x.md": "x", "knowledge/s.md": "s"})
    shutil.rmtree(a.file(source, "knowledge/deep"))
    a.sync()
    a.edit(source, "knowledge/deep", "a file")
    target = a.new_store("t", {"knowledge/deep/y.md": "y"})
    a.undo(a.merge(source, target).change)
    assert (a.files(target), a.files(source)["knowledge/deep"]) == ({"knowledge/deep/y.md": "y"}, "a file")


def test_a_generated_name_never_takes_a_real_file_s_place(a):
    source = a.new_store("s", {NOTES: "theirs\n"})
    taken = f"knowledge/notes--from-{names.short(source)}.md"
    target = a.new_store("t", {NOTES: "mine\n", taken: "already here\n"})
    a.merge(source, target)
    assert a.files(target)[taken] == "already here\n"
    assert a.texts(target) == ["already here", "mine", "theirs"]


def test_the_longest_file_names_can_still_collide(a):
    path = f"knowledge/{'n' * 252}.md"
    target, source = a.new_store("t", {path: "mine\n"}), a.new_store("s", {path: "theirs\n"})
    a.merge(source, target)
    assert sorted(a.files(target).values()) == ["mine\n", "theirs\n"]


def test_label_and_roots_pass_only_to_a_target_that_has_none(a, tmp_path):
    source = a.resolve(checkout(tmp_path / "shop"))
    a.label(source, "Shop")
    bare = "project-01ARZ3NDEKTSV4RRFFQ69G5FAV"
    a.edit(bare, NOTES, "x\n")
    first = a.merge(source, bare)
    assert (first.label_moved, first.root_moved, a.stores()[bare].label) == (True, True, "Shop")

    other = a.resolve(checkout(tmp_path / "other"))
    a.label(other, "Other")
    second = a.merge(bare, other)
    assert (second.label_moved, second.root_moved, a.stores()[other].label) == (False, False, "Other")
    assert sorted(second.aliases) == sorted([source, bare])


def test_a_write_that_names_the_retired_store_fails_and_one_from_its_checkout_lands(a, tmp_path):
    repository = checkout(tmp_path / "old")
    source, target = a.resolve(repository), a.new_store("shop")
    change = a.merge(source, target).change
    for name in source, "old":
        with pytest.raises(Refused, match=target):
            a.remember("lost?", name)
    assert a.remember("from the checkout", repository).store == target
    a.undo(change)
    assert a.texts(source) == ["from the checkout"]


def test_what_an_offline_machine_wrote_to_the_source_arrives_in_the_survivor(a, b):
    source, target = stores_on("st", a, b)
    a.merge(source, target)
    b.remember("offline", source)
    put(b.file(source, "knowledge/uncaptured.md"), "by hand\n")
    b.stop()
    a.sync()
    for file in area_files(a):
        copy_file(file, a, b)
    b.start()
    converge(a, b)
    for box in a, b:
        box.restart()
        assert list(box.stores()) == [target]
        assert box.texts(target) == ["About s.", "About t.", "by hand", "offline"]
        assert not (box.stores_dir / source).exists()


def test_merged_identities_are_transitive(a):
    x, y, z = stores_on("xyz", a)
    first = a.merge(x, y).change
    second = a.merge(y, z).change
    assert a.stores()[z].merged_identities == sorted([x, y])
    a.undo(second)
    assert {name: list(store.merged_identities) for name, store in a.stores().items()} == {y: [x], z: []}
    a.undo(first)
    assert len(a.stores()) == 3


def test_of_opposite_merges_one_store_survives_and_undo_leaves_the_void_one_void(a, b):
    x, y = stores_on("xy", a, b)
    winner = a.merge(x, y).change
    b.skew = 5
    loser = b.merge(y, x).change
    converge(a, b)
    assert list(b.stores()) == [y]
    assert b.texts(y) == ["About x.", "About y."]
    assert {entry.change: entry.state for entry in b.log("merge")} == {winner: "applied", loser: "void"}
    with pytest.raises(Refused, match="void"):
        b.undo(loser)
    b.undo(winner)
    converge(a, b)
    assert (a.texts(x), a.texts(y)) == (["About x."], ["About y."])


def test_one_store_merged_into_two_goes_to_one_and_raises_the_pair(a, b):
    x, y, z = stores_on("xyz", a, b)
    a.merge(x, y)
    b.skew = 5
    loser = b.merge(x, z).change
    converge(a, b)
    assert (b.texts(y), b.texts(z)) == (["About x.", "About y."], ["About z."])
    assert a.problems() == b.problems() == ["contested_merge"]
    [proposal] = a.scan().proposals
    assert ({proposal.source, proposal.target}, proposal.judged_by) == ({y, z}, "contested")
    a.undo(loser)
    assert (a.problems(), a.scan().proposals, len(a.stores())) == ([], [], 2)


def test_a_merge_of_a_retired_source_applies_to_its_holder_if_it_named_it(a, b):
    x, y, z = stores_on("xyz", a, b)
    a.merge(x, y)
    b.skew = 5
    b.merge(y, x)
    b.merge(x, z)
    converge(a, b)
    assert list(a.stores()) == [z]
    assert a.problems() == []


def test_a_merge_waits_for_the_merges_that_it_builds_on(a, b):
    x, y, z = stores_on("xyz", a, b)
    a.merge(x, y)
    a.sync()
    before = set(area_files(a))
    a.merge(y, z)
    a.sync()
    [second] = set(area_files(a)) - before
    copy_file(second, a, b)
    b.sync()
    assert len(b.stores()) == 3
    deliver(a, b)
    assert list(b.stores()) == [z]


def test_undo_gives_each_store_its_own_documents_with_later_edits(a, b):
    entries = "## 2026-05-01T{}:00:00Z\n\n{}\n".format
    target = a.new_store("t", {NOTES: "mine\n", MEMORY: "- a\n", DAY: entries(12, "noon")})
    source = a.new_store("s", {NOTES: "theirs\n", MEMORY: "- b\n- c\n", DAY: entries(10, "morning")})
    change = a.merge(source, target).change
    converge(a, b)
    assert [entry.text for entry in journal.parse(b.file(target, DAY).read_bytes())] == [b"morning", b"noon"]

    b.edit(target, f"knowledge/notes--from-{names.short(source)}.md", "theirs, edited\n")
    b.edit(target, MEMORY, "- a\n- b, edited\n- c\n- new\n")
    b.edit(target, DAY, b.files(target)[DAY].replace("morning", "morning\nand more") + "\n" + entries(14, "later"))
    b.remember("new fact", target)
    a.undo(change)
    converge(a, b)

    assert a.files(source) == {
        NOTES: "theirs, edited\n",
        MEMORY: "- b, edited\n- c\n",
        DAY: entries(10, "morning\nand more"),
    }
    assert a.texts(target) == ["- a\n- new", "mine", "new fact"]
    assert a.files(target)[DAY] == entries(12, "noon") + "\n" + entries(14, "later")


def test_a_file_that_both_stores_had_stays_one_when_edited_or_deleted(a):
    files = {NOTES: "same\n", "knowledge/other.md": "other\n"}
    target, source = a.new_store("t", files), a.new_store("s", files)
    a.merge(source, target)
    a.edit(target, NOTES, "same\nmore\n")
    assert a.texts(target) == ["other", "same\nmore"]
    a.file(target, NOTES).unlink()
    a.sync()
    assert a.texts(target) == ["other"]


def test_aliases_outlast_a_removal(a, b):
    source, target = stores_on("st", a, b)
    a.merge(source, target)
    a.remove(target)
    b.remember("late", source)
    converge(a, b)
    assert list(a.stores()) == [target]
    assert a.texts(target) == ["late"]


def test_files_that_appear_in_a_retired_store_s_directory_go_to_its_survivor(a):
    source, target = stores_on("st", a)
    a.merge(source, target)
    a.edit(source, "knowledge/late.md", "late\n")
    assert "late" in a.texts(target)
    assert not (a.stores_dir / source).exists()


def test_a_write_through_a_file_opened_before_the_merge_is_carried_over(a):
    source, target = stores_on("st", a)
    with open(a.file(source, "knowledge/s.md"), "a") as still_open:
        a.merge(source, target)
        still_open.write("written late\n")
    a.sync()
    assert a.files(target)["knowledge/s.md"] == "About s.\nwritten late\n"


def test_a_late_write_to_a_file_that_the_target_had_too_is_carried_over(a):
    source, target = (a.new_store(label, {NOTES: "same\n"}) for label in "st")
    with open(a.file(source, NOTES), "a") as still_open:
        a.merge(source, target)
        still_open.write("written late\n")
    a.sync()
    assert "same\nwritten late\n" in a.files(target).values()


def test_a_merge_and_its_undo_move_the_files_themselves(a):
    source, target = a.new_store("s", {"knowledge/deep/x.md": "x"}), a.new_store("t")
    a.file(source, "knowledge/deep/x.md").chmod(0o600)
    time.sleep(2 * disk.TICK_NS / 1e9)
    before = a.file(source, "knowledge/deep/x.md").stat()
    change = a.merge(source, target).change
    assert os.path.samestat(a.file(target, "knowledge/deep/x.md").stat(), before)
    a.undo(change)
    assert a.file(source, "knowledge/deep/x.md").stat().st_mode == before.st_mode
    assert (list(a.files(target)), a.log("edit") + a.log("delete")) == (["knowledge/t.md"], [])


def test_a_save_in_the_instant_before_a_file_moves_is_an_edit_of_it(a, monkeypatch):
    source, target = stores_on("st", a)
    create = disk._create

    def save_then_move(old, new):
        monkeypatch.undo()
        os.replace(put(a.root / "editor.tmp", "Saved just now.\n"), old)
        create(old, new)

    monkeypatch.setattr(disk, "_create", save_then_move)
    change = a.merge(source, target).change
    a.sync()
    a.undo(change)
    assert (a.texts(source), a.texts(target)) == (["Saved just now."], ["About t."])


def test_a_merge_moves_no_file_through_a_symlink(a, tmp_path):
    source, target = a.new_store("s", {"knowledge/deep/x.md": "deep"}), a.new_store("t")
    time.sleep(2 * disk.TICK_NS / 1e9)
    (outside := tmp_path / "outside").mkdir()
    a.file(target, "knowledge/deep").symlink_to(outside)
    a.merge(source, target)
    assert (tree(outside), "deep" in a.texts(target)) == ({}, True)


def test_a_retired_directory_stays_while_it_holds_what_cannot_be_captured(a, tmp_path):
    source, target = stores_on("st", a)
    link = a.file(source, "knowledge/link.md")
    link.symlink_to(put(tmp_path / "outside.md", "outside\n"))
    a.merge(source, target)
    assert link.is_symlink()
    assert a.texts(target) == ["About s.", "About t."]
    assert set(a.problems()) == {"left_alone"}


def test_a_crash_between_the_merge_and_the_directories_loses_nothing(a):
    source, target = stores_on("st", a)

    def die(stage, done, total):
        if stage == "Writing files" and a.log("merge"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        a.call("Merge", api.MergeRequest(source=source, target=target), die)
    a.file(source, "knowledge/s.md").unlink()  # As if we had got that far.
    a.crash()
    a.start()
    assert sorted(a.files(target)) == ["knowledge/s.md", "knowledge/t.md"]
    assert not (a.stores_dir / source).exists()


def test_a_merge_racing_writers_loses_no_acknowledged_write(a, tmp_path):
    repository = checkout(tmp_path / "old")
    source = a.resolve(repository)
    a.import_path(put(tmp_path / "bulk" / "0.md", "0").parent, source)
    for number in range(600):
        put(a.file(source, f"knowledge/bulk{number}.md"), f"bulk {number}")
    target = a.new_store("shop")
    acknowledged, merged = [], threading.Event()

    def keep_writing(name, write):
        for number in range(300):
            try:
                write(f"{name}-{number}")
                acknowledged.append(f"{name}-{number}")
            except (Refused, FileNotFoundError):
                pass
            if merged.wait(0.002):
                return

    writers = {
        "checkout": lambda text: a.remember(text, repository),
        "named": lambda text: a.remember(text, source),
        "target": lambda text: a.remember(text, target),
        "file": lambda text: a.file(source, f"knowledge/{text}.md").write_text(text),
    }
    threads = [threading.Thread(target=keep_writing, args=item) for item in writers.items()]
    for thread in threads:
        thread.start()
    a.merge(source, target)
    merged.set()
    for thread in threads:
        thread.join()
    a.sync()
    assert {text.partition("-")[0] for text in acknowledged} == set(writers)
    assert set(acknowledged) <= set(a.texts(target))
    assert len(a.files(target)) == len(a.facts(target)) == len(acknowledged) + 602
    assert not (a.stores_dir / source).exists()


def test_writes_and_reads_do_not_wait_for_the_merge_lock(a, tmp_path):
    store, done = a.new_store("shop"), []
    repository = checkout(tmp_path / "fresh")

    def work():
        done.extend([a.remember("one", store), a.remember("two", repository), a.texts(store)])

    with a.replica.lock:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join(30)
        assert done[2] == ["About shop.", "one"]
