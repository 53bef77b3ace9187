// Building blocks. Every string becomes a text node, so that users' text is never read as markup.

export const byId = (id) => document.getElementById(id);

export function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const empty = (words) => el("p", { className: "empty" }, words);
export const state = (level, words) => el("span", { className: `state ${level}` }, words);

// A column is [heading, cell of a row, class].
export function table(columns, rows, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  const line = (tag, content) =>
    el("tr", {}, ...columns.map((column) => el(tag, { className: column[2] ?? "" }, content(column))));
  return el("table", {}, line("th", ([heading]) => heading), ...rows.map((row) => line("td", ([, cell]) => cell(row))));
}

// Leaves an unchanged part alone, so that text in it stays selected.
export function fill(parent, ...children) {
  const old = parent.childNodes;
  if (old.length !== children.length || children.some((child, at) => !child.isEqualNode(old[at]))) {
    parent.replaceChildren(...children);
  }
}

export async function getJson(path, query) {
  // A page that was opened with the token in its address may not fetch an address that has it.
  const url = new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(15000) });
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
  return response.json();
}

const orDash = (format) => (value) => (value == null ? "–" : format(value));
const numbers = (options) => orDash(new Intl.NumberFormat("en", options).format);

export const whole = numbers({ maximumFractionDigits: 0 });
export const short = numbers({ notation: "compact", maximumSignificantDigits: 3 });
export const rate = numbers({ maximumSignificantDigits: 3 });
export const percent = numbers({ style: "percent", maximumFractionDigits: 1 });
export const change = numbers({ style: "percent", maximumFractionDigits: 1, signDisplay: "always" });
const twoDigits = numbers({ maximumSignificantDigits: 2 });

export const duration = orDash((seconds) => {
  for (const [unit, length] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * length) return `${rate(Math.round((seconds / length) * 10) / 10)} ${unit}`;
  }
  if (seconds && seconds < 0.995) return `${twoDigits(seconds * 1000)} ms`;
  return `${seconds < 10 ? twoDigits(seconds) : whole(seconds)} s`;
});

export const moment = (time) =>
  new Date(time).toLocaleString("en-GB", { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" });
