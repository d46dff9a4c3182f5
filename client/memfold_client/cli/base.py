"""What all commands share: --json, naming a store, and turning errors into exit statuses."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem
from google.protobuf.message import Message

from memfold_client.cli import output
from memfold_client.client import Client
from memfold_client.errors import MemfoldError

M = TypeVar("M", bound=Message)

_JSON = "memfold.json"
_MAX_STDIN = 2 << 20

# For commands whose text may start with a dash, as a Markdown list item does.
FREE_TEXT = {"ignore_unknown_options": True}


def _note_json(context: click.Context, _: click.Parameter, given: bool) -> None:
    if given:
        context.meta[_JSON] = True


def _json_option() -> click.Option:
    return click.Option(
        ["--json"], is_flag=True, expose_value=False, callback=_note_json, help="Print the response as JSON."
    )


class Command(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(_json_option())


class Group(click.Group):
    command_class = Command
    group_class = type

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(_json_option())

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except UnicodeError:
            error = MemfoldError("The text or path given is not valid UTF-8.", "INVALID_ARGUMENT")
        except FileNotFoundError as missing:
            error = MemfoldError(f"{missing.filename or 'The working directory'} does not exist.", "NOT_FOUND")
        except MemfoldError as raised:
            error = raised
        output.say(f"Error: {error}", err=True)
        raise click.exceptions.Exit(error.exit_status)


def connect() -> Client:
    return Client()


def wants_json() -> bool:
    return _JSON in click.get_current_context().meta


def printed_json(response: Message) -> bool:
    """Prints the response if --json was given. Otherwise the command goes on to describe it."""
    if wants_json():
        output.as_json(response)
    return wants_json()


def agrees(question: str) -> bool:
    """No answer is no."""
    click.echo(f"{question} [y/N] ", err=True, nl=False)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        click.echo(err=True)
    return answer.strip().lower() in ("y", "yes")


def text_or_stdin(text: str) -> str:
    if text != "-":
        return text
    given = sys.stdin.buffer.read(_MAX_STDIN + 1)
    if len(given) > _MAX_STDIN:
        raise MemfoldError("The text is larger than the limit of 1 MiB.", "INVALID_ARGUMENT")
    return given.decode("utf-8-sig")


def complete_store(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    try:
        stores = Client(start=False).stores().stores
    except MemfoldError:
        return []
    return [CompletionItem(store.handle, help=store.label) for store in stores if store.handle.startswith(typed)]


def store_option(command: Callable[..., None]) -> Callable[..., None]:
    return click.option(
        "--store",
        metavar="STORE",
        shell_complete=complete_store,
        help="A store's name, label or unique prefix. The default is the current directory's store.",
    )(command)
