// The overview: asks the server every second, and redraws.

import { DelayChart, TimeChart } from "./charts.js";
import { byId, duration, el, empty, fill, getJson, moment, percent, prose, rate, short, sleep } from "./page.js";
import "./site.js";
import * as tables from "./tables.js";
import * as tiles from "./tiles.js";

const charts = {
  lag: new TimeChart(byId("lag-chart"), 190),
  reward: new TimeChart(byId("reward-chart"), 190),
  flow: new TimeChart(byId("flow-chart"), 150),
  latency: new TimeChart(byId("latency-chart"), 150),
  delay: new DelayChart(byId("delay-chart"), 150),
};
const NO_SAMPLES = "No samples in this span yet.";
let drawn = null; // the span whose figures are on the page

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

function verdict(id, { level, headline, detail, see_letters }) {
  const card = byId(id);
  card.className = `verdict ${level}`;
  fill(card.querySelector("h2"), headline);
  fill(card.querySelector("p"), ...prose(detail), ...(see_letters ? [" ", el("button", { className: "link" }, "See the dead letters")] : []));
}

function drawCharts({ span, flow, overall, rewards, totals, slates, delays, stages, window }) {
  const times = flow.map((point) => point.time);
  const lines = (names, group) => names.map((name) => ({ name, values: flow.map((point) => group(point)?.[name] ?? null) }));
  const rated = (names, kind) => lines(names, (point) => point[kind]).map((line) => ({ ...line, overall: overall?.[kind][line.name] }));
  const covers = overall ? `over the last ${duration(overall.between)}` : "";
  // The span's figures may be some seconds older than the tiles, with which the key is to agree.
  const lag = lines(Object.keys(stages), (point) => point[unit()]).map((line) => ({ ...line, overall: stages[line.name][unit()] }));
  charts.lag.draw(span, times, lag, { format: unit() === "seconds" ? duration : short, least: 10, covers: "at the latest sample", whenEmpty: NO_SAMPLES });
  const written = rated(["requests", "decisions", "clicks", "tags"], "written");
  charts.flow.draw(span, times, written, { format: short, least: 1, covers, whenEmpty: NO_SAMPLES });
  const decided = totals.impressions || slates.full || slates.short || slates.empty;
  const untimed = decided ? "No decision was timed in this span. Timing needs serve to be running." : "No decisions in this span.";
  charts.latency.draw(span, times, rated(["median", "p99"], "latency"), { format: duration, covers, whenEmpty: untimed });
  const curves = Object.keys(rewards.policies).sort().map((name) => {
    const [values, lows, highs] = [0, 1, 2].map((part) => rewards.policies[name].map((point) => point?.[part] ?? null));
    return { name, values, lows, highs, overall: totals.policies[name].rate };
  });
  const open = `No window has closed in this span yet. A slate counts ${duration(window)} after its decision.`;
  const whenEmpty = slates.full || slates.short ? open : slates.empty ? "Every slate in this span was empty." : "No decisions in this span.";
  charts.reward.draw(span, rewards.times, curves, { format: rate, covers: "over the whole span", whenEmpty });
  charts.delay.draw(delays, window);
}

// Without the span's figures, each of its parts says why, and none keeps those of another span.
function drawSpan(view, missing) {
  const part = (draw) => (missing ? [empty(missing)] : [draw(view)].flat());
  fill(byId("rewards"), ...part(tiles.rewards));
  fill(byId("coverage"), ...part(tiles.coverage));
  fill(byId("letters"), ...part(tables.letters));
  fill(byId("placements"), ...part(tables.placements));
  byId("placements").parentElement.hidden = Boolean(missing) || !view.placements.length;
  const since = missing ? "" : `since ${moment(view.span.since * 1000)}`;
  fill(byId("rewards-cover"), since && `closed windows of decisions ${since}`);
  fill(byId("coverage-covers"), since && `decisions ${since}`);
  fill(byId("late-share"), !missing && view.delays.clicks ? `${percent(view.delays.late / view.delays.clicks)} come after the window` : "");
  if (missing) Object.values(charts).forEach((chart) => chart.coverWith(missing));
  else drawCharts(view);
  drawn = missing ? null : span();
}

function draw(view) {
  document.title = `${view.keeping_up.headline} · Slateloop`;
  verdict("keeping-up", view.keeping_up);
  verdict("learning", view.learning);
  fill(byId("notices"), ...view.notices.map((notice) => el("li", {}, ...prose(notice))));
  byId("figures").classList.toggle("stale", view.stale);
  if (!view.status) return drawSpan(view, "Not available");
  fill(byId("now-covers"), view.recent ? `rates are over the last ${duration(view.recent.between)}` : "");
  fill(byId("now"), tiles.now(view));
  fill(byId("so-far"), tiles.soFar(view));
  fill(byId("stages"), ...tables.stages(view));
  fill(byId("experiments"), ...tables.experiments(view));
  for (const id of ["policies", "processes"]) fill(byId(id), tables[id](view));
  drawSpan(view, view.missing);
}

async function refresh() {
  const asked = span();
  const view = await getJson("api/overview", { span: asked }).catch((error) => {
    document.title = "No answer · Slateloop";
    verdict("keeping-up", { level: "bad", headline: "The server does not answer", detail: `This page keeps trying (${error.message}).` });
    verdict("learning", { level: "idle", headline: "Not known", detail: "The figures below are the last that it gave." });
    byId("figures").classList.add("stale");
    if (drawn !== span()) drawSpan(null, "Not available");
  });
  if (view && asked === span()) draw(view);
}

// The address's fragment holds the choices, so this is no anchor.
addEventListener("click", ({ target }) => target.matches("button.link") && byId("dead").focus());
addEventListener("hashchange", () => {
  if (drawn !== span()) drawSpan(null, "Loading…");
  refresh();
});
drawSpan(null, "Loading…");
for (;;) {
  if (!document.hidden) await refresh().catch(reportError);
  await sleep(1000);
}
