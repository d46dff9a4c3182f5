"""Claude Code's memory follows the project. The folders are invented, in the real shapes."""

import json
import re
import uuid

import pytest

from memfold_daemon.claude import naming
from memfold_proto import api_pb2 as api
from rig import checkout, clone, converge, git, put, tree

SHOP, BLOG = "https://example.org/acme/shop.git", "https://example.org/acme/blog.git"
INDEX = "- [Use pnpm](pnpm.md) — npm breaks the lockfile\n"
TOPIC = '---\nname: pnpm\ndescription: "Use pnpm"\nmetadata: \n  type: feedback\n  modified: {}\n---\n\n{}\n'.format
MEMORY = {"MEMORY.md": INDEX, "pnpm.md": TOPIC("2026-08-15T18:58:28.638Z", "Install with pnpm.")}


class Claude:
    """What Claude Code does on one machine."""

    def __init__(self, box, home):
        self.box, self.home, self.config = box, home, home / ".claude"
        self.config.mkdir(parents=True)

    def folder(self, path):
        return self.config / "projects" / re.sub("[^A-Za-z0-9]", "-", str(path)) / "memory"

    def work(self, path, files=None, folder=None):
        """A session that no hook hears of."""
        folder = folder or self.folder(path)
        lines = [{"type": "file-history-snapshot"}, {"type": "user", "cwd": str(path), "message": {"content": "hi"}}]
        put(folder.parent / f"{uuid.uuid4()}.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
        for name, content in (files or {}).items():
            put(folder / name, content)
        return folder

    def link(self, dry_run=False):
        request = api.LinkClaudeRequest(
            config_dirs=[str(self.config)], hook_command=["memfold", "hook"], dry_run=dry_run
        )
        return self.box.call("LinkClaude", request)

    def actions(self, dry_run=False):
        return sorted(folder.action for folder in self.link(dry_run).folders)

    def unlink(self):
        return self.box.call("UnlinkClaude", api.UnlinkClaudeRequest())

    def start(self, path):
        return self.box.call("Brief", api.BriefRequest(directory=str(path), config_dir=str(self.config))).text

    def stored(self):
        """By label, the names of each store's files."""
        self.box.sync()
        found = [
            (s.label, sorted(tree(self.box.stores_dir / s.name / "knowledge"))) for s in self.box.stores().values()
        ]
        return sorted(found)


@pytest.fixture
def here(a, tmp_path):
    return Claude(a.without_models(), tmp_path / "home/one")


@pytest.fixture
def there(b, tmp_path):
    return Claude(b.without_models(), tmp_path / "Users/two")


@pytest.fixture
def shop(here):
    path = checkout(here.home / "src/shop", SHOP)
    here.work(path, MEMORY)
    here.link()
    return path


@pytest.fixture
def twin(here, there, shop):
    converge(here.box, there.box)
    there.link()
    path = clone(shop, there.home / "my_store.v2", SHOP)
    there.start(path)
    return path


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/Users/u/src/my_app.v2", "-Users-u-src-my-app-v2"),
        ("/w/app/.worktrees/x", "-w-app--worktrees-x"),
        ("/w/\u1100\u1161나", "-w---"),
        ("/w/🙂", "-w---"),
        ("/w/🙂", "-w--"),
        ("/" + "x" * 250, "-" + "x" * 199 + "-1a2b3c"),
    ],
)
def test_a_path_matches_the_name_of_its_folder(path, name):
    assert naming.matches(name, path)
    assert not naming.matches(name, "/w/other")


# Two machines


def test_a_fresh_clone_gets_its_memory_byte_for_byte_before_the_first_prompt(here, there, shop):
    odd = {
        "배포 규칙.md": "금요일에는 배포하지 않는다.\r\n",
        "bad.md": "---\nname: a: `b\n---\nx",
        "big.md": "line\n" * 25_200,
    }
    here.work(shop, odd)
    converge(here.box, there.box)
    there.link()
    path = clone(shop, there.home / "elsewhere", SHOP)
    told = there.start(path)
    assert tree(there.folder(path)) == {name: text.encode() for name, text in (MEMORY | odd).items()}
    assert INDEX.strip() in told
    assert "배포 규칙.md: 금요일에는" in told


def test_both_machines_append_to_the_index_and_restamp_a_topic_offline(here, there, shop, twin):
    for claude, path, word in (here, shop, "one"), (there, twin, "two"):
        topic = TOPIC(f"2026-09-0{1 + (claude is there)}T00:00:00.000Z", "Install with pnpm.")
        claude.work(path, {"MEMORY.md": f"{INDEX}- [{word}]({word}.md)\n", f"{word}.md": word, "pnpm.md": topic})
    converge(here.box, there.box)
    files = tree(here.folder(shop))
    assert files == tree(there.folder(twin))
    assert sorted(files) == ["MEMORY.md", "one.md", "pnpm.md", "two.md"]
    assert sorted(files["MEMORY.md"].decode().splitlines()) == [INDEX.strip(), "- [one](one.md)", "- [two](two.md)"]
    assert here.box.problems() == []


def test_two_machines_that_each_had_memory_end_with_both(here, there, shop):
    converge(here.box, there.box)
    path = clone(shop, there.home / "shop", SHOP)
    there.work(path, {"MEMORY.md": "- [CI](ci.md)\n", "ci.md": "ci"})
    there.link()
    converge(here.box, there.box)
    files = tree(here.folder(shop))
    assert sorted(files) == ["MEMORY.md", "ci.md", "pnpm.md"]
    assert sorted(files["MEMORY.md"].decode().splitlines()) == ["- [CI](ci.md)", INDEX.strip()]


def test_one_undo_brings_a_clean_up_of_twenty_files_back_everywhere(here, there, shop, twin):
    folder = here.work(shop, {f"old{number}.md": f"note {number}" for number in range(20)})
    converge(here.box, there.box)
    before = tree(folder)
    for number in range(20):
        (folder / f"old{number}.md").unlink()
        here.box.sync()
    converge(here.box, there.box)
    assert sorted(tree(there.folder(twin))) == sorted(MEMORY)
    [removal] = there.box.log("delete")
    there.box.undo(removal.change)
    converge(here.box, there.box)
    assert tree(folder) == tree(there.folder(twin)) == before


def test_after_a_merge_the_folders_of_both_projects_show_the_survivor(here, there, shop, twin):
    other = checkout(there.home / "old-shop")
    there.work(other, {"old.md": "old"})
    converge(here.box, there.box)
    here.box.merge(there.box.resolve(other), here.box.resolve(shop))
    converge(here.box, there.box)
    assert tree(there.folder(other)) == tree(here.folder(shop))
    assert sorted(tree(here.folder(shop))) == ["MEMORY.md", "old.md", "pnpm.md"]


# Finding the checkout


def test_a_dry_run_tells_the_plan_and_creates_nothing(here):
    here.work(checkout(here.home / "shop"), MEMORY)
    here.work(here.home / "gone", MEMORY)
    here.work(checkout(here.home / "no-memory"))
    before = tree(here.home), sorted(here.home.rglob("*")), here.box.log()
    plan = here.link(dry_run=True)
    here.box.sync()
    assert [(f.action, f.files, f.store) for f in plan.folders] == [("orphan", 2, ""), ("link", 2, "")]
    assert list(plan.settings_files) == [str(here.config / "settings.json")]
    assert (tree(here.home), sorted(here.home.rglob("*")), here.box.log()) == before


def test_a_new_project_is_linked_once_it_has_memory_and_an_idle_machine_writes_nothing(here, shop):
    notes = here.home / "plain notes"
    notes.mkdir()
    assert here.start(notes) == ""
    assert len(here.stored()) == 1
    put(here.folder(notes) / "MEMORY.md", "prose")
    assert ("plain notes", ["MEMORY.md"]) in here.stored()
    written = here.box.replica.db.value("SELECT total_changes()")
    for _ in range(3):
        here.box.machine.claude.discover()
    assert here.box.replica.db.value("SELECT total_changes()") == written


def test_worktrees_and_subfolders_use_the_main_checkouts_memory(here, there, shop, twin):
    git(twin, "worktree", "add", "--quiet", str(there.home / "wt"))
    (twin / "api").mkdir()
    for path in there.home / "wt", twin / "api":
        assert str(there.folder(twin)) in there.start(path)
        there.work(path)
        there.box.sync()
        assert not there.folder(path).exists()
    there.work(there.home / "wt", {"own.md": "from a release that gave worktrees their own"})
    assert there.stored() == [("shop", ["MEMORY.md", "own.md", "pnpm.md"])]


@pytest.mark.parametrize("remote", [SHOP, None])
def test_a_moved_checkout_takes_its_memory_along(here, remote):
    old = checkout(here.home / "shop", remote)
    here.work(old, MEMORY)
    here.link()
    new = old.rename(here.home / "store")
    here.box.sync()
    here.start(new)
    assert sorted(tree(here.folder(new))) == sorted(MEMORY)
    assert (len(here.stored()), here.box.problems()) == (1, [])


@pytest.mark.parametrize("step", ["init", "remote"])
def test_a_project_keeps_its_memory_as_it_grows_into_a_repository(here, step):
    path = here.home / "shop"
    checkout(path) if step == "remote" else path.mkdir()
    folder = here.work(path, MEMORY)
    here.link()
    git(path, *(["init"] if step == "init" else ["remote", "add", "origin", SHOP]))
    put(folder / "new.md", "new")
    here.box.sync()
    assert sorted(tree(folder)) == sorted(tree(here.box.file(here.box.resolve(path), "knowledge")))
    assert sorted(tree(folder)) == ["MEMORY.md", "new.md", "pnpm.md"]


@pytest.mark.parametrize("evidence", ["history.jsonl", ".claude.json", "disk"])
def test_a_checkout_is_found_after_its_transcripts_have_expired(here, evidence):
    path = checkout(here.home / "가나/my_app", SHOP)
    put(here.folder(path) / "a.md", "a")
    if evidence != "disk":
        checkout(here.home / "다라/my-app", BLOG)
        known = {"project": str(path), "projects": {str(path): {}}}
        put(here.config / evidence, json.dumps(known) + "\n")
    assert [folder.checkout for folder in here.link().folders] == [str(path)]


@pytest.mark.parametrize("name", ["long", "chosen"])
def test_a_folder_whose_name_cannot_be_computed_is_found_by_its_transcripts(here, name):
    path = checkout(here.home / ("x" * 200 if name == "long" else "shop"), SHOP)
    name = here.folder(path).parent.name[:200] + "-9zk3" if name == "long" else "work"
    folder = here.work(path, MEMORY, here.config / "projects" / name / "memory")
    here.link()
    assert str(folder) in here.start(path)
    assert [entry.name for entry in (here.config / "projects").iterdir()] == [name]


def test_a_gone_checkout_becomes_a_labelled_store_that_the_scan_proposes(here):
    facts = {f"{number}.md": f"Fact {number}." for number in range(4)}
    here.work(here.home / "old/shop", facts)
    here.work(checkout(here.home / "new/shop", SHOP), facts | MEMORY)
    assert here.actions() == ["link", "orphan"]
    [proposal] = here.box.scan().proposals
    assert (proposal.source_evidence.label, proposal.target_evidence.label) == ("shop (gone)", "shop")


def test_a_symlinked_memory_folder_stays_one(here):
    path, real = checkout(here.home / "shop", SHOP), here.home / "dotfiles/memory"
    put(real / "a.md", "a")
    for name in path, here.home / "before-the-move":
        here.work(name).symlink_to(real)
    assert here.actions() == ["link"]
    here.box.remember("b", path)
    here.box.sync()
    assert here.folder(path).is_symlink()
    assert len(tree(real)) == 2


def test_several_config_folders_share_a_projects_memory(here, shop, tmp_path):
    work = Claude(here.box, tmp_path / "work")
    work.link()
    work.start(shop)
    assert tree(work.folder(shop)) == tree(here.folder(shop))
    assert len(here.unlink().settings_files) == 2


def test_a_checkout_that_git_cannot_read_is_reported_and_the_rest_is_linked(here):
    here.work(put(here.home / "broken/.git", "gitdir: /nowhere\n").parent, MEMORY)
    here.work(checkout(here.home / "shop", SHOP), MEMORY)
    assert here.actions() == ["failed", "link"]
    assert here.box.problems() == ["claude_failed"]
