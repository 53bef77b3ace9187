// An item of a slate, with its reasons.

import { el, empty, link, rate, state } from "./page.js";
import { site } from "./site.js";

export const titleOf = (id, titles) => (Object.hasOwn(titles, id) ? titles[id] : id);
export const itemLink = (id, titles) => link("item", { item: id }, titleOf(id, titles));
export const listed = (nodes) => nodes.flatMap((node, at) => (at ? [", ", node] : [node]));

// In quotes, and with its spaces kept, since "ann" and "ann " are two users.
export const quoted = (id) => el("q", {}, el("bdi", {}, id));
export const userLink = (id) => el("q", {}, link("user", { user: id }, id));
export const stranger = (id) => [
  "Nothing is known of the user ",
  quoted(id),
  id === id.trim() ? ". Check the id." : ". The id begins or ends with a space, which counts as part of it.",
];

export function cloud(tags) {
  if (!tags.length) return empty("No tags are known for this item yet.");
  const given = tags.filter((each) => !each.suggested);
  const heaviest = Math.max(...given.map(({ weight }) => weight));
  const drawn = el("p", { className: "cloud" });
  // They come heaviest first. Adding them to either end in turn leaves the heavy ones in the middle.
  given.forEach(({ tag, weight }, place) => {
    const word = el("bdi", { title: `weight ${rate(weight)}` }, tag);
    word.style.setProperty("--weight", Math.max(0, weight / heaviest) || 0);
    drawn[place % 2 ? "append" : "prepend"](word);
  });
  const guesses = tags.filter((each) => each.suggested).map(({ tag }) => el("bdi", { className: "guess" }, tag));
  if (guesses.length) drawn.append(el("span", { className: "guesses", title: "Nobody has given this item these tags" }, "Guesses:", ...guesses));
  return drawn;
}

export function because({ because = [], parts }, titles) {
  const items = listed(because.map((id) => itemLink(id, titles)));
  const isIgnored = (parts?.history ?? parts?.prior) === 0;
  const words = isIgnored ? ["Retrieved because of ", ...items, ", which adds nothing to its score"] : ["Because of ", ...items];
  return items.length ? el("p", { className: "because" }, ...words) : "";
}

export const outcome = (item, isClosed) =>
  item.clicked ? state(item.reward < 0 ? "bad" : "good", `reward ${rate(item.reward)}`) : state("idle", isClosed ? "no click" : "no click yet");

function score({ score, parts }) {
  if (score == null) return "";
  const largest = Math.max(...Object.values(parts ?? {}).map(Math.abs));
  // All to the same decimal place, so that they can be seen to add up.
  const decimals = Math.min(Math.max(2 - Math.floor(Math.log10(Math.max(largest, Math.abs(score)) || 1)), 0), 9);
  const row = ([name, part]) => {
    const bar = el("i", { className: part < 0 ? "bad" : "good" });
    bar.style.setProperty("--part", part / largest);
    return el("div", {}, el("dt", {}, site.parts[name] ?? name), el("dd", {}, el("span", {}, bar), `${part < 0 ? "" : "+"}${part.toFixed(decimals)}`));
  };
  const counting = Object.entries(parts ?? {}).filter(([, part]) => Number(part.toFixed(decimals)));
  return el("dl", { className: "parts" }, ...counting.map(row), el("div", {}, el("dt", {}, "Score"), el("dd", {}, score.toFixed(decimals))));
}

function card(item, titles, isClosed) {
  const came = "reward" in item ? outcome(item, isClosed) : "";
  const facts = [
    item.source ? `Source: ${site.sources[item.source] ?? item.source}. ` : "",
    item.explored ? "Explored: drawn at random, not for its score. " : "",
    item.probability == null ? "" : `Probability of standing at this position: ${rate(item.probability)}.`,
  ];
  return el(
    "li",
    { className: "card" },
    el("h3", {}, el("small", {}, item.position), itemLink(item.item_id, titles), came),
    because(item, titles),
    item.tags ? cloud(item.tags) : "",
    score(item),
    el("small", {}, ...facts),
  );
}

export const slate = ({ items, window_closed }, titles) =>
  el("ol", { id: "slate", className: "slate" }, ...items.map((item) => card(item, titles, window_closed)));

// Names and values. A list is shown as its members.
export function facts(pairs) {
  const row = ([name, value]) => el("div", {}, el("dt", {}, el("bdi", {}, name)), el("dd", {}, el("bdi", {}, [value].flat().join(", "))));
  return el("dl", { className: "facts" }, ...pairs.filter(([, value]) => value != null && value.length !== 0).map(row));
}

export const section = (heading, covers, ...body) =>
  el("section", { className: "card" }, el("h3", {}, heading, el("small", {}, covers)), ...body);
