"""Claude Code's memory follows the project, and never another one. The folders are invented, in the real shapes."""

import json
import re
import shutil
import uuid

import pytest

from memfold_daemon.claude import naming
from memfold_proto import api_pb2 as api
from memfold_sync.errors import Refused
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


@pytest.fixture(autouse=True)
def _no_models(tmp_path):
    for name in "ab":
        put(tmp_path / name / "config.toml", '[embedder]\nmodel = "none"\n')


@pytest.fixture
def here(_no_models, a, tmp_path):
    return Claude(a, tmp_path / "home/one")


@pytest.fixture
def there(_no_models, b, tmp_path):
    return Claude(b, tmp_path / "Users/two")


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


def choose(project, folder, file="settings.local.json"):
    put(project / ".claude" / file, json.dumps({"autoMemoryDirectory": str(folder)}))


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
        topic = TOPIC(f"2026-09-0{len(str(path)) % 9 + 1}T00:00:00.000Z", "Install with pnpm.")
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


# Never mixing two projects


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


# MEMORY.md and the digest


@pytest.mark.parametrize(("line", "lines", "cut_off"), [("note", 200, 0), ("note", 203, 3), ("가" * 330, 30, 5)])
def test_lines_past_the_load_limit_are_reported_and_passed_on(here, shop, line, lines, cut_off):
    text = "<!--\nfree\n-->\n" + "".join(f"{line} {number}\n" for number in range(lines - 1)) + INDEX
    folder = here.work(shop, {"MEMORY.md": text})
    here.box.sync()
    assert here.box.problems() == ["memory_index_long"] * bool(cut_off)
    assert len(here.start(shop).partition("what is loaded:\n")[2].splitlines()) == cut_off
    assert (folder / "MEMORY.md").read_text() == text


def test_topics_that_the_index_misses_are_reported_and_named(here, shop):
    index = INDEX + "See [[ci]], [x](%EA%B0%80%20b.md) and data.md.\n"
    here.work(shop, {"MEMORY.md": index, "ci.md": "ci", "가 b.md": "b", "data.md": "d"})
    here.box.remember("Tags start with v.", shop)
    here.box.sync()
    assert here.box.problems() == []
    here.work(shop, {"a.md": "About A."})
    here.box.sync()
    assert here.box.problems() == ["memory_index_incomplete"]
    listed = here.start(shop).partition("newest first:\n")[2].splitlines()
    assert sorted(line.partition(": ")[2] for line in listed) == ["About A.", "Tags start with v."]


def test_the_digest_of_a_huge_memory_fits_the_limit(here, shop):
    here.work(shop, {"MEMORY.md": ("🙂" * 90 + "\n") * 900} | {f"{n}.md": f"{n} {'word ' * 50}" for n in range(300)})
    here.box.sync()
    told = here.start(shop)
    assert 9_000 < len(told.encode("utf-16-le")) // 2 < 10_000
    assert told.count(" more)") == 3


# settings.json

THEIRS = {"type": "command", "command": "echo hi"}


@pytest.mark.parametrize(
    "before",
    [
        None,
        "{}",
        '{"model":"x","n":1.50,"s":"\\u00e9 가 ]}"}',
        '\ufeff{\r\n\t"hooks": {}\r\n}\r\n',
        '{\n    "hooks": {"SessionStart": []},\n    "z": [1,   2]\n}\n',
        json.dumps({"hooks": {"Stop": [], "SessionStart": [{"matcher": "startup", "hooks": [THEIRS]}]}}, indent=2),
    ],
)
def test_linking_adds_one_hook_and_unlinking_restores_every_byte(here, before):
    path = here.config / "settings.json"
    if before:
        put(path, before)
    original = tree(here.config)
    here.link()
    assert not here.link().settings_files
    after = path.read_bytes()
    assert json.loads(after)["hooks"]["SessionStart"][-1]["hooks"][0]["command"] == "memfold hook"
    assert after.count(b"memfold") == 1
    assert after.count(b"\r\n") == (after.count(b"\n") if "\r" in (before or "") else 0)
    here.unlink()
    assert tree(here.config) == original


def test_unlinking_keeps_later_settings_and_all_memories_and_ends_the_copying(here, shop):
    path = here.config / "settings.json"
    values = json.loads(path.read_text()) | {"model": "x"}
    values["hooks"]["SessionStart"][0]["hooks"].append(THEIRS)
    put(path, json.dumps(values))
    assert [folder.action for folder in here.unlink().folders] == ["unlink"]
    assert json.loads(path.read_text()) == {"hooks": {"SessionStart": [{"hooks": [THEIRS]}]}, "model": "x"}
    here.work(shop, {"later.md": "later"})
    assert (here.start(shop), here.stored()) == ("", [("shop", sorted(MEMORY))])
    assert len(tree(here.folder(shop))) == 3


def test_symlinked_settings_keep_their_link_and_mode_and_an_old_hook_is_replaced(here):
    old = {
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "/old/python -m memfold_client hook"}]}]}
    }
    real = put(here.home / "dotfiles/claude.json", json.dumps(old))
    real.chmod(0o640)
    (here.config / "settings.json").symlink_to(real)
    here.link()
    assert (here.config / "settings.json").is_symlink()
    assert (real.stat().st_mode & 0o777, re.findall(r'"command": "(.*?)"', real.read_text())) == (
        0o640,
        ["memfold hook"],
    )
    put(real, "{}")
    assert here.box.problems() == ["claude_hook"]


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ('{"a": 1,}', "not valid JSON.*line 1"),
        ("[]", "not a JSON object"),
        ('{"hooks": []}', "hooks"),
        (b"\xff", "UTF-8"),
    ],
)
def test_broken_settings_refuse_the_link_and_are_left_alone(here, content, fault):
    put(here.config / "settings.json", content)
    here.work(checkout(here.home / "shop"), MEMORY)
    before = tree(here.config)
    with pytest.raises(Refused, match=fault):
        here.link()
    assert (tree(here.config), here.stored()) == (before, [])
