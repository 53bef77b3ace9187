import pytest

from policy.conformance import CHECKS, Subject


@pytest.mark.parametrize("check", CHECKS)
def test_conforms(check):
    check(Subject("favourites"))
