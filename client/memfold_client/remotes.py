"""The credentials that this machine holds for other machines' daemons, and naming a project to one of those."""

import base64
import os
import re
import subprocess
from pathlib import Path

from google.protobuf.message import DecodeError

from memfold_client.errors import MemfoldError
from memfold_client.home import Home
from memfold_proto import api_pb2 as api

_PREFIX = "memfold-credential-1:"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_FILES = {"address": "address", "authority": "authority.pem", "certificate": "certificate.pem", "key": "key.pem"}


def encode(credential: api.Credential) -> str:
    return _PREFIX + base64.urlsafe_b64encode(credential.SerializeToString()).decode()


def decode(text: str) -> api.Credential:
    """Line breaks and spaces that copying has put in do not matter."""
    _, found, encoded = "".join(text.split()).partition(_PREFIX)
    try:
        credential = api.Credential.FromString(base64.urlsafe_b64decode(encoded + "=="))
    except (ValueError, DecodeError):
        found = ""
    if not found or not credential.key.endswith("-----\n"):
        raise MemfoldError("That is not a whole credential from `memfold remote grant`.", "INVALID_ARGUMENT")
    return credential


def names(home: Home) -> list[str]:
    return sorted(file.parent.name for file in home.remotes.glob("*/key.pem"))


def add(home: Home, name: str, credential: api.Credential) -> Path:
    if not _NAME.fullmatch(name):
        raise MemfoldError(f"{name!r} cannot name a remote. Use letters, digits, '.', '_' and '-'.", "INVALID_ARGUMENT")
    if not credential.address:
        raise MemfoldError("The credential has no address. Pass --address HOST:PORT.", "INVALID_ARGUMENT")
    home.remotes.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder := home.remotes / name).mkdir(mode=0o700, exist_ok=True)
    for field, file in _FILES.items():
        (folder / file).touch(mode=0o600)
        (folder / file).write_text(getattr(credential, field))
    return folder


def load(home: Home, name: str) -> api.Credential:
    return api.Credential(**{field: (_folder(home, name) / file).read_text() for field, file in _FILES.items()})


def remove(home: Home, name: str) -> None:
    folder = _folder(home, name)
    for file in _FILES.values():
        (folder / file).unlink(missing_ok=True)
    folder.rmdir()


def _folder(home: Home, name: str) -> Path:
    if name not in names(home):
        raise MemfoldError(f"No remote is named {name!r}. See `memfold remote add --help`.", "NOT_FOUND")
    return home.remotes / name


def project_of(directory: str | os.PathLike[str]) -> api.StoreRef:
    """A path means nothing on another machine, so a checkout is named by what its clones share."""

    def git(*arguments: str) -> str:
        return subprocess.run(["git", "-C", directory, *arguments], capture_output=True, text=True).stdout.strip()

    if pin := git("config", "memfold.project"):
        return api.StoreRef(pin=pin)
    if url := git("remote", "get-url", "origin"):
        return api.StoreRef(remote=re.sub(r"(?i)^(https?://)[^/]*@", r"\1", url))
    message = f"{directory} is not a checkout with an origin, so another machine cannot tell its project. Use --store."
    raise MemfoldError(message, "INVALID_ARGUMENT")
