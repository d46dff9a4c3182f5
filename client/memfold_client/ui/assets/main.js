// Shows the view that the address names, and keeps the frame around it current.
// A view is a function that returns {element, title, refresh(), open?(item)}.

import { activityView } from "./activity.js";
import { consolidateView } from "./consolidate.js";
import { fill, focusOn, h } from "./dom.js";
import { duplicatesView } from "./duplicates.js";
import { live, onChange, watch } from "./live.js";
import { storeView } from "./store.js";
import { storesView } from "./stores.js";
import { count, number, refreshTimes } from "./words.js";

const VIEWS = new Map([
  ["stores", (name) => (name ? storeView(name) : storesView())],
  ["duplicates", duplicatesView],
  ["consolidate", consolidateView],
  ["activity", activityView],
]);

const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
let view = null;
let place = "";

function route() {
  if (!live.status) return;
  const [, named, store = "", item = ""] = location.hash.split("/");
  const section = VIEWS.has(named) ? named : "stores";
  if (place !== `${section}/${store}`) {
    const first = !view;
    place = `${section}/${store}`;
    view = VIEWS.get(section)(store);
    document.title = `${view.title} · memfold`;
    main.replaceChildren(view.element);
    for (const link of document.querySelectorAll("#top nav a")) {
      link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
    }
    view.refresh();
    scrollTo(0, 0);
    if (!first) focusOn(main, { preventScroll: true });
  }
  view.open?.(item);
}

function drawCount(id, value, noun) {
  Object.assign(byId(id), { textContent: number(value), hidden: !value, title: count(value, noun) });
}

function drawFrame() {
  const outage = live.outage && `${live.outage} What you see may be out of date; the page keeps trying.`;
  // An alert is read aloud each time that it is written.
  if (byId("outage").textContent !== outage) fill(byId("outage"), outage && h("p", outage));
  if (!live.status) return;
  const { machine, problems } = live.status;
  const conflicts = problems.filter((problem) => problem.kind === "conflict").length;
  byId("machine").textContent = machine;
  drawCount("conflict-count", conflicts, "edit conflict");
  drawCount("problem-count", problems.length - conflicts, "problem");
}

onChange((changed) => {
  drawFrame();
  if (!view) route();
  else if (changed) view.refresh();
});

addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input[type=search], select")) {
    event.preventDefault();
    search.focus();
  }
});
byId("skip").addEventListener("click", () => focusOn(main));
setInterval(refreshTimes, 30_000);
watch();
