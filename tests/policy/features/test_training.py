import numpy as np
import pytest

from policy.base import Sizes
from policy.features.fields import CategoryField, Fields
from policy.features.fitted import fit_projections
from policy.features.training.examples import Examples, Impression
from policy.features.training.scores import auc
from schemas.errors import UserError
from schemas.log import Item

torch = pytest.importorskip("torch")

from policy.features.training.joint import JointNetwork, Shape  # noqa: E402
from policy.features.training.trainer import GRID, shapes_for, train  # noqa: E402

TASTES = Fields(fields=(CategoryField(name="taste", values=("0", "1", "2")),), constant=True)
BRANDS = Fields(fields=(CategoryField(name="brand", values=("0", "1")),))


def logged(count, *, images=True, metadata=True):
    """Only the picture says which taste an item suits. Returns the true chances too."""
    rng = np.random.default_rng(1)
    looks = rng.random((3, 40))
    embeddings = [(looks[n % 3] + 0.3 * rng.random(40)).astype(np.float32) for n in range(90)]
    items = [
        Item(
            str(n),
            n,
            0,
            0,
            features={"brand": n % 2} if metadata else {},
            embedding=e.tobytes() if images else None,
        )
        for n, e in enumerate(embeddings)
    ]
    users = [{"taste": n} for n in range(3)]
    tastes, shown = rng.integers(3, size=count), rng.integers(90, size=count)
    chances = np.where(tastes == shown % 3, 0.25, 0.02)
    rewards = (rng.random(count) < chances).tolist()
    impressions = [Impression(users[t], items[s], r) for t, s, r in zip(tastes, shown, rewards, strict=True)]
    fields = fit_projections(TASTES, BRANDS, embeddings if images else [], None, Sizes(8, 16))
    return fields, impressions, chances


def fit(fields, impressions, epochs, shapes=None):
    examples = Examples.of(impressions, fields)
    return train(fields, examples, shapes or shapes_for(examples, False), epochs, 0, lambda loss: None)


def stated(features, impressions):
    users = np.array([features.user(each.user, {}, 0.0) for each in impressions])
    return features.click_model.probability(
        users, np.array([features.item(each.item) for each in impressions])
    )


def test_the_click_model_finds_the_true_chances_once_recalibrated():
    fields, impressions, chances = logged(12_000)
    features, report = fit(fields, impressions, 5)
    assert list(report.impressions.values()) == pytest.approx([9600, 1200, 1200], abs=2)
    assert report.auc > 0.72
    assert report.weighted.error > 0.15 and report.recalibrated.error < 0.04
    assert np.abs(stated(features, impressions[:500]) - chances[:500]).mean() < 0.03


@pytest.mark.parametrize("images, metadata", [(True, True), (True, False), (False, True)])
def test_numpy_gives_what_torch_gives(images, metadata):
    fields, impressions, _ = logged(600, images=images, metadata=metadata)
    impressions[0].item = Item("unknown", 0, 0, 0)
    examples = Examples.of(impressions, fields)
    network = JointNetwork(shapes_for(examples, False)[0], examples)
    items = examples.item_rows
    inputs = list(
        map(
            torch.from_numpy,
            (examples.users[examples.user_rows], examples.items[items], examples.images[items]),
        )
    )
    network(*inputs)  # moves the running statistics off their start
    expected = torch.sigmoid(2 * network.eval()(*inputs)[0] - 1).detach().numpy()
    assert stated(network.export(fields, 2.0, -1.0), impressions) == pytest.approx(expected, abs=1e-5)


def test_the_best_epoch_of_the_best_shape_is_kept():
    fields, impressions, _ = logged(600)
    shapes = [Shape(8, 8, 8, 8, 0.5), Shape()]
    features, report = fit(fields, impressions, 40, shapes)
    best, other = report.trials
    assert min(best.validation_losses) == best.best_loss < other.best_loss and best.best_epoch < 40
    stopped, _ = fit(fields, impressions, best.best_epoch, [best.shape])
    assert np.array_equal(stated(features, impressions), stated(stopped, impressions))


def test_the_grid_is_the_surveys():
    assert len(set(GRID)) == 54


def test_training_refuses_too_few_clicks_and_items_without_features():
    with pytest.raises(UserError, match="needs 30 of each"):
        fit(*logged(100)[:2], 1)
    with pytest.raises(UserError, match="no shown item has features"):
        fit(*logged(600, images=False, metadata=False)[:2], 1)


def test_auc_counts_ties_as_half():
    assert auc(np.array([0.1, 0.5, 0.5, 0.9]), np.array([0.0, 0, 1, 1])) == 0.875
