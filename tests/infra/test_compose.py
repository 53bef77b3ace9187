import re
from pathlib import Path

from schemas import timing


def test_compose_gives_a_worker_the_time_that_it_may_need_to_stop():
    shared = (Path(__file__).parents[2] / "docker-compose.yml").read_text().partition("services:")[0]
    assert int(re.search(r"stop_grace_period: (\d+)s", shared)[1]) > timing.WORKER_STOP
