"""Which files a store shows in one slot, given the documents of every identity that it holds.

Where two documents want one path, equal content shows once, journals and MEMORY.md join, and anything else
keeps both, the later one as `<stem>--from-<tag><ext>`. A slot holds every path that such a name could collide
with, so slots fold independently.
"""

import itertools
from collections.abc import Collection, Sequence

from msgspec import Struct

from memfold_proto import changes_pb2 as pb
from memfold_sync import names
from memfold_sync.fold import joins, notes
from memfold_sync.fold.documents import Blobs, Part, Version, by_document


class File(Struct, frozen=True, array_like=True, gc=False):
    path: str
    id: str
    digest: str
    parts: tuple[Part, ...]
    created_ms: int
    # When and where its present text was written.
    updated_ms: int
    machine: str

    @property
    def live(self) -> bool:
        return not self.path.lower().startswith(names.SUPERSEDED)


def fold_slot(
    versions: Sequence[Version], held: Sequence[str], blobs: Blobs, folders: Collection[str] = ()
) -> list[File]:
    """`held` starts with the store's own identity. `folders` are folded paths that no file may take."""
    # Most facts are written once and have no rival. For those the rest comes to this, at five times the cost.
    if len(versions) == 1 and (only := versions[0]).state == pb.LIVE and not only.replaces and not folders:
        part = Part(only.home, only.path, (only.id,), only.digest, pb.LIVE)
        file_id = names.document_id(only.home, only.path)
        return [File(only.path, file_id, only.digest, (part,), only.time_ms, only.time_ms, only.machine)]

    documents = by_document(versions, held, blobs)
    ranked = sorted(documents, key=lambda key: (held.index(key[0]), documents[key].first.order, key))

    groups: list[list[Part]] = []
    for part in (part for key in ranked for part in documents[key].parts()):
        if group := next((group for group in groups if _share_a_file(group[0], part, blobs)), None):
            group.append(part)
        else:
            groups.append([part])

    files = []
    for path, parts in zip(_name([group[0] for group in groups], folders), groups, strict=True):
        document = documents[parts[0].home, parts[0].path]
        heads = (documents[part.home, part.path].author_of(head) for part in parts for head in part.heads)
        latest = max(heads, key=lambda version: version.order)
        file_id = names.document_id(parts[0].home, parts[0].path)
        files.append(
            File(
                path,
                f"{file_id}.{parts[0].conflict}" if parts[0].conflict else file_id,
                _content(parts, blobs),
                tuple(parts),
                document.first.time_ms,
                latest.time_ms,
                latest.machine,
            )
        )
    return files


def is_joined(parts: Sequence[Part]) -> bool:
    return len(parts) > 1 and joins.joinable(parts[0].path)


def _wanted_path(part: Part) -> str:
    path = part.path if part.state == pb.LIVE else names.invalidated(part.path)
    return names.tagged(path, "conflict", part.conflict) if part.conflict else path


def _share_a_file(first: Part, other: Part, blobs: Blobs) -> bool:
    if names.folded(_wanted_path(first)) != names.folded(_wanted_path(other)):
        return False
    if first.digest == other.digest or joins.joinable(first.path):
        return True
    return notes.same(first.path, blobs[first.digest], blobs[other.digest])


def _content(parts: Sequence[Part], blobs: Blobs) -> str:
    if not is_joined(parts) or len({part.digest for part in parts}) == 1:
        return parts[0].digest
    return blobs.add(joins.join(parts[0].path, [blobs[part.digest] for part in parts]))


def _name(parts: list[Part], folders: Collection[str]) -> list[str]:
    """Each path goes to the first that wants it. Only then do the others get theirs."""
    taken = set(folders)
    paths = [_wanted_path(part) for part in parts]
    displaced = []
    for number, path in enumerate(paths):
        if (folded := names.folded(path)) in taken:
            displaced.append(number)
        taken.add(folded)
    for number in displaced:
        tag = names.short(parts[number].home)
        tags = itertools.chain([tag], (f"{tag}-{count}" for count in itertools.count(2)))
        options = (names.tagged(paths[number], "from", tag) for tag in tags)
        paths[number] = next(path for path in options if names.folded(path) not in taken)
        taken.add(names.folded(paths[number]))
    return paths
