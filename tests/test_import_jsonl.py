"""Importing JSON Lines."""

import json
import re

from rig import put


def lines(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def test_a_row_becomes_a_fact_with_its_time_category_and_key(a, tmp_path):
    row = {"text": "Use pnpm", "created_at": "2026-05-01T12:00:00.250+02:00", "category": "preferences", "key": "pm"}
    source = put(tmp_path / "rows.jsonl", lines(row, {"text": "No time"}))
    response = a.import_path(source, "global")
    timeless, timed = sorted(a.facts("global"), key=lambda fact: fact.text)
    assert (response.format, response.imported, a.import_path(source, "global").imported) == ("jsonl", 2, 0)
    assert (timed.created_at.ToJsonString(), timed.category, timed.key) == (
        "2026-05-01T10:00:00.250Z",
        "preferences",
        "pm",
    )
    assert re.fullmatch(r"knowledge/20260501-100000250-[0-9a-f]+\.md", timed.path)
    assert re.fullmatch(r"knowledge/[0-9a-f]+\.md", timeless.path)
