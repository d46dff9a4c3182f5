"""Commands that bring facts in from other tools, and write them out."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from memfold_client import exports
from memfold_client.cli import output
from memfold_client.cli.base import Group, connect, printed_json, store_option, wants_json
from memfold_client.errors import MemfoldError
from memfold_proto import api_pb2 as api

commands = Group()

IMPORT_FORMATS = ("markdown", "store", "jsonl", "memory-lancedb-pro", "mem0", "basic-memory", "codex")
_MAX_PIPED_BYTES = 1 << 30


@commands.command("import")
@click.argument("path", type=click.Path(exists=True, allow_dash=True))
@store_option
@click.option("--label", help="Import into a new project store with this label.")
@click.option("--scope", default="", help="Of a source that holds several projects, take only this one.")
@click.option(
    "--format", "kind", type=click.Choice(IMPORT_FORMATS, case_sensitive=False), metavar="FORMAT",
    help="One of those above. The default is to tell from the source.",
)  # fmt: skip
@click.option("--dry-run", is_flag=True, help="Show what would go where, and change nothing.")
def import_path(path: str, store: str | None, label: str | None, scope: str, kind: str | None, dry_run: bool) -> None:
    """Import notes, JSON Lines or another tool's memories.

    \b
    markdown            a file or folder, with the attachments that it links to
    store               a store's directory, or a Markdown export
    jsonl               a "text" on each line, and optionally "created_at",
                        "category" and "key"; or an export. - is standard input
    memory-lancedb-pro  an export, a backup, or the database folder
    mem0                the JSON of get_all()
    basic-memory        a project's folder, or config.json for all projects
    codex               the memories folder, as a rule ~/.codex/memories

    Each project that the source names gets a store of its own. The source is not changed, nothing is overwritten,
    and importing again adds only what is new. One `memfold undo` takes it all back.
    """
    if store is not None and label is not None:
        raise click.UsageError("Give --store or --label, not both.")
    with _as_file(path) as file, output.progress() as progress:
        shown = file if os.path.realpath(path) == file else "standard input" if path == "-" else path
        try:
            response = connect().import_path(
                file, store, label=label, dry_run=dry_run, format=kind or "", scope=scope, progress=progress
            )
        except MemfoldError as error:
            raise MemfoldError(str(error).replace(file, shown), error.code) from None
    for problem in response.problems:
        problem.message, problem.path = problem.message.replace(file, shown), problem.path.replace(file, shown)
    if not printed_json(response):
        _describe(response)
    sys.exit(bool(response.problems))


@contextmanager
def _as_file(path: str) -> Iterator[str]:
    """A path that means the same to the daemon, which cannot read this process's pipes."""
    if path != "-" and (os.path.isfile(path) or os.path.isdir(path)):
        yield os.path.realpath(path)
        return
    with click.open_file(path, "rb") as pipe, tempfile.NamedTemporaryFile(suffix=".jsonl") as copy:
        # Just past the limit is enough for the daemon to refuse it.
        while copy.tell() <= _MAX_PIPED_BYTES and (block := pipe.read(1 << 20)):
            copy.write(block)
        copy.flush()
        yield os.path.realpath(copy.name)


def _describe(response: api.ImportResponse) -> None:
    done = f"{'Would import' if response.dry_run else 'Imported'} {output.count(response.imported, 'file')}"
    if len(response.stores) > 1:
        output.say(f"{done} ({response.format}).")
        rows = ((entry.scope or "-", f"{entry.imported:,}", _destination(entry)) for entry in response.stores)
        output.table(("SCOPE", "FILES", "STORE"), rows)
    else:
        name = "".join(map(_destination, response.stores))
        output.say(f"{done} ({response.format}){f' into {name}' if name else ''}.")
    if response.unchanged:
        output.say(f"Already there: {response.unchanged:,}.")
    if response.ignored:
        output.say(f"Left out {output.count(response.ignored, 'other file')} that no Markdown file links to.")
    if response.change:
        output.say(f"To undo: memfold undo {response.change}")
    for warning in response.warnings:
        output.say(f"Warning: {warning}", err=True)
    output.problems(response.problems)


def _destination(entry: api.ImportedStore) -> str:
    if entry.store:
        return output.store_name(entry.store, entry.label)
    return f"a new store{f', {entry.label}' if entry.label else ''}" if entry.imported else ""


@commands.command("export")
@click.argument("path", required=False, type=click.Path(path_type=Path, allow_dash=True))
@store_option
@click.option("--all", "all_stores", is_flag=True, help="Export every store.")
@click.option(
    "--format", "kind", type=click.Choice(("jsonl", "markdown"), case_sensitive=False),
    help="The default is markdown for a folder, and else jsonl.",
)  # fmt: skip
@click.option("--force", is_flag=True, help="Replace a JSON Lines file that exists.")
def export(path: Path | None, store: str | None, all_stores: bool, kind: str | None, force: bool) -> None:
    """Write a store out whole, so that `import` can read it back.

    Without PATH, JSON Lines go to standard output. A PATH that ends in .jsonl is written as such a file, and one
    without an extension as a folder of Markdown, which must be new or empty. Invalidated facts, journals and
    other files are included.
    """
    if store is not None and all_stores:
        raise click.UsageError("Give --store or --all, not both.")
    if path is None or str(path) == "-":
        if kind == "markdown":
            raise click.UsageError("Markdown is written to a folder. Name one: memfold export FOLDER")
        exports.write_lines(connect().export(store, all_stores=all_stores), sys.stdout.buffer, all_stores)
        sys.stdout.buffer.flush()
        return
    kind = kind or _format_for(path)
    files = connect().export(store, all_stores=all_stores)
    if kind == "markdown":
        count = exports.write_folder(files, path, all_stores)
    else:
        count = exports.write_file(files, path, all_stores, force)
    if wants_json():
        click.echo(json.dumps({"path": os.path.abspath(path), "format": kind, "exported": count}))
    else:
        output.say(f"Exported {output.count(count, 'file')} to {path}.")


def _format_for(path: Path) -> str:
    if path.is_dir() or not path.suffix:
        return "markdown"
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return "jsonl"
    raise click.UsageError(f"Say what {path} should be: --format jsonl for a file, or --format markdown for a folder.")
