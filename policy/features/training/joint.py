"""The survey's super model (figure 3.2). Importing this imports torch."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize

from policy.features.fitted import FittedFeatures
from policy.features.layers import LEAK, ClickModel, Layer
from policy.features.training.examples import Examples


@dataclass(frozen=True)
class Shape:
    """The defaults are those that won the survey's search (appendix A)."""

    user: int = 32
    item: int = 16
    image: int = 8
    hidden: int = 32
    dropout: float = 0.0


class _Layer(nn.Module):
    """A summation, batch normalisation, a leaky ReLU and dropout (§3.3.1)."""

    def __init__(self, inputs: int, size: int, dropout: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, size) / max(inputs, 1) ** 0.5)
        # An encoder of nothing is left out, which batch normalisation does not allow for.
        self.norm = nn.BatchNorm1d(size) if size else None
        self.dropout = nn.Dropout(dropout)

    def forward(self, inputs: Tensor) -> Tensor:
        sums = inputs @ self.weight
        return self.dropout.forward(leaky_relu(self.norm(sums), LEAK)) if self.norm else sums

    def folded(self) -> Layer:
        if self.norm is None:
            return Layer(self.weight.numpy(force=True))
        state = {name: tensor.numpy(force=True) for name, tensor in self.norm.state_dict().items()}
        scale = state["weight"] / np.sqrt(state["running_var"] + self.norm.eps)
        return Layer(self.weight.numpy(force=True) * scale, state["bias"] - state["running_mean"] * scale)


class JointNetwork(nn.Module):
    """Learns the layers that shrink users, items and images, by predicting clicks from them."""

    def __init__(self, shape: Shape, examples: Examples) -> None:
        super().__init__()
        self.user = _Layer(examples.users.shape[1], shape.user, shape.dropout)
        self.item = _Layer(examples.items.shape[1], shape.item, shape.dropout)
        self.image = _Layer(examples.images.shape[1], shape.image, shape.dropout)
        context = shape.user + shape.item + shape.image
        self.hidden = _Layer(context, shape.hidden, shape.dropout)
        self.click = nn.Linear(shape.hidden, 1)
        self.auxiliary = nn.Linear(context, 1)

    def forward(self, users: Tensor, items: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
        """The click model's logits and the linear head's estimates, each (n,).

        Both read the very vectors that policies will get: of unit length, and zeros for an unknown item.
        """
        known = items.any(1, keepdim=True) | images.any(1, keepdim=True)
        item = normalize(torch.cat([self.item(items), self.image(images)], 1)) * known  # (3.2)
        context = torch.cat([normalize(self.user(users)), item], 1)  # (3.1)
        return self.click(self.hidden(context))[:, 0], self.auxiliary(context)[:, 0]

    def export(self, fields: FittedFeatures, slope: float, offset: float) -> FittedFeatures:
        """`fields` with these encoders, and the click model with its logits recalibrated."""
        weight, bias = self.click.weight.numpy(force=True)[0], self.click.bias.numpy(force=True)
        return replace(
            fields,
            user_encoder=self.user.folded(),
            item_encoder=self.item.folded(),
            image_encoder=self.image.folded(),
            click_model=ClickModel(self.hidden.folded(), slope * weight, slope * bias + offset),
        )
