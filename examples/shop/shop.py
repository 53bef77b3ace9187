"""A small shop that knows nothing of Slateloop but its own topics and the fields of a decision.

Made-up customers come for one department. The shop asks for a shelf at each page view, and reports what they do.
"""

import argparse
import json
import os
import random
import time
import uuid
from datetime import UTC, datetime

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

DEPARTMENTS = {"01": "kitchen", "02": "garden", "03": "desk"}  # by the first two digits of a SKU
VISITORS_AT_ONCE = 15
PATIENCE = 120


class Shop:
    def __init__(self, bootstrap, prefix):
        self.prefix, self.random = prefix, random.Random(1)
        self.producer = Producer({"bootstrap.servers": bootstrap, "compression.type": "lz4"})
        self.consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": f"{prefix}.web"})
        shelves = f"{prefix}.shelves"
        partitions = self.consumer.list_topics(shelves, timeout=PATIENCE).topics[shelves].partitions
        self.consumer.assign([TopicPartition(shelves, each, OFFSET_BEGINNING) for each in partitions])

    def publish(self, topic, key, **fields):
        event = {"id": str(uuid.uuid4()), "at": datetime.now(UTC).isoformat(), **fields}
        self.producer.produce(f"{self.prefix}.{topic}", json.dumps(event), key)

    def change_range(self):
        trowel = {"name": "Trowel", "department": "garden", "price": {"amount": 8.5}, "labels": ["outdoors"]}
        self.publish("products", "0205", sku="0205", **trowel)
        self.publish("products", "0304", sku="0304", discontinued=True)
        self.producer.flush()

    def serve_visitors(self):
        """Gives the share of products on their shelves that were from the department they came for."""
        views = {}
        for _ in range(VISITORS_AT_ONCE):
            view, number = str(uuid.uuid4()), self.random.randrange(1000)
            wish = self.random.choice(list(DEPARTMENTS.values()))
            views[view] = str(number), wish
            self.publish(
                "page-views",
                str(number),
                viewId=view,
                customer={"number": number},
                referrer={"campaign": wish},
            )
        self.producer.flush()
        fits, deadline = [], time.monotonic() + PATIENCE
        while views:
            if time.monotonic() > deadline:
                raise SystemExit("No shelf came. Is `slateloop worker` running?")
            message = self.consumer.poll(1)
            decision = json.loads(message.value()) if message and not message.error() else {}
            # The first decision of a request stands, and any repeat is dropped.
            if visitor := views.pop(decision.get("request_id"), None):
                fits += self.browse(decision, *visitor)
        self.producer.flush()
        return sum(fits) / len(fits)

    def browse(self, decision, customer, wish):
        fits = []
        self.publish("activity", customer, event="PageScrolled", depth=self.random.random())
        for item in decision["items"]:
            fits.append(DEPARTMENTS[item["item_id"][:2]] == wish)
            # Few customers scroll as far as the last tile.
            if item["position"] == 4 and self.random.random() < 0.7:
                continue
            events = ["TileVisible"]
            if self.random.random() < (0.8 if fits[-1] else 0.05):
                events += ["ProductOpened", "AddedToBasket"][: self.random.choice([1, 2])]
            for event in events:
                product = {"sku": item["item_id"]}
                self.publish(
                    "activity", customer, event=event, viewId=decision["request_id"], product=product
                )
        return fits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="one a second")
    parser.add_argument("--prefix", default="shop", help="of the shop's topics")
    arguments = parser.parse_args()
    shop = Shop(os.environ.get("SLATELOOP_KAFKA", "localhost:9092"), arguments.prefix)
    shop.change_range()
    for number in range(1, arguments.rounds + 1):
        print(
            f"Round {number}: {shop.serve_visitors():.0%} of the shelves is what visitors came for",
            flush=True,
        )
        time.sleep(1)
    shop.consumer.close()


if __name__ == "__main__":
    main()
