"""Importing JSON Lines."""

import json
import re

import pytest

from memfold_client.client import reference
from memfold_daemon.importers import records, source
from memfold_proto import api_pb2 as api
from memfold_sync.errors import InvalidInput
from rig import checkout, put, tree

ROWS = [
    {"text": "Use pnpm, café", "created_at": "2026-05-21T10:00:00Z", "category": "preferences", "key": "pm"},
    {"text": "배포는\u2028금요일 금지"},
]


def lines(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@pytest.fixture
def load(a, tmp_path):
    return lambda content, name="rows.jsonl": a.import_path(put(tmp_path / name, content), "global")


def test_a_row_becomes_a_fact_with_its_time_category_and_key_and_a_name_without_its_text(a, load):
    response = load(lines(*ROWS))
    timed, timeless = sorted(a.facts("global"), key=lambda fact: fact.text)
    assert (response.format, response.imported, list(response.warnings)) == ("jsonl", 2, [])
    assert (timed.created_at.ToJsonString(), timed.category, timed.key) == ("2026-05-21T10:00:00Z", "preferences", "pm")
    assert re.fullmatch(r"knowledge/20260521-100000000-[0-9a-f]+\.md", timed.path)
    assert re.fullmatch(r"knowledge/[0-9a-f]+\.md", timeless.path)


def test_importing_again_adds_only_new_rows_and_revives_nothing(a, load):
    load(lines(*ROWS))
    a.forget(a.facts("global")[0].id)
    again = load(lines({"text": "New"}, *reversed(ROWS)))
    assert (again.imported, again.unchanged, len(a.facts("global"))) == (1, 2, 2)


def test_rows_that_differ_in_time_or_repeat_are_facts_of_their_own(a, load):
    rows = [{"text": "Same", "created_at": f"2026-05-0{day}"} for day in (1, 2, 2)]
    assert "repeat" in load(lines(*rows)).warnings[0]
    assert (a.texts("global"), load(lines(*rows)).imported) == (["Same"] * 3, 0)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ROWS.JSONL", "\ufeff" + lines(*ROWS).replace("\n", "\r\n")),
        ("rows.txt", "\n" + lines(*ROWS).replace("\n", "\r \r").rstrip()),
        ("rows.ndjson", lines(*ROWS).replace('"text"', '"Text"').replace("created_at", "createdAt")),
        ("rows.json", json.dumps(ROWS, indent=2)),
        ("jq.json", "\n".join(json.dumps(row, indent=2) for row in ROWS)),
        ("nulls.jsonl", lines(ROWS[0], ROWS[1] | {"created_at": "", "key": None})),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_facts(a, load, name, content):
    response = load(content, name)
    assert (response.imported, list(response.problems), load(lines(*ROWS)).imported) == (2, [], 0)


@pytest.mark.parametrize(
    "written",
    [
        "2026-05-21 10:00",
        "2026-05-21t12:00:00+02:00",
        "2026/05/21 10:00:00 UTC",
        "21.05.2026 10:00",
        "5/21/2026 10:00 AM",
        "Thu, 21 May 2026 10:00:00 GMT",
        "Thu May 21 2026 12:00:00 GMT+0200 (Central European Summer Time)",
        1779357600,
        1779357600000,
        "1779357600",
    ],
)
def test_a_time_is_read_however_it_is_spelled(a, load, written):
    load(lines({"text": "x", "created_at": written}))
    assert [fact.created_at.ToJsonString() for fact in a.facts("global")] == ["2026-05-21T10:00:00Z"]


@pytest.mark.parametrize(
    "written", ["01/02/2026", "21/05/26", "May 2026", "10:00", "2026-05-21 10:00 IST", 46163, 1e300]
)
def test_a_time_that_is_unclear_is_reported_and_not_guessed(a, load, written):
    (problem,) = load(lines({"text": "x", "created_at": written})).problems
    assert (json.dumps(written) in problem.message, a.facts("global")) == (True, [])


def test_each_bad_row_is_reported_with_its_line_and_the_rest_is_imported(a, load, tmp_path):
    bad = {
        b'{"text": "cut': "not valid JSON",
        b'["text"]': "not a JSON object",
        b'{"txt": "x"}': 'no "text"',
        b'{"text": " "}': "empty",
        b'{"text": 3}': "not a string",
        b'{"text": "caf\xe9"}': "UTF-8",
        b'{"text": "x", "key": "a\\nb"}': "one line",
        b'{"text": "%s"}' % (b"x" * (2 << 20)): "1 MiB",
        b'{"text": "x", "id": "%s"}' % (b"x" * 70_000): "64 KiB",
        b"[" * 100_000: "nested",
        b'{"path": "../out.md", "content": "x"}': "leaves the store",
    }
    response = load(b"\n".join([b'{"text": "first"}', b"", *bad, b'{"text": "last"}']))
    assert a.texts("global") == ["first", "last"]
    for line, (problem, reason) in enumerate(zip(response.problems, bad.values(), strict=True), 3):
        assert (problem.path, reason in problem.message) == (f"{tmp_path}/rows.jsonl:{line}", True)


def test_fields_that_are_left_out_are_named(load):
    assert '"date"' in load(lines({"text": "x", "date": "2026-05-21"})).warnings[0]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("rows.jsonl", lines(*ROWS).encode("utf-16"), "UTF-16"),
        ("rows.csv", "text,key\nx,y\n", "neither Markdown nor JSON"),
        ("cut.json", json.dumps({"results": ROWS}, indent=1)[:-9], "not valid JSON.*line"),
    ],
)
def test_a_file_that_holds_no_readable_rows_is_refused_with_the_cause(load, name, content, reason):
    with pytest.raises(InvalidInput, match=reason):
        load(content, name)


def test_a_file_past_a_limit_is_refused_before_anything_is_written(a, load, tmp_path):
    with pytest.raises(InvalidInput, match="500,000 rows"):
        load('{"text": "x"}\n' * (source.MAX_ITEMS + 1))
    with open(tmp_path / "sparse.jsonl", "wb") as file:
        file.truncate(records.MAX_BYTES + 1)
    with pytest.raises(InvalidInput, match="1,024 MiB"):
        a.import_path(tmp_path / "sparse.jsonl", "global")
    assert a.log() == []


def test_a_dry_run_counts_and_creates_neither_store_nor_token(a, tmp_path):
    project, rows = checkout(tmp_path / "shop"), put(tmp_path / "rows.jsonl", lines(*ROWS))
    before = tree(project)
    planned = a.call("Import", api.ImportRequest(path=str(rows), store=reference(project), dry_run=True))
    assert (planned.imported, planned.store, planned.label, planned.change) == (2, "", "shop", "")
    assert (a.stores(), a.log(), tree(project)) == ({}, [], before)


def test_a_dry_run_in_a_moved_checkout_sees_its_store_and_adopts_nothing(a, tmp_path):
    project, rows = checkout(tmp_path / "shop"), put(tmp_path / "rows.jsonl", lines(*ROWS))
    store, log = a.import_path(rows, project).store, a.log()
    moved = reference(project.rename(tmp_path / "moved"))
    planned = a.call("Import", api.ImportRequest(path=str(rows), store=moved, dry_run=True))
    assert (planned.imported, planned.unchanged, planned.store, a.log()) == (0, 2, store, log)


def test_the_command_reads_standard_input_and_exits_with_1_for_a_bad_row(daemon):
    machine = daemon("a")
    done = machine.run("import", "-", "--store", "global", stdin=lines(*ROWS) + "oops\n", status=1)
    assert ("Imported 2 files" in done.stdout, "standard input:3 " in done.stderr) == (True, True)
