// Shows how texts differ.

import { h } from "./dom.js";

// The table of common runs is quadratic. Past this, everything between the first and last difference is marked.
const MAX_CELLS = 1_000_000;
// Lines shown on each side of a difference.
const CONTEXT = 2;

const linesOf = (text) => text.trim().split(/\r?\n/);

// A line that both texts have counts as one word, which keeps long documents under the limit.
function words(text, other) {
  const whole = new Set(linesOf(other));
  const split = (line) => (whole.has(line) ? [line] : (line.match(/[\p{L}\p{N}_]+|\s+|[^]/gu) ?? []));
  return linesOf(text)
    .flatMap((line) => [...split(line), "\n"])
    .slice(0, -1);
}

// Folds the middle of a long run that did not change, so that the differences are in view.
function folded(text, first, last) {
  const lines = text.split("\n");
  const [head, tail] = [first ? 0 : CONTEXT + 1, last ? 0 : CONTEXT + 1];
  const hidden = lines.length - head - tail;
  if (hidden < 5) return text;
  return [
    lines.slice(0, head).join("\n"),
    h("span.folded", `${hidden} lines alike`),
    lines.slice(head + hidden).join("\n"),
  ];
}

// For each word of `a`, whether it is part of a longest sequence that `b` has too.
function shared(a, b) {
  const kept = a.map(() => false);
  let [start, endA, endB] = [0, a.length, b.length];
  while (start < endA && start < endB && a[start] === b[start]) kept[start++] = true;
  while (endA > start && endB > start && a[endA - 1] === b[endB - 1]) [kept[--endA], endB] = [true, endB - 1];
  const [rows, columns] = [endA - start, endB - start];
  if (rows * columns > MAX_CELLS) return kept;
  const longest = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
  const same = (i, j) => a[start + i] === b[start + j];
  for (let i = rows - 1; i >= 0; i--) {
    for (let j = columns - 1; j >= 0; j--) {
      longest[i][j] = same(i, j) ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < rows && j < columns;) {
    if (same(i, j)) [kept[start + i], i, j] = [true, i + 1, j + 1];
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return kept;
}

// `text`, with the words that `other` lacks marked.
export function marked(text, other) {
  const own = words(text, other);
  const kept = shared(own, words(other, text));
  const runs = [];
  own.forEach((word, index) => {
    // A space between two marked words joins them.
    const differs = !kept[index] || (word === " " && kept[index - 1] === false && kept[index + 1] === false);
    if (runs.at(-1)?.differs === differs) runs.at(-1).text += word;
    else runs.push({ differs, text: word });
  });
  const plain = (run, index) => (runs.length > 1 ? folded(run.text, index === 0, index === runs.length - 1) : run.text);
  return h(
    "div.text",
    { dir: "auto" },
    runs.map((run, index) => (run.differs ? h("mark", run.text) : plain(run, index))),
  );
}

export const diffRow = (kind, sign, ...content) =>
  h(`div.row.${kind}`, h("span.sign", { "aria-hidden": "true" }, sign), h("div", content));

export const comparison = (old, text) =>
  h(
    "div.diff",
    diffRow("removed", "−", h("span.unseen", "Before: "), marked(old, text)),
    diffRow("added", "+", h("span.unseen", "After: "), marked(text, old)),
  );

export function unifiedDiff(text) {
  const kind = (line) =>
    /^(--- |\+\+\+ |@@)/.test(line) ? ".quiet" : ({ "+": ".added", "-": ".removed" }[line[0]] ?? "");
  return h(
    "pre.diff.unified",
    text
      .trimEnd()
      .split("\n")
      .map((line) => h(`div${kind(line)}`, line || " ")),
  );
}
