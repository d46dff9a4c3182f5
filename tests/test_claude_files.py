"""Claude Code's own files: what MEMORY.md leaves out, and the hook in settings.json."""

import json
import re

import pytest

import test_claude
from memfold_sync.errors import Refused
from rig import checkout, put, tree
from test_claude import INDEX, MEMORY

here, shop = test_claude.here, test_claude.shop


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


def test_settings_that_cannot_be_written_are_reported_with_the_command_to_add(here, shop, monkeypatch):
    path = put(here.config / "settings.json", "{}")
    monkeypatch.setattr("os.access", lambda *_: False)  # Mode bits do not stop root.
    [problem] = here.link().problems
    assert (problem.kind, problem.message.endswith("by hand: memfold hook")) == ("claude_hook", True)
    assert (path.read_text(), here.actions()) == ("{}", ["keep"])
