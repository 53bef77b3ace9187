"""NeuralUCB: a small network's estimate, with a bonus from its gradient."""

from importlib import import_module
from importlib.util import find_spec
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from policy.arrays import Floats, Vectors
from policy.bandits.neural.buffer import Buffer
from policy.bandits.neural.network import Network
from policy.bandits.parts.confidence import Alpha, Regularization
from policy.bandits.parts.featureless import Featureless
from policy.bandits.parts.forgetting import Forgetful, Forgetting
from policy.base import Feedback, Policy, Query, Sizes
from policy.state import State
from schemas.errors import UserError

# A round of training is this short, so that a process that also decides is held up for milliseconds.
_STEPS, _BATCH = 8, 256
_FIRST_ROUND = 8  # impressions. Rounds then spread out as the log grows, up to `train_every`
_OUTLIER = 10  # targets are cut off at this many times the scale of rewards


class NeuralUcbParameters(Forgetful):
    """The keys of a policy of kind `neural_ucb`."""

    alpha: Alpha = 0.1
    regularization: Regularization = 1.0
    learning_rate: float = Field(0.01, gt=0, le=1)
    hidden: int = Field(20, ge=1, le=512)
    train_every: int = Field(256, ge=1)
    buffer: int = Field(32_768, ge=1, le=1_000_000)

    @model_validator(mode="after")
    def _needs_torch(self) -> Self:
        if find_spec("torch") is None:
            raise UserError("neural_ucb trains with torch; install it with: pip install 'slateloop[torch]'")
        return self


class NeuralUcb(Policy[NeuralUcbParameters]):
    """Scores an item by f(x) + α √(gᵀZ⁻¹g), where g is the gradient of the network f at x = [user; item].

    It can learn any way in which users and items go together, and needs more impressions than the linear
    kinds to do so. Z is kept as its diagonal. The paper's f has a factor √m that it divides out of g again.

    Zhou, Li and Gu (2020), "Neural contextual bandits with UCB-based exploration".

    >>> from policy.conformance import Sandbox
    >>> items, users = {"boots": [1, 0], "sandals": [0, 1]}, {"ann": [1, 0], "bob": [0, 1]}
    >>> shop = Sandbox("neural_ucb", items=items, users=users)
    >>> for _ in range(50):
    ...     shop.show("ann", {"boots": 1, "sandals": 0})
    ...     shop.show("bob", {"boots": 0, "sandals": 1})
    >>> shop.ranking("ann"), shop.ranking("bob")
    (['boots', 'sandals'], ['sandals', 'boots'])
    """

    parameters_type = NeuralUcbParameters

    def __init__(self, parameters: NeuralUcbParameters, sizes: Sizes, state: State) -> None:
        super().__init__(parameters, sizes, state)
        self._network = Network(sizes.user + sizes.item, parameters.hidden)
        start = self._network.start
        self._served = state.table("network", "shared", {"weights": start, "scale": 1.0})
        self._z = state.table("gradients", "shared", {"squares": np.zeros(len(start))})  # Z − λI
        progress = {
            "optimizer": np.stack([start, 0 * start, 0 * start]),
            "rounds": 0,
            "seen": 0,
            "trained": 0,
        }
        self._progress = state.table("training", "shared", progress, served=False)
        self._buffer = Buffer(state, sizes.user + sizes.item, parameters.buffer)
        self._featureless = Featureless(state, parameters.half_life)
        self._forgetting = Forgetting(parameters.half_life)

    def prepare_to_learn(self) -> None:
        import_module("policy.bandits.neural.training")

    def score(self, query: Query) -> Floats:
        items, parameters = query.candidates.vectors(), self.parameters
        output, gradients = self._evaluate(self._inputs(query.user_vector, items))
        z = parameters.regularization + self._z["squares"][self._z.read()]
        inverses, variance = self._network.layers((1 / z).astype(np.float32)), np.zeros(len(items))
        for (inputs, slopes), inverse in zip(gradients, inverses, strict=True):
            variance += np.einsum("nk,nk->n", inputs @ inverse[1:] + inverse[0], slopes)
        scale = self._served["scale"][self._served.read()]
        mean: Floats = scale * output.astype(np.float64)
        width: Floats = np.sqrt(variance)
        if len(blank := np.flatnonzero(~items.any(axis=1))):
            self._featureless.adjust(query.candidates, blank, mean, width)
        scores: Floats = mean + parameters.alpha * scale * width
        return scores

    def learn(self, feedback: Feedback) -> None:
        x = self._inputs(feedback.user_vector, feedback.item_vectors)
        self._buffer.add(feedback, x)
        self._featureless.learn(feedback)
        if not feedback.correction:
            row = self._forgetting.touch(self._z)
            layers = self._network.layers(self._z["squares"][row])
            for (inputs, slopes), squares in zip(self._evaluate(x)[1], layers, strict=True):
                squares[0] += slopes.sum(axis=0)
                squares[1:] += inputs.T @ slopes
        progress, row = self._progress, self._progress.touch()
        progress["seen"][row] += len(x)
        seen, trained = int(progress["seen"][row]), int(progress["trained"][row])
        if seen - trained >= min(self.parameters.train_every, _FIRST_ROUND + trained // 32):
            progress["trained"][row] = seen
            self._train(row)

    def _inputs(self, user: Vectors, items: Vectors) -> Vectors:
        x = np.empty((len(items), len(user) + items.shape[1]), np.float32)
        x[:, : len(user)], x[:, len(user) :] = user, items
        x *= 2**-0.5
        return x

    def _evaluate(self, x: Vectors) -> tuple[Vectors, list[tuple[Vectors, Vectors]]]:
        """f(x), and for each layer the two factors of its squared gradient."""
        weights = self._served["weights"][self._served.read()]
        output, inputs = self._network.forward(weights, x)
        slopes = self._network.slopes(weights, inputs)
        return output, [(a * a, b * b) for a, b in zip(inputs, slopes, strict=True)]

    def _train(self, row: int) -> None:
        from policy.bandits.neural.training import train

        progress, parameters = self._progress, self.parameters
        rewards, times = self._buffer.rewards_and_times()
        rounds = int(progress["rounds"][row])
        progress["rounds"][row] += 1
        evidence = np.cumsum(np.broadcast_to(self._forgetting.kept(times, times.max()), len(times)))
        places = evidence.searchsorted(np.random.default_rng(rounds).random((_STEPS, _BATCH)) * evidence[-1])
        scale = _scale_of(rewards)
        targets = (np.clip(rewards[places], -_OUTLIER * scale, _OUTLIER * scale) / scale).astype(np.float32)
        x, pull = self._buffer.features(places), parameters.regularization / float(evidence[-1])
        optimizer = progress["optimizer"][row]
        weights = train(self._network, optimizer, rounds * _STEPS, x, targets, parameters.learning_rate, pull)
        served = self._served.touch()
        self._served["weights"][served], self._served["scale"][served] = weights, scale


def _scale_of(rewards: Floats) -> float:
    """The unit in which the network predicts: a large reward, but below the top 2%, which may be strays."""
    sizes = np.abs(rewards[rewards != 0])
    return float(np.quantile(sizes, 0.98, method="lower")) if len(sizes) else 1.0
