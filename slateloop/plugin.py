"""What a policy of your own is made of. See docs/plugins.md."""

from policy.arrays import Floats, Rows, Vectors
from policy.base import Feedback, Parameters, Policy, Query, Sizes
from policy.candidates import Candidates, Keys
from policy.state import UNSEEN, State, Table
from schemas.log import Tagging

__all__ = [
    "UNSEEN",
    "Candidates",
    "Feedback",
    "Floats",
    "Keys",
    "Parameters",
    "Policy",
    "Query",
    "Rows",
    "Sizes",
    "State",
    "Table",
    "Tagging",
    "Vectors",
]
