// The overview's tables.

import { amount, change, duration, el, moment, percent, rate, short, signed, state, table, whole } from "./page.js";

const lagLevel = ({ records, seconds }) => (seconds >= 60 ? "bad" : seconds >= 10 ? "warning" : records ? "good" : "idle");
const VERDICT_LEVELS = { better: "good", worse: "bad", "not to be trusted": "warning" };

export function stages(view) {
  const square = (lag) =>
    el("i", { className: lagLevel(lag), title: `${lag.topic}[${lag.partition}]: ${whole(lag.records)} records, ${duration(lag.seconds)}` });
  const lag = [["Records", (row) => whole(row.records), "number"], ["Oldest", (row) => duration(row.seconds), "number"]];
  const summary = table(
    [
      ["Stage", (row) => row.stage, "name"],
      ...lag,
      ["Handled/s", (row) => short(view.recent?.handled[row.stage]), "number"],
      ["Partitions", (row) => el("span", { className: "partitions" }, ...view.partitions.filter((each) => each.stage === row.stage).map(square))],
    ],
    Object.entries(view.stages).map(([stage, row]) => ({ stage, ...row })),
  );
  const each = table(
    [["Stage", (row) => row.stage, "name"], ["Topic", (row) => row.topic, "name"], ["Partition", (row) => row.partition, "number"], ...lag],
    view.partitions,
  );
  return [summary, el("details", {}, el("summary", {}, "By partition"), each)];
}

export const policies = (view) =>
  table(
    [
      ["Policy", (row) => el("span", { title: `version ${row.version}` }, row.name, el("span", { className: "quiet" }, row.kind === row.name ? "" : ` ${row.kind}`)), "name"],
      ["Share", (row) => (row.share ? percent(row.share) : "shadow"), "number"],
      ["Learned from", (row) => whole(row.impressions), "number"],
      ["Checkpoint age", (row) => (view.status.paused.includes(row.name) ? state("warning", "paused") : duration(row.checkpoint_age)), "number"],
      ["Served age", (row) => duration(row.served_age), "number"],
    ],
    Object.entries(view.policies).map(([name, row]) => ({ name, ...row })),
  );

export const placements = (view) =>
  table(
    [
      ["Placement", (row) => row.name || el("span", { className: "quiet" }, "none named"), "name"],
      ["Impressions", (row) => whole(row.impressions), "number"],
      ["Reward", (row) => amount(row.reward), "number"],
      ["Rate, with its 95% interval", (row) => (row.rate ? `${rate(row.rate[0])} (${rate(row.rate[1])} to ${rate(row.rate[2])})` : ""), "number"],
    ],
    view.placements,
    "",
  );

export function processes(view) {
  const health = ({ agents }) => {
    const odd = Object.entries(agents).filter(([, word]) => word !== "working");
    return odd.length ? state("warning", odd.map((pair) => pair.join(" ")).join(", ")) : state("good", "working");
  };
  const columns = [["Host and process", (row) => row.name, "name"], ["Roles", (row) => row.roles.join(", "), "prose"], ["State", health, "prose"]];
  return table(columns, view.processes, "None has been heard from.");
}

export const letters = (view) =>
  table(
    [["When", (row) => moment(row.time * 1000)], ["Reason", (row) => row.reason, "prose"], ["Source", (row) => row.source, "name"]],
    view.dead_letters,
    "None are stored.",
  );

// The latest test, and the earlier ones folded away.
export function experiments({ experiments: [latest, ...earlier] }) {
  if (!latest) return [];
  const summary = el("summary", {}, `${earlier.length} earlier A/B test${earlier.length > 1 ? "s" : ""}`);
  return [experiment(latest), ...(earlier.length ? [el("details", {}, summary, ...earlier.map(experiment))] : [])];
}

function experiment(report) {
  const rows = Object.entries(report.policies).map(([name, row]) => ({ name, ...row }));
  const users = rows.reduce((sum, row) => sum + row.users, 0);
  const reach = Math.max(...rows.flatMap((row) => (row.difference ? [-row.difference.low, row.difference.high] : [])));
  const level = (row) => VERDICT_LEVELS[row.verdict] ?? "idle";
  const range = (row) => {
    if (!row.difference) return "";
    const bar = el("i", {});
    bar.style.left = `${50 + (50 * row.difference.low) / reach}%`;
    bar.style.right = `${50 - (50 * row.difference.high) / reach}%`;
    return el("span", { className: `range ${level(row)}` }, bar);
  };
  const interval = (found, format) => (found ? `${format(found.value)} (${format(found.low)} to ${format(found.high)})` : "");
  const control = report.policies[report.control].rate;
  // A lift has no bounds until the control's rate is clearly above zero.
  const unbounded = (row) => (row.difference && control > 0 ? `${change(row.rate / control - 1)} (no interval yet)` : "");
  const columns = [
    ["Policy", (row) => row.name, "name"],
    ["Verdict", (row) => (row.verdict === "control" ? "control" : state(level(row), row.verdict))],
    ["Share", (row) => percent(row.share), "number"],
    ["Users", (row) => `${whole(row.users)} (${percent(row.users / users || 0)})`, "number"],
    ["Impressions", (row) => whole(row.impressions), "number"],
    ["Reward rate", (row) => rate(row.rate), "number"],
    ["Lift", (row) => interval(row.lift, change) || unbounded(row), "number"],
    ["Difference in rate", (row) => interval(row.difference, signed), "number"],
    ["", range],
  ];
  const facts = [
    `decisions ${report.until ? `from ${moment(report.since)} to ${moment(report.until)}` : `since ${moment(report.since)}`}`,
    "intervals are 95%",
    !users ? "nobody is counted yet" : report.sample_ratio.mismatch ? "the groups do not fit their shares" : "the groups fit their shares",
    ...(report.stray_impressions ? [`${whole(report.stray_impressions)} impressions by the wrong policy are left out`] : []),
  ];
  const heading = el("h3", {}, report.until ? "Ended A/B test" : "A/B test", el("small", {}, facts.join(" · ")));
  return el("section", { className: "card" }, heading, el("div", {}, table(columns, rows)));
}
