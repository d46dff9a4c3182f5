"""Importing folders of Markdown."""

import pytest

from memfold_proto import api_pb2 as api
from memfold_sync import changes
from memfold_sync.errors import InvalidInput
from rig import put, tree


@pytest.fixture
def folder(tmp_path):
    def make(files, name="source"):
        for path, content in files.items():
            put(tmp_path / name / path, content)
        return tmp_path / name

    return make


def test_a_folder_goes_byte_for_byte_into_knowledge_with_its_attachments(a, folder):
    taken = {"A.MD": b"\xef\xbb\xbf![](img/a%20b.png)\r\n", "journal/trip.md": b"\xff latin", "img/a b.png": b"\0png"}
    source = folder(taken | {"credentials.json": "secret", ".obsidian/x.md": "hidden"})
    before = tree(source)
    response = a.import_path(source, "global")
    assert tree(a.stores_dir / "global") == {f"knowledge/{path}": content for path, content in taken.items()}
    assert (response.imported, response.ignored, tree(source)) == (3, 1, before)


def test_a_store_is_taken_as_it_is_without_its_derived_files(a):
    original = a.new_store(
        "shop", {"knowledge/a.md": "a", "journal/2026-05-01.md": "j", "superseded/b.md": "b", "x": "x"}
    )
    copy = a.call("Import", api.ImportRequest(path=str(a.stores_dir / original), label="copy"))
    assert (copy.imported, a.files(copy.store)) == (4, a.files(original))
    assert a.texts(copy.store) == ["a"]


def test_importing_again_changes_nothing_and_revives_nothing(a, folder):
    source = folder({"a.md": "a", "b.md": "b"})
    a.import_path(source, "global")
    a.edit("global", "knowledge/a.md", "edited")
    a.forget(a.fact("global", "knowledge/b.md").id)
    again = a.import_path(source, "global")
    assert (again.imported, again.unchanged, again.change, a.texts("global")) == (0, 2, "", ["edited"])


def test_an_import_overwrites_nothing(a, folder):
    a.edit("global", "knowledge/notes.md", "mine")
    change = a.import_path(folder({"notes.md": "imported"}), "global").change
    assert a.texts("global") == ["imported", "mine"]
    a.undo(change)
    assert a.files("global") == {"knowledge/notes.md": "mine"}


def test_an_import_can_be_undone_and_done_again(a, folder):
    source = folder({f"{number}.md": str(number) for number in range(2100)})
    made = a.call("Import", api.ImportRequest(path=str(source), label="bulk"))
    a.undo(made.change)
    assert (a.stores(), a.log("import")[0].state) == ({}, "undone")
    a.undo(a.import_path(source, "global").change)
    assert a.import_path(source, "global").imported == len(a.files("global")) == 2100


def test_what_cannot_be_taken_is_reported_and_the_rest_is_imported(a, folder):
    source = folder({"fine.md": "fine", "big.md": b"x" * (changes.MAX_FILE_BYTES + 1)})
    (source / "link.md").symlink_to(source / "fine.md")
    response = a.import_path(source, "global")
    assert a.texts("global") == ["fine"]
    assert [problem.path for problem in response.problems] == [str(source / "big.md"), str(source / "link.md")]


def test_a_folder_without_markdown_is_refused_and_makes_no_store(a, folder):
    with pytest.raises(InvalidInput, match="no Markdown"):
        a.call("Import", api.ImportRequest(path=str(folder({"x.txt": "x"})), label="new"))
    assert a.stores() == {}
