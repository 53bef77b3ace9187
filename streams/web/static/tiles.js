// The overview's single figures.

import { amount, duration, el, moment, percent, rate, short, tiles, whole } from "./page.js";

const MANY = 0.05; // of the slates
const alarming = (is, more) => ({ className: is ? "warning" : "", ...more });

export function now({ status, recent, policies }) {
  const ages = Object.values(policies).map((policy) => policy.served_age).filter((age) => age != null);
  return tiles([
    ["Lag, records", whole(status.lag), { id: "lag" }],
    ["Decisions/s", short(recent?.written.decisions)],
    ["Latency, p99", duration(recent?.latency.p99)],
    ["Model age", duration(ages.length ? Math.max(...ages) : null), { title: "Since the oldest checkpoint that is served was saved" }],
    ["Open slates", whole(status.open_slates)],
    ["Waiting clicks", whole(status.waiting_clicks), { title: "Clicks whose decision has not been read yet" }],
  ]);
}

export const soFar = ({ status: { counts } }) =>
  tiles([
    ["Late clicks", whole(counts.late)],
    ["Outside slates", whole(counts.organic), { title: "Clicks that belong to no impression" }],
    ["Duplicates", whole(counts.duplicates)],
    ["Orphan clicks", whole(counts.orphans), alarming(counts.orphans)],
    ["Dead letters", whole(counts.dead_letters), alarming(counts.dead_letters, { id: "dead-letters" })],
  ]);

export const rewards = ({ totals, delays, window }) => [
  tiles([
    ["Reward rate", rate(totals.rate)],
    ["Impressions", whole(totals.impressions)],
    ["Reward", amount(totals.reward)],
    ["Clicks", whole(delays.clicks)],
  ]),
  el("small", {}, `A window lasts ${duration(window)}, so the decisions of the last ${duration(window)} are not in yet.`),
];

export function coverage({ coverage: { items, shown, concentration }, slates }) {
  const count = slates.full + slates.short + slates.empty;
  const share = (part, of) => (of ? `${whole(part)} (${percent(part / of)})` : "–");
  const { since, half, gini } = concentration ?? {};
  const spread = concentration
    ? `Half of the impressions since ${moment(since * 1000)} went to ${whole(half)} item${half > 1 ? "s" : ""} (Gini ${gini.toFixed(2)}).`
    : "Items count as shown once their windows close.";
  return [
    tiles([
      [`Shown, of ${whole(items)} items`, share(shown, items)],
      ["Slates", whole(count)],
      ["Short", share(slates.short, count), alarming(slates.short > MANY * count)],
      ["Empty", share(slates.empty, count), alarming(slates.empty > MANY * count)],
    ]),
    el("small", {}, spread),
  ];
}
