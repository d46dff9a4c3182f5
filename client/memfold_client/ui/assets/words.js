// How stores, counts and times are put into words.

import { h } from "./dom.js";
import { live } from "./live.js";

export const number = (value) => value.toLocaleString("en");
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const distinct = (values) => [...new Set(values)].filter((value) => value);
export const clip = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);

export const shortId = (name) => name.replace("project-", "").slice(0, 8).toLowerCase();
export const storeHref = (name, fact) => `#/stores/${name}${fact ? `/${fact}` : ""}`;

// Duplicates tend to share a label, so a little of the id is added wherever the label alone names no one store.
const needsId = (store) => store.label && store.handle !== store.label && store.name !== "global";
const labelOf = (store) => store.label || shortId(store.name);

export const storeText = (store) => labelOf(store) + (needsId(store) ? ` (${shortId(store.name)})` : "");
export const storeName = (store) => [
  h("bdi", labelOf(store)),
  needsId(store) && [" ", h("span.id", shortId(store.name))],
];

export function storeLink(name, key = name) {
  const store = live.stores.get(name);
  return store && h("a", { href: storeHref(name), "data-key": key }, storeName(store));
}

export const sortedStores = () =>
  [...live.stores.values()].sort(
    (a, b) => (b.name === "global") - (a.name === "global") || COLLATOR.compare(labelOf(a), labelOf(b)),
  );

const COLLATOR = new Intl.Collator(undefined, { numeric: true });
const RELATIVE = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const EXACT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const UNITS = { year: 365 * 86400, month: 30 * 86400, day: 86400, hour: 3600, minute: 60 };

function ago(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const unit = Object.keys(UNITS).find((name) => Math.abs(seconds) >= UNITS[name]);
  return unit ? RELATIVE.format(Math.trunc(seconds / UNITS[unit]), unit) : "just now";
}

export const when = (time) => time && h("time", { datetime: time, title: EXACT.format(new Date(time)) }, ago(time));

export function refreshTimes() {
  for (const element of document.querySelectorAll("time")) element.textContent = ago(element.dateTime);
}

// Pieces of a line, with dots between them.
export const dotted = (...pieces) => pieces.filter((piece) => piece).map((piece, index) => [index > 0 && " · ", piece]);
