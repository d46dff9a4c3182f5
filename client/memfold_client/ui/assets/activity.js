// The machines, what needs attention, which stores merged into which, and the log.

import { call } from "./api.js";
import { fill, h, newest } from "./dom.js";
import { mergesBySource, picture, sourceLabel } from "./lineage.js";
import { live } from "./live.js";
import { undoButton } from "./notices.js";
import { badge, empty, heading, Pages, showFailure, Slices } from "./parts.js";
import { capital, count, dotted, shortId, sortedStores, storeLink, when } from "./words.js";

const SYNC = {
  none: "This machine has no sync area, so it works alone.",
  available: "Changes from other machines show here as they arrive.",
  unavailable: "The sync area is unavailable. Work goes on locally.",
};
const DEEDS = {
  provision: "Created",
  remember: "Added a fact to",
  journal: "Wrote in the journal of",
  edit: "Edited",
  delete: "Deleted from",
  forget: "Forgot a fact in",
  import: "Imported into",
  label: "Labelled",
  remove: "Removed",
  consolidate: "Consolidated",
  settle: "Settled a contradiction in",
  reopen: "Reopened the settled facts of",
  merge: "Merged",
  adopt: "Adopted",
};

function machineCard(machine) {
  const heard = machine.last_heard ? ["Last heard from ", when(machine.last_heard)] : "No changes yet";
  return h(
    "li.card",
    h("div", h("strong", machine.name), " ", machine.is_this && badge("This machine", ".good")),
    h("div.small.quiet", dotted(heard, machine.waiting > 0 && `${count(machine.waiting, "change")} waiting`)),
  );
}

function describe(entry) {
  const link = (name) => storeLink(name, `${entry.change} ${name}`);
  const deed = DEEDS[entry.kind] ?? `${capital(entry.kind)} in`;
  // The summary of an undo is the kind and the id of what it took back.
  if (entry.kind === "undo")
    return ["Undid a change (", entry.summary.split(" ")[0], ")", link(entry.store) && [" in ", link(entry.store)]];
  if (entry.source && link(entry.target)) {
    const source = link(entry.source) ?? [h("bdi", sourceLabel(entry)), " ", h("span.id", shortId(entry.source))];
    return [deed, " ", source, " into ", link(entry.target), `, ${count(entry.files, "file")}`];
  }
  if (entry.source || !link(entry.store)) return [deed, " ", h("bdi", entry.summary)];
  return [deed, " ", link(entry.store), entry.files > 1 && `, ${count(entry.files, "file")}`];
}

function canUndo({ kind, state, summary, change }) {
  // A void merge can be withdrawn only while it is contested, and then a problem names it.
  if (state === "void") return live.status.problems.some((problem) => problem.message.includes(change));
  return (
    state === "applied" &&
    !["provision", "purge"].includes(kind) &&
    !(kind === "undo" && /^(merge|adopt) /.test(summary))
  );
}

function logRow(entry) {
  const id = `entry-${entry.change}`;
  return h(
    entry.state === "applied" ? "li" : "li.closed",
    h("div", h("div.deed", { id }, describe(entry)), h("div.small.quiet", dotted(entry.machine, when(entry.time)))),
    h(
      "div.actions",
      entry.state !== "applied" && badge(capital(entry.state)),
      canUndo(entry) && undoButton(entry.change, null, { "aria-describedby": id }),
    ),
  );
}

export function activityView() {
  const [lead, problems, machines, merges, log] = [
    h("span"),
    h("div.stack"),
    h("ul.machines"),
    h("div.stack"),
    h("div.stack"),
  ];
  const [problemSlices, mergeSlices, pages, next] = [new Slices(5), new Slices(6), new Pages(30), newest()];

  function drawProblems() {
    const found = live.status.problems.filter((problem) => problem.kind !== "conflict");
    const shown = problemSlices.of(found).map((problem) => h("p.callout.warning", problem.message));
    fill(problems, shown, problemSlices.pager(found, problems, drawProblems));
  }

  async function drawMerges() {
    const known = await mergesBySource();
    const latest = (store) =>
      store.merged_identities
        .map((name) => known.get(name)?.change ?? "")
        .sort()
        .at(-1);
    const survivors = sortedStores()
      .filter((store) => store.merged_identities.length)
      .sort((a, b) => latest(b).localeCompare(latest(a)));
    const none = h(
      "p.quiet",
      "No store has been merged yet. ",
      h("a", { href: "#/duplicates", "data-key": "find" }, "Look for duplicates"),
      ".",
    );
    fill(
      merges,
      survivors.length
        ? h(
            "div.card.lineages",
            mergeSlices.of(survivors).map((store) => picture(store, known)),
          )
        : none,
      mergeSlices.pager(survivors, merges, drawMerges),
    );
  }

  async function loadLog() {
    try {
      const page = await call("Log", pages.request, { signal: next() });
      const none = empty("No changes yet", "Whatever any machine changes is listed here, and can be undone.");
      fill(
        log,
        page.entries.length ? h("ol.card.log", page.entries.map(logRow)) : none,
        pages.pager(page, log, loadLog),
      );
    } catch (error) {
      showFailure(log, error);
    }
  }

  function refresh() {
    lead.textContent = SYNC[live.status.sync_state] ?? "";
    fill(machines, live.status.machines.map(machineCard));
    drawProblems();
    loadLog();
    drawMerges();
  }

  const section = (title, content) => h("section.stack.apart", { "aria-label": title }, h("h2", title), content);
  const element = h(
    "div.stack",
    heading("Activity", lead),
    problems,
    section("Machines", machines),
    section("Merges", merges),
    section("Log", log),
  );
  return { title: "Activity", element, refresh };
}
