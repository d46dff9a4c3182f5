// Runs the merge scan, and lists its proposals.

import { call } from "./api.js";
import { fill, focusOn, h, newest } from "./dom.js";
import { catchUp, live } from "./live.js";
import { button, notify, undoButton } from "./notices.js";
import { checkbox, disclosure, empty, heading, Slices, Work } from "./parts.js";
import { proposalCard } from "./proposal.js";
import { count, dotted, storeText, when } from "./words.js";

// Outside the view: a scan may have been paid for, so it lasts while other views are open.
const [work, slices, list, nextDraw] = [new Work(), new Slices(10), h("div.stack"), newest()];
const swapped = new Set();
let scan = null;
let organize = true;

const hasEngine = () => live.status.engine !== "no_model";
const storeNames = () => [...live.stores.keys()].join();

async function runScan() {
  const stores = storeNames();
  const found = await work.run("Scanning", (options) => call("MergeScan", {}, options));
  scan = { ...found, stores, time: new Date().toISOString() };
  await catchUp();
  refresh();
}

async function merge(source, target, progress) {
  const merged = await call(
    "Merge",
    { source: source.name, target: target.name, no_organize: !organize },
    { progress },
  );
  await catchUp();
  const { reorg_status: status } = merged;
  const more = status.startsWith("error")
    ? ` The merge stands, but its facts were not consolidated (${status}).`
    : status === "reorganized"
      ? " The facts that they shared were consolidated."
      : "";
  const undo = undoButton(merged.change);
  notify(`Merged ${count(merged.merged_files, "file")} from ${storeText(source)} into ${storeText(target)}.${more}`, {
    action: undo,
  });
  focusOn(undo);
}

const engineHint = () =>
  h(
    "div.callout",
    disclosure(
      "engine",
      "No chat model is set, so pairs are judged by remotes, history and shared facts alone. See how to set one.",
      h(
        "p",
        "To have a model judge the other pairs, add any OpenAI-compatible endpoint to ",
        h("code", live.status.config_file),
        " and scan again:",
      ),
      h("pre", '[engine]\nbase_url = "http://localhost:11434/v1"\nmodel = "qwen3"'),
    ),
  );

function introduction() {
  const sent = hasEngine()
    ? ` It asks ${live.status.engine} about up to 50 pairs, and sends it their labels, paths, remotes and a sample of titles.`
    : "";
  return empty(
    "One project, several stores?",
    `That happens when a folder moves, a remote is renamed, or work starts on a second machine. A scan finds such pairs and changes nothing.${sent}`,
  );
}

function draw() {
  if (!scan) return fill(list, introduction());
  const signal = nextDraw();
  const open = scan.proposals.filter(({ source, target }) => live.stores.has(source) && live.stores.has(target));
  const card = (proposal) => proposalCard(proposal, { swapped, merge, signal });
  const judged = scan.engine !== "no_model" && `${scan.engine} judged ${count(scan.judged, "pair")}`;
  fill(
    list,
    h(
      "div.tools",
      h(
        "p.quiet",
        { role: "status" },
        dotted(
          `${count(open.length, "proposal")} among ${count(scan.scanned, "project store")}`,
          judged,
          when(scan.time),
        ),
      ),
      open.length > 0 &&
        hasEngine() &&
        checkbox("After a merge, have the model consolidate shared facts", organize, (checked) => (organize = checked)),
    ),
    scan.stores !== storeNames() &&
      scan.engine !== "no_model" &&
      h(
        "p.callout",
        "The stores have changed since this scan. Pairs with a store that is gone are left out; scan again to ask the model about the rest.",
      ),
    scan.truncated && h("p.callout", "The model was asked about the most promising pairs only."),
    scan.skipped > 0 &&
      h(
        "p.callout.warning",
        `The model gave no verdict on ${count(scan.skipped, "pair")}: ${scan.skip_reasons.join("; ")}.`,
      ),
    open.length
      ? slices.of(open).map(card)
      : empty("No duplicates found", "Nothing suggests that two of these stores are one project."),
    slices.pager(open, list, draw),
    scan.engine === "no_model" && engineHint(),
  );
}

function refresh() {
  draw();
  // Without an engine a scan is free, so it follows merges and undos by itself. With one, the user decides.
  if (scan && scan.stores !== storeNames() && !hasEngine() && !work.running) {
    runScan().catch((error) => error.name === "AbortError" || notify(error.message, { failed: true }));
  }
}

export function duplicatesView() {
  const top = heading(
    "Duplicates",
    "Stores that look like one project. Every merge can be undone.",
    button("Find duplicates", runScan, { style: ".primary" }),
  );
  return { title: "Duplicates", element: h("div.stack", top, work.element, list), refresh };
}
