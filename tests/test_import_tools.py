"""Importing what memory-lancedb-pro, mem0, basic-memory and Codex have stored."""

import json

import pytest

from memfold_client.cli.transfer import IMPORT_FORMATS
from memfold_client.client import reference
from memfold_daemon.importers import importing
from memfold_proto import api_pb2 as api
from memfold_sync import markdown
from memfold_sync.errors import InvalidInput, NotFound
from rig import checkout, converge, put, tree

APRIL, MAY, FUTURE = 1777000000000, 1777600000000, 9000000000000


def memory(name, text, scope="project:shop", category="preference", **metadata):
    fields = {"id": name, "text": text, "category": category, "scope": scope, "importance": 0.7}
    return fields | {"timestamp": APRIL, "metadata": json.dumps(metadata)}


MEMORIES = [
    memory("a1", "Use yarn", memory_category="preferences", fact_key="pm", invalidated_at=MAY, superseded_by="b2"),
    memory("b2", "Use pnpm", memory_category="preferences", fact_key="pm", l2_content="Use pnpm, never npm"),
    memory("c3", "Short titles", "project:blog"),
    memory("d4", "Answer in English", "global"),
]


@pytest.fixture
def run(a, tmp_path):
    """Imports as the command does, from a directory that has no store."""

    def call(path, machine=a, store=tmp_path, **options):
        into = {} if "label" in options else {"store": reference(store)}
        return machine.call("Import", api.ImportRequest(path=str(path), **into, **options))

    return call


@pytest.fixture
def export(tmp_path):
    def save(rows=MEMORIES):
        whole = {"version": "1.0", "exportedAt": "2026-05-02T00:00:00Z", "count": len(rows), "memories": rows}
        return put(tmp_path / "export.json", json.dumps(whole, indent=2))

    return save


def test_the_command_offers_the_formats_that_the_daemon_reads():
    assert IMPORT_FORMATS == importing.FORMATS


def test_each_scope_gets_its_own_store_and_one_undo_takes_all_back(a, run, export):
    response = run(export())
    assert [(entry.scope, entry.label, entry.imported) for entry in response.stores] == [
        ("project:blog", "blog", 1),
        ("project:shop", "shop", 2),
        ("global", "global", 1),
    ]
    assert (a.texts("shop"), a.texts("global")) == (["Use pnpm, never npm"], ["Answer in English"])
    a.undo(response.change)
    assert (a.stores(), a.texts("global")) == ({}, [])
    assert (run(export()).imported, a.texts("blog")) == (4, ["Short titles"])


def test_an_invalidated_row_keeps_its_fields_under_superseded(a, run, export):
    run(export())
    (fact,) = (fact for fact in a.facts("shop", invalidated=True) if not fact.live)
    fields = markdown.parse(a.file(fact.store, fact.path).read_bytes()).fields
    assert (fact.category, fact.key, fact.created_at.ToMilliseconds()) == ("preferences", "pm", APRIL)
    assert (fields["invalidated_at"], fields["superseded_by"]) == ("2026-05-01T01:46:40.000Z", "b2")


@pytest.mark.parametrize(
    ("metadata", "live"),
    [
        ({"invalidated_at": FUTURE}, True),
        ({"invalidated_at": APRIL, "valid_from": MAY}, True),
        ({"invalidated_at": 0}, True),
        ({"valid_until": MAY}, False),
        ({"state": "archived"}, False),
    ],
)
def test_a_row_is_live_until_it_has_ended(a, run, export, metadata, live):
    run(export([memory("a", "x", **metadata)]))
    assert [fact.live for fact in a.facts("shop", invalidated=True)] == [live]


def test_a_row_that_was_invalidated_since_the_last_import_follows_unless_it_was_edited(a, run, export):
    store = run(export([memory("a", "kept"), memory("b", "edited")])).store
    a.edit(store, next(fact.path for fact in a.facts(store) if fact.text == "edited"), "mine")
    later = run(export([memory("a", "kept", invalidated_at=MAY), memory("b", "edited", invalidated_at=MAY)]))
    assert (a.texts(store), a.texts(store, invalidated=True)) == (["mine"], ["kept", "mine"])
    a.undo(later.change)
    assert a.texts(store) == ["kept", "mine"]


def test_broken_metadata_is_a_warning_and_a_bad_row_a_problem_with_its_place(a, run, export):
    path = export([memory("a", "x") | {"metadata": "{"}, memory("b", "")])
    response = run(path)
    assert (a.texts("shop"), [problem.path for problem in response.problems]) == (["x"], [f"{path}, row 2"])
    assert "metadata" in response.warnings[0]


@pytest.mark.parametrize(("count", "warned"), [(999, False), (1000, True)])
def test_an_export_of_exactly_1000_rows_may_be_cut_off(run, export, count, warned):
    response = run(export([memory(str(number), "x") for number in range(count)]), dry_run=True)
    assert (response.imported, "1,000 rows" in "".join(response.warnings)) == (count, warned)


def test_a_table_a_backup_and_an_export_hold_the_same_facts_and_the_table_is_not_changed(run, export, tmp_path):
    import lancedb

    rows = MEMORIES + [memory(str(number), f"Fact {number}") for number in range(30)]
    stored = [row | {"vector": [0.1, 0.2], "timestamp": float(APRIL)} for row in [memory("__schema__", ""), *rows]]
    lancedb.connect(tmp_path / "db").create_table("memories", stored)
    before = tree(tmp_path / "db")
    response = run(tmp_path / "db")
    assert (response.imported, list(response.problems), tree(tmp_path / "db")) == (34, [], before)
    backup = put(tmp_path / "backup.jsonl", "\n".join(map(json.dumps, rows)))
    assert [run(path).unchanged for path in (tmp_path / "db/memories.lance", backup, export(rows))] == [34] * 3


def test_a_damaged_table_is_refused(run, tmp_path):
    put(tmp_path / "db/memories.lance/_versions/1.manifest", "damaged")
    with pytest.raises(InvalidInput, match="Lance table"):
        run(tmp_path / "db")


def test_a_named_store_never_takes_two_projects(a, run, export):
    with pytest.raises(InvalidInput, match=r"project:blog, project:shop.*--scope"):
        run(export(), label="both")
    with pytest.raises(NotFound, match="project:blog, project:shop"):
        run(export(), scope="wiki")
    run(export(), label="mine", scope="blog")
    assert (len(a.stores()), a.texts("mine"), a.texts("global")) == (1, ["Short titles"], [])


def test_global_rows_stay_global_beside_a_project_that_goes_to_a_named_store(a, run, export):
    response = run(export(MEMORIES[2:]), label="mine")
    assert (a.texts("mine"), a.texts("global")) == (["Short titles"], ["Answer in English"])
    assert "global" in response.warnings[0]


def test_a_scope_finds_its_store_on_another_machine_and_after_a_merge(a, b, run, export):
    run(export())
    run(export(), machine=b)
    converge(a, b)
    assert (len(a.stores()), len(a.facts("shop"))) == (2, 1)
    survivor = a.new_store("site")
    a.merge("blog", survivor)
    again = run(export([*MEMORIES, memory("e5", "No emoji", "project:blog")]))
    assert (again.imported, again.store, "No emoji" in a.texts(survivor)) == (1, survivor, True)


def test_mem0_users_get_a_store_each_with_times_categories_and_expiry(a, run, tmp_path):
    ana = {"user_id": "ana", "created_at": "2026-05-01T03:00:00-07:00", "updated_at": None}
    results = [
        ana | {"id": "1", "memory": "Deploys from main", "metadata": {"category": "ops"}, "run_id": "r1"},
        ana | {"id": "2", "memory": "On leave", "expiration_date": "2020-01-01", "run_id": "r2"},
        {"id": "3", "memory": "Likes tea", "user_id": "bo", "metadata": None},
    ]
    response = run(put(tmp_path / "all.json", json.dumps({"results": results})))
    (fact,) = a.facts("ana")
    assert (response.format, len(a.stores()), a.texts("bo")) == ("mem0", 2, ["Likes tea"])
    assert (fact.text, fact.category, fact.created_at.ToJsonString()) == (
        "Deploys from main",
        "ops",
        "2026-05-01T10:00:00Z",
    )
    assert run(put(tmp_path / "list.json", json.dumps(results))).unchanged == 3


def test_padding_and_unicode_form_make_no_other_user_or_text(a, run, tmp_path):
    rows = [{"memory": " one ", "user_id": "zo\u00e9"}, {"memory": "two", "user_id": "zoe\u0301 "}]
    [store] = run(put(tmp_path / "mem0.json", json.dumps({"results": rows}))).stores
    assert a.texts(store.store) == ["one", "two"]


def test_a_mem0_dump_of_the_default_size_may_be_cut_off(run, tmp_path):
    dump = {"results": [{"id": str(number), "memory": "x"} for number in range(20)]}
    assert "top_k" in run(put(tmp_path / "all.json", json.dumps(dump))).warnings[0]


NOTE = "---\ntitle: Shop deploys\npermalink: shop-deploys\n---\n- [decision] Only from main #ci\n- needs [[CI]]\n"


def test_basic_memory_notes_are_all_facts_even_beside_a_folder_named_knowledge(a, run, tmp_path):
    put(tmp_path / "notes/deploys.md", NOTE)
    put(tmp_path / "notes/knowledge/ci.md", "CI")
    assert run(tmp_path / "notes", store="global").format == "basic-memory"
    assert a.files("global") == {"knowledge/deploys.md": NOTE, "knowledge/knowledge/ci.md": "CI"}


def test_each_project_in_basic_memorys_config_gets_a_store(a, run, tmp_path):
    shop, blog = (str(put(tmp_path / name / "note.md", name).parent) for name in ("shop", "blog"))
    projects = {"shop": shop, "blog": {"path": blog}, "gone": {"path": str(tmp_path / "gone")}}
    response = run(put(tmp_path / "config.json", json.dumps({"projects": projects})))
    assert (a.texts("shop"), a.texts("blog"), len(a.stores())) == (["shop"], ["blog"], 2)
    assert "project gone" in response.problems[0].message


HANDBOOK = """\
# Task Group: releases

scope: cutting a release
applies_to: cwd={shop}; reuse_rule=this checkout only

## Task 1: release 1.4, success

### rollout_summary_files

- rollout_summaries/a.md (cwd={shop}, rollout_path=/r.jsonl, updated_at=2026-05-01T10:30:00+00:00, thread_id=1)

### keywords

- release, tag

## Reusable knowledge

- Tags start with v. [Task 1]
- Build with:
  ```sh
  # Task Group: not a heading
  make
  ```

# Task Group: posts

scope: writing
applies_to: cwd=/nowhere/blog/; reuse_rule=always

## User preferences

- Short titles [Task 1][Task 2]
"""


def test_codex_facts_go_to_their_checkouts_store_or_a_labelled_one(a, run, tmp_path):
    shop = checkout(tmp_path / "shop", "https://example.org/ana/shop.git")
    folder = put(tmp_path / "memories/MEMORY.md", HANDBOOK.format(shop=shop).replace("\n", "\r\n")).parent
    put(folder / "memory_summary.md", "v1")
    assert (run(folder, dry_run=True).imported, a.stores()) == (3, {})
    assert "memory_summary.md" in run(folder).warnings[0]
    assert a.texts(shop) == ["Build with:\n```sh\n# Task Group: not a heading\nmake\n```", "Tags start with v."]
    assert {fact.created_at.ToJsonString() for fact in a.facts(shop)} == {"2026-05-01T10:30:00Z"}
    assert [(fact.text, fact.category) for fact in a.facts("blog")] == [("Short titles", "preferences")]


def test_a_codex_fact_stays_the_same_when_its_tasks_are_renumbered_and_redated(run, tmp_path):
    handbook = HANDBOOK.format(shop="/nowhere/shop")
    run(put(tmp_path / "MEMORY.md", handbook))
    again = run(put(tmp_path / "MEMORY.md", handbook.replace("Task 1", "Task 3").replace("05-01", "06-02")))
    assert (again.format, again.imported, again.unchanged) == ("codex", 0, 3)


def test_codex_text_outside_a_task_group_is_reported_with_its_line(run, tmp_path):
    path = put(tmp_path / "MEMORY.md", "- Stray\n\n" + HANDBOOK.format(shop="/nowhere/shop"))
    assert [problem.path for problem in run(path).problems] == [f"{path}:1"]
