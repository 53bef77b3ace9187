"""Gives a platform's events our field names."""

from typing import Any

from schemas.config.mapping import FieldMapping

_ABSENT = object()


def rename(fields: dict[str, Any], mapping: FieldMapping) -> dict[str, Any]:
    """Fields that the mapping leaves out, or whose path leads nowhere, are read under our own names."""
    # A platform's `type` is its own word, and the topic has already said what this event is.
    renamed = {name: value for name, value in fields.items() if name != "type"}
    for name, source in mapping.items():
        if isinstance(source, str):
            value = _follow(fields, source)
        else:
            found = {inner: _follow(fields, path) for inner, path in source.items()}
            value = {inner: each for inner, each in found.items() if each is not _ABSENT} or _ABSENT
        if value is not _ABSENT:
            renamed[name] = value
    return renamed


def _follow(value: Any, path: str) -> Any:
    if isinstance(value, list):
        return [found for each in value if (found := _follow(each, path)) is not _ABSENT]
    if not isinstance(value, dict):
        return _ABSENT
    if path in value:
        return value[path]
    head, dot, rest = path.partition(".")
    return _follow(value.get(head), rest) if dot else _ABSENT
