"""No file goes from one project's memory into another's store."""

import json
import re
import shutil

import pytest

import test_claude
from rig import checkout, git, put, tree
from test_claude import BLOG, MEMORY, SHOP

here, shop = test_claude.here, test_claude.shop


def choose(project, folder, file="settings.local.json"):
    put(project / ".claude" / file, json.dumps({"autoMemoryDirectory": str(folder)}))


@pytest.mark.parametrize("names", [("a-b", "a/b"), ("가나", "다라")])
@pytest.mark.parametrize("second_is_gone", [False, True])
def test_a_folder_that_two_projects_share_is_reported_and_left_out(here, names, second_is_gone):
    first, second = checkout(here.home / names[0], SHOP), checkout(here.home / names[1], BLOG)
    here.box.remember("Not for the shared folder.", first)
    folder = here.work(first, MEMORY)
    here.work(second)
    if second_is_gone:
        shutil.rmtree(second)
    assert here.actions() == ["shared"]
    for transcript in folder.parent.glob("*.jsonl"):
        transcript.unlink()
    here.box.restart()
    assert "Nothing is copied" in here.start(first)
    assert sorted(tree(folder)) == sorted(MEMORY)
    assert (here.box.texts(first), here.box.problems()) == (["Not for the shared folder."], ["claude_shared"])


@pytest.mark.parametrize("daemon_was", ["running", "stopped", "told by the hook"])
def test_a_second_project_that_appears_after_linking_stops_the_copying(here, shop, daemon_was):
    second = checkout(here.home / "src-shop", BLOG)
    if daemon_was == "stopped":
        here.box.stop()
    if daemon_was == "told by the hook":
        assert "pnpm" not in here.start(second)
        put(here.folder(second) / "blog.md", "blog")
    else:
        here.work(second, {"blog.md": "blog"})
    if daemon_was == "stopped":
        here.box.start()
    assert here.stored() == [("shop", sorted(MEMORY))]
    here.box.remember("later", shop)
    here.box.sync()
    assert sorted(tree(here.folder(shop))) == ["MEMORY.md", "blog.md", "pnpm.md"]

    second.rename(here.home / "blog")
    assert (here.stored()[0][0], here.box.problems()) == ("shop", ["claude_shared"])
    here.folder(shop).rename(here.home / "to-sort")
    here.box.sync()
    assert (len(tree(here.folder(shop))), here.box.problems()) == (3, [])


def test_two_clones_of_one_project_may_share_a_folder(here):
    for name in "a-b", "a/b":
        here.work(checkout(here.home / name, SHOP), MEMORY)
    assert here.actions() == ["link"]


@pytest.mark.parametrize("meanwhile", ["nothing", "restart", "wipe", "unlink"])
@pytest.mark.parametrize("remote", [BLOG, None])
def test_a_path_reused_by_another_project_inherits_nothing(here, shop, meanwhile, remote):
    old = here.box.resolve(shop)
    here.box.sync()
    if meanwhile == "unlink":
        here.unlink()
    shutil.rmtree(shop)
    checkout(shop, remote)
    {"restart": here.box.restart, "wipe": here.box.wipe_state, "unlink": here.link}.get(meanwhile, here.box.sync)()
    assert "pnpm" not in here.start(shop)
    assert tree(here.folder(shop)) == {}
    here.work(shop, {"new.md": "new"})
    here.box.sync()
    assert here.box.texts(shop) == ["new"]
    assert sorted(tree(here.box.file(old, "knowledge"))) == sorted(MEMORY)


def test_what_either_project_may_have_written_goes_to_neither(here, shop):
    here.box.stop()
    shutil.rmtree(shop)
    here.work(checkout(shop, BLOG), {"whose.md": "?"})
    here.box.start()
    assert here.stored() == [("blog", []), ("shop", sorted(MEMORY)), ("shop (unsorted)", [*sorted(MEMORY), "whose.md"])]


def test_a_changed_remote_switches_the_folder_and_says_how_to_get_the_memory_back(here, shop):
    git(shop, "remote", "set-url", "origin", BLOG)
    source, target = re.search(r"memfold merge (\w+) (\w+)", here.start(shop)).groups()
    assert (tree(here.folder(shop)), here.box.problems()) == ({}, ["claude_switched"])
    here.box.merge(source, target)
    assert (sorted(tree(here.folder(shop))), here.box.problems()) == (sorted(MEMORY), [])


def test_a_folder_that_the_users_settings_give_to_every_project_is_left_out(here):
    pool, path = here.home / "pool", checkout(here.home / "shop", SHOP)
    put(here.config / "settings.json", json.dumps({"autoMemoryDirectory": str(pool)}))
    put(pool / "mixed.md", "mixed")
    here.work(path)
    here.box.remember("Deploy from main.", path)
    assert here.actions() == ["pooled"]
    assert "Deploy from main." in here.start(path)
    here.box.sync()
    assert (list(tree(pool)), here.box.texts(path)) == (["mixed.md"], ["Deploy from main."])
    assert here.box.problems() == ["claude_pooled"]


def test_a_folder_that_a_project_names_is_linked_only_once_the_user_has_agreed(here, shop):
    blog, chosen = checkout(here.home / "blog", BLOG), here.home / "notes/blog"
    choose(blog, chosen, "settings.json")
    put(chosen / "MEMORY.md", "prose")
    here.start(blog)
    assert (len(here.stored()), here.box.problems()) == (1, ["claude_unconfirmed"])
    here.link()
    here.box.restart()
    assert (here.stored()[0], here.box.problems()) == (("blog", ["MEMORY.md"]), [])
    choose(blog, here.home)
    assert here.actions() == ["keep", "unsafe"]
    assert str(chosen) not in here.box.replica.links
