// One store: where it comes from, and its facts to page through or search.

import { call } from "./api.js";
import { fill, focusOn, h, newest } from "./dom.js";
import { showFact } from "./fact.js";
import { mergesBySource } from "./lineage.js";
import { live } from "./live.js";
import { badge, checkbox, disclosure, empty, heading, lines, Pages, searchBox, showFailure } from "./parts.js";
import {
  clip,
  count,
  distinct,
  dotted,
  number,
  shortId,
  storeHref,
  storeLink,
  storeName,
  storeText,
  when,
} from "./words.js";

const TYPING_MS = 200;
const HITS = 50;

function about(store, merges) {
  const alias = (name) => `${merges.get(name)?.label ?? "Unnamed"} (${shortId(name)})`;
  const rows = {
    Checkouts: distinct(store.roots.map((root) => `${root.machine}: ${root.path}`)),
    Aliases: store.merged_identities.map(alias),
    Directory: [store.directory],
  };
  const filled = Object.entries(rows).filter(([, values]) => values.length);
  const summary = [
    "Details",
    store.merged_identities.length > 0 && count(store.merged_identities.length, "alias", "aliases"),
  ];
  return disclosure(
    "about",
    dotted(...summary),
    h(
      "dl.about",
      filled.map(([name, values]) => [h("dt", name), h("dd", lines(values))]),
    ),
  );
}

function gone(name) {
  const holder = [...live.stores.values()].find((store) => store.merged_identities.includes(name));
  return holder
    ? empty("This store was merged", "Its facts are now in ", storeLink(holder.name), ".")
    : empty(
        "There is no such store",
        "If it was removed, ",
        h("a", { href: "#/activity" }, "Activity"),
        " can undo that.",
      );
}

// A fact or a search hit.
function row(store, fact, index) {
  const text = clip(fact.text.trim(), 400).replace(/^#+ /gm, "");
  const title = fact.title || text.split("\n")[0];
  const rest = text.startsWith(title)
    ? text.slice(title.length).trim()
    : text.startsWith(title.slice(0, 60))
      ? ""
      : text;
  const link = {
    href: storeHref(store, fact.id),
    "data-key": `${fact.id} ${fact.score ? index : ""}`,
    "data-fact": fact.id,
  };
  return h(
    "li",
    h(
      "a",
      link,
      h("span.title", { dir: "auto" }, title || fact.path),
      rest && h("span.excerpt", { dir: "auto" }, rest),
      h(
        "span.small.quiet",
        dotted(!fact.live && badge("Invalidated"), fact.category, when(fact.updated_at) || fact.path),
      ),
    ),
  );
}

export function storeView(name) {
  const [top, list, reader] = [h("div"), h("div.stack"), h("section.card.reader", { "aria-label": "Fact" })];
  const [pages, nextList, nextFact] = [new Pages(50), newest(), newest()];
  let [query, invalidated, opened, typing] = ["", false, null, 0];

  const search = searchBox("Search this store", "", (text) => {
    query = text.trim();
    clearTimeout(typing);
    typing = setTimeout(loadList, TYPING_MS);
  });
  const toggle = checkbox("Show invalidated", false, (checked) => {
    invalidated = checked;
    pages.tokens = [];
    loadList();
  });
  const panes = h(
    "div.panes",
    h("section.stack", { "aria-label": "Facts" }, h("div.tools", search, toggle), list),
    reader,
  );

  async function loadList() {
    const signal = nextList();
    const scope = { store: { name }, include_invalidated: invalidated };
    try {
      const found = query
        ? await call("Recall", { ...scope, query, project_only: true, limit: HITS }, { signal })
        : await call("ListFacts", { ...scope, ...pages.request }, { signal });
      const facts = found.hits ?? found.facts;
      const none = query
        ? empty("Nothing found", "Try other words, or show invalidated facts too.")
        : empty(
            "No facts here",
            "Add one with ",
            h("code", "memfold remember"),
            ", or put a Markdown file into the store's knowledge folder.",
          );
      fill(
        list,
        query &&
          facts.length > 0 &&
          h("p.small.quiet", { role: "status" }, `${count(facts.length, "match", "matches")}, best first`),
        facts.length
          ? h(
              "ul.card.facts",
              facts.map((fact, index) => row(name, fact, index)),
            )
          : none,
        !query && pages.pager(found, list, loadList),
      );
      markOpened();
    } catch (error) {
      showFailure(list, error);
    }
  }

  function markOpened() {
    for (const link of list.querySelectorAll("[data-fact]"))
      link.ariaCurrent = link.dataset.fact === opened ? "true" : null;
  }

  async function loadFact() {
    const signal = nextFact();
    if (opened) await showFact(reader, opened, storeHref(name), signal);
    else fill(reader, h("p.quiet.unchosen", "Choose a fact to read it and see its history."));
  }

  async function open(id) {
    const closed = list.querySelector("[aria-current]");
    opened = id;
    panes.classList.toggle("reading", Boolean(id));
    markOpened();
    await loadFact();
    reader.scrollTop = 0;
    if (!id) return closed?.focus();
    focusOn(reader, { preventScroll: true });
    // On a narrow screen the fact has taken the list's place.
    if (!list.offsetParent) reader.scrollIntoView();
  }

  async function refresh() {
    const store = live.stores.get(name);
    panes.hidden = !store;
    if (!store) return fill(top, gone(name));
    const facts = `${count(store.live_count, "live fact")}, ${number(store.total_count)} in all`;
    const lead = dotted(facts, ...distinct(store.roots.map((root) => root.remote)));
    const draw = (merges) =>
      fill(
        top,
        heading(
          storeName(store),
          lead,
          h("a.button", { href: `#/consolidate/${name}`, "data-key": "consolidate" }, "Consolidate"),
        ),
        about(store, merges),
      );
    draw(new Map());
    loadList();
    if (opened) loadFact();
    if (store.merged_identities.length) draw(await mergesBySource());
  }

  reader.addEventListener("keydown", (event) => event.key === "Escape" && location.assign(storeHref(name)));
  const title = live.stores.has(name) ? storeText(live.stores.get(name)) : "Store";
  return {
    title,
    element: h("div.stack", h("a.back", { href: "#/stores" }, "← All stores"), top, panes),
    refresh,
    open,
  };
}
