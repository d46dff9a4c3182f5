// Files that two machines edited in the same lines, to settle by keeping one text or both.

import { call } from "./api.js";
import { fill, focusOn, h, newest } from "./dom.js";
import { catchUp } from "./live.js";
import { button, notify, undoButton } from "./notices.js";
import { badge, Pages, showFailure } from "./parts.js";
import { sides } from "./sides.js";
import { dotted, storeLink } from "./words.js";

function card({ first, other }) {
  const keep = (label, which) => {
    const settle = async () => {
      const { change } = await call("SettleConflict", { id: other.id, keep: which });
      await catchUp();
      const undo = undoButton(change);
      notify(`Kept ${which === "both" ? "both texts" : "one text"} of ${first.path}.`, { action: undo });
      focusOn(undo);
    };
    return button(label, settle, { key: `${other.id} ${which}` });
  };
  return h(
    "article.card.conflict",
    { "aria-label": `Conflict in ${first.path}` },
    h(
      "header",
      badge("Edit conflict", ".warning"),
      h("span.small", dotted(storeLink(first.store, other.id), h("span.path", first.path))),
    ),
    h(
      "div.body",
      sides([first, other], (fact) => keep("Keep this one", fact === first ? "first" : "other")),
    ),
    h(
      "footer",
      h("p.outcome.quiet", "Keeping both makes the second text a file of its own."),
      h("div.actions", keep("Keep both", "both")),
    ),
  );
}

export function conflictsSection() {
  const [list, pages, next] = [h("div.stack"), new Pages(10), newest()];

  async function refresh() {
    try {
      const page = await call("ListConflicts", pages.request, { signal: next() });
      if (!page.conflicts.length && pages.tokens.pop()) return await refresh();
      const none = h("p.quiet", "None. When two machines change the same lines of a file, both texts show here.");
      fill(list, page.conflicts.length ? page.conflicts.map(card) : none, pages.pager(page, list, refresh));
    } catch (error) {
      showFailure(list, error);
    }
  }

  return { element: h("section.stack.apart", h("h2", "Edit conflicts in all stores"), list), refresh };
}
