// Plans a store's consolidation, asks before any model is paid for, and lists the clusters to decide on.

import { call } from "./api.js";
import { clusterCard, isOpen, Review } from "./cluster.js";
import { conflictsSection } from "./conflicts.js";
import { fill, h } from "./dom.js";
import { live } from "./live.js";
import { button } from "./notices.js";
import { empty, heading, Slices, Work } from "./parts.js";
import { count, dotted, number, sortedStores, storeText } from "./words.js";

// Outside the view: a plan may have been paid for, so each store's last one is kept while other views are open.
const [work, slices, list] = [new Work(), new Slices(10), h("div.stack")];
const reviews = new Map();
let chosen = "";

async function makePlan(consent) {
  const name = chosen;
  const plan = await work.run("Reading facts", (options) => call("Consolidate", { store: { name }, consent }, options));
  reviews.set(name, new Review(plan, draw));
  slices.start = 0;
  draw();
}

function costCard({ cost, judge, scanned }) {
  const range = (least, most) => (most > least ? `${number(least)}–${number(most)}` : number(least));
  const figure = (name, value) => h("div", h("dt", name), h("dd", value));
  return h(
    "section.card.cost",
    { "aria-label": "Cost" },
    h(
      "header",
      h("h2", "This needs the chat model"),
      h(
        "p.reason.quiet",
        "Going on sends the facts of these clusters to ",
        h("bdi", judge),
        ". No fact changes until you accept a cluster.",
      ),
    ),
    h(
      "dl.figures",
      figure("Facts read", number(scanned)),
      figure("Clusters", number(cost.clusters)),
      figure("Model calls", range(cost.calls, cost.max_calls)),
      figure("Tokens, estimated", range(cost.tokens, cost.max_tokens)),
    ),
    h(
      "footer",
      h("div.outcome"),
      h(
        "div.actions",
        button("Ask the model", () => makePlan(true), { style: ".primary" }),
      ),
    ),
  );
}

function draw() {
  const review = reviews.get(chosen);
  if (!review) {
    return fill(
      list,
      empty(
        "Tidy up a store",
        "A preview finds facts that repeat, replace or contradict each other. It changes nothing, and shows the cost before any chat model is called.",
      ),
    );
  }
  const { plan } = review;
  const warnings = [
    ...plan.warnings,
    plan.truncated && "The store is larger than one run reads. Only its newest facts were looked at.",
  ];
  const notes = warnings.map((text) => text && h("p.callout.warning", text));
  if (plan.needs_consent) return fill(list, notes, costCard(plan));
  const clusters = plan.clusters.filter((cluster) => cluster.verdict !== "skip");
  const apart = plan.clusters.filter((cluster) => cluster.verdict === "skip");
  const acceptable = clusters.filter((cluster) => isOpen(cluster) && cluster.verdict !== "contradict");
  const summary = dotted(
    `${count(plan.scanned, "fact")} read`,
    `${count(clusters.filter(isOpen).length, "cluster")} to decide`,
    apart.length > 0 && `${number(apart.length)} found to be distinct`,
    plan.judge && `judged by ${plan.judge}`,
  );
  const [openApart, all] = [apart.filter(isOpen), `Accept all ${number(acceptable.length)}`];
  fill(
    list,
    h(
      "div.tools",
      h("p.quiet", { role: "status" }, summary),
      h(
        "div.actions",
        openApart.length > 0 &&
          button("Remember the distinct ones", () => review.accept(openApart), {
            title: "They are not judged again until one of them changes.",
          }),
        acceptable.length > 1 && button(all, () => review.accept(acceptable), { key: "all" }),
      ),
    ),
    notes,
    clusters.length
      ? slices.of(clusters).map((cluster) => clusterCard(cluster, review))
      : empty("Nothing to consolidate", "No facts were found to repeat, replace or contradict each other."),
    slices.pager(clusters, list, draw),
  );
}

export function consolidateView(name) {
  chosen = name || chosen;
  const onchange = (event) => {
    chosen = event.target.value;
    slices.start = 0;
    draw();
  };
  const select = h("select", { "aria-label": "Store", onchange });
  const conflicts = conflictsSection();

  function refresh() {
    const stores = sortedStores();
    if (!live.stores.has(chosen)) chosen = stores.toSorted((a, b) => b.live_count - a.live_count)[0]?.name ?? "global";
    const option = (store) =>
      h("option", { value: store.name }, `${storeText(store)} · ${count(store.live_count, "fact")}`);
    // Replacing the options would close the menu under the user's hand.
    if (document.activeElement !== select) fill(select, stores.map(option));
    select.value = chosen;
    conflicts.refresh();
    draw();
  }

  const top = heading(
    "Consolidate",
    "Facts that say the same thing, or cannot both be true.",
    select,
    button("Preview", () => makePlan(false), { style: ".primary" }),
  );
  return { title: "Consolidate", element: h("div.stack", top, work.element, list, conflicts.element), refresh };
}
