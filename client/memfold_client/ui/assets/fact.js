// One fact, rendered, with its history.

import { call, markdownTree } from "./api.js";
import { comparison } from "./diff.js";
import { fill, h } from "./dom.js";
import { badge, disclosure, showFailure } from "./parts.js";
import { capital, dotted, when } from "./words.js";

const VERSIONS = 30;

const build = (node) => (typeof node === "string" ? node : h(node[0], node[1], node.slice(2).map(build)));

function version(now, before, index) {
  const summary = dotted(
    capital(now.kind),
    now.state !== "live" && badge(capital(now.state)),
    now.machine,
    when(now.time),
  );
  const holder = h("div");
  const details = disclosure(`${now.change} ${index}`, summary, holder);
  // Only when asked for: a document can have many long versions.
  details.addEventListener("toggle", () => {
    const changed = before && before.text !== now.text;
    fill(holder, changed ? comparison(before.text, now.text) : h("div.text", { dir: "auto" }, now.text));
  });
  return h("li", details);
}

export async function showFact(parent, id, listHref, signal) {
  const close = h("a.close", { href: listHref, "data-key": "close" }, "Close");
  try {
    const [fact, history] = await Promise.all([
      // A removed fact still has a history.
      call("ShowFact", { id }, { signal }).catch((error) =>
        error.code === "NOT_FOUND" ? null : Promise.reject(error),
      ),
      call("History", { id, page_size: VERSIONS + 1 }, { signal }),
    ]);
    const nodes = fact ? await markdownTree(fact.text, signal) : [];
    const { versions } = history;
    // Most changes are to other facts, and redrawing would lose the reader's selection.
    const shown = JSON.stringify([id, fact?.path, versions[0]?.change, versions.length, fact?.text.length]);
    if (parent.firstChild?.dataset.shown === shown) return;
    fill(
      parent,
      h("header", { "data-shown": shown }, h("span.path", fact?.path ?? history.path), close),
      h(
        "p.small.quiet",
        fact
          ? dotted(
              !fact.live && badge("Invalidated"),
              fact.category,
              fact.key && `key ${fact.key}`,
              fact.machine,
              when(fact.updated_at),
            )
          : badge("Removed"),
      ),
      h("div.prose", { dir: "auto" }, nodes.map(build)),
      h("h2", "History"),
      h(
        "ol.history",
        versions.slice(0, VERSIONS).map((now, index) => version(now, versions[index + 1], index)),
      ),
      (versions.length > VERSIONS || history.next_page_token) &&
        h("p.small.quiet", "For older versions, run ", h("code", `memfold history ${id}`), "."),
    );
  } catch (error) {
    showFailure(parent, error);
    if (!signal.aborted) parent.append(close);
  }
}
