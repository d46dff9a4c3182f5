"""A consolidation from end to end. No lock is held while a model works."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from memfold_daemon.consolidation import applying, asking, members, planning, references, reports
from memfold_daemon.consolidation.closed import Closed
from memfold_daemon.consolidation.members import Cluster, Member
from memfold_daemon.engine import Engine
from memfold_daemon.facts import MAX_FIELD
from memfold_daemon.judging import guards
from memfold_daemon.judging.embedded import EmbeddedJudge
from memfold_daemon.judging.links import Earlier, find_links
from memfold_daemon.search import Search
from memfold_proto import api_pb2 as api
from memfold_sync.batches import Progress
from memfold_sync.errors import InvalidInput, NotFound
from memfold_sync.log import new_id
from memfold_sync.replica import Replica

_MAX_PLANS = 4
_MAX_ANSWERS = 100_000


@dataclass
class Plan:
    # Everything but the clusters.
    summary: api.ConsolidateResponse
    clusters: list[Cluster] = field(default_factory=list)


class Runs:
    def __init__(
        self, replica: Replica, search: Search, judges: Callable[[], tuple[EmbeddedJudge, Engine | None]]
    ) -> None:
        self._replica, self._view, self._search, self._judges = replica, replica.view, search, judges
        self._lock, self._linking = threading.Lock(), threading.Lock()
        self._plans: dict[str, Plan] = {}
        # What the next run need not work out again.
        self._reader = members.Reader(replica)
        self._earlier = Earlier()
        self._closed: Closed | None = None
        self._answers: dict[int, bool] = {}
        replica.on_purge.append(self._forget_content)

    def _forget_content(self) -> None:
        self._reader.forget()
        with self._lock:
            self._plans, self._earlier, self._closed = {}, Earlier(), None

    def consolidate(self, store: str, request: api.ConsolidateRequest, progress: Progress) -> api.ConsolidateResponse:
        if request.scan_limit > members.MAX_SCAN_LIMIT:
            raise InvalidInput(f"The scan limit is at most {members.MAX_SCAN_LIMIT:,}.")
        if len(request.agent) > MAX_FIELD or not request.agent.isprintable():
            raise InvalidInput(f"The agent's name must be one line of at most {MAX_FIELD} characters.")
        plan = (
            self._plans.get(request.plan.upper()) if request.plan else self._kept(self._plan(store, request, progress))
        )
        if not plan:
            raise NotFound(f"The daemon has no plan {request.plan} any more. Run `memfold consolidate` again.")
        numbers = sorted(set(request.clusters)) or range(1, len(plan.clusters) + 1)
        if not all(1 <= number <= len(plan.clusters) for number in numbers):
            raise InvalidInput(f"The plan's clusters are numbered from 1 to {len(plan.clusters)}.")
        chosen = [plan.clusters[number - 1] for number in numbers]
        response = api.ConsolidateResponse()
        response.CopyFrom(plan.summary)
        if request.apply and chosen:
            self._apply(response, chosen, request.agent, progress)
        response.failed = sum(cluster.outcome.startswith(("failed", "stale")) for cluster in chosen)
        for number, cluster in zip(numbers, chosen, strict=True):
            response.clusters.append(reports.describe(self._view, response.store, number, cluster))
        return response

    def organize(self, store: str, arrived: Collection[str], progress: Progress) -> str:
        """Consolidates what spans a merge: pairs with one fact from the `arrived` identities. Returns its status."""

        def spans(a: Member, b: Member) -> bool:
            return len({part.home in arrived for member in (a, b) for part in member.file.parts}) == 2

        plan = self._plan(store, api.ConsolidateRequest(consent=True), progress, spans)
        self._apply(plan.summary, plan.clusters, "memfold merge", progress)
        if failed := [cluster.outcome for cluster in plan.clusters if cluster.outcome.startswith(("failed", "stale"))]:
            return f"error: {len(failed)} of {len(plan.clusters)} clusters, the first {failed[0]}"
        return "reorganized" if any(cluster.outcome == "applied" for cluster in plan.clusters) else "empty"

    def _apply(
        self, response: api.ConsolidateResponse, clusters: list[Cluster], agent: str, progress: Progress
    ) -> None:
        pending = [cluster for cluster in clusters if cluster.outcome != "applied"]
        response.change = applying.apply(self._replica, response.store, pending, progress)
        if warning := applying.note_in_journal(self._replica, response.store, pending, agent, response.change):
            response.warnings.append(warning)

    def _kept(self, plan: Plan) -> Plan:
        if not plan.summary.needs_consent:
            plan.summary.plan = new_id()
            with self._lock:
                self._plans = dict([*self._plans.items(), (plan.summary.plan, plan)][-_MAX_PLANS:])
        return plan

    def _plan(
        self,
        store: str,
        request: api.ConsolidateRequest,
        progress: Progress,
        wanted: Callable[[Member, Member], bool] = lambda a, b: True,
    ) -> Plan:
        view = self._view
        judge, engine = self._judges()
        judge.answers = self._answers = self._answers if len(self._answers) < _MAX_ANSWERS else {}
        summary = api.ConsolidateResponse(store=store, judge=engine.name if engine else judge.name, cost=api.Cost())
        if not store:
            return Plan(summary)
        summary.label = view.stores.label(store)
        progress("Reading facts", 0, 0)
        self._search.refresh()  # New facts are embedded while the directory is looked through.
        self._replica.reconcile_store(store)
        read, summary.truncated = self._reader.read(store, request.scan_limit or members.DEFAULT_SCAN_LIMIT)
        facts = [member for member in read if members.is_judged(member, request.include_reflection)]
        summary.scanned = len(facts)
        self._closed = closed = Closed(view, store, self._closed)

        def is_open(a: Member, b: Member, by: str) -> bool:
            return wanted(a, b) and (a, b, by) not in closed and guards.may_merge(a.statement, b.statement)

        same = [pair for pair in planning.copies(facts) if is_open(*pair[:2], judge.name)]
        clusters = [cluster for cluster in planning.judged(same, judge, progress) if cluster.absorbed]
        absorbed = {member for cluster in clusters for member in cluster.absorbed}
        for_judge: list[planning.Pair] = []
        for_engine: list[planning.Pair] = []
        for a, b, cosine in self._links(store, [fact for fact in facts if fact not in absorbed], summary, progress):
            asked = engine if engine and all(asking.size([m]) <= asking.MAX_FACT_BYTES for m in (a, b)) else None
            if is_open(a, b, (asked or judge).name):
                (for_engine if asked else for_judge).append((a, b, cosine))

        unjudged = planning.covering(for_engine, lambda group: asking.size(group) <= asking.MAX_PROMPT_BYTES)
        summary.cost.CopyFrom(asking.cost(unjudged))
        if unjudged and not request.consent:
            summary.needs_consent, summary.candidates = True, len(clusters) + len(unjudged)
            return Plan(summary)
        rest = planning.judged(for_judge, judge, progress)
        if engine:
            asking.ask(engine, unjudged, progress)
            rest = planning.without_overlaps([*rest, *unjudged])
        if judge.unavailable:
            summary.warnings.append(f"Only the rules judged, with no entailment model: {judge.unavailable}.")
            # What the model might have merged must not be settled in its name.
            rest = [cluster for cluster in rest if cluster.judge != judge.name]
        clusters += rest
        references.note_dangling(view, store, clusters)
        summary.candidates = len(clusters)
        return Plan(summary, clusters)

    def _links(
        self, store: str, facts: list[Member], summary: api.ConsolidateResponse, progress: Progress
    ) -> list[planning.Pair]:
        if len(facts) < 2:
            return []
        vectors = self._search.index().fact_vectors(store, [fact.file for fact in facts], progress)
        summary.warnings.extend(problem.message for problem in self._search.problems())
        with self._linking:
            links = find_links([fact.statement for fact in facts], vectors, progress, self._earlier)
        return [(facts[a], facts[b], cosine) for a, b, cosine in links]
