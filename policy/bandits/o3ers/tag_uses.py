"""Keeps a tag's row only while someone uses the tag, since its key is users' text."""

from policy.state import Table
from schemas.log import Tagging


def count_uses(tags: Table, tagging: Tagging) -> list[str]:
    """The keys of the tags that were newly given. Their rows are touched."""
    for use in tagging.tags:
        if use.uses:
            row = tags.touch(use.key)
            tags["uses"][row] += use.uses
            if tags["uses"][row] <= 0:
                tags.drop(use.key)
    return [use.key for use in tagging.tags if use.uses > 0]
