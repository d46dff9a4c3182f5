// Pieces that several views are made of.

import { fill, focusOn, h } from "./dom.js";
import { button } from "./notices.js";
import { number } from "./words.js";

export const heading = (title, lead, ...actions) =>
  h("div.heading", h("div", h("h1", title), lead && h("p.quiet", lead)), h("div.actions", actions));

export const empty = (title, ...text) => h("div.empty", h("strong", title), h("p", text));
export const badge = (text, tone = "") => h(`span.badge${tone}`, text);
export const lines = (texts) => texts.map((text) => h("div", { dir: "auto" }, text));

export function checkbox(label, checked, changed) {
  const onchange = (event) => changed(event.target.checked);
  return h("label.check", h("input", { type: "checkbox", checked, onchange, "data-key": label }), label);
}

export const searchBox = (label, value, changed) =>
  h("input", {
    type: "search",
    value,
    placeholder: label,
    "aria-label": label,
    oninput: (e) => changed(e.target.value),
  });

export const disclosure = (key, summary, ...content) =>
  h("details", h("summary", { "data-key": key }, summary), content);

// Shows why a load failed in place of its content, unless a newer load took over.
export function showFailure(parent, error) {
  if (error.name !== "AbortError") fill(parent, h("p.callout.failed", { role: "alert" }, error.message));
}

// Turning a page leads to the top of the list, for the eye and for the keyboard.
function pager(list, text, previous, next) {
  const step = (label, go) => {
    const turn = async () => {
      await go();
      focusOn(list, { preventScroll: true });
      list.scrollIntoView({ block: "start" });
    };
    return button(label, turn, { disabled: !go });
  };
  return (previous || next) && h("div.pager", step("Previous", previous), h("span.quiet", text), step("Next", next));
}

// Pages through items that are all at hand.
export class Slices {
  start = 0;

  constructor(size) {
    this.size = size;
  }

  of(items) {
    while (this.start && this.start >= items.length) this.start -= this.size;
    return items.slice(this.start, this.start + this.size);
  }

  pager(items, list, draw) {
    const end = Math.min(this.start + this.size, items.length);
    const move = (by) => () => {
      this.start += by;
      return draw();
    };
    const text = `${number(this.start + 1)}–${number(end)} of ${number(items.length)}`;
    return pager(list, text, this.start > 0 && move(-this.size), end < items.length && move(this.size));
  }
}

// Pages through a list of the daemon's, whose tokens lead forwards only.
export class Pages {
  tokens = [];

  constructor(size) {
    this.size = size;
  }

  get request() {
    return { page_size: this.size, page_token: this.tokens.at(-1) ?? "" };
  }

  pager({ next_page_token: next }, list, load) {
    const go = (tokens) => () => {
      this.tokens = tokens;
      return load();
    };
    const previous = this.tokens.length > 0 && go(this.tokens.slice(0, -1));
    return pager(list, `Page ${this.tokens.length + 1}`, previous, next && go([...this.tokens, next]));
  }
}

// Long work, one piece at a time, with a progress bar and Cancel. It goes on while another view is open.
export class Work {
  element = h("div");
  #controller = null;

  get running() {
    return this.#controller !== null;
  }

  async run(stage, work) {
    this.#controller?.abort();
    const controller = (this.#controller = new AbortController());
    const [text, bar] = [h("span", { role: "status" }, `${stage}…`), h("progress", { "aria-label": stage })];
    const progress = ({ stage: now, done, total }) => {
      text.textContent = total ? `${now}: ${number(done)} of ${number(total)}` : `${now}…`;
      if (total) bar.value = done / total;
      else bar.removeAttribute("value");
    };
    const cancel = button("Cancel", () => controller.abort());
    fill(this.element, h("div.card.working", text, bar, cancel));
    try {
      return await work({ signal: controller.signal, progress });
    } finally {
      if (this.#controller === controller) {
        this.#controller = null;
        fill(this.element);
      }
    }
  }
}
