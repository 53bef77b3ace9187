"""Infers each field's kind and vocabulary from examples."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from policy.features.base import Metadata
from policy.features.fields import (
    AUTHOR,
    PUBLISHED,
    REQUEST_TIME,
    TAGS,
    BinnedField,
    CategoryField,
    DeclaredField,
    NumberField,
    TagsField,
    TimeField,
    as_number,
    as_time,
    category_keys,
    tag_keys,
)
from schemas.config.features import FieldKind
from schemas.fields import FeatureValue

VOCABULARY = 250
_BINS = 8
# With fewer examples than this, a value that was seen once may still be a common one.
_ENOUGH = 50
# The rest may be typing errors.
_NEARLY_ALL = 0.9
_OWN_KINDS: dict[str, FieldKind] = {REQUEST_TIME: "time", PUBLISHED: "time", TAGS: "tags", AUTHOR: "category"}
_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d")
_OTHER_DATE = re.compile(
    r"(\d\d?[-./ ](\d\d?|[A-Za-z]{3,9})[-./ ]\d{4}|\d{4}/\d\d?/\d\d?|[A-Za-z]{3,9} \d\d?, \d{4})( .*)?"
)
_BLANKS = ("n/a", "na", "nan", "null", "none", "-", "?")
_CODE_NAME = re.compile(r"(?i:(^|[\W_])(id|code|zip|zipcode|postcode))$|[a-z]Id$")
_TIME_NAME = re.compile(r"(?i:time|date|created|updated|joined|published|_at$|(^|_)ts$)|[a-z]At$")


@dataclass(frozen=True)
class Finding:
    """The field that was inferred for one name, or why there is none."""

    name: str
    field: DeclaredField | None
    why_ignored: str = ""


def infer_fields(examples: Iterable[Metadata], declared: Mapping[str, FieldKind]) -> list[Finding]:
    columns: dict[str, list[FeatureValue]] = defaultdict(list)
    for example in examples:
        for name, value in example.items():
            if value not in ("", []):
                columns[name].append(value)
    findings = []
    for name in sorted({*columns, *declared}):
        values = columns[name]
        field = _field(name, values, declared.get(name) or _OWN_KINDS.get(name))
        findings.append(Finding(name, None, field) if isinstance(field, str) else Finding(name, field))
    return findings


def _field(name: str, values: list[FeatureValue], declared: FieldKind | None) -> DeclaredField | str:
    """The field, or why there is none."""
    if declared is None and any(
        isinstance(entry, float) and not entry.is_integer()
        for value in values
        if isinstance(value, list)
        for entry in value
    ):
        return "a list of fractions; send it as an embedding"
    if (
        declared is None
        and sum(bool(_OTHER_DATE.fullmatch(str(value))) for value in values) > len(values) / 2
    ):
        return "dates that are not ISO 8601; write them as 2025-03-21"
    kind = declared or _kind(name, [value for value in values if str(value).lower() not in _BLANKS])
    if kind == "ignore":
        return "declared so"
    if kind == "time":
        return TimeField(name=name)
    if not values:
        return "no example has it"
    if kind in ("category", "tags"):
        keys = category_keys if kind == "category" else tag_keys
        counts = Counter(key for value in values for key in keys(value))
        least = 2 if len(values) >= _ENOUGH else 1
        common = tuple(
            sorted((key for key in counts if counts[key] >= least), key=lambda key: (-counts[key], key))
        )
        if not common:
            return "no value occurs twice"
        return (CategoryField if kind == "category" else TagsField)(name=name, values=common[:VOCABULARY])
    numbers = np.array(_numbers(values))
    if not len(numbers):
        return "no value is a number"
    if kind == "binned":
        return BinnedField(name=name, edges=_edges(numbers))
    low, centre, high = np.quantile(numbers, [0.25, 0.5, 0.75])
    # For normal data the quartiles lie 1.349 standard deviations apart.
    return NumberField(name=name, centre=centre, scale=(high - low) / 1.349 or numbers.std() or 1.0)


def _numbers(values: list[FeatureValue]) -> list[float]:
    return [number for number in map(as_number, values) if number is not None]


def _kind(name: str, values: list[FeatureValue]) -> FieldKind:
    if not values:
        return "category"
    texts = [value for value in values if isinstance(value, str)]
    if (
        any(isinstance(value, list) for value in values)
        or sum("|" in text for text in texts) > len(values) / 10
    ):
        return "tags"
    if sum(bool(_DATE.match(text)) and as_time(text) is not None for text in texts) >= _NEARLY_ALL * len(
        values
    ):
        return "time"
    numbers = np.sort(_numbers(values))
    if (
        len(numbers) < _NEARLY_ALL * len(values)
        or _CODE_NAME.search(name)
        or any(re.match(r"0\d", text) for text in texts)
    ):
        return "category"
    if _TIME_NAME.search(name) and np.median(numbers) > 1e8:
        return "time"
    distinct = np.unique(numbers)
    if (distinct % 1 == 0).all() and len(distinct) <= 12 and np.abs(distinct).max() <= 12:
        return "category"
    return "binned" if len(numbers) >= _ENOUGH and _is_lumpy(numbers) else "number"


def _is_lumpy(ordered: np.ndarray) -> bool:
    """Whether a line would serve it badly: one value fills the middle half, or a gap splits its modes."""
    low, high = np.quantile(ordered, [0.25, 0.75])
    body = ordered[len(ordered) // 20 : -(len(ordered) // 20)]
    return bool(low == high or np.diff(body).max() > (body[-1] - body[0]) / 3)


def _edges(numbers: np.ndarray) -> tuple[float, ...]:
    """Equally full bins, whose edges lie midway between observed values."""
    distinct = np.unique(numbers)
    if len(distinct) > _BINS:
        quantiles = np.quantile(numbers, np.arange(1, _BINS) / _BINS, method="lower")
        below = np.searchsorted(distinct, quantiles)
        body = np.clip(np.sort(numbers), *np.quantile(numbers, [0.05, 0.95]))
        widest_gap = np.searchsorted(distinct, body[np.diff(body).argmax()], side="right") - 1
        below = np.unique([*below, widest_gap])
        below = below[below < len(distinct) - 1]
    else:
        below = np.arange(len(distinct) - 1)
    return tuple(((distinct[below] + distinct[below + 1]) / 2).tolist())
