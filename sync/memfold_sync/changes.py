"""What makes a change well-formed. Local and arriving changes pass the same check."""

import re
import secrets
from collections.abc import Iterable

from memfold_proto import changes_pb2 as pb
from memfold_sync import names
from memfold_sync.errors import InvalidInput

MAX_FILE_BYTES = 16 << 20
MAX_CHANGE_BYTES = 96 << 20
# Bulk work is cut into changes, and changes are put into sync files, of about this size.
BATCH_BYTES = 8 << 20

_MACHINE = re.compile(r"[a-z0-9][a-z0-9-]{0,63}")
_VERSION_ID = re.compile(r"[0-9a-f]{32}")
_MAX_CLOCK = 1 << 62
_MAX_TIME_MS = 253_402_300_800_000  # the year 10000


def first_version_id(content: bytes) -> str:
    """Two machines that take in the same file make the same version."""
    return names.digest(content)


def version(
    home: str, path: str, replaces: Iterable[str], state: pb.State.ValueType, content: bytes = b""
) -> pb.Operation:
    replaced = sorted(replaces)
    version_id = secrets.token_hex(16) if replaced else first_version_id(content)
    return pb.Operation(
        version=pb.Version(home=home, path=path, id=version_id, replaces=replaced, state=state, content=content)
    )


def presence(identity: str, present: bool) -> pb.Operation:
    return pb.Operation(presence=pb.Presence(identity=identity, present=present))


def label(identity: str, text: str) -> pb.Operation:
    return pb.Operation(label=pb.Label(identity=identity, label=text))


def identities(operation: pb.Operation) -> list[str]:
    """The identities that an operation names, the one that it is about first."""
    match operation.WhichOneof("operation"):
        case "version":
            return [operation.version.home, *operation.version.homes]
        case "settle":
            return [operation.settle.identity]
        case "reopen":
            return [operation.reopen.identity]
        case "presence":
            return [operation.presence.identity]
        case "label":
            return [operation.label.identity]
        case "root":
            return [operation.root.identity]
        case "merge":
            return [operation.merge.target, operation.merge.source, *operation.merge.held]
    return []


def check(change: pb.Change) -> None:
    """Raises InvalidInput unless the change is safe to fold and to show in a directory."""
    ids = [change.id, change.run or change.id, *change.parents]
    if not all(map(names.ULID.fullmatch, ids)) or not _MACHINE.fullmatch(change.machine):
        raise InvalidInput("its id or machine is malformed")
    if change.clock >= _MAX_CLOCK or not 0 <= change.time_ms < _MAX_TIME_MS:
        raise InvalidInput("its clock is out of range")
    if change.ByteSize() > MAX_CHANGE_BYTES:
        raise InvalidInput(f"the change is larger than {MAX_CHANGE_BYTES >> 20} MiB")
    parents = set(change.parents)
    for operation in change.operations:
        kind, named = operation.WhichOneof("operation"), identities(operation)
        if kind is None:
            raise InvalidInput("it has an unknown operation")
        if not all(map(names.is_store, named)) or (kind == "merge" and names.GLOBAL in named):
            raise InvalidInput("it names a store that cannot be")
        if kind == "undo" and operation.undo.change not in parents:
            raise InvalidInput("it undoes a change that it does not build on")
        if kind == "version":
            _check_version(operation.version)


def _check_version(version: pb.Version) -> None:
    if fault := names.path_fault(version.path):
        raise InvalidInput(f"{version.path!r}: {fault}")
    if len(version.content) > MAX_FILE_BYTES:
        raise InvalidInput(f"{version.path} is larger than {MAX_FILE_BYTES >> 20} MiB")
    states = pb.State.values()[1:] if names.is_fact(version.path) else [pb.LIVE, pb.REMOVED]
    if version.state not in states or not _VERSION_ID.fullmatch(version.id):
        raise InvalidInput(f"a version of {version.path} is malformed")
