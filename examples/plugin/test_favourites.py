import pytest

from slateloop.testing import CHECKS, Subject


@pytest.mark.parametrize("check", CHECKS)
def test_conforms(check):
    check(Subject("favourites"))
