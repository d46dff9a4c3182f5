"""Writes exported files as JSON Lines or as a folder, in the shapes that `import` reads back whole.

Nothing that was there before is replaced unasked, and a failed export leaves nothing that looks like a whole one.
"""

import base64
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from memfold_client.errors import MemfoldError
from memfold_proto import api_pb2 as api

LABELS = "labels.json"

# JSON allows these as they are, but terminals obey some, and many readers end a line at others.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def write_lines(files: Iterable[api.ExportedFile], stream: IO[bytes], all_stores: bool = False) -> int:
    """Returns the number of files. Lines name their store only with `all_stores`, which sends them back to it."""
    count = 0
    for file in files:
        line = json.dumps(_row(file, all_stores), ensure_ascii=False)
        stream.write(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", line).encode() + b"\n")
        count += 1
    return count


def write_file(files: Iterable[api.ExportedFile], path: Path, all_stores: bool = False, force: bool = False) -> int:
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise _refusal(f"{path} is not a regular file. Name a file, or give no path to write to standard output.")
    if path.exists() and not force:
        raise _refusal(f"{path} exists. Name a new file, or replace it with --force.")
    with _staging(path, path.parent) as staging:
        with open(os.open(staging / path.name, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as stream:
            count = write_lines(files, stream, all_stores)
            stream.flush()
            os.fsync(stream.fileno())
        if not force:
            path.touch(exist_ok=False)  # One may have appeared meanwhile.
        os.replace(staging / path.name, path)
    return count


def write_folder(files: Iterable[api.ExportedFile], path: Path, all_stores: bool = False) -> int:
    """A store's files as they are, or with `all_stores` a folder for each store, and their labels."""
    path = path.resolve()
    existed, count, labels = path.exists(), 0, {}
    with _staging(path, path if path.is_dir() else path.parent) as staging:
        if existed and not (path.is_dir() and os.listdir(path) == [staging.name]):
            raise _refusal(f"{path} exists and is not an empty folder. Name a new or empty one.")
        for file in files:
            labels[file.fact.store] = file.label
            target = _inside(staging, f"{file.fact.store}/{file.fact.path}" if all_stores else file.fact.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as stream:
                stream.write(file.content)
            count += 1
        if all_stores:
            (staging / LABELS).write_text(json.dumps(labels, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        elif not (staging / "knowledge").exists():
            (staging / "knowledge").mkdir()  # `import` knows a store by it.
        if existed:
            for entry in list(staging.iterdir()):
                entry.rename(path / entry.name)
        else:
            staging.rename(path)
    return count


def _row(file: api.ExportedFile, all_stores: bool) -> dict[str, object]:
    fact = file.fact
    row: dict[str, object] = {"id": fact.id, "text": fact.text, "path": fact.path, "live": fact.live}
    row |= {"created_at": fact.created_at.ToJsonString(), "category": fact.category, "key": fact.key}
    if all_stores:
        row |= {"store": fact.store, "label": file.label}
    try:
        return row | {"content": file.content.decode()}
    except UnicodeDecodeError:
        return row | {"content_base64": base64.b64encode(file.content).decode()}


def _inside(folder: Path, path: str) -> Path:
    if not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise MemfoldError(f"The daemon sent the path {path!r}, which leaves the folder. Nothing was exported.")
    return folder / path


@contextmanager
def _staging(path: Path, parent: Path) -> Iterator[Path]:
    """A private folder in which the export is put together, on the file system that it ends up on."""
    try:
        if not parent.is_dir():
            raise _refusal(f"The folder {parent} does not exist. Create it first.")
        staging = Path(tempfile.mkdtemp(prefix=".memfold-", suffix=".tmp", dir=parent))
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise MemfoldError(f"Cannot write {path}: {error.strerror or error}.") from None


def _refusal(message: str) -> MemfoldError:
    return MemfoldError(message, "FAILED_PRECONDITION")
