"""Purge: afterwards no byte of any machine holds the text."""

import shutil

import pytest

from memfold_proto import api_pb2 as api
from memfold_sync.errors import InvalidInput, Refused
from rig import NO_MODELS, area_files, converge, copy_file, deliver, eventually, put

SECRET = "hunter2-c0ffee"
NOTES = "knowledge/notes.md"


def holding(*roots):
    files = (path for root in roots for path in root.rglob("*") if path.is_file())
    return [path for path in files if SECRET.encode() in path.read_bytes() or SECRET in path.name]


def test_no_byte_of_either_home_or_area_holds_the_text(daemon):
    machines = first, second = daemon("first"), daemon("second")
    for machine in machines:
        put(machine.home / "config.toml", NO_MODELS)
        machine.run("init", "--sync-dir", machine.area)
    first.run("remember", "innocent", "--store", "global")
    written = first.json("remember", f"The password is {SECRET}.", "--store", "global")
    converge(*machines)
    put(second.stores_dir / "global" / written["path"], f"Edited: {SECRET}\n" + "padding " * 5000 + SECRET)
    converge(*machines)
    assert second.json("recall", SECRET, "--store", "global")["hits"]

    assert "--yes" in first.run("purge", written["id"], status=2).stderr
    printed = first.run("purge", written["id"], "--yes").stdout
    assert all(place in printed for place in ("git", "backups"))
    assert holding(first.root) == []
    converge(*machines)
    converge(*machines)
    assert eventually(lambda: holding(first.root, second.root) == [])
    assert second.json("recall", SECRET, "--store", "global")["hits"] == []
    assert [fact["text"] for fact in second.json("list", "--store", "global")["facts"]] == ["innocent"]
    assert {version["state"] for version in second.json("history", written["id"])["versions"]} == {"purged", "removed"}


@pytest.fixture
def fact(a, b):
    a.edit("global", NOTES, f"{SECRET}\n")
    a.remember("innocent", "global")
    converge(a, b)
    return a.fact("global", NOTES).id


@pytest.mark.parametrize("captured", [True, False])
def test_a_concurrent_edit_is_purged_too(a, b, fact, captured):
    put(b.file("global", NOTES), f"{SECRET}\nmore\n")
    if captured:
        b.sync()
    a.purge(fact)
    for file in area_files(a):
        copy_file(file, a, b)
    converge(a, b)
    assert (b.texts("global"), holding(a.root, b.root)) == (["innocent"], [])


def test_late_arrivals_are_blanked_and_never_published_again(box, a, b, fact):
    old = {file.name: file.read_bytes() for file in area_files(a)}
    a.purge(fact)
    c = box("c")
    deliver(a, c)
    for name, content in old.items():
        put(c.area / "changes" / "late" / name, content)
    c.sync(repair=True)
    assert (c.texts("global"), holding(c.root)) == (["innocent"], [])


def test_a_version_that_still_waits_for_its_parent_is_blanked(a, b, fact):
    b.edit("global", NOTES, "undelivered\n")
    before = set(area_files(b))
    b.edit("global", NOTES, f"{SECRET} again\n")
    copy_file((set(area_files(b)) - before).pop(), b, a)
    a.sync()
    a.purge(fact)
    assert (a.problems(), holding(a.root)) == (["waiting"], [])


def test_a_backup_does_not_bring_it_back_but_the_path_can_be_used_again(a, b, fact, tmp_path):
    backup = shutil.copytree(a.stores_dir, tmp_path / "backup")
    a.purge(fact)
    a.stop()
    shutil.copytree(backup, a.stores_dir, dirs_exist_ok=True)
    a.start()
    assert holding(a.root) == []
    for text in "anew", "anew, edited":
        a.edit("global", NOTES, text)
        converge(a, b)
        assert b.texts("global") == [text, "innocent"]


def test_joined_merged_and_twice_held_texts_go_too(a, b, tmp_path):
    files = {"knowledge/MEMORY.md": f"- {SECRET}\n", NOTES: SECRET}
    source, target = a.new_store("s", files), a.new_store("t", files | {"knowledge/MEMORY.md": "- fine\n"})
    shutil.rmtree(a.root / "sources")
    a.replica.link(tmp_path / "agent", target)
    index = a.fact(source, "knowledge/MEMORY.md").id
    change = a.merge(source, target).change
    converge(a, b)
    assert a.purge(a.fact(target, NOTES).id).also_in == [index]
    a.undo(change)
    a.purge(index)
    converge(a, b)
    assert (b.texts(target), holding(a.root, b.root, tmp_path / "agent")) == (["- fine"], [])


def test_it_names_the_fact_that_absorbed_the_text(a):
    a.without_models()
    old, new = (a.remember(text, "global", key="password").id for text in (SECRET, "Rotated."))
    a.call("SettleContradiction", api.SettleContradictionRequest(keep=[new], drop=[old]))
    assert a.purge(old).also_in == [new]


def test_it_takes_a_whole_id_and_cannot_be_undone(a, fact):
    with pytest.raises(InvalidInput, match="whole id"):
        a.purge(fact[:8])
    forgetting = a.forget(fact).change
    for change in a.purge(fact).change, forgetting:
        with pytest.raises(Refused):
            a.undo(change)
    assert holding(a.root) == []


def test_a_crash_in_the_middle_is_finished_at_the_next_start(a, fact, monkeypatch):
    monkeypatch.setattr(a.replica, "catch_up", lambda progress=None: None)
    a.purge(fact)
    a.crash()
    assert holding(a.root)
    a.start()
    assert holding(a.root) == []


def test_it_names_a_document_whose_history_holds_the_text(a):
    store = a.new_store("s", {"knowledge/old.md": "the token\n", "knowledge/other.md": "other\n"})
    before = a.fact(store, "knowledge/old.md").id
    a.file(store, "knowledge/old.md").rename(a.file(store, "knowledge/new.md"))
    a.sync()
    assert list(a.purge(a.fact(store, "knowledge/new.md").id).also_in) == [before]
    assert list(a.purge(before).also_in) == []
