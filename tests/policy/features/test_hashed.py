import itertools
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy.features.geometry import circles
from policy.features.hashed import default_feature_set
from policy.features.network import NetworkSpec
from schemas.config.features import FeaturesConfig
from schemas.log import Item

FEATURES = default_feature_set(FeaturesConfig(), NetworkSpec(model="resnet18"))
NOW = 1_700_000_000.0

scalars = st.text(max_size=120) | st.booleans() | st.integers(-(10**18), 10**18) | st.floats(-9e18, 9e18)
metadata = st.dictionaries(st.text(max_size=5), scalars | st.lists(scalars, max_size=4), max_size=4)


def vector(embedding=None, **fields):
    data = None if embedding is None else np.array(embedding, np.float32).tobytes()
    return FEATURES.item(Item("a", 0, NOW, NOW, embedding=data, **fields))


@given(metadata, st.floats(-6e10, 2.5e11), st.integers(8, 70), st.lists(st.floats(-9e18, 9e18), max_size=90))
def test_any_metadata_gives_unit_vectors_of_the_configured_size(features, time, size, embedding):
    hashed = default_feature_set(FeaturesConfig(user_size=size, item_size=size + 1))
    data = np.array(embedding, np.float32).tobytes()
    user = hashed.user(features, {}, time)
    item = hashed.item(Item("a", 0, time, time, features=features, author_id="ann", embedding=data))
    assert (user.shape, item.shape, user.dtype, item.dtype) == ((size,), (size + 1,), "float32", "float32")
    assert np.linalg.norm(user) == pytest.approx(1, abs=1e-5)
    assert np.linalg.norm(item) == pytest.approx(1, abs=1e-5)


def test_an_item_of_which_nothing_is_known_is_zeros():
    assert not vector(features={"colour": "", "sizes": []}, tags=[" "], embedding=[0, 0]).any()


def test_vectors_keep_the_meaning_that_stored_models_learned():
    code = (
        "from policy.features.hashed import *; import numpy as np\n"
        "f = default_feature_set(FeaturesConfig(user_size=8, item_size=8))\n"
        "known = {'a': 'x', 'b': ['y', 'z', 3], 'c': 1999, 'd': 0.5, 'e': 70}\n"
        "known |= {'f': [0.5, 2], 'g': 4, 'h': 'a word ' * 20}\n"
        "ready = np.arange(20, dtype='f4').tobytes()\n"
        "item = Item('i', 0, 0, 0, features=known, tags=['t', 'u'], author_id='w', embedding=ready)\n"
        "print(*f.user(known, {}, 1.7e9), *f.item(item))"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    user = [0.434, -0.5226, -0.3524, -0.1225, 0.4338, -0.0305, 0.4355, -0.1435]
    item = [0.3496, -0.0828, 0.2999, -0.1927, 0.2566, -0.6155, 0.379, -0.3944]
    assert [float(word) for word in printed.split()] == pytest.approx(user + item, abs=1e-4)


def test_dozens_of_values_do_not_collide():
    vectors = np.array([vector(features={"country": f"country {n}"}) for n in range(48)])
    assert np.linalg.matrix_rank(vectors) == 48
    assert max(abs(a @ b) for a, b in itertools.combinations(vectors, 2)) < 0.6


def test_a_long_list_does_not_drown_a_category():
    alone = vector(features={"kind": "shoe"})
    assert vector(features={"kind": "shoe"}, tags=[f"tag {n}" for n in range(500)]) @ alone > 0.6


def test_the_time_does_not_drown_a_category():
    def user(country, time):
        return FEATURES.user({"country": country}, {}, time)

    assert user("se", NOW) @ user("se", NOW + 3.5 * 86400) > 0.85 > 0.6 > user("se", NOW) @ user("br", NOW)


@pytest.mark.parametrize(
    "value, near, far",
    [(1975, 1978, 2015), (25, 28, 60), (3e12, 3.2e12, 4e14), (0.1, 0.3, 1.8), (-40, -44, 40)],
)
def test_near_numbers_are_near_at_any_scale(value, near, far):
    here, close, distant = (vector(features={"n": number}) for number in (value, near, far))
    assert here @ close > 0.9 and here @ distant < 0.7


def test_a_huge_number_does_not_drown_a_category():
    assert vector(features={"kind": "shoe", "views": 9e18}) @ vector(features={"kind": "shoe"}) > 0.5


def test_spellings_and_orders_do_not_matter():
    one = vector(tags=["Sci-Fi", "noir"], features={"a": "Rosé ", "b": [7, "x"]})
    other = vector(tags=["NOIR", "sci fi", "scifi"], features={"b": ["x", 7.0], "a": "rose\u0301"})
    assert np.array_equal(one, other)


def test_a_short_embedding_keeps_its_angles_exactly():
    assert vector([3, 4, 0]) @ vector([0, 1, 0]) == pytest.approx(0.8)


def test_long_positive_embeddings_are_told_apart():
    rng = np.random.default_rng(0)
    one, other = 5 + rng.random((2, 1280))
    assert vector(one) @ vector(one + 0.2 * rng.random(1280)) > 0.9
    assert abs(vector(one) @ vector(other)) < 0.4


def test_a_ready_embedding_wins_and_another_networks_is_not_read():
    pictured = np.array([0, 1], np.float32).tobytes()
    assert np.array_equal(vector([1, 0], image_embeddings={"resnet18": pictured}), vector([1, 0]))
    assert np.array_equal(vector(image_embeddings={"resnet18": pictured}), vector([0, 1]))
    assert not vector(image_embeddings={"resnet50": pictured}).any()


def test_circles_are_the_elapsed_parts_of_the_month_week_and_day():
    thursday_evening = datetime(2024, 2, 15, 18, tzinfo=UTC).timestamp()
    angles = 2 * np.pi * np.array([14.75 / 29, 3.75 / 7, 0.75])
    assert circles(thursday_evening) == pytest.approx(
        np.column_stack([np.cos(angles), np.sin(angles)]).ravel()
    )
