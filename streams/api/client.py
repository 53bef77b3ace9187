"""A client of the HTTP gateway."""

import json
import os
from collections.abc import Iterator
from typing import Any, Self
from uuid import uuid4

import urllib3
from pydantic import ValidationError
from urllib3.exceptions import HTTPError, LocationParseError

from schemas import limits
from schemas.errors import UserError, describe, printable
from schemas.events import INPUT_TYPES, Decision
from schemas.records import Record
from streams.api.results import BadInput, Fault, GatewayError, Receipt
from streams.api.sources import place_of
from streams.api.values import to_json
from streams.api.verbs import Verbs
from streams.stages.intake import BadRecord, decode, type_of
from streams.stages.mapping import MAPPED

# The gateway's own "send it again", and what a proxy in front of it answers while it restarts.
_PASSING = (408, 429, 502, 503, 504)
# Well under the gateway's limits, so that a busy one still has Kafka's answer within `serve.timeout`.
_BATCH_EVENTS = 2_000
_BATCH_BYTES = 4 * limits.RECORD_BYTES
_IDLE_CONNECTIONS = 16

_Batch = list[tuple[str, bytes]]  # each event's place and JSON


class Client(Verbs):
    """Talks to `slateloop serve` at `url`. Threads may share one.

    A call that fails in passing is made again, up to `retries` times and after ever longer pauses. It has the same
    request and event ids each time, so nothing counts twice. `timeout` is in seconds, for each attempt. `token` is
    `SLATELOOP_TOKEN` by default.
    """

    def __init__(self, url: str, token: str | None = None, *, timeout: float = 10, retries: int = 5) -> None:
        if not timeout > 0 or retries < 0:
            raise UserError("timeout must be more than 0, and retries 0 or more")
        self.url = _checked_url(url)
        headers = {"Content-Type": "application/json"}
        if token := (token or os.environ.get("SLATELOOP_TOKEN", "")).strip():
            if not token.isprintable():
                raise UserError("the token holds a control character")
            # The gateway compares UTF-8, and a header is written as Latin-1.
            headers["Authorization"] = f"Bearer {token}".encode().decode("latin-1")
        again = urllib3.Retry(
            retries,
            allowed_methods=None,
            status_forcelist=_PASSING,
            backoff_factor=0.2,
            backoff_jitter=0.1,
            backoff_max=5,
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        self._pool = urllib3.PoolManager(
            headers=headers, timeout=timeout, retries=again, maxsize=_IDLE_CONNECTIONS
        )
        self._process = os.getpid()

    def close(self) -> None:
        """Drops the idle connections."""
        self._pool.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _new_request_id(self) -> str:
        return uuid4().hex

    def _rank(self, request: Record) -> Decision:
        status, answer = self._post("/v1/rank", request.value or b"")
        if status in (413, 422):
            raise BadInput(printable(str(answer["error"])))
        try:
            return Decision.model_validate(answer)
        except ValidationError as error:
            raise GatewayError(f"{self.url} answered with no decision ({describe(error)})", status) from None

    def _send(self, records: list[Record], skip_bad: bool) -> Receipt:
        events: _Batch = []
        faults: list[Fault] = []
        for record in records:
            try:
                events.append((place_of(record), _with_id(record)))
            except BadRecord as error:
                faults.append(Fault(place_of(record), str(error)))
        if faults and not skip_bad:
            raise BadInput.of(faults)
        accepted = ignored = done = 0
        for batch in _batches(events):
            left = batch
            while left:
                try:
                    answer = self._post_events(left)
                except GatewayError as error:
                    error.unsent = [json.loads(event) for _, event in (*left, *events[done + len(batch) :])]
                    raise
                bad = {each["index"]: each["reason"] for each in answer.get("faults", ())}
                if not bad:
                    accepted, ignored = accepted + answer["accepted"], ignored + answer["ignored"]
                    break
                faults += [Fault(left[index][0], reason) for index, reason in bad.items()]
                if not skip_bad:
                    raise BadInput.of(faults, done)
                left = [each for index, each in enumerate(left) if index not in bad]
            done += len(batch)
        return Receipt(accepted, ignored, faults)

    def _post_events(self, batch: _Batch) -> dict[str, Any]:
        """The gateway's counts, or the faults for which it refused the batch."""
        status, answer = self._post("/v1/events", b"[%s]" % b",".join(event for _, event in batch))
        if not (answer.get("faults") or answer.keys() >= {"accepted", "ignored"}):
            raise self._refusal(status, answer)
        return answer

    def _post(self, path: str, body: bytes) -> tuple[int, dict[str, Any]]:
        """An answer that is a success, or that finds fault with the body. Any other is raised."""
        if self._process != os.getpid():
            # After a fork the parent still uses the open connections.
            self._process = os.getpid()
            self.close()
        try:
            response = self._pool.request("POST", self.url + path, body=body, redirect=False)
        except HTTPError as error:
            cause = getattr(error, "reason", None) or error
            raise GatewayError(
                f"no answer from {self.url} ({printable(str(cause))}); is `slateloop serve` running there?"
            ) from error
        try:
            answer = dict(response.json())
        except (ValueError, TypeError):
            raise self._refusal(response.status, {}) from None
        if response.status == 200 or (response.status in (413, 422) and "error" in answer):
            return response.status, answer
        raise self._refusal(response.status, answer)

    def _refusal(self, status: int, answer: dict[str, Any]) -> GatewayError:
        reason = answer.get("error", "it is not a Slateloop gateway's answer")
        if status == 401:
            reason = "the token is missing or wrong; give Client(url, token), or set SLATELOOP_TOKEN"
        return GatewayError(printable(f"{self.url} answered {status}: {reason!s:.500}"), status)


def _checked_url(url: str) -> str:
    try:
        parts = urllib3.util.parse_url(url)
    except LocationParseError:
        parts = urllib3.util.Url()
    if parts.scheme not in ("http", "https") or not parts.host or parts.auth or parts.query or parts.fragment:
        raise UserError("url must look like http://127.0.0.1:8080, with the token given apart")
    return url.rstrip("/")


def _with_id(record: Record) -> bytes:
    """The record's event, with an id by which a repeat is known. It raises `BadRecord`."""
    if record.fault:
        raise BadRecord(record.fault)
    event = decode(record.value)
    name = type_of(event)
    # Only the gateway knows its `[mapping]`, so only events under our own names can be checked here.
    if event.get(MAPPED) is True:
        try:
            INPUT_TYPES[name].model_validate(event)
        except ValidationError as error:
            raise BadRecord(describe(error)) from None
    if name in ("click", "tag") and event.get("event_id") in (None, ""):
        event["event_id"] = uuid4().hex
    return to_json(event)


def _batches(events: _Batch) -> Iterator[_Batch]:
    first = size = 0
    for place, (_, event) in enumerate(events):
        if place - first == _BATCH_EVENTS or size + len(event) > _BATCH_BYTES:
            yield events[first:place]
            first, size = place, 0
        size += len(event)
    yield events[first:]
