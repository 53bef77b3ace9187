"""The gateway's OpenAPI document, from the models that check its bodies."""

from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, Field
from pydantic.json_schema import models_json_schema

from schemas.events import INPUT_TYPES, Decision, Request
from streams.web.gateway.bodies import MOST_EVENTS

_REFERENCE = "#/components/schemas/{model}"
_REFUSALS = {
    "400": "The body is not the JSON that is expected",
    "401": "The token is missing or wrong",
    "403": "The call names another host, or comes from another site's page",
    "408": "The body did not arrive in time",
    "413": "The body, or the record that it leads to, is too large",
    "422": "A field is wrong. The message names it, and nothing was taken",
    "503": "Kafka did not acknowledge in time. Send the same again",
}
_RANK_REFUSALS = {
    "409": "A decision of the platform's own has this request id",
    "410": "The user of this request's first decision has been erased",
}


class Accepted(BaseModel):
    """The answer to events that were taken."""

    accepted: int = Field(description="Kafka has this many events")
    ignored: int = Field(description="Feedback of actions that mapping.actions leaves out")


class Fault(BaseModel):
    """Why one event of a list was refused."""

    index: int = Field(description="The event's place in the list, from 0")
    reason: str


class Error(BaseModel):
    """The answer to a call that failed."""

    error: str
    faults: list[Fault] = []


@cache
def openapi_document() -> dict[str, Any]:
    models = (*INPUT_TYPES.values(), Accepted, Error)
    _, schemas = models_json_schema([(model, "validation") for model in models], ref_template=_REFERENCE)
    event = {
        "type": "object",
        "required": ["type"],
        "oneOf": [_reference(each) for each in INPUT_TYPES.values()],
    }
    events = {"type": "array", "maxItems": MOST_EVENTS, "items": event}
    rank = "Decide a request. A retry of its id gets the first decision."
    return {
        "openapi": "3.1.0",
        "info": {"title": "Slateloop", "version": version("slateloop")},
        "security": [{}, {"token": []}],
        "paths": {
            "/v1/rank": _post("rank", rank, _reference(Request), Decision, _REFUSALS | _RANK_REFUSALS),
            "/v1/events": _post("events", "Put events on their topics.", events, Accepted, _REFUSALS),
        },
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _post(
    name: str, summary: str, body: dict[str, Any], answer: type[BaseModel], refusals: dict[str, str]
) -> dict[str, Any]:
    responses = {"200": {"description": "Kafka has it", "content": _json(_reference(answer))}}
    for status, description in sorted(refusals.items()):
        responses[status] = {"description": description, "content": _json(_reference(Error))}
    request = {"required": True, "content": _json(body)}
    return {"post": {"operationId": name, "summary": summary, "requestBody": request, "responses": responses}}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}


def _reference(model: type[BaseModel]) -> dict[str, Any]:
    return {"$ref": _REFERENCE.format(model=model.__name__)}
