"""Prints answers. Stores hold other people's text, so control characters never reach the terminal."""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import click
from google.protobuf.message import Message

from memfold_client.client import OnProgress
from memfold_proto import api_pb2 as api

if TYPE_CHECKING:
    from google.protobuf.timestamp_pb2 import Timestamp

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PROGRESS_AFTER_SECONDS = 0.4
_MIN_LAST_COLUMN = 30


def say(text: str = "", *, err: bool = False, **style: Any) -> None:
    text = _CONTROL.sub("\ufffd", text)
    click.echo(click.style(text, **style) if style else text, err=err)


def as_json(message: Message) -> None:
    import json

    from google.protobuf.json_format import MessageToDict

    fields = MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
    click.echo(json.dumps(fields, indent=2 if sys.stdout.isatty() else None, ensure_ascii=False).encode())


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line for each row. On a terminal, the last column is cut to fit."""
    # Only rich's measuring: its tables would add 40 ms to a call, and take minutes for a large store.
    from rich.cells import cell_len, set_cell_size

    cells = [[" ".join(str(cell).split()) for cell in row] for row in [headers, *rows]]
    widths = [max(cell_len(row[column]) for row in cells) for column in range(len(headers) - 1)]
    room = sys.maxsize
    if sys.stdout.isatty():
        room = max(_MIN_LAST_COLUMN, (os.get_terminal_size().columns or 80) - sum(widths) - 2 * len(widths))
    lines = []
    for *first, last in cells:
        last = set_cell_size(last, room - 1) + "…" if len(last) * 2 > room and cell_len(last) > room else last
        lines.append("  ".join([*map(set_cell_size, first, widths), last]).rstrip())
    click.secho(lines[0], bold=True)
    say("\n".join(lines[1:]))


def fields(*pairs: tuple[str, object]) -> None:
    """Names and values, leaving out the empty ones."""
    filled = [(name, value) for name, value in pairs if value != ""]
    width = max(len(name) for name, _ in filled)
    say("\n".join(f"{name:{width}}  {value}" for name, value in filled))


def problems(found: Iterable[api.Problem]) -> None:
    for problem in found:
        say(f"! {problem.message}", err=True)


def when(timestamp: "Timestamp") -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp.seconds))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short(store: str) -> str:
    return store.removeprefix("project-")[:8].lower()


def store_name(store: str, label: str) -> str:
    return label or short(store)


@contextmanager
def progress() -> Iterator[OnProgress]:
    """A bar on the terminal, once work has gone on for long enough to be noticed."""
    started = time.monotonic()
    with ExitStack() as stack:
        bar = None

        def show(event: api.Progress) -> None:
            nonlocal bar
            if time.monotonic() - started < _PROGRESS_AFTER_SECONDS:
                return
            if bar is None:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                bar.add_task("")
            bar.update(bar.task_ids[0], description=event.stage, completed=event.done, total=event.total or None)

        yield show if sys.stderr.isatty() else None
