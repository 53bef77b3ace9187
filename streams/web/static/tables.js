// The overview's tables.

import { change, duration, el, moment, percent, rate, short, state, table, whole } from "./page.js";

const lagLevel = ({ records, seconds }) => (seconds >= 60 ? "bad" : seconds >= 10 ? "warning" : records ? "good" : "idle");
const VERDICT_LEVELS = { better: "good", worse: "bad", "not to be trusted": "warning" };

export function stages(view, detailed) {
  const square = (lag) =>
    el("i", { className: lagLevel(lag), title: `${lag.topic}[${lag.partition}]: ${whole(lag.records)} records, ${duration(lag.seconds)}` });
  const lag = [["Records", (row) => whole(row.records), "number"], ["Oldest", (row) => duration(row.seconds), "number"]];
  const summary = table(
    [
      ["Stage", (row) => row.stage],
      ...lag,
      ["Handled/s", (row) => short(view.recent?.handled[row.stage]), "number"],
      ["Partitions", (row) => el("span", { className: "partitions" }, ...view.partitions.filter((each) => each.stage === row.stage).map(square))],
    ],
    Object.entries(view.stages).map(([stage, row]) => ({ stage, ...row })),
  );
  const each = table(
    [["Stage", (row) => row.stage], ["Topic", (row) => row.topic], ["Partition", (row) => row.partition, "number"], ...lag],
    view.partitions,
  );
  return [summary, el("details", { open: detailed }, el("summary", {}, "By partition"), each)];
}

export const policies = (view) =>
  table(
    [
      ["Policy", (row) => el("span", { title: `version ${row.version}` }, row.name, el("span", { className: "quiet" }, row.kind === row.name ? "" : ` ${row.kind}`))],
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
      ["Placement", (row) => row.name || el("span", { className: "quiet" }, "none named")],
      ["Impressions", (row) => whole(row.impressions), "number"],
      ["Reward", (row) => short(row.reward), "number"],
      ["Rate, with its 95% interval", (row) => (row.rate ? `${rate(row.rate[0])} (${rate(row.rate[1])} to ${rate(row.rate[2])})` : ""), "number"],
    ],
    view.placements ?? [],
    "",
  );

export function processes(view) {
  const health = ({ agents }) => {
    const odd = Object.entries(agents).filter(([, word]) => word !== "working");
    return odd.length ? state("warning", odd.map((pair) => pair.join(" ")).join(", ")) : state("good", "working");
  };
  const columns = [["Host and process", (row) => row.name], ["Roles", (row) => row.roles.join(", "), "prose"], ["State", health, "prose"]];
  return table(columns, view.processes, "None has been heard from.");
}

export const letters = (view) =>
  table(
    [["When", (row) => moment(row.time * 1000)], ["Reason", (row) => row.reason, "prose"], ["Source", (row) => row.source]],
    view.dead_letters ?? [],
    "None. Every record so far could be used.",
  );

export function experiment(report) {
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
  const lift = (row) => {
    const [found, format] = row.lift ? [row.lift, change] : [row.difference, rate];
    return found ? `${format(found.value)} (${format(found.low)} to ${format(found.high)})` : "";
  };
  const columns = [
    ["Policy", (row) => row.name],
    ["Share", (row) => percent(row.share), "number"],
    ["Users", (row) => `${whole(row.users)} (${percent(row.users / users || 0)})`, "number"],
    ["Impressions", (row) => whole(row.impressions), "number"],
    ["Reward rate", (row) => rate(row.rate), "number"],
    ["Lift, with its 95% interval", lift, "number"],
    ["", range],
    ["Verdict", (row) => (row.verdict === "control" ? "control" : state(level(row), row.verdict))],
  ];
  const facts = [
    report.until ? `${moment(report.since)} to ${moment(report.until)}` : `since ${moment(report.since)}`,
    report.sample_ratio.mismatch ? "the groups do not fit their shares" : "the groups fit their shares",
    ...(report.stray_impressions ? [`${whole(report.stray_impressions)} impressions by the wrong policy are left out`] : []),
  ];
  const heading = el("h3", {}, report.until ? "Earlier A/B test" : "A/B test", el("small", {}, facts.join(" · ")));
  return el("section", { className: "card" }, heading, el("div", {}, table(columns, rows)));
}
