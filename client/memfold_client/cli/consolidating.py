"""Commands that reconcile the facts inside a store."""

import sys
from collections import Counter

import click

from memfold_client.cli import output
from memfold_client.cli.base import Group, agrees, connect, printed_json, store_option, wants_json
from memfold_client.client import Client
from memfold_proto import api_pb2 as api

commands = Group()

_COLOURS = {"+": "green", "-": "red"}
_MAX_DIFF_LINES = 60


@commands.command()
@store_option
@click.option("--apply", is_flag=True, help="Apply the plan, after asking.")
@click.option("--yes", is_flag=True, help="Agree to the engine's cost and to applying, without being asked.")
@click.option("--plan", "plan_id", metavar="ID", help="Use the plan that an earlier call showed. No model is called.")
@click.option(
    "--scan-limit", type=click.IntRange(1, 1_000_000), help="Read this many facts, newest first.  [default: 100000]"
)
@click.option("--include-reflection", is_flag=True, help="Include facts of the category reflection.")
@click.option("--agent", default="", help="Who the journal names as the author.")
def consolidate(
    store: str | None,
    apply: bool,
    yes: bool,
    plan_id: str | None,
    scan_limit: int | None,
    include_reflection: bool,
    agent: str,
) -> None:
    """Reconcile duplicate, superseded and contradictory facts.

    Shows a plan, and changes nothing without --apply. Absorbed facts move to superseded/, and it can be undone.
    With an engine set, it first shows the cost and asks. No answer is no, so automation needs --apply --yes.
    """
    client = connect()
    response = client.planned(plan_id) if plan_id else _plan(client, store, yes, scan_limit or 0, include_reflection)
    pending = [cluster for cluster in response.clusters if cluster.outcome == "planned"]
    changes = sum(cluster.verdict in ("merge", "supersede") for cluster in pending)
    if not wants_json() or (apply and not yes):
        _show_plan(response, err=wants_json())
    if apply and pending:
        if not (yes or agrees(f"Apply {output.count(changes, 'change')}, and settle the skips?")):
            _stop(response, "Nothing was applied. Automation needs --apply --yes.")
        with output.progress() as progress:
            response = client.apply(response.plan, agent=agent, progress=progress)
    if not printed_json(response):
        if apply and pending:
            _show_outcome(response)
        elif any(cluster.verdict != "contradict" for cluster in pending):
            output.say(f"Nothing has changed. To apply this plan: memfold consolidate --apply --plan {response.plan}")
        for warning in response.warnings:
            output.say(f"! {warning}", err=True)
    sys.exit(bool(response.failed))


def _plan(client: Client, store: str | None, yes: bool, scan_limit: int, reflection: bool) -> api.ConsolidateResponse:
    def plan(consent: bool) -> api.ConsolidateResponse:
        with output.progress() as progress:
            return client.plan(
                store, consent=consent, scan_limit=scan_limit, include_reflection=reflection, progress=progress
            )

    response = plan(consent=False)
    if not response.needs_consent:
        return response
    cost = response.cost
    output.say(
        f"{response.judge} would judge {output.count(cost.clusters, 'cluster')} in {output.count(cost.calls, 'call')}, "
        f"about {cost.tokens:,} tokens of prompt. Writing merged texts can take that to {cost.max_calls:,} calls "
        f"and {cost.max_tokens:,} tokens.",
        err=True,
    )
    if not (yes or agrees("Send these facts to the engine?")):
        _stop(response, "The engine was not called. Pass --yes to agree.")
    return plan(consent=True)


def _stop(response: api.ConsolidateResponse, message: str) -> None:
    printed_json(response)
    output.say(message, err=True)
    sys.exit(1)


def _show_plan(response: api.ConsolidateResponse, err: bool) -> None:
    for cluster in response.clusters:
        if cluster.verdict != "skip":
            _show_cluster(cluster, err)
    counts = Counter(c.verdict if not c.outcome.startswith("failed") else "failed" for c in response.clusters)
    verdicts = ": " + ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items()) if counts else ""
    output.say(
        f"{output.count(response.candidates, 'candidate')} among {output.count(response.scanned, 'fact')}{verdicts}.",
        err=err,
    )
    if response.truncated:
        output.say("Older facts were not read. See --scan-limit.", err=err)


def _show_cluster(cluster: api.Cluster, err: bool) -> None:
    said = cluster.outcome if cluster.outcome.startswith("failed") else f"{cluster.verdict}: {cluster.reason}"
    output.say(f"{cluster.number}. {said}", err=err, bold=True)
    lines = [line for line in cluster.diff.splitlines() if not line.startswith("@@")]
    for line in lines[:_MAX_DIFF_LINES]:
        heading = line.startswith(("--- knowledge/", "+++ knowledge/", "+++ superseded/"))
        output.say(f"   {line}", err=err, dim=heading, fg=None if heading else _COLOURS.get(line[:1]))
    if len(lines) > _MAX_DIFF_LINES:
        output.say(f"   … and {len(lines) - _MAX_DIFF_LINES:,} more lines; --json has them.", err=err)
    for fact in cluster.facts if not lines else ():
        output.say(f"   {fact.id}  {output.when(fact.updated_at)} on {fact.machine}  {fact.title}", err=err)
    if cluster.verdict == "contradict":
        first, *others = cluster.members
        output.say(f"   Pick a side: memfold settle --keep {first} --drop {' --drop '.join(others)}", err=err)
        output.say(f"   Keep both:   memfold settle --keep {' --keep '.join(cluster.members)}", err=err)
    for link in cluster.dangling_links:
        output.say(f"   ! {link}", err=err)
    output.say(err=err)


def _show_outcome(response: api.ConsolidateResponse) -> None:
    counts = Counter(cluster.outcome.partition(":")[0] for cluster in response.clusters)
    output.say(", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()).capitalize() + ".")
    for cluster in response.clusters:
        if cluster.outcome == "stale":
            output.say(f"! Cluster {cluster.number} was skipped: a fact in it changed since planning.", err=True)
        elif cluster.outcome.startswith("failed"):
            output.say(f"! Cluster {cluster.number} {cluster.outcome}", err=True)
        elif cluster.outcome == "applied" and 1 < counts["applied"] <= 20:
            output.say(f"Cluster {cluster.number} is change {cluster.change}.")
    if response.change:
        output.say(f"To undo the whole run: memfold undo {response.change}")


@commands.command()
@click.option("--keep", metavar="ID", multiple=True, required=True, help="A fact that holds. Repeat it to keep both.")
@click.option("--drop", metavar="ID", multiple=True, help="A fact that the first kept one supersedes.")
def settle(keep: tuple[str, ...], drop: tuple[str, ...]) -> None:
    """End a contradiction: pick a side, or keep both. It can be undone."""
    response = connect().settle_contradiction(keep, drop)
    if not printed_json(response):
        output.say(f"Settled. To undo: memfold undo {response.change}")


@commands.command()
@store_option
@click.option("--reset", is_flag=True, help="Have them all judged again, on every machine.")
def settled(store: str | None, reset: bool) -> None:
    """List the pairs of facts that were judged and left apart."""
    if reset:
        if not printed_json(connect().reset_settled(store)):
            output.say("Every pair will be judged again.")
        return
    response = connect().settled(store)
    if printed_json(response):
        return
    if response.settled:
        output.table(
            ["FACT", "FACT", "TIME", "JUDGE"], ((*s.members, output.when(s.time), s.judge) for s in response.settled)
        )
    else:
        output.say("Nothing is settled.")
