"""Watches one folder and passes on hints. Events get lost, so they are never more than that."""

import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path

import watchfiles

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0


def watch(root: Callable[[], Path | None], hint: Callable[[set[str] | None], None], stop: threading.Event) -> None:
    """Runs until `stop`. It hints None, meaning anything, whenever it begins to watch a folder anew."""
    wait = _RETRY_SECONDS
    while not stop.is_set():
        if watched := _identify(root()):
            try:
                _follow(watched, root, hint, stop)
                wait = _RETRY_SECONDS
                continue
            except (OSError, RuntimeError) as error:
                # Too many watches, or a name that is not UTF-8. The timer's passes still see everything.
                log.warning("Cannot watch %s: %s", watched[0], type(error).__name__)
                hint(None)
                wait = min(wait * 2, 300)
        stop.wait(wait)


def _follow(
    watched: tuple[str, int],
    root: Callable[[], Path | None],
    hint: Callable[[set[str] | None], None],
    stop: threading.Event,
) -> None:
    real = os.path.realpath(watched[0])
    batches = watchfiles.watch(
        real,
        watch_filter=None,  # The default drops whole trees by name.
        step=25,
        debounce=100,
        rust_timeout=500,
        yield_on_timeout=True,
        stop_event=stop,
        ignore_permission_denied=True,
    )
    for number, events in enumerate(batches):
        paths = {watched[0] + path.removeprefix(real) for _, path in events}
        if number == 0:
            hint(None)
        elif paths:
            hint(paths)
        # Once its root is removed or replaced, a watcher stays alive and hears nothing.
        if (watchfiles.Change.deleted, real) in events or _identify(root()) != watched:
            hint(None)
            return


def _identify(root: Path | None) -> tuple[str, int] | None:
    try:
        return (str(root), root.stat().st_ino) if root else None
    except OSError:
        return None
