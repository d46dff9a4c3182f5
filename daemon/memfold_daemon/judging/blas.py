"""Keeps NumPy's matrix products on one thread for a while."""

import ctypes
import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def one_thread() -> Iterator[None]:
    """OpenBLAS's threads spin for each other, so many small products take ten times as long if one core is busy.

    It does nothing where NumPy is built with another library than the OpenBLAS of its wheels.
    """
    with ExitStack() as restore:
        with suppress(AttributeError, ImportError, OSError):
            library = ctypes.CDLL(importlib.import_module("numpy._core._multiarray_umath").__file__)
            set_threads = library.scipy_openblas_set_num_threads64_
            restore.callback(set_threads, library.scipy_openblas_get_num_threads64_())
            set_threads(1)
        yield
