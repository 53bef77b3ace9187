"""Prometheus metric families from plain values."""

from collections.abc import Mapping
from typing import Any, TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

# One value, or values by label, or by a tuple of labels.
Values = float | Mapping[Any, float]
Family = TypeVar("Family", GaugeMetricFamily, CounterMetricFamily)


def gauge(name: str, meaning: str, values: Values, *labels: str) -> GaugeMetricFamily:
    return _filled(GaugeMetricFamily(f"slateloop_{name}", meaning, labels=labels), values)


def counter(name: str, meaning: str, values: Values, *labels: str) -> CounterMetricFamily:
    return _filled(CounterMetricFamily(f"slateloop_{name}", meaning, labels=labels), values)


def _filled(family: Family, values: Values) -> Family:
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric([str(part) for part in (key if isinstance(key, tuple) else [key])], float(value))
    return family
