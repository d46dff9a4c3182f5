// The list of stores.

import { fill, h } from "./dom.js";
import { empty, heading, lines, searchBox, Slices } from "./parts.js";
import { count, distinct, number, sortedStores, storeLink } from "./words.js";

// Outside the view, so that the list is as it was left on the way back from a store.
const slices = new Slices(50);
let filter = "";

function matches(store) {
  const roots = store.roots.flatMap((root) => [root.remote, root.machine, root.path]);
  const text = [store.label, store.name, ...store.merged_identities, ...roots].join("\n").toLowerCase();
  return filter
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

function row(store) {
  const aliases = store.merged_identities.length;
  const remotes = distinct(store.roots.map((root) => root.remote));
  const none = h("span.quiet", store.name === "global" ? "Shared by every project" : "No remote");
  return h(
    "tr",
    h("th", { scope: "row" }, storeLink(store.name)),
    h("td.wide", remotes.length ? lines(remotes) : none),
    h("td.wide", distinct(store.roots.map((root) => root.machine)).join(", ")),
    h("td.figure", { "data-unit": "live" }, number(store.live_count)),
    h("td.figure.quiet", { "data-unit": "in all" }, number(store.total_count)),
    h("td.figure", { "data-unit": aliases === 1 ? "alias" : "aliases" }, aliases > 0 && number(aliases)),
  );
}

function table(stores) {
  const columns = (selector, ...names) => names.map((name) => h(selector, { scope: "col" }, name));
  const head = h(
    "tr",
    columns("th", "Store", "Remote", "Machines"),
    columns("th.figure", "Live facts", "Total", "Aliases"),
  );
  return h("div.card", h("table.stores", h("thead", head), h("tbody", stores.map(row))));
}

const welcome = () =>
  empty(
    "No project stores yet",
    "Run ",
    h("code", 'memfold remember "…"'),
    " in a checkout, or bring notes in with ",
    h("code", "memfold import PATH"),
    ". They show here as they arrive.",
  );

export function storesView() {
  const [lead, list] = [h("span"), h("div.stack")];
  const search = searchBox("Filter by name, remote or machine", filter, (text) => {
    filter = text;
    slices.start = 0;
    refresh();
  });

  function refresh() {
    const all = sortedStores();
    const found = all.filter(matches);
    const facts = all.reduce((sum, store) => sum + store.live_count, 0);
    lead.textContent = `${count(facts, "live fact")} in ${count(all.length, "store")}`;
    fill(
      list,
      found.length > 0 && table(slices.of(found)),
      slices.pager(found, list, refresh),
      filter &&
        !found.length &&
        empty("No store matches", "The filter looks at labels, ids, remotes, machines and paths."),
      !filter && all.every((store) => store.name === "global") && welcome(),
    );
  }

  return { title: "Stores", element: h("div.stack", heading("Stores", lead, search), list), refresh };
}
