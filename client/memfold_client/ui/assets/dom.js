// Builds and replaces elements. Strings always become text nodes, so nothing that a store holds can be markup.

const present = (children) => children.flat(Infinity).filter((child) => child);

// h("a.quiet", {href}, "text"). The attributes may be left out, and so may any child that is false or empty.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of present(children)) element.append(child);
  return element;
}

// Replaces an element's content. A live update must not cost the user their place, so the focus and the open
// <details> pass to the new elements with the same `data-key`.
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  const twin = (old) => old.dataset.key && parent.querySelector(`[data-key="${CSS.escape(old.dataset.key)}"]`);
  const opened = [...parent.querySelectorAll("details[open] > summary")];
  parent.replaceChildren(...present(children));
  for (const summary of opened.map(twin)) if (summary) summary.parentElement.open = true;
  if (focused) focusOn(focused.isConnected ? focused : twin(focused) || parent, { preventScroll: true });
}

export function focusOn(element, options) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus(options);
}

// For loads that may overtake each other: each call aborts the signal that the one before it got.
export function newest() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}
