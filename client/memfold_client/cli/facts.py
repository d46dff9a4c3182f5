"""Commands about facts."""

import click

from memfold_client.cli import output
from memfold_client.cli.base import FREE_TEXT, Group, connect, printed_json, store_option, text_or_stdin

commands = Group()


@commands.command(context_settings=FREE_TEXT)
@click.argument("text")
@store_option
@click.option("--category", default="", help="What kind of fact it is, such as preferences or events.")
@click.option("--key", default="", help="What the fact is about. Facts with one key are about one thing.")
def remember(text: str, store: str | None, category: str, key: str) -> None:
    """Write a fact. With - as TEXT, read it from standard input."""
    written = connect().remember(text_or_stdin(text), store, category=category, key=key)
    if not printed_json(written):
        output.say(f"Remembered {written.id} in {output.store_name(written.store, written.label)}.")


@commands.command(context_settings=FREE_TEXT)
@click.argument("text")
@store_option
def journal(text: str, store: str | None) -> None:
    """Add an entry to today's journal. With - as TEXT, read it from standard input."""
    written = connect().journal(text_or_stdin(text), store)
    if not printed_json(written):
        output.say(f"Added to {written.path} in {output.store_name(written.store, written.label)}.")


@commands.command(context_settings=FREE_TEXT)
@click.argument("query", nargs=-1, required=True)
@store_option
@click.option("--limit", type=click.IntRange(1, 200), default=10, show_default=True, help="How many hits.")
@click.option("--include-invalidated", is_flag=True, help="Search superseded/ too.")
def recall(query: tuple[str, ...], store: str | None, limit: int, include_invalidated: bool) -> None:
    """Search this project's facts and journal, and the global store.

    The first search fetches a small embedding model. The query is plain text: no character is special.
    """
    response = connect().recall(" ".join(query), store, limit=limit, include_invalidated=include_invalidated)
    if printed_json(response):
        return
    if response.hits:
        rows = (
            (
                h.id,
                f"{h.score:.2f}",
                output.store_name(h.store, h.label),
                h.text if h.live else f"(invalidated) {h.text}",
            )
            for h in response.hits
        )
        output.table(["ID", "SCORE", "STORE", "TEXT"], rows)
    else:
        output.say("Nothing found.")


@commands.command()
@click.argument("fact", metavar="ID")
def forget(fact: str) -> None:
    """Invalidate a fact: it moves to superseded/. It can be undone."""
    written = connect().forget(fact)
    if not printed_json(written):
        output.say(f"Forgot {written.id}. To bring it back: memfold undo {written.change}")


@commands.command("list")
@store_option
@click.option("--include-invalidated", is_flag=True, help="List the facts in superseded/ too.")
def list_facts(store: str | None, include_invalidated: bool) -> None:
    """List a store's facts."""
    response = connect().facts(store, include_invalidated=include_invalidated)
    if printed_json(response):
        return
    if not response.facts:
        output.say("No facts yet." if response.store else "This directory has no store yet. See `memfold stores`.")
        return
    output.table(
        ["ID", "UPDATED", "FACT"],
        ((f.id, output.when(f.updated_at), f.title if f.live else f"(invalidated) {f.title}") for f in response.facts),
    )


@commands.command()
@click.argument("fact", metavar="ID")
def show(fact: str) -> None:
    """Show one fact in full."""
    found = connect().show(fact)
    if not printed_json(found):
        output.fields(
            ("Id", found.id if found.live else f"{found.id} (invalidated)"),
            ("File", f"{found.store}/{found.path}"),
            ("Category", found.category),
            ("Key", found.key),
            ("Created", output.when(found.created_at)),
            ("Updated", f"{output.when(found.updated_at)} on {found.machine}"),
        )
        output.say(f"\n{found.text}")


@commands.command()
@click.argument("fact", metavar="ID")
def history(fact: str) -> None:
    """Show every version of a fact, newest first."""
    response = connect().history(fact)
    if not printed_json(response):
        output.say(response.path)
        for version in response.versions:
            output.say(f"\n{output.when(version.time)}  {version.kind} on {version.machine}  {version.change}")
            text = version.text if version.state in ("live", "kept") else f"({version.state})"
            output.say("    " + text.replace("\n", "\n    "))
