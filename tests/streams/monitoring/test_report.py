from rich.console import Console

from streams.monitoring.report import status_report
from streams.monitoring.terminal import show_status
from tests.support.history import worker_on_thread
from tests.support.live import Live


def test_status_counts_rewards_by_action_and_warns_of_a_mistyped_one(embedded_tables, tmp_path):
    with Live(tmp_path, embedded_tables, {"join": {"rewards": {"thumbs_down": -1}}}) as live:
        worker_on_thread(live, ["join", "learn"])
        actions = ["thumbs_down", "thumbs_down", "[red]thumb_down"]
        live.send(
            *(
                {"type": "click", "user_id": f"u{n}", "item_id": "x", "action": a}
                for n, a in enumerate(actions)
            )
        )
        live.wait_for(lambda status: status["counts"]["organic"] == len(actions), "the clicks")
        report = status_report(live.servers)
    assert report["actions"] == {
        "thumbs_down": {"clicks": 2, "reward": -2.0, "by_default": 0},
        "[red]thumb_down": {"clicks": 1, "reward": 1.0, "by_default": 1},
    }
    [warning] = report["warnings"]
    assert "thumb_down' is not in join.rewards" in warning
    console = Console(record=True, width=200)
    console.print(show_status(report))
    assert ["[red]thumb_down", "1", "1", "1.0000"] in [
        line.split() for line in console.export_text().splitlines()
    ]
