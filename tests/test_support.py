"""The tests' own tools."""

import sys

import pytest

from tests.support.live import Live


def test_waiting_ends_at_once_with_the_reason_when_every_worker_has_died(embedded_tables, tmp_path):
    with Live(tmp_path, embedded_tables) as live:
        live.start_worker(command=[sys.executable, "-c", "raise SystemExit('out of cheese')"]).wait()
        with pytest.raises(pytest.fail.Exception, match="out of cheese"):
            live.wait_for(lambda _: False, "what never comes", timeout=5)
