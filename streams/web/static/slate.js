// One user's slate, with its tag clouds.

import { byId, el, empty, getJson, percent, rate } from "./page.js";

const form = document.querySelector("form");
const query = new URLSearchParams(location.search);

function cloud(tags) {
  if (!tags.length) return empty("No tags are known for this item yet.");
  const heaviest = Math.max(...tags.map(({ weight }) => weight));
  const drawn = el("p", { className: "cloud" });
  // They come heaviest first. Adding them to either end in turn leaves the heavy ones in the middle.
  tags.forEach(({ tag, weight }, place) => {
    const word = el("bdi", { title: `weight ${rate(weight)}` }, tag);
    word.style.setProperty("--weight", Math.max(0, weight / heaviest) || 0);
    drawn[place % 2 ? "append" : "prepend"](word);
  });
  return drawn;
}

function card(item, titles) {
  const title = (Object.hasOwn(titles, item.item_id) && titles[item.item_id]) || item.item_id;
  const facts = ` · score ${rate(item.score)} · chance ${percent(item.probability)}${item.explored ? " · explored" : ""}`;
  const heading = el("h3", {}, el("small", {}, item.position), el("bdi", {}, title));
  return el("li", { className: "card" }, heading, cloud(item.tags), el("small", {}, el("bdi", {}, item.item_id), facts));
}

function about({ decision, assigned }) {
  const who = decision.user_id ?? "An anonymous visitor";
  if (decision.external) return `${who} is served by your own ranker, ${assigned}. Choose a policy to see what it would show.`;
  const served = `${who} is served by ${assigned}. This is what ${decision.policy} would show now, from model ${decision.model_version}.`;
  return decision.items.length ? served : `${served} It is empty: no item is live, or all are resting for this user.`;
}

if (query.has("user")) {
  form.elements.user.value = query.get("user");
  try {
    const answer = await getJson("api/slate", query);
    form.elements.policy.append(...answer.policies.map((name) => el("option", { selected: name === query.get("policy") }, name)));
    byId("about").textContent = about(answer);
    byId("slate").append(...answer.decision.items.map((item) => card(item, answer.titles)));
  } catch (error) {
    Object.assign(byId("about"), { className: "bad", textContent: error.message });
  }
}
