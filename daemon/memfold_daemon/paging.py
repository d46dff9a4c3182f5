"""Page sizes and times, as the API gives them."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

T = TypeVar("T")
M = TypeVar("M", bound=Message)

DEFAULT_SIZE = 2000
# Half of the message size that gRPC clients accept by default.
MAX_BYTES = 2 << 20


def size(requested: int) -> int:
    return min(requested or DEFAULT_SIZE, DEFAULT_SIZE)


def page(
    items: Iterable[T], requested: int, render: Callable[[T], M], token: Callable[[T], str]
) -> tuple[list[M], str]:
    """The messages for one page, and the token of its last item if more follow."""
    messages: list[M] = []
    total, last = 0, ""
    for item in items:
        if len(messages) == size(requested):
            return messages, last
        message = render(item)
        total += message.ByteSize()
        if messages and total > MAX_BYTES:
            return messages, last
        messages.append(message)
        last = token(item)
    return messages, ""


def chunks(messages: Iterable[M]) -> Iterator[list[M]]:
    """Lists that each fit into one message of a stream."""
    chunk: list[M] = []
    total = 0
    for message in messages:
        if chunk and total + message.ByteSize() > MAX_BYTES:
            yield chunk
            chunk, total = [], 0
        chunk.append(message)
        total += message.ByteSize()
    if chunk:
        yield chunk


def timestamp(milliseconds: int) -> Timestamp:
    return Timestamp(seconds=milliseconds // 1000, nanos=milliseconds % 1000 * 1_000_000)
