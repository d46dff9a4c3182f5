"""Another program's folder, kept in step with a store's knowledge/."""

import shutil

import pytest

from memfold_sync.errors import Refused
from rig import converge, put, tree

TOPIC = "---\nname: pnpm\ndescription: {}\nmetadata: \n  type: feedback\n  modified: {}\n---\n\n{}".format


@pytest.fixture
def linked(a, b, tmp_path):
    store = a.new_store("shop", {"knowledge/a.md": "a\n", "journal/2026-05-01.md": "not for the folder\n"})
    converge(a, b)
    folders = tmp_path / "here" / "memory", tmp_path / "there" / "memory"
    put(folders[0] / "topic.md", TOPIC("Use pnpm", 1, "one\ntwo\n"))
    for box, folder in zip((a, b), folders, strict=True):
        box.replica.link(folder, store)
    converge(a, b)
    return store, *folders


def test_a_linked_folder_shows_knowledge_and_feeds_it(a, b, linked):
    store, here, there = linked
    put(there / "sub/new.md", "new\n")
    (here / "a.md").unlink()
    a.restart()
    converge(a, b)
    assert tree(here, derived=True) == tree(there, derived=True) == tree(a.stores_dir / store / "knowledge")
    assert sorted(tree(here)) == ["sub/new.md", "topic.md"]


def test_stamped_or_reserialized_frontmatter_is_no_conflict(a, b, linked):
    _, here, there = linked
    put(here / "topic.md", TOPIC('"Use pnpm"', 2, "ONE\ntwo\n"))
    put(there / "topic.md", TOPIC("Always use pnpm", 3, "one\nTWO\n"))
    converge(a, b)
    assert ((here / "topic.md").read_text(), a.problems()) == (TOPIC("Always use pnpm", 3, "ONE\nTWO\n"), [])


def test_after_a_merge_the_folder_shows_the_survivor_and_after_undo_its_own_again(a, linked):
    store, here, _ = linked
    change = a.merge(store, a.new_store("other")).change
    put(here / "meanwhile.md", "meanwhile\n")
    assert "other.md" in tree(here)
    a.undo(change)
    assert sorted(tree(here)) == ["a.md", "meanwhile.md", "topic.md"]


def test_a_slow_clean_up_is_one_undo(a, linked):
    _, here, _ = linked
    for number in range(4):
        put(here / f"{number}.md", str(number))
    a.sync()
    before = tree(here)
    for number in range(4):
        (here / f"{number}.md").unlink()
        a.sync()
    [removal] = a.log("delete")
    a.undo(removal.change)
    assert tree(here) == before


def test_a_vanished_folder_is_restored_and_an_unlinked_one_is_left_alone(a, linked):
    store, here, _ = linked
    shutil.rmtree(here)
    a.sync()
    a.replica.unlink(here)
    a.remember("later", store)
    a.restart()
    assert sorted(tree(here)) == ["a.md", "topic.md"]


def test_a_folder_that_memfold_keeps_already_cannot_be_linked(a, linked, tmp_path):
    store, here, _ = linked
    (tmp_path / "alias").symlink_to(here)
    for folder in tmp_path / "alias", a.stores_dir / store / "knowledge":
        with pytest.raises(Refused, match="overlaps"):
            a.replica.link(folder, "global")
