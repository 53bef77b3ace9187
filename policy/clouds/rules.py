"""Which tags may be published."""

import numpy as np
from numpy.typing import NDArray

from policy.clouds.vocabulary import tag_id
from schemas.config.loop import CloudsConfig
from schemas.tags import tag_key


class CloudRules:
    """They apply when serving, so a change needs no relearning."""

    def __init__(self, config: CloudsConfig) -> None:
        self.suggestions = config.suggestions
        self._min_taggers = config.min_taggers
        self._blocked = np.array(sorted(tag_id(tag_key(tag)) for tag in config.blocklist), np.uint64)

    def allow(
        self, ids: NDArray[np.uint64], taggers: NDArray[np.int64], listed: NDArray[np.bool_] | bool
    ) -> NDArray[np.bool_]:
        """A tag in use has one tagger at least, even if eviction has lost the count."""
        allowed = listed | (np.maximum(taggers, 1) >= self._min_taggers)
        if len(self._blocked):
            allowed &= self._blocked.take(self._blocked.searchsorted(ids), mode="clip") != ids
        return allowed
