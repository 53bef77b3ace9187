"""The loop without servers, from dictionaries to dictionaries."""

import json

from schemas.records import Record
from streams.loop import Loop
from streams.offline.pipe import output_events, run_records
from streams.settings import check_config

START = 1_700_000_000


class Piped:
    def __init__(self, events, **tables):
        config = check_config({"policies": {"main": {"kind": "linucb"}}} | tables)
        values = (event if isinstance(event, bytes) else json.dumps(event).encode() for event in events)
        records = (Record("events.jsonl", None, line, value) for line, value in enumerate(values, 1))
        self.loop = Loop(config)
        self._handled = list(run_records(self.loop, config, records))
        self.events = [each for handled in self._handled for each in output_events(handled)]
        self.shown = [each.answer.trace.shown for each in self._handled if each.answer and each.answer.trace]
        self.tally = self.loop.tally
        self.decisions, self.outcomes, self.letters = (
            [event for event in self.events if event["type"] == name]
            for name in ("decision", "outcome", "dead_letter")
        )
        self.slates = [[item["item_id"] for item in decision["items"]] for decision in self.decisions]
        self.results = [
            (outcome["kind"], {item["item_id"]: item["reward"] for item in outcome["items"]})
            for outcome in self.outcomes
        ]
        self.reasons = [letter["reason"] for letter in self.letters]

    def logged(self, kind):
        return [entry for handled in self._handled for entry in handled.entries if isinstance(entry, kind)]


def item(item_id, at=0, **fields):
    return {"type": "item", "item_id": item_id, "time": START + at, **fields}


def request(request_id, at=0, user_id="u", **fields):
    return {"type": "request", "request_id": request_id, "user_id": user_id, "time": START + at, **fields}


def click(item_id, at, request_id="r", **fields):
    return {"type": "click", "item_id": item_id, "request_id": request_id, "time": START + at, **fields}


def tag(item_id, tags, at=0, user_id="u", **fields):
    return {"type": "tag", "user_id": user_id, "item_id": item_id, "tags": tags, "time": START + at, **fields}
