"""Watches folders and passes on hints. Events get lost, so they are never more than that."""

import contextlib
import logging
import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

import watchfiles

log = logging.getLogger(__name__)

Roots = Callable[[], Iterable[Path]]
# By root, the paths in it that may have changed; "" is the root itself. None means that anything may have.
Hints = dict[Path, set[str]] | None

_RETRY_SECONDS = 1.0


def watch(roots: Roots, hint: Callable[[Hints], None], stop: threading.Event) -> None:
    """Runs until `stop`, following the roots as they come, go and are replaced."""
    wait = _RETRY_SECONDS
    while not stop.is_set():
        if watched := _identify(roots):
            try:
                _follow(watched, roots, hint, stop)
                wait = _RETRY_SECONDS
                continue
            except (OSError, RuntimeError) as error:
                # Too many watches, or a name that is not UTF-8. The timer's passes still see everything.
                log.warning("Cannot watch %s: %s", next(iter(watched)), type(error).__name__)
                hint(None)
                wait = min(wait * 2, 300)
        stop.wait(wait)


def _follow(watched: dict[Path, int], roots: Roots, hint: Callable[[Hints], None], stop: threading.Event) -> None:
    real = {os.path.realpath(root): root for root in watched}
    batches = watchfiles.watch(
        *real,
        watch_filter=None,  # The default drops whole trees by name.
        # It wakes once a step, which is most of what an idle daemon costs.
        step=75,
        debounce=150,
        rust_timeout=1000,
        yield_on_timeout=True,
        stop_event=stop,
        ignore_permission_denied=True,
    )
    for number, events in enumerate(batches):
        hints: dict[Path, set[str]] = {}
        for _, path in events:
            root = path
            while root and root not in real:
                root = root.rpartition("/")[0]
            if root:
                hints.setdefault(real[root], set()).add(path[len(root) + 1 :])
        if number == 0 or hints:
            hint(hints if number else None)
        # Once a root is removed or replaced, its watcher stays alive and hears nothing.
        if (
            any(kind == watchfiles.Change.deleted and path in real for kind, path in events)
            or _identify(roots) != watched
        ):
            hint(None)
            return


def _identify(roots: Roots) -> dict[Path, int]:
    found = {}
    for root in roots():
        with contextlib.suppress(OSError):
            found[root] = root.stat().st_ino
    return found
