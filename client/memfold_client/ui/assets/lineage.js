// Which store went into which. A store lists its aliases, but only the log has their labels and their order.

import { call } from "./api.js";
import { h } from "./dom.js";
import { live } from "./live.js";
import { count, shortId, storeLink, when } from "./words.js";

// The log cannot be asked for merges alone. An alias older than this many pages is drawn straight to its survivor.
const MAX_PAGES = 10;

let known = { aliases: "", merges: null };

// A retired store's label is in no other message than the summary: "label (id) into label (id), 3 files".
export function sourceLabel(entry) {
  const end = entry.summary.indexOf(` (${shortId(entry.source)}) into `);
  return end > 0 ? entry.summary.slice(0, end) : undefined;
}

async function read(missing) {
  const merges = new Map();
  let token = "";
  for (let pages = 0; missing.size && pages < MAX_PAGES; pages++) {
    const page = await call("Log", { page_token: token, page_size: pages ? 0 : 100 });
    for (const entry of page.entries) {
      if (entry.state === "applied" && missing.delete(entry.source))
        merges.set(entry.source, { ...entry, label: sourceLabel(entry) });
    }
    token = page.next_page_token;
    if (!token) break;
  }
  return merges;
}

// The merge that retired each alias. The log is read again only when the aliases change.
export function mergesBySource() {
  const holders = [...live.stores.values()].filter((store) => store.merged_identities.length);
  const aliases = JSON.stringify(holders.map((store) => [store.name, store.merged_identities]));
  if (known.aliases !== aliases) {
    const merges = read(new Set(holders.flatMap((store) => store.merged_identities))).catch(() => {
      // The aliases still show, by id, and the next refresh tries again.
      known.aliases = "";
      return new Map();
    });
    known = { aliases, merges };
  }
  return known.merges;
}

// A tree that flows from left to right, into the survivor.
export function picture(store, merges) {
  const aliases = store.merged_identities;
  const parent = (name) => (aliases.includes(merges.get(name)?.target) ? merges.get(name).target : store.name);
  const feeders = (name) => {
    const sources = aliases.filter((alias) => parent(alias) === name);
    return sources.length > 0 && h("ul", { "aria-label": "Merged into it" }, sources.map(branch));
  };
  const branch = (name) => {
    const merge = merges.get(name);
    const node = h(
      "div.node",
      h("div", h("bdi", merge?.label), " ", h("span.id", shortId(name))),
      h("div.small.quiet", when(merge?.time)),
    );
    return h("li.branch", node, feeders(name));
  };
  const survivor = h("div.node.survivor", storeLink(store.name), h("div.small.quiet", count(store.live_count, "fact")));
  return h("div.lineage", h("div.branch", survivor, feeders(store.name)));
}
