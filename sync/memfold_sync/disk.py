"""File operations inside one directory that never follow a symlink and never drop bytes unseen."""

import contextlib
import ctypes
import errno
import os
import posixpath
import secrets
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from memfold_sync import names
from memfold_sync.changes import MAX_FILE_BYTES

# File times are only as fine as the kernel's tick, so two writes within one can leave the same stamp.
TICK_NS = 20_000_000

_libc = ctypes.CDLL(None, use_errno=True)
_AT_FDCWD = -100


class LeftAlone(OSError):
    """Something at a path that memfold neither reads nor replaces."""


class Written(NamedTuple):
    # Empty if someone has written to the file already.
    stamp: str
    mtime_ns: int
    # The file that was there before, still open.
    displaced: int | None


def stamp(status: os.stat_result) -> str:
    """Differs whenever the file may have changed."""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def fingerprint(status: os.stat_result) -> tuple[int, int, int]:
    """Like a stamp, but it outlasts renaming and unlinking, which change the ctime."""
    return status.st_ino, status.st_size, status.st_mtime_ns


def describe(error: OSError) -> str:
    return error.strerror or str(error)


class Tree:
    """Paths are a store's. With a `mount` such as "knowledge/", the root holds that part of the store alone."""

    def __init__(self, root: Path, mount: str = "") -> None:
        self.root = root
        self.mount = mount
        self._prefix = f"{root}/"

    def at(self, path: str) -> str:
        return self._prefix + path[len(self.mount) :]

    def identity(self) -> str:
        """Differs once the root is another directory. Empty if there is none."""
        try:
            return str(os.stat(self.root).st_ino)
        except OSError:
            return ""

    def walk(self, folder: str = "") -> Iterator[tuple[str, os.stat_result | OSError]]:
        """Every path but folders and scratch files, with its status or what kept it from being read."""
        try:
            with os.scandir(self.at(folder)) as found:
                entries = [entry for entry in found if not names.is_scratch(entry.name)]
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            yield folder.rstrip("/"), error
            return
        for entry in entries:
            path = (folder or self.mount) + entry.name
            if entry.is_dir(follow_symlinks=False):
                yield from self.walk(path + "/")
                continue
            try:
                yield path, _checked(path, entry.stat(follow_symlinks=False))
            except FileNotFoundError:
                pass
            except OSError as error:
                yield path, error

    def status(self, path: str) -> os.stat_result | None:
        """None if no file is there. Raises LeftAlone for a symlink at or above the path."""
        try:
            if link := self.symlink_above(path):
                raise LeftAlone(f"{link} is a symlink, which memfold does not follow")
            status = os.lstat(self.at(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return None if stat.S_ISDIR(status.st_mode) else _checked(path, status)

    def symlink_above(self, path: str) -> str:
        end = path.find("/", len(self.mount))
        while end >= 0:
            if os.path.islink(self.at(path[:end])):
                return path[:end]
            end = path.find("/", end + 1)
        return ""

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(self.at(path))

    def read(self, path: str) -> tuple[bytes, os.stat_result]:
        """The status is from before the read, so a write during it shows as a change next time."""
        descriptor = _open(self.at(path))
        try:
            status = _checked(path, os.fstat(descriptor))
            return read_open(descriptor), status
        finally:
            os.close(descriptor)

    def write(self, path: str, content: bytes, replacing: os.stat_result | None) -> Written:
        """Puts a file in place at once. With nothing to replace, raises FileExistsError if one has appeared."""
        target = self.at(path)
        temporary = _temporary(target)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            descriptor = os.open(temporary, flags, 0o666)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            descriptor = os.open(temporary, flags, 0o666)
        displaced = None
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                # Dated a tick back, so that any later write changes the stamp.
                past = time.time_ns() - TICK_NS
                os.utime(descriptor, ns=(past, past))
                ours = os.fstat(descriptor)
                if replacing:
                    os.fchmod(descriptor, stat.S_IMODE(replacing.st_mode))
                    displaced = _swap(temporary, target)
                else:
                    _create(temporary, target)
                status = os.fstat(descriptor)
        except BaseException:
            Path(temporary).unlink(missing_ok=True)
            raise
        untouched = (status.st_mtime_ns, status.st_size) == (ours.st_mtime_ns, ours.st_size)
        return Written(stamp(status) if untouched else "", ours.st_mtime_ns, displaced)

    def move_in(self, source: str, status: os.stat_result, path: str) -> str:
        """Moves a file here, replacing none. Returns its stamp, or nothing if it was written to since `status`.

        The caller has checked for a `symlink_above` it, which takes one look for a whole folder.
        """
        target = self.at(path)
        try:
            _create(source, target)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            _create(source, target)
        with contextlib.suppress(OSError):
            if fingerprint(moved := os.lstat(target)) == fingerprint(status):
                return stamp(moved)
        return ""

    def take(self, path: str) -> int:
        """Removes a file, and returns it still open."""
        temporary = _temporary(self.at(path))
        os.rename(self.at(path), temporary)
        return _open_and_unlink(temporary)

    def prune(self, folder: str, keep: tuple[str, ...]) -> None:
        """Removes a folder and those above it, as far as they are empty."""
        with contextlib.suppress(OSError):
            while folder and folder + "/" not in keep:
                os.rmdir(self.at(folder))
                folder = posixpath.dirname(folder)

    def remove_if_empty(self) -> bool:
        for folder, _, _ in os.walk(self.root, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        return not self.root.exists()

    def clear_unfinished(self) -> None:
        for leftover in self.root.rglob(".memfold-*.tmp"):
            leftover.unlink(missing_ok=True)


def read_open(descriptor: int) -> bytes:
    with open(descriptor, "rb", buffering=0, closefd=False) as file:
        file.seek(0)
        return file.readall()


def write_private(path: Path, content: bytes, keep_mode: bool = False) -> None:
    """Replaces a file at once and durably. Only its owner can read it, unless it keeps the mode that it had."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if keep_mode and path.exists():
            os.chmod(temporary, stat.S_IMODE(path.stat().st_mode))
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def close(descriptor: int | None) -> None:
    if descriptor is not None:
        os.close(descriptor)


def _checked(path: str, status: os.stat_result) -> os.stat_result:
    if stat.S_ISLNK(status.st_mode):
        raise LeftAlone("it is a symlink, which memfold does not follow")
    if not stat.S_ISREG(status.st_mode):
        raise LeftAlone("it is not a regular file")
    if status.st_size > MAX_FILE_BYTES:
        raise LeftAlone(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return status


def _temporary(target: str) -> str:
    return f"{target.rpartition('/')[0]}/.memfold-{secrets.token_hex(6)}.tmp"


def _open(path: str) -> int:
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


def _open_and_unlink(path: str) -> int:
    descriptor = _open(path)
    os.unlink(path)
    return descriptor


def _swap(source: str, target: str) -> int:
    if _rename(source, target, exchange=True):
        return _open_and_unlink(source)
    displaced = _open(target)
    os.replace(source, target)
    return displaced


def _create(source: str, target: str) -> None:
    try:
        if not _rename(source, target, exchange=False):
            os.link(source, target)
            os.unlink(source)
    except FileExistsError:
        # A folder whose files were all deleted makes way.
        if os.path.islink(target) or not Tree(Path(target)).remove_if_empty():
            raise
        _create(source, target)


def _rename(source: str, target: str, exchange: bool) -> bool:
    """Swaps two files, or renames without replacing, in one step. False where the file system cannot.

    A plain rename would destroy a save that lands between our last look and the rename.
    """
    old, new = os.fsencode(source), os.fsencode(target)
    if sys.platform == "darwin":
        failed = _libc.renamex_np(old, new, 2 if exchange else 4)  # RENAME_SWAP, RENAME_EXCL
    elif hasattr(_libc, "renameat2"):
        failed = _libc.renameat2(_AT_FDCWD, old, _AT_FDCWD, new, 2 if exchange else 1)  # EXCHANGE, NOREPLACE
    else:
        return False
    code = ctypes.get_errno()
    if failed and code not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(code, os.strerror(code), target)
    return not failed
