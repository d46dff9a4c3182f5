"""Store directories: hand edits, races, accidents and backups."""

import os
import shutil

import pytest

from memfold_sync import changes, disk
from rig import area_files, converge, copy_file, deliver, put, tree

NOTES = "knowledge/notes.md"


@pytest.fixture
def store(a, b):
    name = a.new_store("shop", {NOTES: "one\ntwo\nthree\n", "knowledge/b.md": "b\n", "knowledge/c.md": "c\n"})
    converge(a, b)
    return name


def arrive(sender, receiver):
    """The files arrive, but the receiver has not looked yet."""
    sender.sync()
    for file in area_files(sender):
        copy_file(file, sender, receiver)


def test_any_file_is_carried_byte_for_byte_and_never_rewritten(a, b, store):
    files = {
        "knowledge/한국어.md": b"\xef\xbb\xbf---\r\na: b: c\r\n---\r\nx",
        "x/node_modules/y.bin": b"\0\xff",
        "empty": b"",
    }
    stamps = {path: put(a.file(store, path), content).stat() for path, content in files.items()}
    converge(a, b)
    assert files.items() <= tree(b.stores_dir / store).items()
    assert all(disk.stamp(a.file(store, path).stat()) == disk.stamp(status) for path, status in stamps.items())


def test_an_edit_with_the_same_size_and_mtime_is_seen(a, store):
    file = a.file(store, NOTES)
    before = file.stat()
    file.write_text("ONE\ntwo\nthree\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    a.sync()
    assert "ONE\ntwo\nthree" in a.texts(store)


def test_an_edit_that_races_an_incoming_change_is_concurrent_with_it(a, b, store):
    a.edit(store, NOTES, "ONE\ntwo\nthree\n")
    arrive(a, b)
    b.replica.receive()
    put(b.file(store, NOTES), "one\ntwo\nTHREE\n")
    b.replica.catch_up()
    assert b.files(store)[NOTES] == "ONE\ntwo\nTHREE\n"


def test_a_save_in_the_instant_before_the_rename_is_not_overwritten(a, b, store, monkeypatch):
    a.edit(store, NOTES, "ONE\ntwo\nthree\n")
    arrive(a, b)
    swap = disk._swap

    def save_then_swap(source, target):
        monkeypatch.undo()
        os.replace(put(b.root / "editor.tmp", "one\ntwo\nTHREE\n"), target)
        return swap(source, target)

    monkeypatch.setattr(disk, "_swap", save_then_swap)
    b.sync()
    b.sync()
    assert b.files(store)[NOTES] == "ONE\ntwo\nTHREE\n"


def test_a_save_from_a_stale_buffer_keeps_the_incoming_changes(a, b, store):
    for content in "ONE\ntwo\nthree\n", "ONE\ntwo\nthree\nfour\n":
        a.edit(store, NOTES, content)
        deliver(a, b)
    put(b.file(store, NOTES), "one\nTWO\nthree\n")
    converge(a, b)
    assert a.files(store)[NOTES] == "ONE\nTWO\nthree\nfour\n"


def test_saving_the_same_text_again_drops_the_incoming_lines_after_all(a, b, store):
    a.edit(store, NOTES, "one\ntwo\nthree\nfour\n")
    deliver(a, b)
    for expected in "one\ntwo\nthree\nfour\n", "one\ntwo\nthree\n":
        put(b.file(store, NOTES), "one\ntwo\nthree\n")
        b.sync()
        assert b.files(store)[NOTES] == expected


def test_a_save_that_builds_on_the_incoming_change_replaces_it(a, b, store):
    a.edit(store, NOTES, "ONE\ntwo\nthree\n")
    deliver(a, b)
    put(b.file(store, NOTES), "uno\ntwo\nthree\n")
    converge(a, b)
    assert (a.files(store)[NOTES], a.problems()) == ("uno\ntwo\nthree\n", [])


def test_going_back_to_an_earlier_text_by_hand_is_an_edit(a, store):
    a.edit(store, NOTES, "second\n")
    a.edit(store, NOTES, "one\ntwo\nthree\n")
    assert "one\ntwo\nthree" in a.texts(store)


@pytest.mark.parametrize("how", ["stopped", "running", "in place", "state wiped too"])
def test_restoring_stores_from_a_backup_rolls_nothing_back(a, b, store, how):
    backup = shutil.copytree(a.stores_dir, a.root / "backup")
    a.edit(store, NOTES, "newer\n")
    a.remember("added since", store)
    a.file(store, "knowledge/b.md").unlink()
    converge(a, b)
    expected = tree(a.stores_dir, derived=True)

    if how != "running":
        a.stop()
    if how == "in place":
        for path in tree(a.stores_dir).keys() - tree(backup).keys():
            (a.stores_dir / path).unlink()
    else:
        shutil.rmtree(a.stores_dir)
    shutil.copytree(backup, a.stores_dir, dirs_exist_ok=True)
    if how == "state wiped too":
        shutil.rmtree(a.state)
    if how != "running":
        a.start()
    converge(a, b)
    assert tree(a.stores_dir, derived=True) == expected


def test_a_backup_that_only_lacks_new_files_removes_none(a, store):
    backup = shutil.copytree(a.stores_dir, a.root / "backup")
    a.remember("added since", store)
    a.stop()
    shutil.rmtree(a.stores_dir)
    shutil.copytree(backup, a.stores_dir)
    a.start()
    assert "added since" in a.texts(store)


def test_an_edit_of_a_restored_backup_builds_on_the_old_text(a, store):
    backup = shutil.copytree(a.stores_dir, a.root / "backup")
    a.edit(store, NOTES, "ONE\ntwo\nthree\n")
    a.stop()
    shutil.copytree(backup, a.stores_dir, dirs_exist_ok=True)
    put(a.file(store, NOTES), "one\ntwo\nthree\nfour\n")
    a.start()
    assert a.files(store)[NOTES] == "ONE\ntwo\nthree\nfour\n"


def test_a_backup_from_before_or_during_a_merge_neither_revives_nor_mixes_stores(a):
    target = a.new_store("t", {"knowledge/MEMORY.md": "- t\n"})
    source = a.new_store("s", {"knowledge/MEMORY.md": "- s\n", NOTES: "of s\n"})
    apart = shutil.copytree(a.stores_dir, a.root / "apart")
    change = a.merge(source, target).change
    merged = shutil.copytree(a.stores_dir, a.root / "merged")
    for backup, expected in (apart, merged), (merged, apart):
        a.stop()
        shutil.rmtree(a.stores_dir)
        shutil.copytree(backup, a.stores_dir)
        a.start()
        assert tree(a.stores_dir) == tree(expected)
        if backup == apart:
            a.undo(change)


def test_edits_and_deletions_made_while_the_daemon_was_stopped_count(a, store):
    a.stop()
    put(a.file(store, NOTES), "edited\n")
    a.file(store, "knowledge/b.md").unlink()
    a.start()
    assert a.texts(store) == ["c", "edited"]


def test_after_a_crash_files_that_never_reached_the_disk_are_restored(a, store):
    first, second = a.remember("first", store), a.remember("second", store)
    a.crash()
    a.file(store, first.path).unlink()
    a.file(store, second.path).write_bytes(b"")
    a.start()
    assert {"first", "second"} <= set(a.texts(store))
    assert "second" in a.files(store)[second.path]


def test_deleted_files_are_one_removal_once_the_directory_has_settled(a, b, store):
    for path in NOTES, "knowledge/b.md":
        a.file(store, path).unlink()
    assert a.replica.reconcile(store, settled=False)
    assert len(a.texts(store)) == 3
    converge(a, b)
    assert b.texts(store) == ["c"]
    [removal] = b.log("delete")
    b.undo(removal.change)
    assert len(b.files(store)) == 3


@pytest.mark.parametrize("lost", ["", "{store}", "{store}/knowledge", "every file"])
def test_a_directory_that_vanishes_or_empties_is_restored_and_reported(a, store, lost):
    a.journal("entry", store)
    a.sync()
    before = tree(a.stores_dir, derived=True)
    if lost == "every file":
        for path in a.files(store):
            a.file(store, path).unlink()
    else:
        shutil.rmtree(a.stores_dir / lost.format(store=store))
    a.sync()
    assert tree(a.stores_dir, derived=True) == before
    assert a.problems() == ["restored"]


def test_deleting_a_store_s_only_file_is_a_removal(a):
    store = a.new_store("tiny")
    a.file(store, "knowledge/tiny.md").unlink()
    a.sync()
    assert (a.texts(store), a.problems()) == ([], [])


def test_renaming_every_file_or_only_its_case_is_no_accident(a, b, store):
    for path in a.files(store):
        a.file(store, path).rename(a.file(store, path).with_name(a.file(store, path).name.title()))
    converge(a, b)
    assert sorted(b.files(store)) == ["knowledge/B.Md", "knowledge/C.Md", "knowledge/Notes.Md"]


def test_an_emptied_folder_makes_way_for_a_file_of_its_name(a, b, store):
    b.file(store, "knowledge/x/empty").mkdir(parents=True)
    a.edit(store, "knowledge/x", "a file\n")
    converge(a, b)
    assert b.files(store)["knowledge/x"] == "a file\n"


def test_a_project_directory_that_appears_is_taken_in_as_a_store(a, b):
    name = "project-01ARZ3NDEKTSV4RRFFQ69G5FAV"
    put(a.file(name, NOTES), "dropped in\n")
    put(a.file("my-notes", NOTES), "not a store\n")
    deliver(a, b)
    assert list(b.stores()) == [name]
    assert b.texts(name) == ["dropped in"]
    assert a.problems() == ["not_a_store"]


def test_symlinks_are_not_followed_for_reading_or_writing(a, b, store, tmp_path):
    outside = put(tmp_path / "outside" / "secret.md", "secret\n")
    b.file(store, "knowledge/file.md").symlink_to(outside)
    b.file(store, "knowledge/folder").symlink_to(outside.parent)
    for path in "knowledge/file.md", "knowledge/folder/secret.md":
        a.edit(store, path, "from a\n")
    deliver(a, b)
    deliver(b, a)
    assert tree(outside.parent) == {"secret.md": b"secret\n"}
    assert "secret" not in a.texts(store)
    assert set(b.problems()) == {"left_alone"}


def test_what_cannot_be_a_document_is_left_alone_and_reported(a, store):
    big = put(a.file(store, "knowledge/big.md"), b"x" * (changes.MAX_FILE_BYTES + 1))
    os.mkfifo(a.file(store, "knowledge/pipe.md"))
    for scratch in ".notes.md.swp", ".DS_Store", ".git/config":
        put(a.file(store, f"knowledge/{scratch}"), "litter")
    a.sync()
    assert big.exists()
    assert a.replica.view.count_files(store) == 3
    assert a.problems() == ["left_alone"] * 2


def test_the_index_is_marked_derived_and_never_synced(a, b, store):
    index = a.file(store, "INDEX.md")
    assert "Generated" in index.read_text().splitlines()[0]
    assert f"({NOTES})" in index.read_text()
    put(index, index.read_text() + "scribble\n")
    converge(a, b)
    assert b"scribble" not in b"".join(file.read_bytes() for file in area_files(a)) + index.read_bytes()


def test_an_index_that_someone_wrote_is_carried_like_any_file(a, b, store):
    put(a.file(store, "INDEX.md"), "my own\n")
    converge(a, b)
    b.remember("more", store)
    b.sync()
    assert b.file(store, "INDEX.md").read_text() == "my own\n"


def test_idle_machines_write_nothing(a, b, store):
    def stamps():
        return {path: disk.stamp(path.stat()) for folder in (a.area, a.stores_dir) for path in folder.rglob("*")}

    before, entries = stamps(), a.log()
    a.sync()
    a.restart()
    a.heal()
    converge(a, b)
    assert (stamps(), a.log()) == (before, entries)
