"""The memory and processor time of a process and all of its children, from Linux's /proc."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SAMPLE_SECONDS = 0.1
_QUIET_SHARE = 0.05
_PATIENCE_SECONDS = 120


def _family(pid: int) -> Iterator[list[str]]:
    """The fields of each one's `stat` that follow its name. Threads and children may end while this reads."""
    with suppress(OSError):
        yield Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                for child in Path(f"/proc/{pid}/task/{thread}/children").read_text().split():
                    yield from _family(int(child))


def megabytes(pid: int) -> float:
    """Resident memory."""
    return sum(int(fields[21]) for fields in _family(pid)) * os.sysconf("SC_PAGE_SIZE") / 1e6


def busy_share(pid: int, seconds: float) -> float:
    """The share of one core that is used in the next `seconds`."""

    def ticks() -> int:
        return sum(int(field) for fields in _family(pid) for field in fields[11:15])

    before = ticks()
    time.sleep(seconds)
    return (ticks() - before) / os.sysconf("SC_CLK_TCK") / seconds


def wait_until_quiet(pid: int, seconds: float = 0.5) -> None:
    """Lets background work end, so that it is not charged to whatever is timed next."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while busy_share(pid, seconds) > _QUIET_SHARE:
        if time.monotonic() > deadline:
            raise TimeoutError(f"Process {pid} is still busy after {_PATIENCE_SECONDS} s.")


@contextmanager
def sampling_memory(pid: int) -> Iterator[list[float]]:
    samples, done = [megabytes(pid)], threading.Event()

    def sample() -> None:
        while not done.wait(_SAMPLE_SECONDS):
            samples.append(megabytes(pid))

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()
