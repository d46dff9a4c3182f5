// Says what an action did or why it failed, and offers to undo it.

import { call } from "./api.js";
import { fill, focusOn, h } from "./dom.js";
import { catchUp } from "./live.js";
import { count } from "./words.js";

const area = document.getElementById("notices");

export const clearNotice = () => area.replaceChildren();

// A notice stays until it is dismissed or another follows: an offer to undo should not run out.
export function notify(text, { action, failed } = {}) {
  const dismiss = () => {
    clearNotice();
    focusOn(document.querySelector("main"), { preventScroll: true });
  };
  const close = h("button.plain", { onclick: dismiss, "aria-label": "Dismiss", "data-key": "dismiss" }, "×");
  fill(area, h(failed ? "div.notice.failed" : "div.notice", h("p", text), action, close));
}

// A button whose failure is reported, and that does nothing while its action runs. It is not `disabled` meanwhile,
// since that would drop the keyboard's focus.
export function button(label, action, { style = "", key = label, ...attributes } = {}) {
  const element = h(`button${style}`, { type: "button", "data-key": key, ...attributes }, label);
  element.addEventListener("click", async (event) => {
    // The second click of a double click would land on whatever has taken the button's place.
    if (element.ariaDisabled === "true" || (event.detail > 1 && !element.closest(".pager"))) return;
    element.ariaDisabled = "true";
    try {
      await action();
    } catch (error) {
      if (error.name !== "AbortError") notify(error.message, { failed: true });
    } finally {
      element.ariaDisabled = null;
    }
  });
  return element;
}

export function undoButton(change, afterwards, options) {
  const undo = async () => {
    const { undone, kept_files: kept } = await call("Undo", { change });
    await catchUp();
    const what = undone.source ? `merge of ${undone.summary}` : `change (${undone.kind})`;
    const left = kept ? ` Left ${count(kept, "file")} that changed since.` : "";
    notify(`Undid the ${what}.${left}`);
    afterwards?.();
  };
  return button("Undo", undo, { key: `undo ${change}`, ...options });
}
