"""The sync area under everything that sync tools and users do to it."""

import re
import shutil

import pytest

from memfold_proto import api_pb2 as api
from memfold_proto import changes_pb2 as pb
from memfold_sync import area, batchfile, changes
from memfold_sync.errors import InvalidInput
from memfold_sync.log import new_id
from rig import area_files, converge, deliver, put, tree


def published(box, text="a fact"):
    before = set(area_files(box))
    box.remember(text, "global")
    box.sync()
    [file] = set(area_files(box)) - before
    return file


def test_files_have_plain_names_under_the_machine_and_are_never_edited(a):
    first = published(a)
    content = first.read_bytes()
    published(a, "another")
    assert re.fullmatch(rf"changes/{a.replica.log.machine}/[0-9a-z]{{26}}\.mfc", str(first.relative_to(a.area)))
    assert first.read_bytes() == content
    assert len(tree(a.area)) == 2


def test_a_bulk_import_makes_few_files(a):
    a.new_store("bulk", {f"{number}.md": f"fact {number}" for number in range(2500)})
    a.sync()
    assert len(area_files(a)) == 1
    assert len(a.log("import")) == 1


@pytest.mark.parametrize("name", ["f.sync-conflict-20260101-120000-ABCDEFG.mfc", "f.mfc.conflict1", "f (1).mfc", "F"])
def test_a_change_is_known_by_its_id_whatever_the_file_is_called(a, b, name):
    content = published(a).read_bytes()
    for folder in "x", "y (conflicted copy)":
        put(b.area / "changes" / folder / name, content)
    b.sync()
    assert (b.texts("global"), b.problems()) == (["a fact"], [])


@pytest.mark.parametrize("name", [".syncthing.f.mfc.tmp", "f.mfc.0a1b2c3d.partial", ".f.mfc.icloud", "desktop.ini"])
def test_sync_tools_unfinished_files_are_no_problem(b, name):
    put(b.area / "changes" / "x" / name, b"memf")
    b.sync()
    assert b.problems() == []


@pytest.mark.parametrize("damage", [lambda c: b"", lambda c: c[:-5], lambda c: c[:-5] + b"XXXXX"])
def test_a_damaged_file_is_reported_and_read_again(a, b, damage):
    content = published(a).read_bytes()
    file = put(b.area / "changes" / "x" / "f.mfc", damage(content))
    b.sync()
    assert (b.texts("global"), b.problems()) == ([], ["damaged_file"])
    put(file, content)
    b.sync()
    assert (b.texts("global"), b.problems()) == (["a fact"], [])


def test_a_missing_file_is_no_deletion_and_any_machine_publishes_it_again(box, a, b):
    published(a, "kept")
    lost = published(a, "lost")
    deliver(a, b)
    (b.area / lost.relative_to(a.area)).unlink()
    assert b.sync().published == 0
    assert b.texts("global") == ["kept", "lost"]
    b.skew = area.REPUBLISH_SECONDS + 1
    assert b.sync().published == 1
    c = box("c")
    deliver(b, c)
    assert c.texts("global") == ["kept", "lost"]


def test_repair_publishes_what_a_damaged_file_held_at_once(a, b):
    put(published(a), b"garbage")
    assert a.sync(repair=True).published == 1
    deliver(a, b)
    assert b.texts("global") == ["a fact"]


def test_a_missing_area_is_unavailable_and_work_goes_on(a, b):
    published(a, "before")
    shutil.rmtree(a.area)
    a.remember("meanwhile", "global")
    assert a.sync().sync_state == "unavailable"
    a.restart()
    assert (a.problems(), a.area.exists()) == (["area_unavailable"], False)
    a.area.mkdir()
    deliver(a, b)
    assert b.texts("global") == ["before", "meanwhile"]


def test_a_file_of_a_newer_format_is_left_alone_and_status_says_to_upgrade(a):
    file = put(a.area / "changes" / "x" / "f.mfc", b"memfold-changes 99 something else\n")
    [problem] = a.sync(repair=True).problems
    assert (problem.kind, "Upgrade" in problem.message, file.exists()) == ("newer_format", True, True)


@pytest.mark.parametrize(
    ("home", "path"),
    [("global", "../escaped.md"), ("global", "/tmp/escaped.md"), ("global", "a/../../escaped.md"),
     ("global", ".git/hooks/escaped.md"), ("..", "escaped.md"), ("project-../..", "escaped.md")],
)  # fmt: skip
def test_a_change_whose_path_leaves_its_store_is_refused(a, tmp_path, home, path):
    def change(home, path):
        operation = changes.version(home, path, [], pb.LIVE, b"text")
        return pb.Change(id=new_id(), machine="x", clock=1, operations=[operation])

    put(a.area / "changes/x/f.mfc", batchfile.encode([change(home, path), change("global", "knowledge/fine.md")]))
    a.sync()
    assert list(tmp_path.rglob("escaped.md")) == []
    assert (a.texts("global"), a.problems()) == (["text"], ["refused_change"])


def test_an_undo_that_does_not_build_on_what_it_undoes_is_refused(a):
    merge = a.merge(a.new_store("s"), a.new_store("t")).change
    undo = pb.Change(id=new_id(), machine="x", clock=1 << 61, operations=[pb.Operation(undo=pb.Undo(change=merge))])
    put(a.area / "changes/x/f.mfc", batchfile.encode([undo]))
    a.sync()
    assert (len(a.stores()), a.problems()) == (1, ["refused_change"])


def test_a_machine_joins_an_area_later_with_all_that_it_has(box, b):
    alone = box("alone", area=False)
    store = alone.new_store("shop")
    assert alone.sync().sync_state == "none"
    alone.call("Init", api.InitRequest(sync_dir=str(alone.area)))
    deliver(alone, b)
    assert b.texts(store) == ["About shop."]


def test_moving_to_another_area_publishes_everything_there(a, b):
    published(a)
    a.call("Init", api.InitRequest(sync_dir=str(b.area)))
    b.sync()
    assert b.texts("global") == ["a fact"]


@pytest.mark.parametrize("inside", ["", "stores", "stores/global/sync", "state", "link/sync"])
def test_init_refuses_an_area_that_overlaps_the_stores_or_the_state(a, inside):
    (a.root / "link").symlink_to(a.stores_dir)
    settings = (a.root / "config.toml").read_text()
    with pytest.raises(InvalidInput, match="overlaps"):
        a.call("Init", api.InitRequest(sync_dir=str(a.root / inside)))
    assert (a.root / "config.toml").read_text() == settings


def test_a_cloned_machine_loses_nothing_and_overwrites_nothing(box, a):
    published(a, "before")
    a.stop()
    clone_root = a.root.with_name("clone")
    shutil.copytree(a.root, clone_root, ignore=shutil.ignore_patterns("config.toml"))
    a.start()
    clone = box("clone")
    assert clone.replica.log.machine == a.replica.log.machine
    assert published(a, "original").name != published(clone, "clone").name
    converge(a, clone)
    assert a.texts("global") == ["before", "clone", "original"]


def test_a_machine_restored_whole_from_a_backup_catches_up_with_its_own_changes(a, b):
    file = "knowledge/notes.md"
    a.edit("global", file, "one\n")
    a.stop()
    backup = shutil.copytree(a.root, a.root.with_name("backup"), ignore=shutil.ignore_patterns("area"))
    a.start()
    a.edit("global", file, "two\n")
    a.stop()
    for folder in a.state, a.stores_dir:
        shutil.rmtree(folder)
    shutil.copytree(backup, a.root, dirs_exist_ok=True)
    a.start()
    converge(a, b)
    assert b.texts("global") == ["two"]


@pytest.mark.parametrize("place", ["state", "stores", "area"])
def test_any_one_place_can_be_wiped(a, b, place):
    target, source = a.new_store("t", {"MEMORY.md": "- t\n"}), a.new_store("s", {"MEMORY.md": "- s\n"})
    a.merge(source, target)
    a.forget(a.remember("forgotten", target).id)
    a.sync()
    before, entries = tree(a.stores_dir, derived=True), a.log()
    a.stop()
    shutil.rmtree(a.root / place)
    (a.root / place).mkdir()
    a.start()
    converge(a, b)
    assert (tree(b.stores_dir, derived=True), b.log()) == (before, entries)


def test_without_an_area_wiped_state_is_rebuilt_from_the_directories(box):
    alone = box("alone", area=False)
    store = alone.new_store("shop")
    alone.forget(alone.remember("forgotten", store).id)
    alone.wipe_state()
    assert [(fact.text, fact.live) for fact in alone.facts(store, True)] == [
        ("About shop.", True),
        ("forgotten", False),
    ]
