import doctest
import sys

import pytest

from policy.bandits.registry import BUILT_IN, policy_class


@pytest.mark.parametrize("kind", sorted(BUILT_IN.keys() - {"uniform", "external"}))
def test_the_example_in_each_docstring_runs(kind):
    if kind == "neural_ucb":
        pytest.importorskip("torch")
    failed, attempted = doctest.testmod(sys.modules[policy_class(kind).__module__])
    assert attempted and not failed
