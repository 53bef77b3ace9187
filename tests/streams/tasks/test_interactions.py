"""Clicks outside slates on servers: learned once, served, erased and replayed."""

import time

from streams.offline.replay.run import Plan, replay_topics
from tests.support.history import stored_model, worker_on_thread
from tests.support.live import Live
from tests.support.waiting import wait_until


def test_interactions_alone_give_slates_and_replay_to_the_checksum(any_tables, tmp_path):
    def click(item_id, **fields):
        return {"type": "click", "item_id": item_id, **fields}

    def slate(**visitor):
        request_id = f"r{len(live.read('decisions'))}"
        live.send({"type": "request", "request_id": request_id, "size": 1, **visitor})
        found = wait_until(
            lambda: [each for each in live.read("decisions") if each["request_id"] == request_id], "a slate"
        )
        return [item["item_id"] for item in found[0]["items"]]

    def learned(organic):
        return live.wait_for(
            lambda status: (status["counts"]["organic"], status["lag"]) == (organic, 0), "the interactions"
        )

    pairs = [
        click(each, user_id=f"{both}{n}", event_id=f"{each}{n}")
        for n in range(20)
        for both in ("ab", "cd")
        for each in both
    ]
    with Live(tmp_path, any_tables, {"join": {"window": "1h"}}) as live:
        worker_on_thread(live)
        # The last is dated ahead, and waits neither for its time nor for a window.
        mine = [click("a", user_id="u"), click("c", session_id="s", time=time.time() + 240)]
        live.send(*pairs, *pairs, *mine, key=lambda event: event.get("user_id"))
        status = learned(82)
        assert (status["counts"]["duplicates"], status["waiting_clicks"]) == (80, 0)
        assert status["policies"]["main"]["impressions"] == 0
        wait_until(lambda: (slate(user_id="u"), slate(session_id="s")) == (["b"], ["d"]), "personal slates")

        live.send({"type": "user", "user_id": "u", "removed": True})
        learned(82)
        assert all("u" not in table.index for table in stored_model(live, "main").state.of("user"))
        assert replay_topics(live.servers, Plan())["matches_live"] == {"main": True}
