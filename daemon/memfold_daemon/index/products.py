"""Multiplies some rows of a matrix with a query. It leaves the other rows unread, so that they can stay on disk."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from memfold_daemon.index.embedders import Matrix

# Rows are skipped in blocks, and handed to a thread in pieces.
_BLOCK, _PIECE = 128, 8192
_ROWS_FOR_A_HELPER = 20_000
_MAX_HELPERS = min(3, (os.cpu_count() or 1) - 1)

_helpers = ThreadPoolExecutor(max(1, _MAX_HELPERS), "products")


def start(matrix: Matrix, rows: NDArray[np.int32], query: Matrix) -> Callable[[], Matrix]:
    """Sets other cores to work, if there is enough. The returned function does what is left, and gives the products.

    Not `@`: BLAS gives each thread a fixed share, and so stalls whenever another program has one of the cores.
    """
    wanted = np.zeros(len(matrix) // _BLOCK + 1, np.bool_)
    wanted[rows // _BLOCK] = True
    # Copying rows out costs about three times as much as multiplying them.
    if 3 * len(rows) < _BLOCK * np.count_nonzero(wanted):
        return lambda: np.asarray(np.vecdot(matrix[rows], query))
    runs = (_BLOCK * np.flatnonzero(np.diff(wanted, prepend=False, append=False))).reshape(-1, 2).tolist()
    pieces = iter([slice(at, min(at + _PIECE, end)) for first, end in runs for at in range(first, end, _PIECE)])
    products = np.empty(len(matrix), np.float32)

    def work() -> None:
        for piece in pieces:
            np.vecdot(matrix[piece], query, out=products[piece])

    helping = [_helpers.submit(work) for _ in range(min(_MAX_HELPERS, len(rows) // _ROWS_FOR_A_HELPER))]

    def finish() -> Matrix:
        work()
        for helper in helping:
            if not helper.cancel():
                helper.result()
        return products.take(rows)

    return finish
