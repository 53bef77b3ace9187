import numpy as np
import pytest
from safetensors.numpy import load, save

from policy.base import Sizes
from policy.features.fields import Fields
from policy.features.fitted import fit_projections
from policy.features.hashed import HashedFeatures
from policy.features.inference import infer_fields
from policy.features.network import NetworkSpec
from policy.features.stored import digest, from_bytes, to_bytes
from schemas.log import Item

RNG = np.random.default_rng(0)


def field_of(values, name="x", **declared):
    return infer_fields([{name: value} for value in values], declared)[0].field


def fields_of(values, **declared):
    return Fields(fields=(field_of(values, **declared),))


def item(embedding=None, **features):
    data = None if embedding is None else np.array(embedding, np.float32).tobytes()
    return Item("a", 0, 0.0, 0.0, features=features, embedding=data)


@pytest.mark.parametrize(
    "name, values, kind",
    [
        ("country", ["SE", "se", "br"], "category"),
        ("member", [True, False], "category"),
        ("floor", [1, 2, 3, 2], "category"),
        ("postal", ["01234", "99501"], "category"),
        ("brand_id", [10432, 99501], "category"),
        ("genres", [["a", "b"], ["b"], "c"], "tags"),
        ("genres", ["Action|Sci-Fi", "Drama"], "tags"),
        ("age", RNG.integers(18, 80, 200).tolist(), "number"),
        ("views", RNG.lognormal(5, 2, 200).tolist(), "number"),
        ("price", ["N/A", "12.5", "80"], "number"),
        ("aspect", (RNG.choice([0.66, 1.5], 200) + RNG.normal(0, 0.01, 200)).tolist(), "binned"),
        ("followers", [0] * 170 + RNG.integers(1, 10**6, 30).tolist(), "binned"),
        ("joined", ["2024-03-01", "2023-01-02T10:00:00+02:00"], "time"),
        ("created_at", [1_700_000_000_000, 1_600_000_000_000], "time"),
        ("revenue", [1_700_000_000, 1_600_000_000], "number"),
    ],
)
def test_kinds_are_inferred(name, values, kind):
    assert field_of(values, name).kind == kind


def test_a_declared_kind_wins():
    assert field_of([1, 2, 3], x="number").kind == "number"
    assert field_of(["a", "b"], x="ignore") is None


def test_a_field_that_never_repeats_is_ignored_with_the_reason():
    [finding] = infer_fields([{"sku": f"s{n}"} for n in range(100)], {})
    assert (finding.field, finding.why_ignored) == (None, "no value occurs twice")


@pytest.mark.parametrize("date", ["21/03/2024", "21.03.2024", "2024/03/21", "21 Mar 2024", "March 21, 2024"])
def test_dates_in_another_form_are_not_taken_for_a_category(date):
    assert "not ISO 8601" in infer_fields([{"released": date}], {})[0].why_ignored


def test_the_top_250_tags_are_chosen_after_pooling_spellings():
    common = [f"tag {n}" for n in range(300)]
    field = field_of([common, common, ["Sci-Fi"], ["sci fi"], ["SCIFI"]])
    assert len(field.values) == 250 and field.values[0] == "scifi"


def test_missing_and_unseen_values_are_ordinary():
    colours = fields_of(["red", "red", "blue"])
    vectors = [colours.vector(metadata).tolist() for metadata in ({"x": "Blue"}, {"x": "teal"}, {})]
    assert vectors == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    for kind in ("number", "binned", "time"):
        unreadable = [{"x": "n/a"}, {"x": "nan"}, {"x": [1, 2]}, {"y": 1}]
        assert not any(fields_of([1, 2, 3], x=kind).vector(each).any() for each in unreadable)


def test_outliers_are_tamed_and_keep_their_order():
    field = field_of([*range(20, 60), 10**15])
    written = np.zeros((5, 2), np.float32)
    for number, out in zip((20, 40, 60, 500, 9e18), written, strict=True):
        field.write(number, out)
    assert (np.diff(written[:, 0]) > 0.05).all() and abs(written).max() <= 2


def test_bins_separate_the_modes():
    aspects = fields_of(RNG.normal([0.66] * 70 + [1.5] * 130, 0.01).tolist())
    assert aspects.vector({"x": 0.9}) @ aspects.vector({"x": 1.3}) == 0


def test_fields_that_fit_stay_one_hot_and_wider_ones_are_projected():
    narrow, wide = fields_of(["a", "b"]), fields_of([f"v{n}" for n in range(200)] * 2)
    features = fit_projections(wide, narrow, [], None, Sizes(32, 64))
    assert features.sizes == (32, 8)
    assert features.item(item(x="b")).tolist() == [0, 1, 0, 0, 0, 0, 0, 0]
    users = np.array([features.user({}, {"x": f"v{n}"}, 0.0) for n in range(200)])
    assert np.linalg.norm(users, axis=1) == pytest.approx(1) and len(np.unique(users, axis=0)) == 200


def pictured_set():
    kinds = RNG.random((2, 300))
    embeddings = [(10 + kinds[n % 2] + 0.5 * RNG.random(300)).astype(np.float32) for n in range(60)]
    colours = fields_of(["red", "blue"])
    network = NetworkSpec(model="resnet18", digest="abc", weights="/weights")
    return fit_projections(colours, colours, embeddings, network, Sizes(8, 16)), embeddings


def test_embeddings_are_centred_on_the_catalogue():
    features, embeddings = pictured_set()
    first, second, third = (features.item(item(embedding)) for embedding in embeddings[:3])
    assert first @ third > 0.7 and first @ second < -0.7
    assert np.array_equal(features.item(item([1, 2, 3], x="red")), features.item(item(x="red")))
    assert not features.item(item()).any()


def test_a_set_survives_storage():
    fitted, embeddings = pictured_set()
    for features in (fitted, HashedFeatures("", Sizes(9, 10), fitted.network)):
        back = from_bytes("shop@2", to_bytes(features))
        assert (back.key, back.sizes, back.network) == ("shop@2", features.sizes, features.network)
        assert np.array_equal(
            back.item(item(embeddings[0], x="red")), features.item(item(embeddings[0], x="red"))
        )
        assert np.array_equal(back.user({"x": "red"}, {}, 5.0), features.user({"x": "red"}, {}, 5.0))


def test_the_digest_follows_the_weights_and_not_their_path():
    def of(**network):
        return digest(HashedFeatures("", Sizes(8, 8), NetworkSpec(model="resnet18", **network)))

    assert (
        of(digest="a", weights="/here") == of(digest="a", weights="/there") != of(digest="b", weights="/here")
    )


def test_damaged_sets_are_refused():
    data = to_bytes(pictured_set()[0])
    arrays = load(data)
    weight = arrays["user_encoder.weight"]
    changed = [{"user_encoder.weight": weight[1:]}, {"user_encoder.weight": weight * np.float32("nan")}]
    for damaged in (b"", data[:-9], save({"conv": weight}), *(save(arrays | each) for each in changed)):
        with pytest.raises(ValueError, match="not a feature set"):
            from_bytes("shop@1", damaged)
