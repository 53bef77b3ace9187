import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
FILES = ROOT / "infra" / "monitoring"


@pytest.mark.parametrize(
    "arguments",
    ["check rules alerts.yml", "test rules alerts.test.yml", "check config --syntax-only prometheus.yml"],
)
def test_promtool_passes(promtool, arguments):
    done = subprocess.run(
        [promtool, *arguments.split()], cwd=FILES, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_is_tested_and_explained():
    alerts = set(re.findall(r"alert: (\w+)", (FILES / "alerts.yml").read_text()))
    assert "SlateloopClicksSilent" in alerts
    assert set(re.findall(r'alertname="(\w+)"', (FILES / "alerts.test.yml").read_text())) == alerts
    assert set(re.findall(r"### (Slateloop\w+)", (ROOT / "docs" / "operations.md").read_text())) == alerts
