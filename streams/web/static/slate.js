// What a policy would show a user now.

import { slate, stranger, userLink } from "./cards.js";
import { getJson } from "./page.js";
import { lookUp, say } from "./site.js";

function about({ decision, assigned, known, live_items }) {
  const user = decision.user_id;
  const who =
    user == null
      ? [`Anonymous visitors are assigned one by one, and this one is served by`]
      : known
        ? [userLink(user), " is served by"]
        : [...stranger(user), " As a stranger, they are served by"];
  if (decision.external) return [...who, ` your own ranker, ${assigned}. Choose a policy to see what it would show.`];
  const what = ` ${assigned}. This is what ${decision.policy} would show now, from model ${decision.model_version}.`;
  const why = live_items ? "no live item passes the filters, or all are cooling down" : "the catalogue has no items";
  return [...who, what, decision.items.length ? "" : ` It is empty: ${why}.`];
}

await lookUp("user", async (query) => {
  const answer = await getJson("api/slate", query);
  say(about(answer), query.get("user") && !answer.known ? "warning" : "");
  return [slate(answer.decision, answer.titles)];
});
