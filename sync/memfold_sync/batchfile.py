"""One file of the sync area: a header line with the format version and a checksum, then a Batch."""

import hashlib
import re
from collections.abc import Iterable

from google.protobuf.message import DecodeError

from memfold_proto import changes_pb2 as pb

FORMAT = 1
EXTENSION = ".mfc"
MAGIC = b"memfold-changes "
MAX_BYTES = 128 << 20

_HEADER = re.compile(re.escape(MAGIC) + rb"(\d{1,9})[ \n]")


class Damaged(Exception):
    pass


class NewerFormat(Exception):
    pass


def encode(changes: Iterable[pb.Change]) -> bytes:
    body = pb.Batch(changes=changes).SerializeToString()
    return _header(body) + body


def decode(content: bytes) -> list[pb.Change]:
    header = _HEADER.match(content)
    if not header:
        raise Damaged("it has no header")
    if int(header[1]) > FORMAT:
        raise NewerFormat(f"it is in format {int(header[1])}, and this memfold reads up to format {FORMAT}")
    if len(content) > MAX_BYTES:
        raise Damaged(f"it is larger than {MAX_BYTES >> 20} MiB")
    body = content.partition(b"\n")[2]
    if not content.startswith(_header(body)):
        raise Damaged("its checksum does not match")
    try:
        return list(pb.Batch.FromString(body).changes)
    except DecodeError:
        raise Damaged("its changes cannot be decoded") from None


def _header(body: bytes) -> bytes:
    return b"%b%d %b\n" % (MAGIC, FORMAT, hashlib.sha256(body).hexdigest().encode())
