// One proposed pair: why, the evidence side by side, and what merging it would do.

import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { live } from "./live.js";
import { button } from "./notices.js";
import { badge, disclosure, showFailure } from "./parts.js";
import { capital, count, distinct, number, storeLink, storeText } from "./words.js";

const JUDGES = {
  remote: "Judged by their remote",
  contested: "Judged by a contested merge",
  checkout: "Judged by a shared checkout",
  history: "Judged by their git history",
  content: "Judged by their facts",
  engine: "Judged by the chat model",
};
const TONES = { certain: ".good", high: ".good", medium: ".warning" };
const SAMPLE = 4;

const ROWS = {
  Facts: (side) => [number(live.stores.get(side.name)?.live_count ?? side.fact_count)],
  Remote: (side) => distinct([side.remote, ...side.roots.map((root) => root.remote)]),
  Checkouts: (side) => distinct(side.roots.map((root) => `${root.machine}: ${root.path}`)),
  "First commit": (side) => distinct([side.root_commit.slice(0, 10)]),
  Titles: (side) => side.titles,
  Topics: (side) => side.topics,
};

function cell(values, others, key) {
  const common = (value) => others.includes(value);
  const line = (value) =>
    h("div", { dir: "auto" }, common(value) ? h("mark.same", { title: "Both have this" }, value) : value);
  const sorted = values.toSorted((a, b) => common(b) - common(a));
  const rest = sorted.slice(SAMPLE);
  return h(
    "td",
    values.length ? sorted.slice(0, SAMPLE).map(line) : h("span.quiet", "None"),
    rest.length > 0 && disclosure(key, `${rest.length} more`, rest.map(line)),
  );
}

function evidence(source, target, key) {
  const side = (role, store) =>
    h("th", { scope: "col" }, h("span.role", role), storeLink(store.name, `${key} ${store.name}`));
  const rows = Object.entries(ROWS).map(([name, read]) => {
    const [left, right] = [read(source), read(target)];
    // Equal counts are chance, not evidence.
    const [toLeft, toRight] = name === "Facts" ? [[], []] : [right, left];
    return (
      left.length + right.length > 0 &&
      h(
        "tr",
        h("th", { scope: "row" }, name),
        cell(left, toLeft, `${key} ${name} left`),
        cell(right, toRight, `${key} ${name} right`),
      )
    );
  });
  return h(
    "table.evidence",
    h("thead", h("tr", h("td"), side("Merge this", source), side("Into this, which stays", target))),
    h("tbody", rows),
  );
}

function effects(preview, target, key) {
  const renamed = preview.renamed_files;
  const sentences = [
    `Brings ${count(preview.merged_files, "file")} into ${storeText(target)}.`,
    preview.identical_files > 0 && `${count(preview.identical_files, "is", "are")} there already.`,
    preview.joined_files > 0 && `${count(preview.joined_files, "joins a file", "join files")} of the same name.`,
    preview.label_moved && `It takes the label “${preview.label}”.`,
    preview.root_moved && "It takes over the checkouts.",
  ];
  return [
    h("p", distinct(sentences).join(" ")),
    renamed.length > 0 &&
      disclosure(
        `${key} renamed`,
        `${count(renamed.length, "file is", "files are")} kept under a new name`,
        renamed.map((path) => h("div.path", path)),
      ),
  ];
}

// Kept across redraws, so that a card neither flickers nor offers Merge again while its merge runs.
const previews = new Map();
const merging = new Map();

// `swapped` holds the keys of the pairs that the user has turned round.
export function proposalCard(proposal, { swapped, merge, signal }) {
  const key = `${proposal.source} ${proposal.target}`;
  const card = h("article.card.proposal", {
    "aria-label": `${storeText(proposal.source_evidence)} and ${storeText(proposal.target_evidence)}`,
  });

  function draw() {
    const sides = [proposal.source_evidence, proposal.target_evidence];
    const [source, target] = swapped.has(key) ? sides.reverse() : sides;
    const direction = `${source.name} ${target.name}`;
    const known = previews.get(direction);
    const outcome = h(
      "div.outcome",
      known ? effects(known.preview, target, key) : h("p.quiet", "Working out what the merge would do…"),
    );
    const swap = () => {
      if (!swapped.delete(key)) swapped.add(key);
      draw();
    };
    const run = async () => {
      const state = h("span.quiet", { role: "status" }, "Merging…");
      merging.set(key, state);
      draw();
      try {
        await merge(source, target, ({ stage }) => (state.textContent = `${stage}…`));
      } finally {
        merging.delete(key);
        state.replaceWith(...actions());
      }
    };
    const actions = () => [
      button("Swap direction", swap, { key: `${key} swap` }),
      button("Merge", run, { style: ".primary", key: `${key} merge` }),
    ];
    fill(
      card,
      h(
        "header",
        badge(
          proposal.confidence === "certain" ? "Certain" : `${capital(proposal.confidence)} confidence`,
          TONES[proposal.confidence],
        ),
        h("span.small.quiet", JUDGES[proposal.judged_by] ?? `Judged by ${proposal.judged_by}`),
        h("p.reason", { dir: "auto" }, capital(proposal.reason)),
      ),
      evidence(source, target, key),
      h("footer", outcome, h("div.actions", merging.get(key) ?? actions())),
    );
    // Every change redraws the card, and few of them are to these two stores.
    const stores = JSON.stringify([live.stores.get(source.name), live.stores.get(target.name)]);
    if (merging.has(key) || (known?.proposal === proposal && known.stores === stores)) return;
    call("Merge", { source: source.name, target: target.name, dry_run: true }, { signal }).then(
      (preview) => {
        previews.set(direction, { preview, proposal, stores });
        fill(outcome, effects(preview, target, key));
      },
      (error) => showFailure(outcome, error),
    );
  }

  draw();
  return card;
}
