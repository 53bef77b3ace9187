"""Do visitors who each like one flower get photos of it that were never shown? On real Kafka.

    slateloop stack up
    python -m benchmarks.image_flowers flower-photos

The folder has a sub-folder of JPEGs for each flower. Items have a picture and nothing else, and visitors an
id and nothing else.
"""

import argparse
import json
import random
import subprocess
import sys
import threading
import time
from _thread import interrupt_main
from itertools import count, islice
from pathlib import Path
from typing import Any

from benchmarks.image_weights import resnet18
from benchmarks.servers import PATIENCE, own_servers, send, settled
from infra.kafka.publisher import Publisher
from infra.kafka.scan import scan
from streams.offline.simulation.measures import Estimate
from streams.servers import Servers

TABLES = {"join": {"window": "2s"}, "slate": {"explanation_tags": 0}}
VISITORS_PER_FLOWER = 4
VISITS = 8
SLATE = 10
NEW_SLATE = 5


class Audience:
    def __init__(self, servers: Servers) -> None:
        self._servers, self._publisher = servers, Publisher(servers.config.kafka)
        self._ids = map(str, count())
        self._clock = time.time() - 30 * 86400

    def liked_share(self, photos: dict[str, list[str]], seed: int, *, images: bool) -> float:
        """New visitors meet half of the photos. Gives the part that they like of a slate from the other half."""
        rng = random.Random(seed)
        halves: tuple[list[tuple[str, str]], ...] = [], []
        for flower, files in photos.items():
            for place, file in enumerate(rng.sample(files, len(files))):
                halves[place % 2].append((flower, file))
        likes = {next(self._ids): flower for flower in photos for _ in range(VISITORS_PER_FLOWER)}
        known = self._publish(rng.sample(halves[0], len(halves[0])), images)
        clicked: dict[str, list[str]] = {user: [] for user in likes}
        for _ in range(VISITS):
            clicks = []
            for decision in self._ask(clicked, list(known), SLATE):
                user, click = (
                    decision["user_id"],
                    {"type": "click", "request_id": decision["request_id"], "time": self._clock + 1},
                )
                liked = [
                    each["item_id"] for each in decision["items"] if known[each["item_id"]] == likes[user]
                ]
                clicked[user] += liked
                clicks += [click | {"item_id": item_id} for item_id in liked]
            send(self._publisher, clicks)
        new = self._publish(rng.sample(halves[1], len(halves[1])), images)
        # All ask at one moment, so nothing is learned of the new photos between two of them.
        decisions = self._ask({user: [] for user in likes}, list(new), NEW_SLATE)
        hits = [
            new[item["item_id"]] == likes[each["user_id"]] for each in decisions for item in each["items"]
        ]
        return sum(hits) / len(hits)

    def _publish(self, photos: list[tuple[str, str]], images: bool) -> dict[str, str]:
        """Each item's flower, once the decider has the items and all that was learned."""
        named = {next(self._ids): photo for photo in photos}
        item = {"type": "item", "time": self._clock}
        send(
            self._publisher,
            (
                item | {"item_id": each, "image": file if images else None}
                for each, (_, file) in named.items()
            ),
        )
        version = settled(self._servers)["policies"]["main"]["version"]
        deadline = time.monotonic() + PATIENCE
        while self._ask({"probe": []}, [], 1)[0]["model_version"] != version:
            version = settled(self._servers)["policies"]["main"]["version"]
            assert time.monotonic() < deadline, "the decider did not catch up"
        return {item_id: flower for item_id, (flower, _) in named.items()}

    def _ask(self, excluded: dict[str, list[str]], candidates: list[str], size: int) -> list[dict[str, Any]]:
        """A decision for each user. An hour has passed, which closes the earlier windows."""
        self._clock += 3600
        servers = self._servers
        ends = servers.cluster.end_offsets(servers.partitions("decisions"))
        request = {"type": "request", "time": self._clock, "candidates": candidates, "size": size}
        send(
            self._publisher,
            (
                request | {"request_id": next(self._ids), "user_id": user, "exclude": ids}
                for user, ids in excluded.items()
            ),
        )
        records = scan(servers.config.kafka, {at: (end, None) for at, end in ends.items()})
        return [json.loads(record.value or b"") for record in islice(records, len(excluded))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kind", default="o3ers")
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102, 103])
    arguments = parser.parse_args()
    photos: dict[str, list[str]] = {}
    for path in sorted(arguments.folder.glob("*/*.jpg")):
        photos.setdefault(path.parent.name, []).append(str(path.relative_to(arguments.folder)))
    if len(photos) < 2:
        parser.error(f"{arguments.folder} needs a sub-folder of .jpg files for each flower")
    tables = {
        "features": {"image": resnet18(arguments.folder)},
        "policies": {"main": {"kind": arguments.kind}},
    }
    with own_servers(TABLES | tables) as (servers, path):
        worker = subprocess.Popen([sys.executable, "-m", "streams.cli.main", "worker", "--config", path])
        # A worker that stops has said why, and nobody would answer.
        threading.Thread(target=lambda: worker.wait() and interrupt_main(), daemon=True).start()
        try:
            audience = Audience(servers)
            print(
                "| Items | Never-shown photos that are of the liked flower | Times chance |\n| --- | ---: | ---: |"
            )
            for title, images in (("Without images", False), ("With images", True)):
                share = Estimate.of(
                    [audience.liked_share(photos, seed, images=images) for seed in arguments.seeds]
                )
                print(f"| {title} | {share} | {share.mean * len(photos):.1f} |", flush=True)
        finally:
            worker.terminate()
            worker.wait()


if __name__ == "__main__":
    main()
