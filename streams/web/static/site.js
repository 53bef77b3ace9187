// What all pages share: the header, the status line, and a form that keeps its question in the address.

import { byId, duration, el, fill, getJson, prose } from "./page.js";

const PAGES = { "": "Overview", slate: "Slate", user: "User", decision: "Decision", item: "Item", try: "Try it" };
const here = location.pathname.split("/").at(-1);
const links = Object.entries(PAGES).map(([path, name]) =>
  el("a", { href: path || "./", hidden: path === "try", ariaCurrent: path === here ? "page" : null }, name),
);
const name = el("span", { id: "name", className: "quiet" });
const logo = el("img", { src: "static/icon.svg", alt: "" });
document.querySelector("header").prepend(el("h1", {}, logo, "Slateloop"), el("nav", {}, ...links), name);

// Each page tells of a server that is away in its own words.
export const site = await getJson("api/site").catch(() => ({ name: "", policies: [], placements: [], sources: {}, parts: {} }));
name.textContent = site.name;
links.at(-1).hidden = !site.can_try;
if (site.alarm && here) {
  const warning = el("li", {}, `${site.alarm}, so this page may lack what happened lately. `, el("a", { href: "./" }, "See the overview"));
  document.querySelector("main").prepend(el("ul", { id: "notices" }, warning));
}

export function say(words, level = "") {
  byId("about").className = level;
  byId("about").replaceChildren(...[words].flat());
}

export const failure = ({ status, message }) =>
  prose(status < 500 ? `${message[0].toUpperCase()}${message.slice(1)}.` : `Not available: ${message}.`);

// Fills the form from the address and, if that names `key`, shows the parts that `find` gives for it.
export async function lookUp(key, find) {
  const query = new URLSearchParams(location.search);
  const fields = document.querySelector("form").elements;
  fields.policy?.append(...site.policies.map((each) => new Option(each, each)));
  fields.placement?.append(...site.placements.map((each) => new Option(each, each)));
  if (fields.placement) fields.placement.parentElement.hidden = !site.placements.length;
  for (const field of fields) if (query.get(field.name)) field.value = query.get(field.name);
  if (site.reach) byId("reach")?.append(`Decisions can be looked up for ${duration(site.reach)}, which is join.window plus join.late.`);
  if (!query.has(key)) return;
  say("Loading…");
  try {
    fill(byId("found"), ...(await find(query)));
  } catch (error) {
    say(failure(error), error.status === 404 || error.status === 410 ? "warning" : "bad");
  }
}
