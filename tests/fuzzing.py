"""What must hold for any bytes that one of our parsers is given. test_parsers.py keeps the inputs that once broke it.

To look for more, with atheris installed: fuzzing.py PARSER [libFuzzer's options, such as -max_total_time=60]
"""

import contextlib
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

instrumented = contextlib.nullcontext()
if __name__ == "__main__":
    import atheris

    instrumented = atheris.instrument_imports(["memfold_sync", "memfold_daemon"])

with instrumented:
    from memfold_daemon import remotes
    from memfold_proto import changes_pb2 as pb
    from memfold_sync import batchfile, changes, markdown, names
    from memfold_sync.database import Database
    from memfold_sync.errors import InvalidInput
    from memfold_sync.fold import joins, journal
    from memfold_sync.log import Log
    from memfold_sync.view import View

NOW = datetime(2026, 5, 1, tzinfo=UTC)
STORES = [f"project-{letter * 26}" for letter in "AB"]


def change_file(data):
    """It is refused, or else it folds, stays inside its store, and leaves the log readable."""
    with contextlib.suppress(batchfile.Damaged, batchfile.NewerFormat):
        batchfile.decode(data)
    try:
        arrived = batchfile.decode(batchfile._header(data) + data)
        for change in arrived:
            changes.check(change)
    except (batchfile.Damaged, InvalidInput):
        return
    database = Database(Path(":memory:"))
    view = View(database)
    log = Log(database, view, "here", NOW.timestamp)
    log.receive(arrived)
    log.entries("", 10)
    for store in view.shown_stores():
        assert names.is_store(store)
        for file in view.files(store):
            assert {"", ".", "..", ".git"}.isdisjoint(file.path.split("/"))
            view.content(file.digest)
    log.write("label", [changes.label(STORES[0], "still writable")])


def journal_file(data):
    """Appending adds exactly one entry, and merging and joining lose none."""
    content, _, other = data.partition(b"\x01")
    entries, others = journal.parse(content), journal.parse(other)
    *before, added = journal.parse(journal.append(content, NOW, "x" + other.decode(errors="replace")))
    assert (before, added.time) == (entries, NOW)
    for both in journal.merge(b"", content, other), joins.join("journal/x.md", [content, other]):
        # What stood before the first heading on each side becomes one entry.
        lost = {*entries, *others} - set(journal.parse(both))
        assert all(entry.time == journal.PREAMBLE and line.strip() in both for entry in lost for line in entry.lines)


def frontmatter(data):
    """Reading never fails, what is written reads back, and stamping a file keeps its text."""
    note = markdown.parse(data)
    "".join([note.title, note.fingerprint, *note.fields, *note.fields.values()]).encode()
    assert note.created_at is None or markdown.format_time(note.created_at)
    stamped = markdown.parse(markdown.with_fields(data, {"superseded_by": "abc"}))
    assert (stamped.text, stamped.fields["superseded_by"]) == (note.text, "abc")
    if note.text:
        key = "".join(filter(str.isprintable, note.text[:200]))
        written = markdown.parse(markdown.render(note.text, {"category": "c", "key": key}))
        assert (written.text, written.key) == (note.text, key)


def remote(data):
    """Any text gives a printable result, and credentials never change it."""
    text = data.decode(errors="replace")
    assert remotes.normalize(text).isprintable()
    if "@" not in text:
        assert remotes.normalize(f"https://user:secret@{text}") in ("", remotes.normalize(f"https://{text}"))


def _batch():
    first = changes.version(STORES[0], "knowledge/x.md", [], pb.LIVE, b"a\n")
    later = [
        changes.version(STORES[0], "knowledge/x.md", [first.version.id], s, b"a\nb\n") for s in pb.State.values()[1:]
    ]
    later[-1].version.homes.extend(STORES)
    later[2].version.purges = True
    operations = [
        *(first, *later, changes.label(STORES[0], "x"), changes.presence(STORES[1], True)),
        pb.Operation(merge=pb.Merge(source=STORES[0], target=STORES[1], held=STORES[:1])),
        pb.Operation(root=pb.Root(identity=STORES[0], path="/x")),
        pb.Operation(settle=pb.Settle(identity=STORES[0], pairs=[pb.Settle.Pair(a="a", b="b")])),
        pb.Operation(undo=pb.Undo(change=f"{8:026}")),
    ]
    made = [pb.Change(id=f"{n:026}", machine="m", clock=n, operations=[op]) for n, op in enumerate(operations)]
    return [pb.Batch(changes=made[start:end]).SerializeToString() for start, end in ((0, 3), (0, 6), (0, 99), (5, 99))]


SEEDS = {
    change_file: _batch(),
    journal_file: [b"top\n## 2026-05-01T10:00:00Z title\n\none\r\n\x01\xef\xbb\xbf## 20260501 10:00+02:00\ntwo\n"],
    frontmatter: [
        b'---\nname: &a "x\\n"\nmetadata: \n  type: [a, *a]\ncreated_at: 0001-05-01T10:00+02:00\n...\n\nText\r\n'
    ],
    remote: [
        b"git@github.com:a/b.git",
        b"ssh://u@[::1]:22/~/a%20b",
        b"a.visualstudio.com:443/DefaultCollection/p/_git/r",
    ],
}

if __name__ == "__main__":
    parser = globals()[sys.argv.pop(1)]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[parser]):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], parser)
        atheris.Fuzz()
