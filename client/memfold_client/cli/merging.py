"""Commands that find duplicate stores, merge them, and undo things."""

import click

from memfold_client.cli import output
from memfold_client.cli.base import Group, complete_store, connect, printed_json, wants_json
from memfold_client.cli.stores import where
from memfold_proto import api_pb2 as api

commands = Group()


@commands.command("merge-scan")
@click.option(
    "--explain", nargs=2, metavar="A B", shell_complete=complete_store, help="Say why this pair is or is not proposed."
)
def merge_scan(explain: tuple[str, str] | None) -> None:
    """Propose stores that look like one project. Changes nothing.

    If config.toml names an engine, it is asked about the 50 most promising pairs that remain.
    It is sent the stores' labels, paths, remotes and a sample of their titles.
    """
    with output.progress() as progress:
        response = connect().merge_scan(explain=explain, progress=progress)
    if not printed_json(response):
        for line in response.explanation:
            output.say(line)
        if explain:
            output.say("" if response.proposals else "\nNot proposed.")
        elif not response.proposals:
            output.say(f"No duplicates among {output.count(response.scanned, 'project store')}.")
        for number, proposal in enumerate(response.proposals):
            output.say(("\n" if number else "") + _describe(proposal))
        if response.truncated:
            output.say("\nThe engine was asked about the most promising pairs only.")
        if response.skipped:
            causes = "; ".join(response.skip_reasons)
            output.say(f"! The engine gave no verdict on {output.count(response.skipped, 'pair')}: {causes}.", err=True)


def _describe(proposal: api.Proposal) -> str:
    import shlex

    source, target = proposal.source_evidence, proposal.target_evidence
    sides = [
        f"  {role} {side.label or '-'} ({output.short(side.name)}), {output.count(side.fact_count, 'fact')}"
        + (f", {where(list(side.roots))}" if side.roots else "")
        for role, side in (("merge", source), ("into ", target))
    ]
    handles = (output.short(side.name) if side.handle.startswith("-") else side.handle for side in (source, target))
    heading = f"{proposal.confidence.capitalize()} confidence, by {proposal.judged_by}: {proposal.reason}"
    return "\n".join([heading, *sides, f"  run   memfold merge {shlex.join(handles)}"])


@commands.command()
@click.argument("source", shell_complete=complete_store)
@click.argument("target", shell_complete=complete_store)
@click.option("--no-organize", is_flag=True, help="Do not send the facts that span the two stores to the engine.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
def merge(source: str, target: str, no_organize: bool, dry_run: bool) -> None:
    """Merge SOURCE into TARGET, on every machine. It can be undone.

    TARGET survives and shows the files of both. Whatever another machine still writes to SOURCE arrives there too.
    """
    with output.progress() as progress:
        response = connect().merge(source, target, organize=not no_organize, dry_run=dry_run, progress=progress)
    if printed_json(response):
        return
    files, name = (output.count(response.merged_files, "file"), output.store_name(response.target, response.label))
    output.say(f"{'Would merge' if dry_run else 'Merged'} {files} from {output.short(response.source)} into {name}.")
    if response.identical_files or response.joined_files:
        output.say(f"Both had {response.identical_files:,} alike, and {response.joined_files:,} that join into one.")
    for path in response.renamed_files:
        output.say(f"Kept beside a file of the same name: {path}")
    if response.reorg_status == "reorganized":
        output.say("The engine consolidated facts that both had. `memfold log` shows the run.")
    elif response.reorg_status.startswith("error"):
        output.say(f"! The merge stands, but consolidating ended with an {response.reorg_status}.", err=True)
    elif response.reorg_status == "no_model" and not dry_run:
        output.say(f"To reconcile their facts: memfold consolidate --store {output.short(response.target)}")
    if response.change:
        output.say(f"To undo: memfold undo {response.change}")


@commands.command()
@click.option(
    "--limit", type=click.IntRange(0, 10**9), help="How many entries; 0 for all.  [default: 30, with --json all]"
)
def log(limit: int | None) -> None:
    """List the changes of all machines, newest first."""
    response = connect().log(limit if limit is not None else 0 if wants_json() else 30)
    if printed_json(response):
        return
    if not response.entries:
        output.say("No changes yet.")
        return
    output.table(
        ["CHANGE", "TIME", "MACHINE", "KIND", "WHAT"],
        (
            (
                e.change,
                output.when(e.time),
                e.machine,
                e.kind,
                e.summary if e.state == "applied" else f"({e.state}) {e.summary}",
            )
            for e in response.entries
        ),
    )
    if response.next_page_token:
        output.say("There are more. See --limit.", err=True)


@commands.command()
@click.argument("change")
def undo(change: str) -> None:
    """Undo a change from `memfold log`, on every machine.

    Undoing a merge gives each store back its own files, with the edits made since.
    """
    response = connect().undo(change)
    if not printed_json(response):
        output.say(f"Undid the {response.undone.kind}: {response.undone.summary}.")
        if response.kept_files:
            output.say(f"! Left {output.count(response.kept_files, 'file')} that changed since.", err=True)
