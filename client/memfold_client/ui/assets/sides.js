// Facts that disagree, next to each other, with what sets each apart marked.

import { marked } from "./diff.js";
import { h } from "./dom.js";
import { dotted, storeHref, when } from "./words.js";

export const origin = (fact) =>
  dotted(
    fact.machine,
    when(fact.updated_at),
    h("a", { href: storeHref(fact.store, fact.id), title: fact.path }, "Open"),
  );

export const sides = (facts, action) =>
  h(
    "div.sides",
    facts.map((fact, index) =>
      h(
        "div.side",
        marked(fact.text, facts[index ? 0 : 1]?.text ?? fact.text),
        h("div.tools", h("span.small.quiet", origin(fact)), action(fact)),
      ),
    ),
  );
