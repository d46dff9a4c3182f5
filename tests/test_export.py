"""Exporting stores, and reading the exports back."""

import json

import pytest

from memfold_client import exports
from memfold_client.client import reference
from memfold_client.errors import MemfoldError
from memfold_proto import api_pb2 as api
from rig import put, tree

FILES = {
    "knowledge/한글/A.MD": b"\xef\xbb\xbf---\r\ntags: [a, b]\r\ncategory: cases\r\n---\r\nOne\xe2\x80\xa8two\r\n\r\n",
    "knowledge/latin.md": b"caf\xe9",
    "knowledge/empty.md": b"",
    "knowledge/old.md": b"Forgotten soon",
    "knowledge/logo.png": b"\x89PNG\0\xff",
    "journal/2026-05-01.md": b"## 2026-05-01T10:00:00Z\n\nShipped.\n",
    ".hidden/settings": b"x = 1\n",
}


def exported(machine, store=None):
    request = api.ExportRequest(store=reference(store), all_stores=store is None)
    return [file for chunk in machine.call("Export", request) for file in chunk.files]


@pytest.fixture
def shop(a):
    """A store with every kind of file, a forgotten fact, and what a merge joined and renamed."""
    store = a.new_store("shop", FILES)
    other = {"knowledge/latin.md": "other", "journal/2026-05-01.md": "## 2026-05-01T11:00:00Z\n\nRolled back.\n"}
    a.merge(a.new_store("other", other), store)
    a.forget(a.fact(store, "knowledge/old.md").id)
    return store


@pytest.fixture(params=[exports.write_file, exports.write_folder])
def write(request):
    return request.param


def test_an_export_is_read_back_byte_for_byte(a, b, shop, write, tmp_path):
    write(exported(a, shop), tmp_path / "out")
    copy = b.call("Import", api.ImportRequest(path=str(tmp_path / "out"), label="copy"))
    assert (tree(b.stores_dir / copy.store), list(copy.problems)) == (tree(a.stores_dir / shop), [])
    assert b.texts("copy") == a.texts(shop)


def test_an_export_adds_nothing_to_its_own_store(a, shop, write, tmp_path):
    count = write(exported(a, shop), tmp_path / "out")
    again = a.import_path(tmp_path / "out", shop)
    assert (again.imported, again.unchanged) == (0, count)


def test_a_store_without_facts_is_read_back_too(a, b, write, tmp_path):
    a.edit("global", "notes.md", "At the top")
    write(exported(a, "global"), tmp_path / "out")
    b.import_path(tmp_path / "out", "global")
    assert b.files("global") == {"notes.md": "At the top"}


def test_an_export_of_all_stores_brings_each_back_under_its_name_and_label(a, b, shop, write, tmp_path):
    a.remember("Everywhere", "global")
    write(exported(a), tmp_path / "out", all_stores=True)
    b.import_path(tmp_path / "out", tmp_path)
    assert (tree(b.stores_dir), b.stores()[shop].label) == (tree(a.stores_dir), "shop")


def test_an_edit_of_only_the_text_of_a_line_is_reported_and_not_dropped(a, b, tmp_path):
    a.remember("Use yarn", "global")
    exports.write_file(exported(a, "global"), path := tmp_path / "out.jsonl")
    put(path, json.dumps(json.loads(path.read_text()) | {"text": "Use pnpm"}))
    assert '"text" is not the text of its "content"' in b.import_path(path, "global").problems[0].message


def test_nothing_is_overwritten(a, shop, write, tmp_path):
    folder = put(tmp_path / "taken/mine", "mine").parent
    for path in folder, folder / "mine":
        with pytest.raises(MemfoldError) as refusal:
            write(exported(a, shop), path)
        assert refusal.value.exit_status == 2
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("mine", "mine")]


def test_an_export_that_fails_leaves_the_old_file_and_no_new_one(a, shop, tmp_path):
    def interrupted():
        yield from exported(a, shop)[:2]
        raise MemfoldError("The daemon has stopped.")

    old = put(tmp_path / "backups/old.jsonl", "old")
    with pytest.raises(MemfoldError, match="stopped"):
        exports.write_file(interrupted(), old, force=True)
    with pytest.raises(MemfoldError, match="stopped"):
        exports.write_folder(interrupted(), old.with_name("new"))
    assert (list(old.parent.iterdir()), old.read_text()) == ([old], "old")


@pytest.mark.parametrize("path", ["../../escaped", "{root}/escaped"])
def test_no_file_is_written_outside_the_folder(tmp_path, path):
    (tmp_path / "out").mkdir()
    with pytest.raises(MemfoldError, match="leaves the folder"):
        exports.write_folder([api.ExportedFile(fact=api.Fact(path=path.format(root=tmp_path)))], tmp_path / "out")
    assert tree(tmp_path) == {}


def test_the_command_writes_lines_a_file_or_a_folder(daemon):
    machine = daemon("a")
    kept, gone = (machine.json("remember", text) for text in ("Kept\u2028whole", "Gone"))
    machine.run("forget", gone["id"])
    printed = machine.run("export").stdout
    assert [(row["id"], row["text"], row["live"]) for row in map(json.loads, printed.splitlines())] == [
        (kept["id"], "Kept\u2028whole", True),
        (gone["id"], "Gone", False),
    ]
    assert machine.json("export", "out.jsonl")["exported"] == 2
    assert "--force" in machine.run("export", "out.jsonl", status=2).stderr
    machine.run("export", "out.jsonl", "--force")
    (machine.root / "folder").mkdir()
    machine.run("export", "folder")
    assert (machine.root / "out.jsonl").read_text() == printed
    assert tree(machine.root / "folder") == tree(machine.stores_dir / kept["store"])
