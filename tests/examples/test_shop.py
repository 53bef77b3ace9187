"""The shop, by the commands of its README, on real servers."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

from tests.support.live import COMMAND, Live

SHOP = Path(__file__).parents[2] / "examples" / "shop"


def test_the_shop_is_plugged_in_by_its_configuration_and_its_shelves_improve(real_tables, tmp_path):
    prefix, folder = real_tables["kafka"]["prefix"], Path(shutil.copytree(SHOP, tmp_path / "shop"))
    settings = (SHOP / "slateloop.toml").read_text(encoding="utf-8").replace('"shop.', f'"{prefix}.')
    (folder / "slateloop.toml").write_text(settings, encoding="utf-8")
    servers = {"kafka": {"bootstrap": real_tables["kafka"]["bootstrap"]}, "database": real_tables["database"]}
    variables = {
        "SLATELOOP_KAFKA": servers["kafka"]["bootstrap"],
        "SLATELOOP_DATABASE_URL": servers["database"]["url"],
    }
    readme = (SHOP / "README.md").read_text(encoding="utf-8")
    commands = {words[0]: words for words in map(shlex.split, re.findall(r"(?m)^slateloop (.*)", readme))}

    def run(*command):
        done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def visit(rounds):
        printed = run(sys.executable, "shop.py", "--prefix", prefix, "--rounds", str(rounds))
        return [int(share) for share in re.findall(r"(\d+)%", printed)]

    run(*COMMAND, *commands["init"])
    assert "12 to items" in run(*COMMAND, *commands["send"])
    with Live(tmp_path, tomllib.loads(settings), servers) as live:
        live.start_worker()
        for _ in range(3):
            visit(3)
            live.settled()
        # A random shelf fits a third of the time.
        assert visit(1)[0] > 60
        status = live.settled()

        worth = {"TileVisible": 0, "ProductOpened": 0.5, "AddedToBasket": 1}
        rewards = defaultdict(float)
        for event in live.read("clicks"):
            if event["event"] in worth:
                tile = event["viewId"], event["product"]["sku"]
                rewards[tile] = max(rewards[tile], worth[event["event"]])
        learned = status["policies"]["main"]
        assert (learned["impressions"], learned["reward"]) == (len(rewards), sum(rewards.values()))
        assert len(rewards) < 4 * len(live.read("decisions"))
        assert status["counts"]["dead_letters"] == 0
        shown = {item["item_id"] for decision in live.read("decisions") for item in decision["items"]}
        assert ("0205" in shown, "0304" in shown) == (True, False)
