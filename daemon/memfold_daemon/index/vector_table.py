"""The LanceDB table of vectors, read and written by a process that lives for one operation.

Inside the daemon, LanceDB would hold over 200 MB for good, and a damaged table could take the daemon down.
"""

import io
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Matrix = NDArray[np.float32]

# Each append adds a fragment, and many make a read slow.
_MAX_FRAGMENTS = 16
_TIMEOUT_SECONDS = 600


class TableFailed(Exception):
    pass


def names(folder: Path) -> list[str]:
    return [table.stem for table in folder.glob("*.lance")]


def read(folder: Path, name: str) -> tuple[Keys, Matrix]:
    """Raises TableFailed if the table is damaged."""
    stream = io.BytesIO(_run("read", folder, name))
    return np.load(stream), np.load(stream)


def write(folder: Path, name: str, keys: Keys, vectors: Matrix, after: int) -> None:
    """Appends to a table that has `after` rows. With none, it replaces whatever is in the folder."""
    stream = io.BytesIO()
    np.save(stream, keys)
    np.save(stream, vectors)
    if not after:
        shutil.rmtree(folder, ignore_errors=True)
    _run(str(after), folder, name, stream.getvalue())


def _run(operation: str, folder: Path, name: str, given: bytes = b"") -> bytes:
    command = [sys.executable, "-P", "-m", __name__, operation, str(folder), name]
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=_TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise TableFailed(str(error)) from None
    if done.returncode:
        raise TableFailed(done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300])
    return done.stdout


def _main(operation: str, folder: str, name: str) -> None:
    import lancedb
    import pyarrow as pa

    stream = io.BytesIO(sys.stdin.buffer.read())
    if not Path(folder).parent.is_dir():
        sys.exit("the local state is gone")
    database = lancedb.connect(folder)
    if operation == "read":
        rows = database.open_table(name).to_arrow()
        np.save(stream, rows["key"].to_numpy())
        np.save(stream, rows["vector"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1))
        sys.stdout.buffer.write(stream.getbuffer())
        return
    keys, vectors = np.load(stream), np.load(stream)
    rows = pa.table({"key": keys, "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])})
    if operation == "0":
        database.create_table(name, rows)
        return
    table = database.open_table(name)
    if table.count_rows() != int(operation):
        sys.exit("the table is not as it was left")
    table.add(rows)
    if table.stats()["fragment_stats"]["num_fragments"] > _MAX_FRAGMENTS:
        table.optimize(cleanup_older_than=timedelta(0))


if __name__ == "__main__":
    _main(*sys.argv[1:])
