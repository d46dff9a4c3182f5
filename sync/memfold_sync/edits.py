"""Turns what someone did to a file into operations on the documents behind it."""

from collections.abc import Sequence

from memfold_proto import changes_pb2 as pb
from memfold_sync import changes, names
from memfold_sync.fold import joins, notes
from memfold_sync.fold.documents import LIVE_STATES, Document, Part, Version, strongest
from memfold_sync.fold.files import File, is_joined
from memfold_sync.view import View

# Operations, and the parts that the file shows once they are applied.
Edit = tuple[list[pb.Operation], tuple[Part, ...]]


def save(view: View, home: str, path: str, parts: Sequence[Part], content: bytes) -> Edit:
    """A file that showed `parts`, or nothing, now holds `content`. What is new belongs to `home`."""
    if not parts:
        return _combine([create(view, home, path, content)])
    if not is_joined(parts):
        return _combine([replace(view, part, part.state, content) for part in parts])

    own = next((part for part in parts if part.home == home), None)
    others = [part for part in parts if part is not own]
    before = [view.content(own.digest) if own else b"", *(view.content(part.digest) for part in others)]
    after = joins.split_edit(parts[0].path, before, content)
    edits: list[Edit] = []
    for part, old, new in zip([own, *others], before, after, strict=True):
        if part:
            edits.append(replace(view, part, part.state, new) if new != old else ([], (part,)))
        elif new:
            edits.append(create(view, home, path, new))
    return _combine(edits)


def create(view: View, home: str, path: str, content: bytes) -> Edit:
    """Live heads stay concurrent with the new version, since its author has not seen them.

    An invalidated fact that had the path stays in superseded/, as a document of its own, unless this is its revival.
    """
    document = view.document(home, path)
    dead = [head.id for head in document.heads if head.state not in LIVE_STATES] if document else []
    operation = changes.version(home, path, dead, pb.LIVE, content)
    displaced = [
        changes.version(home, names.tagged(path, "from", part.digest[:8]), [], part.state, view.content(part.digest))
        for part in (document.parts() if document else ())
        if part.state != pb.LIVE and not notes.same(path, view.content(part.digest), content)
    ]
    return [*displaced, operation], (Part(home, path, (operation.version.id,), names.digest(content), pb.LIVE),)


def replace(view: View, part: Part, state: pb.State.ValueType, content: bytes = b"") -> Edit:
    document, replaces = view.document(part.home, part.path), list(part.heads)
    # A head that the fold only implied becomes real, so that the new version has its base on every machine.
    operations = [
        _made_real(view, document.implied[head]) for head in replaces if document and head in document.implied
    ]
    if len(replaces) > 1:
        # The merged text becomes a version first, with an id that every machine arrives at. Two machines that
        # go on from the same merge then have it as their one base, however often they cross.
        merged = changes.version(part.home, part.path, replaces, part.state, view.content(part.digest))
        merged.version.id = names.digest(" ".join([*replaces, part.digest]).encode())
        operations, replaces = [*operations, merged], [merged.version.id]
    operation = changes.version(part.home, part.path, replaces, state, content)
    after = Part(part.home, part.path, (operation.version.id,), names.digest(content), state, part.conflict)
    return [*operations, operation], (after,)


def _made_real(view: View, implied: Version) -> pb.Operation:
    operation = changes.version(
        implied.home, implied.path, implied.replaces, implied.state, view.content(implied.digest)
    )
    operation.version.MergeFrom(pb.Version(id=implied.id, homes=implied.homes, apart=implied.apart))
    return operation


def remove(view: View, parts: Sequence[Part]) -> list[pb.Operation]:
    return [operation for part in parts for operation in replace(view, part, pb.REMOVED)[0]]


def forget(view: View, parts: Sequence[Part]) -> list[pb.Operation]:
    edits = [replace(view, part, pb.FORGOTTEN, view.content(part.digest)) for part in parts]
    return _combine(edits)[0]


def consolidate(
    view: View, survivor: File, rewritten: bytes | None, absorbed: Sequence[tuple[File, bytes]]
) -> list[pb.Operation]:
    """The survivor always gets a version too, or two machines that absorb each other's copy would hide both."""
    kept = (pb.KEPT, view.content(survivor.digest)) if rewritten is None else (pb.LIVE, rewritten)
    outcomes = [(survivor, *kept), *((file, pb.ABSORBED, content) for file, content in absorbed)]
    parts = [part for file, _, _ in outcomes for part in file.parts]
    homes = {part.home for part in parts}
    held = view.stores.held(view.stores.holder(parts[0].home))
    for document in filter(None, (view.document(part.home, part.path) for part in parts)):
        # Text that an earlier rewrite brought in from another home must not outlast that home's merge either.
        rewrites = (version for version in document.versions.values() if version.state == pb.LIVE)
        homes.update(home for version in rewrites for home in version.homes if home in held)
    operations = []
    for file, state, content in outcomes:
        for part in file.parts:
            operations += replace(view, part, state, content)[0]
            operations[-1].version.homes.extend(sorted(homes))
    return operations


def revert(view: View, change: pb.Change) -> tuple[list[pb.Operation], int]:
    """Versions that put back what a change replaced, and the number of documents that must stay as they are.

    Each replaces the undone version itself, so it is concurrent with any later edit and the fold keeps both.
    """
    made = [operation.version for operation in change.operations if operation.HasField("version")]
    inner = {(version.home, version.path, old) for version in made for old in version.replaces}
    operations, kept = [], 0
    for version in made:
        document = view.document(version.home, version.path)
        if document and version.state != pb.KEPT and (version.home, version.path, version.id) not in inner:
            operation = _revert_version(view, document, document.versions[version.id])
            operations += [operation] if operation else []
            kept += operation is None
    return operations, kept


def _revert_version(view: View, document: Document, version: Version) -> pb.Operation | None:
    if version.blanked:
        return None
    replaced = document.replaced_by(version)
    previous = strongest(replaced) if replaced else None
    state, content = pb.REMOVED, b""
    if previous and previous.state != pb.REMOVED:
        state, content = previous.state, view.content(previous.digest)
    state = pb.LIVE if state == pb.KEPT else state
    if version not in document.heads and version.state == pb.LIVE:
        if strongest(document.heads).state not in LIVE_STATES:
            return None  # Undoing an old edit must not bring back what was removed since.
        if state != pb.LIVE:
            if not names.is_journal(version.path):
                return None  # It was edited since, and an edit beats a removal.
            state, content = pb.LIVE, b""
    return changes.version(version.home, version.path, [version.id], state, content)


def _combine(edits: Sequence[Edit]) -> Edit:
    return [op for ops, _ in edits for op in ops], tuple(part for _, parts in edits for part in parts)
