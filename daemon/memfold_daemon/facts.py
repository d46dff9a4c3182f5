"""Writing, forgetting and reading single facts and journal entries."""

import itertools
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime

from memfold_daemon import paging
from memfold_proto import api_pb2 as api
from memfold_proto import changes_pb2 as pb
from memfold_sync import changes, edits, markdown, names
from memfold_sync.errors import InvalidInput, NotFound, Refused
from memfold_sync.fold import journal as journals
from memfold_sync.fold.documents import Version
from memfold_sync.fold.files import File
from memfold_sync.log import caller, derived_id
from memfold_sync.replica import Replica
from memfold_sync.view import View

MAX_TEXT_BYTES = 1 << 20
MAX_FIELD = 200
_MIN_ID = 4


def check_text(text: str, category: str = "", key: str = "") -> None:
    if not text.strip():
        raise InvalidInput("The text is empty.")
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise InvalidInput(f"The text is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB.")
    if "\0" in text:
        raise InvalidInput("The text holds a NUL character, so it is not text.")
    for name, value in ("category", category), ("key", key):
        if len(value) > MAX_FIELD or not value.isprintable():
            raise InvalidInput(f"The {name} must be one line of at most {MAX_FIELD} characters.")


def remember(replica: Replica, home: str, request: api.RememberRequest) -> api.Written:
    now = datetime.fromtimestamp(replica.log.now(), UTC)
    # Nothing of the text goes into the name: paths appear in logs and messages, and outlast their content.
    path = f"{names.KNOWLEDGE}{now:%Y%m%d-%H%M%S}{now.microsecond // 1000:03}-{secrets.token_hex(4)}.md"
    fields = {"created_at": markdown.format_time(now), "category": request.category, "key": request.key}
    operation = changes.version(home, path, [], pb.LIVE, markdown.render(request.text, fields))
    with replica.writing(home, [path], new=True):
        return _write_once(replica, "remember", [operation], request.request_id)


def journal(replica: Replica, home: str, text: str, request_id: str = "") -> api.Written:
    view = replica.view
    now = datetime.fromtimestamp(replica.log.now(), UTC)
    path = f"{names.JOURNAL}{now:%Y-%m-%d}.md"
    with replica.writing(home, [path]):
        document = view.document(home, path)
        part = next(iter(document.parts()), None) if document else None
        content = journals.append(view.content(part.digest) if part else b"", now, text)
        operations, _ = edits.replace(view, part, pb.LIVE, content) if part else edits.create(view, home, path, content)
        return _write_once(replica, "journal", operations, request_id)


def forget(replica: Replica, fact_id: str) -> api.Written:
    store, file = find_file(replica.view, fact_id)
    with replica.writing(store, [file.path]):
        # Again, since a hand edit may have been taken in just now.
        store, file = find_file(replica.view, fact_id)
        if not names.is_fact(file.path):
            raise InvalidInput(f"{file.path} is not a fact. To drop it, edit or delete the file.")
        if not file.live:
            raise Refused(f"{file.id} is forgotten already. It is in {file.path}.")
        change = replica.log.write("forget", edits.forget(replica.view, file.parts))
        return _written(replica, change, file.parts[0].home, file.parts[0].path)


def _write_once(replica: Replica, kind: str, operations: list[pb.Operation], request_id: str) -> api.Written:
    """A request's id gives its change's id, so a retry finds the change, even after a crash."""
    log = replica.log
    change_id = derived_id(log.machine, caller.get(), kind, request_id) if request_id else ""
    earlier = log.changes_of(change_id) if change_id else []
    change = earlier[0] if earlier else log.write(kind, operations, change_id=change_id)
    version = change.operations[-1].version
    return _written(replica, change, version.home, version.path)


def _written(replica: Replica, change: pb.Change, home: str, path: str) -> api.Written:
    store = replica.view.stores.holder(home)
    file = file_of(replica.view, home, path)
    return api.Written(
        id=names.document_id(home, path),
        store=store,
        label=replica.view.stores.label(store),
        path=file.path if file else path,
        change=change.id,
    )


def list_facts(view: View, store: str, request: api.ListFactsRequest) -> api.ListFactsResponse:
    def files() -> Iterator[File]:
        after, limit = request.page_token, paging.size(request.page_size) + 1
        if not after.lower().startswith(names.SUPERSEDED):
            yield from view.facts(store, True, after, limit)
            after = ""
        if request.include_invalidated:
            yield from view.facts(store, False, after, limit)

    facts, token = paging.page(files(), request.page_size, lambda file: fact(view, store, file), lambda f: f.path)
    return api.ListFactsResponse(facts=facts, next_page_token=token, store=store)


def show(view: View, fact_id: str) -> api.Fact:
    return fact(view, *find_file(view, fact_id))


def fact(view: View, store: str, file: File) -> api.Fact:
    note = markdown.parse(view.content(file.digest))
    created = note.created_at
    return api.Fact(
        id=file.id,
        text=note.text,
        path=file.path,
        live=file.live,
        store=store,
        title=note.title,
        category=note.category,
        key=note.key,
        created_at=paging.timestamp(round(created.timestamp() * 1000) if created else file.created_ms),
        updated_at=paging.timestamp(file.updated_ms),
        machine=file.machine,
    )


def history(replica: Replica, request: api.HistoryRequest) -> api.HistoryResponse:
    view = replica.view
    home, path = find_document(view, request.id)
    document = view.document(home, path)
    newest_first = [v for v in reversed(document.versions.values()) if v.id not in document.implied] if document else []
    if request.page_token:
        newest_first = list(itertools.dropwhile(lambda v: v.id != request.page_token, newest_first))[1:]

    def render(version: Version) -> api.FactVersion:
        return api.FactVersion(
            change=version.change,
            kind=replica.log.kind_of(version.change),
            machine=version.machine,
            time=paging.timestamp(version.time_ms),
            state="purged" if version.blanked else pb.State.Name(version.state).lower(),
            text="" if version.blanked else markdown.parse(view.content(version.digest)).text,
        )

    versions, token = paging.page(newest_first, request.page_size, render, lambda version: version.id)
    return api.HistoryResponse(id=names.document_id(home, path), path=path, versions=versions, next_page_token=token)


def find_document(view: View, fact_id: str) -> tuple[str, str]:
    prefix = fact_id.strip().lower().partition(".")[0]
    found = view.documents_starting(prefix) if len(prefix) >= _MIN_ID else []
    if not found:
        raise NotFound(f"No fact has the id {fact_id!r}. `memfold list` shows the ids.")
    if len(found) > 1:
        raise InvalidInput(f"Several facts' ids start with {fact_id!r}. Give more of it.")
    return found[0]


def find_file(view: View, fact_id: str) -> tuple[str, File]:
    home, path = find_document(view, fact_id)
    file = file_of(view, home, path, conflict=fact_id.strip().lower().partition(".")[2])
    if not file:
        raise NotFound(f"{fact_id} was removed. `memfold history {fact_id}` has its text and the change to undo.")
    return view.stores.holder(home), file


def file_of(view: View, home: str, path: str, conflict: str = "") -> File | None:
    files = view.files(view.stores.holder(home), [names.slot(path)])
    return next((f for f in files for p in f.parts if (p.home, p.path, p.conflict) == (home, path, conflict)), None)
