from collections import Counter

import pytest

from policy.assignment import assign

USERS = [f"user{n}" for n in range(10_000)]


def assigned(shares, salt="salt"):
    return [assign(user, shares, salt) for user in USERS]


def test_policies_get_their_shares_and_a_shadow_gets_nobody():
    counts = Counter(assigned({"a": 0.7, "b": 0.25, "c": 0.05, "shadow": 0}))
    assert counts == pytest.approx({"a": 7000, "b": 2500, "c": 500}, abs=130)


def test_the_order_of_policies_does_not_matter():
    assert assigned({"a": 0.5, "b": 0.5}) == assigned({"b": 0.5, "a": 0.5})


def test_users_move_only_to_the_policy_that_grew():
    before, after = assigned({"a": 0.45, "b": 0.45, "c": 0.1}), assigned({"a": 0.35, "b": 0.35, "c": 0.3})
    assert {new for old, new in zip(before, after, strict=True) if new != old} == {"c"}


def test_a_new_salt_deals_users_afresh():
    shares = {"a": 0.5, "b": 0.5}
    stayed = sum(old == new for old, new in zip(assigned(shares), assigned(shares, "pepper"), strict=True))
    assert stayed == pytest.approx(5000, abs=150)
