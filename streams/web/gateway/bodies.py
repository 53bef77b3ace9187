"""From a call's body to events, or to the answer that says why not."""

import asyncio
import json
import time
from typing import Any

from aiohttp import web

from schemas import limits
from schemas.events import Request
from schemas.records import Record
from streams.admin.topics.routing import Routed, Router
from streams.stages.intake import BadRecord, Ignored, Intake, decode

EVENTS_BYTES = 8 * limits.RECORD_BYTES
MOST_EVENTS = 10_000
_MOST_FAULTS = 100


class Refused(Exception):
    """Ends a call with this status and error."""

    def __init__(self, status: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status, self.body = status, {"error": message, **details}


async def read_body(call: web.Request, most_bytes: int, within: float) -> bytes:
    too_large = Refused(413, f"the body has more than {most_bytes:,} bytes")
    if (call.content_length or 0) > most_bytes:
        raise too_large
    try:
        async with asyncio.timeout(within):
            return await call.clone(client_max_size=most_bytes + 1).read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        raise Refused(408, f"the body did not arrive within {within:g} s") from None
    except (web.RequestPayloadError, ConnectionError):
        raise Refused(400, "the body is cut short, or not encoded as Content-Encoding says") from None


def read_request(intake: Intake, body: bytes) -> Request:
    now = time.time()
    try:
        request = intake.read(_record(body, round(now, 3)), "request", now)
    except BadRecord as error:
        raise Refused(422 if _is_object(body) else 400, str(error)) from None
    assert isinstance(request, Request)
    return request


def read_events(router: Router, body: bytes) -> tuple[list[Routed], int]:
    """The events, and how many are of ignored actions. One bad event refuses the list, so it can be sent again."""
    routed, faults, ignored, now = [], [], 0, time.time()
    for index, fields in enumerate(_read_list(body)):
        value = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(
            errors="backslashreplace"
        )
        try:
            routed.append(router.route(_record(value), now)[1])
        except Ignored:
            ignored += 1
        except BadRecord as error:
            faults.append({"index": index, "reason": str(error)})
    if faults:
        message = f"event {faults[0]['index']}: {faults[0]['reason']}; none of the list was taken"
        raise Refused(422, message, faults=faults[:_MOST_FAULTS])
    return routed, ignored


def _read_list(body: bytes) -> list[Any]:
    try:
        events = json.loads(body.decode("utf-8-sig"))
        # What can be written out whole can be written out event by event.
        json.dumps(events)
    except UnicodeDecodeError:
        raise Refused(400, "the body is not JSON: it is not UTF-8 text") from None
    except RecursionError:
        raise Refused(400, f"the body is nested more than {limits.NESTING} levels deep") from None
    except ValueError as error:
        raise Refused(400, f"the body is not JSON: {error}") from None
    if not isinstance(events, list):
        raise Refused(400, "the body must be a JSON list of events, even of one")
    if len(events) > MOST_EVENTS:
        raise Refused(413, f"the list has {len(events):,} events, and the limit is {MOST_EVENTS:,}")
    return events


def _is_object(body: bytes) -> bool:
    try:
        decode(body)
    except BadRecord:
        return False
    return True


def _record(value: bytes, timestamp: float | None = None) -> Record:
    return Record("<http>", None, 0, value, timestamp=timestamp)
