"""The types of field that events and the configuration share."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from schemas import limits
from schemas.times import format_time, parse_duration, parse_time

Scalar = str | int | float | bool
FeatureValue = Scalar | list[Scalar]


def _check_text(text: str, longest: int = limits.TEXT_LENGTH) -> str:
    if len(text) > longest:
        raise ValueError(f"is longer than {longest} characters")
    if "\0" in text:
        raise ValueError("holds a NUL character")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError("holds a lone surrogate") from None
    return text


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    # Spreadsheets and data frames write 7 as 7.0. Past 2⁵³ they have lost digits.
    if isinstance(value, float) and abs(value) <= 2**53:
        return str(int(value) if value.is_integer() else value)
    raise ValueError("must be text or an exact number")


def check_id(value: object) -> str:
    if value == "":
        raise ValueError("is empty")
    return _check_text(_as_text(value), limits.ID_LENGTH)


def _id_or_nothing(value: object) -> str | None:
    try:
        return check_id(value)
    except ValueError:
        return None


def _ids_or_nothing(value: object) -> object:
    if isinstance(value, bool | dict) or value == "":
        return None
    return [value] if isinstance(value, str | int | float) else value


def check_scalar(value: object) -> Scalar:
    if isinstance(value, str):
        return _check_text(value)
    if not isinstance(value, int | float):
        raise ValueError("must be text, a number, a boolean or a list of those")
    if not abs(value) <= limits.NUMBER:
        raise ValueError(f"must be a finite number within ±{limits.NUMBER:g}")
    return value


def _feature(value: object) -> FeatureValue:
    if not isinstance(value, list):
        return check_scalar(value)
    if len(value) > limits.FEATURE_LIST:
        raise ValueError(f"has more than {limits.FEATURE_LIST} entries")
    return [check_scalar(entry) for entry in value if entry is not None]


def _types(*names: str, **rest: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": list(names), **rest})


Id = Annotated[
    str, PlainValidator(check_id), _types("string", "integer", minLength=1, maxLength=limits.ID_LENGTH)
]
OptionalId = Annotated[Id | None, BeforeValidator(lambda value: None if value == "" else value)]
# For a name that platforms' events may already use for something else.
LenientId = Annotated[
    str | None,
    PlainValidator(_id_or_nothing),
    WithJsonSchema({"description": "Text or an integer. Anything else is ignored"}),
]
Text = Annotated[
    str,
    PlainValidator(lambda value: _check_text(_as_text(value))),
    _types("string", "number", maxLength=limits.TEXT_LENGTH),
]
TagText = Annotated[
    str,
    PlainValidator(lambda value: _check_text(_as_text(value), limits.TAG_LENGTH)),
    _types("string", "number", maxLength=limits.TAG_LENGTH),
]
Tags = Annotated[list[TagText], Field(max_length=limits.TAGS)]
Ids = Annotated[
    list[Id], Field(max_length=limits.CANDIDATES), AfterValidator(lambda ids: list(dict.fromkeys(ids)))
]
# One id stands for a list of one. A boolean or an object is a platform's own field of that name, and is ignored.
LENIENT_IDS = BeforeValidator(_ids_or_nothing)
Number = Annotated[float, Field(allow_inf_nan=False, ge=-limits.NUMBER, le=limits.NUMBER)]
Reward = Annotated[float, Field(allow_inf_nan=False, ge=-limits.REWARD, le=limits.REWARD)]
Feature = Annotated[
    FeatureValue,
    PlainValidator(_feature),
    _types("string", "number", "boolean", "array", items={"type": ["string", "number", "boolean"]}),
]
Features = Annotated[dict[Text, Feature | None], Field(max_length=limits.FEATURES)]
Time = Annotated[
    float,
    PlainValidator(parse_time),
    PlainSerializer(format_time, when_used="json"),
    _types(
        "string", "number", description="ISO 8601 (UTC without an offset), or epoch seconds or milliseconds"
    ),
]
Duration = Annotated[
    float,
    PlainValidator(parse_duration),
    _types("string", "number", description='Seconds, or text such as "10m", "24h" or "7d"'),
]
