// The overview: asks the server every second, and redraws.

import { DelayChart, TimeChart } from "./charts.js";
import { byId, duration, el, fill, getJson, percent, rate, short, whole } from "./page.js";
import * as tables from "./tables.js";

const charts = {
  lag: new TimeChart(byId("lag-chart"), 190, "No samples in this span yet."),
  reward: new TimeChart(byId("reward-chart"), 190, "No window has closed yet. A decision shows here once its window has."),
  flow: new TimeChart(byId("flow-chart"), 140, "No samples in this span yet."),
  latency: new TimeChart(byId("latency-chart"), 140, "No decisions in this span."),
  delay: new DelayChart(byId("delay-chart"), 140, "No clicks on closed windows in this span."),
};

// The choice is kept in the address, so that it survives a reload and can be passed on.
function choice(id) {
  const buttons = [...byId(id).children];
  const address = () => new URLSearchParams(location.hash.slice(1));
  const chosen = () => (buttons.find((button) => button.textContent === address().get(id)) ?? buttons[0]).textContent;
  const mark = () => buttons.forEach((button) => (button.ariaPressed = button.textContent === chosen()));
  for (const button of buttons) {
    button.onclick = () => {
      location.hash = new URLSearchParams({ ...Object.fromEntries(address()), [id]: button.textContent });
    };
  }
  addEventListener("hashchange", mark);
  mark();
  return chosen;
}
const [span, unit] = [choice("spans"), choice("units")];

function verdict(id, { level, headline, detail }) {
  const card = byId(id);
  card.className = `verdict ${level}`;
  fill(card.querySelector("h2"), new Text(headline));
  fill(card.querySelector("p"), new Text(detail));
}

function trend({ learning, rewards }) {
  const known = learning.level === "good" && rewards?.times.length > 1;
  return known ? ` The reward rate went from ${rate(rewards.first)} to ${rate(rewards.last)}.` : "";
}

function tiles({ status, recent, rewards, policies }) {
  const ages = (name) => Object.values(policies).map((policy) => policy[name]).filter((age) => age != null);
  const oldest = (name) => duration(ages(name).length ? Math.max(...ages(name)) : null);
  const counts = status.counts;
  const all = [
    ["Lag, records", whole(status.lag), "lag"],
    ["Decisions/s", short(recent?.written.decisions)],
    ["Latency, p99", duration(recent?.latency.p99)],
    ["Reward rate", rate(rewards?.last)],
    ["Model age", oldest("served_age")],
    ["Open joins", short(status.open_slates)],
    ["Late clicks", short(counts.late)],
    ["Duplicates", short(counts.duplicates)],
    ["Orphan clicks", short(counts.orphans)],
    ["Dead letters", short(counts.dead_letters), "dead-letters", counts.dead_letters ? "warning" : ""],
  ];
  return all.map(([name, value, id, className = ""]) => el("div", {}, el("dt", {}, name), el("dd", { className, ...(id && { id }) }, value)));
}

function drawCharts({ flow, rewards, delays, stages, policies, window }) {
  const times = flow.map((point) => point.time);
  const lines = (names, group) => names.map((name) => ({ name, values: flow.map((point) => group(point)?.[name] ?? null) }));
  charts.lag.draw(times, lines(Object.keys(stages), (point) => point[unit()]), ...(unit() === "seconds" ? [duration, 10] : [short, 10]));
  charts.flow.draw(times, lines(["requests", "decisions", "clicks", "tags"], (point) => point.written), short, 1);
  charts.latency.draw(times, lines(["median", "p99"], (point) => point.latency), duration);
  const names = [...new Set([...Object.keys(policies), ...Object.keys(rewards.policies)])].filter((name) => Object.hasOwn(rewards.policies, name));
  const curves = names.map((name) => {
    const [values, lows, highs] = [0, 1, 2].map((part) => rewards.policies[name].map((point) => point?.[part] ?? null));
    return { name, values, lows, highs };
  });
  charts.reward.draw(rewards.times, curves, rate);
  charts.delay.draw(delays, window);
  byId("late-share").textContent = delays.clicks ? `${percent(delays.late / delays.clicks)} come after the window` : "";
}

function draw(view) {
  document.title = `${view.keeping_up.headline} · Slateloop`;
  byId("name").textContent = view.name;
  verdict("keeping-up", view.keeping_up);
  verdict("learning", { ...view.learning, detail: view.learning.detail + trend(view) });
  fill(byId("notices"), ...view.notices.map((notice) => el("li", {}, notice)));
  byId("figures").classList.toggle("stale", view.stale);
  if (!view.status) return;
  fill(byId("tiles"), ...tiles(view));
  fill(byId("stages"), ...tables.stages(view, document.querySelector("#stages details")?.open));
  fill(byId("experiments"), ...view.experiments.slice(0, 2).map(tables.experiment));
  for (const id of ["policies", "processes", "placements", "letters"]) fill(byId(id), tables[id](view));
  byId("placements").parentElement.hidden = !view.placements?.length;
  if (view.flow) drawCharts(view);
}

async function refresh() {
  const asked = span();
  const view = await getJson("api/overview", { span: asked }).catch((error) => {
    document.title = "No answer · Slateloop";
    verdict("keeping-up", { level: "bad", headline: "The server does not answer", detail: `This page keeps trying (${error.message}).` });
    verdict("learning", { level: "idle", headline: "Not known", detail: "The figures below are the last that it gave." });
    byId("figures").classList.add("stale");
  });
  if (view && asked === span()) draw(view);
}

addEventListener("hashchange", refresh);
for (;;) {
  if (!document.hidden) await refresh().catch(reportError);
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
