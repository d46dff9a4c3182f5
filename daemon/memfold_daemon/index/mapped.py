"""A matrix that only grows, in a file without a name. Rows that nobody reads take up no memory."""

import mmap
import os
import tempfile
import weakref
from pathlib import Path

import numpy as np

from memfold_daemon.index.embedders import Matrix


class MappedMatrix:
    def __init__(self, folder: Path, width: int) -> None:
        """It starts with one row of zeros."""
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._room: Matrix = np.zeros((0, width), np.float32)
        self.rows = self._room
        self.append(np.zeros((1, width), np.float32))

    def append(self, rows: Matrix) -> range:
        """Returns where they went."""
        added = range(len(self.rows), len(self.rows) + len(rows))
        # Not written through the map, where a full disk would kill the process.
        self._file.seek(self.rows.nbytes)
        self._file.write(rows.ravel().data)
        self._file.flush()
        if added.stop > len(self._room):
            os.ftruncate(self._file.fileno(), (added.stop * 9 // 8 + 256) * rows.shape[1] * rows.itemsize)
            self.release()
        self.rows = self._room[: added.stop]
        return added

    def release(self) -> None:
        """Maps the file anew, with no page in memory. Those that are read again come back."""
        mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        self._room = np.frombuffer(mapped, np.float32).reshape(-1, self._room.shape[1])
        self.rows = self._room[: len(self.rows)]
