"""Works out which text a save started from, where that may not be the text that the file showed."""

from memfold_proto import changes_pb2 as pb
from memfold_sync.fold import lines
from memfold_sync.fold.documents import Part
from memfold_sync.records import Record, Showing
from memfold_sync.view import View

# For this long after memfold rewrites a file, an editor may still hold the text from before.
STALE_NS = 10 * 60 * 10**9
_MAX_EARLIER = 16
_MAX_VERSIONS_COMPARED = 200


def remember(record: Record | None, now_ns: int) -> tuple[tuple[Showing, int], ...]:
    """`Record.earlier` for the write that is replacing this record's file."""
    if not record or not record.showing.parts:
        return ()
    earlier = [(record.showing, now_ns), *(step for step in record.earlier if now_ns - step[1] < STALE_NS)]
    # An editor most likely holds the text from before all of these writes, so the oldest always stays.
    del earlier[_MAX_EARLIER - 1 : -1]
    return tuple(earlier)


def buffer_base(view: View, record: Record, content: bytes, saved_ns: int) -> Showing:
    """Steps back over each recent write of memfold's whose changes the save shows no trace of."""
    base = record.showing
    for before, written_ns in record.earlier:
        old = view.content(before.digest)
        # Saving the very same text again, after the lines came back once, is a decision to drop them.
        insists = before.stale and old == content
        if insists or saved_ns - written_ns > STALE_NS:
            break
        if not lines.has_none_of(old, view.content(base.digest), content):
            break
        base = before
    return base


def closest_version(view: View, showing: Showing, content: bytes) -> Showing:
    """For a directory that may be an old copy: the version of the file's document that is most like `content`."""
    part = showing.parts[0] if len(showing.parts) == 1 else None
    document = view.document(part.home, part.path) if part else None
    if not part or not document:
        return showing
    versions = [version for version in reversed(document.versions.values()) if version.state != pb.REMOVED]
    options = [showing] + [
        Showing(version.digest, (Part(part.home, part.path, (version.id,), version.digest, part.state),))
        for version in versions[:_MAX_VERSIONS_COMPARED]
    ]
    saved = set(lines.split(content))
    return min(options, key=lambda option: len(saved ^ set(lines.split(view.content(option.digest)))))
