"""Slateloop from Python.

    >>> from slateloop import Recommender
    >>> recommender = Recommender()
    >>> recommender.send({"type": "item", "item_id": "mug"}).accepted
    1
    >>> recommender.rank("ada").item_ids
    ['mug']

`Client` has the same verbs, for a live installation. A policy of your own imports from `slateloop.plugin`, and its
tests from `slateloop.testing`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "BadInput",
    "Client",
    "Decision",
    "GatewayError",
    "Receipt",
    "Recommender",
    "UserError",
    "Verbs",
]

if TYPE_CHECKING:
    from schemas.errors import UserError
    from schemas.events import Decision
    from streams.api.client import Client
    from streams.api.recommender import Recommender
    from streams.api.results import BadInput, GatewayError, Receipt
    from streams.api.verbs import Verbs
else:
    # A name is imported on first use, so that an application with a `Client` never loads NumPy.
    _MODULES = {
        "BadInput": "streams.api.results",
        "Client": "streams.api.client",
        "Decision": "schemas.events",
        "GatewayError": "streams.api.results",
        "Receipt": "streams.api.results",
        "Recommender": "streams.api.recommender",
        "UserError": "schemas.errors",
        "Verbs": "streams.api.verbs",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'slateloop' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
