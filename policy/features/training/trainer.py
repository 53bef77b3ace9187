"""Fits the joint network, keeps its best epoch, and scores it on impressions that it never saw."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from policy.arrays import Rows
from policy.features.fitted import FittedFeatures
from policy.features.training.examples import Examples, Split
from policy.features.training.joint import JointNetwork, Shape
from policy.features.training.scores import Calibration, auc, recalibrate
from schemas.errors import UserError

# §3.3.2.1 counts 54 points, which leaves one size for both of the item's encoders.
GRID = [
    Shape(user, item, item, hidden, dropout)
    for user, item, hidden, dropout in product((8, 16, 32), (8, 16, 32), (8, 16, 32), (0.0, 0.5))
]
_BATCH = 256
_LEARNING_RATE = 3e-3


@dataclass(frozen=True)
class Trial:
    """The training of one shape of network."""

    shape: Shape
    best_epoch: int  # from 1
    training_losses: list[float]
    validation_losses: list[float]

    @property
    def best_loss(self) -> float:
        return self.validation_losses[self.best_epoch - 1]


@dataclass(frozen=True)
class Report:
    """From `test_loss` on, all is measured on the test split."""

    impressions: dict[str, int]  # by split
    trials: list[Trial]  # the best first
    test_loss: float
    auc: float
    auxiliary_auc: float
    click_rate: float
    weighted: Calibration  # as trained
    recalibrated: Calibration  # as stored


def shapes_for(examples: Examples, grid: bool) -> list[Shape]:
    """Without an encoder for what no item has."""
    has_metadata, has_images = examples.items.any(), examples.images.any()
    if not (has_metadata or has_images):
        raise UserError("no shown item has features, tags or an embedding to train on; send items that do")
    shapes = GRID if grid else [Shape() if has_metadata else Shape(image=Shape.item + Shape.image)]
    return [
        replace(shape, item=shape.item if has_metadata else 0, image=shape.image if has_images else 0)
        for shape in shapes
    ]


def train(
    fields: FittedFeatures,
    examples: Examples,
    shapes: Sequence[Shape],
    epochs: int,
    seed: int,
    on_epoch: Callable[[float], None],
) -> tuple[FittedFeatures, Report]:
    """`on_epoch` is told each validation loss."""
    # The matrices are small, and a seed should give one result on any number of cores.
    torch.set_num_threads(1)
    split = examples.split(np.random.default_rng(seed))
    objective = _Objective(examples, float(examples.clicked[split.training].mean()))
    fits = [_fit(shape, objective, split, epochs, seed, on_epoch) for shape in shapes]
    fits.sort(key=lambda fit: fit[1].best_loss)
    network = fits[0][0]
    clicked = examples.clicked.astype(np.float64)
    _, logits, _ = objective.evaluate(network, split.validation)
    slope, offset = recalibrate(logits, clicked[split.validation])
    loss, logits, estimates = objective.evaluate(network, split.test)
    clicked = clicked[split.test]
    return network.export(fields, slope, offset), Report(
        {name: len(rows) for name, rows in split._asdict().items()},
        [trial for _, trial in fits],
        loss,
        auc(logits, clicked),
        auc(estimates, clicked),
        float(clicked.mean()),
        Calibration.of(logits, clicked),
        Calibration.of(slope * logits + offset, clicked),
    )


@dataclass(frozen=True)
class _Objective:
    """The loss that the joint network is trained on."""

    examples: Examples
    click_rate: float

    def __call__(self, network: JointNetwork, rows: Rows) -> tuple[Tensor, Tensor, Tensor]:
        """Each example's loss, logit and linear estimate. Either class weighs one half in all."""
        data = self.examples
        users, items = data.user_rows[rows], data.item_rows[rows]
        logits, estimates = network(
            *map(torch.from_numpy, (data.users[users], data.items[items], data.images[items]))
        )
        clicked = torch.from_numpy(data.clicked[rows])
        weights = torch.where(clicked > 0, 0.5 / self.click_rate, 0.5 / (1 - self.click_rate))
        entropy = binary_cross_entropy_with_logits(logits, clicked, reduction="none")
        return weights * (entropy + (estimates - clicked) ** 2) / 2, logits, estimates

    @torch.no_grad()
    def evaluate(self, network: JointNetwork, rows: Rows) -> tuple[float, np.ndarray, np.ndarray]:
        network.eval()
        parts = [self(network, batch) for batch in np.array_split(rows, len(rows) // 4096 + 1)]
        losses, logits, estimates = (
            torch.cat(column).double().numpy() for column in zip(*parts, strict=True)
        )
        return float(losses.mean()), logits, estimates


def _fit(
    shape: Shape,
    objective: _Objective,
    split: Split,
    epochs: int,
    seed: int,
    on_epoch: Callable[[float], None],
) -> tuple[JointNetwork, Trial]:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = best = JointNetwork(shape, objective.examples)
    optimizer = torch.optim.Adam(network.parameters(), _LEARNING_RATE, fused=True)
    training: list[float] = []
    validation: list[float] = []
    for _ in range(epochs):
        network.train()
        total = 0.0
        # Even batches, since batch normalisation cannot take a remainder of one.
        for rows in np.array_split(rng.permutation(split.training), len(split.training) // _BATCH + 1):
            optimizer.zero_grad()
            loss = objective(network, rows)[0].mean()
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            total += loss.item() * len(rows)
        training.append(total / len(split.training))
        validation.append(objective.evaluate(network, split.validation)[0])
        if validation[-1] < min(validation[:-1], default=np.inf):
            best = deepcopy(network)
        on_epoch(validation[-1])
    return best, Trial(shape, int(np.argmin(validation)) + 1, training, validation)
