"""Three-way merging, journals, joins and frontmatter: the pure parts."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memfold_sync import markdown
from memfold_sync.fold import joins, journal, lines

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def text(letters):
    return b"".join(letter.encode() + b"\n" for letter in letters)


@pytest.mark.parametrize(
    ("base", "first", "second", "merged"),
    [
        ("abc", "Abc", "abC", "AbC"),
        ("ab", "Ab", "aB", "AB"),
        ("ab", "abx", "aby", "abxy"),
        ("ab", "axb", "ayb", "axyb"),
        ("ab", "abx", "abxy", "abxy"),
        ("ab", "aB", "abx", "aBx"),
        ("ab", "aB", "aBx", "aBx"),
        ("abcd", "ad", "ab", "a"),
        ("abc", "aXc", "aYc", None),
        ("abc", "ac", "aXc", None),
        ("abcd", "ad", "abxcd", None),
    ],
)
def test_three_way_merge(base, first, second, merged):
    assert lines.merge(text(base), text(first), text(second)) == (merged and text(merged))


def test_line_endings_a_bom_and_a_missing_last_newline_are_no_conflict():
    assert lines.merge(b"a\nb", b"\xef\xbb\xbfa\r\nb\r\nx", b"A\nb\ny\n") == b"\xef\xbb\xbfA\r\nb\r\nx\r\ny\r\n"


def test_binary_files_are_never_merged_by_line():
    assert lines.merge(b"\0a\nb\n", b"\0A\nb\n", b"\0a\nB\n") is None


@seeded
@given(*[st.text("abcdef", max_size=8)] * 3)
def test_a_merge_keeps_every_line_that_either_side_added(base, first, second):
    merged = lines.merge(text(base), text(first), text(second))
    assert merged is None or set(first + second) - set(base) <= set(merged.decode())


def test_journal_entries_are_equal_only_in_both_time_and_text():
    first = b"## 2026-05-01T10:00:00Z\n\nsame\n\n## 2026-05-01T12:00:00Z\n\nmine\n"
    second = (
        b"## 2026-05-01T12:00:00+02:00\r\nsame\r\n## 2026-05-01T11:00:00Z\r\nsame\r\n## 2026-05-01T12:00:00Z\r\nyours"
    )
    entries = journal.parse(joins.join("journal/2026-05-01.md", [first, second]))
    assert [(entry.time.hour, entry.text) for entry in entries] == [
        (10, b"same"),
        (11, b"same"),
        (12, b"mine"),
        (12, b"yours"),
    ]


def test_text_that_looks_like_a_heading_stays_inside_its_entry():
    content = journal.append(b"", datetime(2026, 5, 1, tzinfo=UTC), "before\n## 2020-01-01T00:00:00Z\nafter")
    [entry] = journal.parse(content)
    assert entry.text.endswith(b"after")


def test_memory_index_joins_by_line_and_keeps_prose():
    joined = joins.join("MEMORY.md", [b"# Memory\n\n- a\n- both\n", b"# Memory\n\n- both\n\nSome prose.\n\n- b\n"])
    assert joined == b"# Memory\n\n- a\n- both\nSome prose.\n\n- b\n"


@pytest.mark.parametrize(
    ("edited", "own", "other"),
    [("habC", "ha", "hbC"), ("habcx", "hax", "hbc"), ("hac", "ha", "hc"), ("Habc", "Ha", "Hbc"), ("chab", "ha", "hbc")],
)
def test_an_edit_of_a_joined_file_goes_to_the_documents_that_supplied_the_lines(edited, own, other):
    assert joins.split_edit("MEMORY.md", [text("ha"), text("hbc")], text(edited)) == [text(own), text(other)]


@seeded
@given(*[st.text("abcdef", max_size=6)] * 3)
def test_after_an_edit_the_joined_file_has_exactly_the_saved_lines(own, other, edited):
    after = joins.split_edit("MEMORY.md", [text(own), text(other)], text(edited))
    assert set(joins.join("MEMORY.md", after).split()) == set(text(edited).split())


@pytest.mark.parametrize(
    "frontmatter",
    ["a: b: c", "name: `x`", 'name: "open', "- a\n- list", "Just a sentence.", "# Heading", "a: " + "[" * 9999],
)
def test_frontmatter_that_is_not_a_yaml_mapping_is_text(frontmatter):
    content = f"---\n{frontmatter}\n---\nBody"
    assert markdown.parse(content.encode()) == markdown.Note(content, {})


@pytest.mark.parametrize(
    "content",
    [
        b"---\ncategory: events\n---\nBody\nmore\n",
        b"\xef\xbb\xbf---\r\nCategory: events\r\n---\r\n\r\nBody\r\nmore",
        b"---\rcategory: events\r---\rBody\rmore\r",
        b"\n---  \nmetadata: \n  type: events\n---\nBody\nmore\n\n\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    note = markdown.parse(content)
    assert (note.text, note.category) == ("Body\nmore", "events")


@seeded
@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")).map(str.strip),
    st.text("ab: #'-1é", min_size=1),
)
def test_text_and_fields_come_back_as_written(body, key):
    note = markdown.parse(markdown.render(f"---\nkey: x\n---\n{body}", {"key": key}))
    assert (note.text, note.key) == (f"---\nkey: x\n---\n{body}".strip(), key)
