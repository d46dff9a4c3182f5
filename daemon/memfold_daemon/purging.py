"""Purging a document, and saying what a purge cannot reach."""

from memfold_daemon import facts
from memfold_proto import api_pb2 as api
from memfold_proto import changes_pb2 as pb
from memfold_sync import markdown, names, purges
from memfold_sync.errors import InvalidInput
from memfold_sync.fold.documents import Document
from memfold_sync.replica import Replica
from memfold_sync.view import View

_MAX_NAMED = 50
_UNREAD = ("damaged_file", "newer_format", "area_unavailable", "area_unwritable")


def purge(replica: Replica, request: api.PurgeRequest) -> api.PurgeResponse:
    view = replica.view
    home, path = facts.find_document(view, request.id)
    fact_id = names.document_id(home, path)
    if request.id.strip().lower().startswith(f"{fact_id}."):
        raise InvalidInput(
            f"That is one side of a conflict in {path}. A purge destroys both, and takes the id {fact_id}."
        )
    if request.id.strip().lower() != fact_id:
        raise InvalidInput(f"A purge is permanent, so it takes a whole id: {fact_id} is {path}.")
    if not request.confirmed:
        raise InvalidInput(f"This destroys every version of {path} on every machine, for good. Pass --yes to go on.")
    with replica.lock:
        store = view.stores.holder(home)
        replica.reconcile_store(store)
        file = facts.file_of(view, home, path)
        # A file that two merged stores both had is several documents.
        keys = {(part.home, part.path) for part in file.parts} if file else {(home, path)}
        documents = list(filter(None, (view.document(*key) for key in sorted(keys))))
        texts, digests, survivors = _traces(view, documents)
        change = replica.commit("purge", [purges.operation(document) for document in documents])
        elsewhere = view.documents_holding(texts, digests) | survivors
    also_in = sorted(elsewhere - {names.document_id(*key) for key in keys})[:_MAX_NAMED]
    unreached = [f"fact {other}, which holds, once held or absorbed the text" for other in also_in]
    unreached += [
        f"{problem.path}, which memfold cannot read" for problem in replica.problems() if problem.kind in _UNREAD
    ]
    unreached += [
        "machines that are offline, until they sync",
        "the history of a git repository that is, or holds, the sync area",
        "the sync tool's own backups and version history, and any other backups",
    ]
    return api.PurgeResponse(id=fact_id, store=store, path=path, change=change, also_in=also_in, unreached=unreached)


def _traces(view: View, documents: list[Document]) -> tuple[set[bytes], set[str], set[str]]:
    """The documents' latest texts, the digests of all their texts, and the ids of the facts that absorbed them."""
    texts, digests, survivors = set(), set(), set()
    for document in documents:
        versions = [version for version in document.versions.values() if version.state != pb.REMOVED]
        notes = list(map(markdown.parse, view.contents([version.digest for version in versions])))
        texts |= {note.text.encode() for note in notes[-1:] if note.text}
        digests |= {version.digest for version, note in zip(versions, notes, strict=True) if note.text}
        survivors |= {note.fields["superseded_by"] for note in notes if "superseded_by" in note.fields}
    return texts, digests, survivors
