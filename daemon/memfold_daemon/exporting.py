"""Streams stores whole: every file's bytes, with what memfold reads from them."""

from collections.abc import Iterable, Iterator

from memfold_daemon import facts, paging
from memfold_proto import api_pb2 as api
from memfold_sync import names
from memfold_sync.view import View


def chunks(view: View, stores: Iterable[str]) -> Iterator[api.ExportChunk]:
    chunk, size = api.ExportChunk(), 0
    for store in stores:
        label = view.stores.label(store)
        for file in sorted(view.files(store), key=lambda file: file.path):
            exported = api.ExportedFile(
                fact=facts.fact(view, store, file), content=view.content(file.digest), label=label
            )
            if not names.is_markdown(file.path):
                exported.fact.text = exported.fact.title = ""
            if size and size + exported.ByteSize() > paging.MAX_BYTES:
                yield chunk
                chunk, size = api.ExportChunk(), 0
            chunk.files.append(exported)
            size += exported.ByteSize()
    yield chunk
