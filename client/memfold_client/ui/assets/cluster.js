// One cluster of a plan, as a diff to accept or leave, or as a contradiction to settle.

import { call } from "./api.js";
import { diffRow, marked, unifiedDiff } from "./diff.js";
import { h } from "./dom.js";
import { catchUp } from "./live.js";
import { button, notify, undoButton } from "./notices.js";
import { badge, disclosure } from "./parts.js";
import { origin, sides } from "./sides.js";
import { capital, count, dotted } from "./words.js";

const VERDICTS = { merge: "Says the same", supersede: "Out of date", contradict: "Contradiction" };
// The daemon's outcomes, and the page's own: left, decided and undone.
const OUTCOMES = {
  applied: "Accepted.",
  decided: "Settled.",
  left: "Left as it is.",
  undone: "Undone. Preview again to decide anew.",
  stale: "Not applied: one of these facts changed since the preview. Preview again.",
};

export const isOpen = (cluster) => Boolean(cluster.verdict) && ["planned", "raised"].includes(cluster.outcome);

// A plan, with what the user has made of it so far.
export class Review {
  constructor(plan, draw) {
    Object.assign(this, { plan, draw });
  }

  mark(clusters, outcome, change = "") {
    for (const cluster of clusters) Object.assign(cluster, { outcome, change });
    this.draw();
  }

  async accept(clusters) {
    const request = {
      plan: this.plan.plan,
      apply: true,
      clusters: clusters.map((cluster) => cluster.number),
      agent: "review page",
    };
    const done = await call("Consolidate", request).catch((error) => {
      // The daemon's own advice is a command to run.
      throw error.code === "NOT_FOUND"
        ? new Error("The daemon no longer has this plan, so nothing was changed. Preview again.")
        : error;
    });
    const results = new Map(done.clusters.map((cluster) => [cluster.number, cluster]));
    for (const cluster of clusters) {
      const { outcome, change, dangling_links } = results.get(cluster.number) ?? cluster;
      Object.assign(cluster, { outcome, change, dangling_links });
    }
    this.plan.warnings = done.warnings;
    this.draw();
    if (clusters.length > 1) {
      const failed = done.failed ? ` ${count(done.failed, "other")} could not be applied.` : "";
      const undone = () =>
        this.mark(
          clusters.filter((cluster) => cluster.outcome === "applied"),
          "undone",
        );
      notify(`Accepted ${count(clusters.length - done.failed, "cluster")}.${failed}`, {
        action: done.change && undoButton(done.change, undone),
      });
    }
    await catchUp();
  }

  async settle(cluster, keep) {
    const drop = cluster.members.filter((id) => !keep.includes(id));
    const { change } = await call("SettleContradiction", { keep, drop });
    this.mark([cluster], "decided", change);
    await catchUp();
  }
}

function diff(cluster) {
  const survivor = cluster.facts.find((fact) => fact.id === cluster.survivor);
  const others = cluster.facts.filter((fact) => fact !== survivor);
  const result = cluster.merged_text || survivor.text;
  const before = (cluster.merged_text ? cluster.facts : others).map((fact) => fact.text).join("\n");
  const note = (what, fact) => h("div.small.quiet", dotted(what, fact && origin(fact)));
  return h(
    "div.diff",
    others.map((fact) => diffRow("removed", "−", marked(fact.text, result), note("Moves to superseded/", fact))),
    cluster.merged_text
      ? [
          diffRow("removed", "−", marked(survivor.text, result), note("Is rewritten", survivor)),
          diffRow("added", "+", marked(result, before), note("The new text")),
        ]
      : diffRow("kept", "=", marked(result, others[0]?.text ?? before), note("Stays", survivor)),
  );
}

export function clusterCard(cluster, review) {
  // One key for the button that decides and the one that takes it back, so that the focus passes between them.
  const key = `cluster ${cluster.number}`;
  const open = isOpen(cluster);
  const contradiction = cluster.verdict === "contradict";
  const keepOne = (fact) =>
    open && button("Keep this one", () => review.settle(cluster, [fact.id]), { key: `${key} ${fact.id}` });

  function actions() {
    if (cluster.outcome === "left")
      return button("Reconsider", () => review.mark([cluster], "planned"), { key: `${key} leave` });
    if (!open) return cluster.change && undoButton(cluster.change, () => review.mark([cluster], "undone"), { key });
    return [
      button("Leave", () => review.mark([cluster], "left"), { key: `${key} leave` }),
      contradiction
        ? button(cluster.members.length > 2 ? "Keep all" : "Keep both", () => review.settle(cluster, cluster.members), {
            key,
          })
        : button("Accept", () => review.accept([cluster]), { style: ".primary", key }),
    ];
  }

  return h(
    open ? "article.card.cluster" : "article.card.cluster.closed",
    { "aria-label": `Cluster ${cluster.number}`, "data-key": `${key} card` },
    h(
      "header",
      badge(VERDICTS[cluster.verdict] ?? "No verdict", contradiction ? ".warning" : cluster.verdict && ".good"),
      h("span.small.quiet", count(cluster.members.length, "fact")),
      cluster.reason && h("p.reason", { dir: "auto" }, capital(cluster.reason)),
    ),
    h(
      "div.body",
      cluster.diff ? diff(cluster) : sides(cluster.facts, keepOne),
      cluster.dangling_links.map((text) => h("p.callout.warning", text)),
      cluster.diff && disclosure(`${key} diff`, "The change to the files", unifiedDiff(cluster.diff)),
    ),
    h(
      "footer",
      h("p.outcome", { role: "status" }, !open && (OUTCOMES[cluster.outcome] ?? capital(cluster.outcome))),
      h("div.actions", actions()),
    ),
  );
}
