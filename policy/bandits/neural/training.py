"""One short round of training."""

import numpy as np
import torch

from policy.arrays import Vectors
from policy.bandits.neural.network import Network

# Adam is written out: its moments have to live in the state, and importing torch.optim's takes seconds.
_MOMENTUM, _SMOOTHING, _TINY = 0.9, 0.99, 1e-8


def train(
    network: Network,
    optimizer: Vectors,
    steps_before: int,
    x: Vectors,
    targets: Vectors,
    rate: float,
    pull: float,
) -> Vectors:
    """Takes a step of Adam for each batch of x (steps, batch, inputs), and returns the mean of the weights.

    `optimizer` (3, weights) holds the weights and their two moments, and is changed in place.
    The loss is the mean squared error + `pull` ‖weights − start‖².
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # a sum split over threads rounds differently
    try:
        # Copies, because torch's rounding can depend on how its arrays are aligned in memory.
        weights, first, second = (torch.tensor(part) for part in optimizer)
        start, total = torch.tensor(network.start), torch.zeros_like(weights)
        weights.requires_grad_()
        batches = zip(torch.tensor(x), torch.tensor(targets), strict=True)
        for step, (batch, wanted) in enumerate(batches, steps_before + 1):
            loss = torch.nn.functional.mse_loss(network.forward(weights, batch)[0], wanted)
            (gradient,) = torch.autograd.grad(loss, weights)
            with torch.no_grad():
                gradient.add_(weights - start, alpha=2 * pull)
                first.lerp_(gradient, 1 - _MOMENTUM)
                second.lerp_(gradient.square(), 1 - _SMOOTHING)
                size = rate * (1 - _SMOOTHING**step) ** 0.5 / (1 - _MOMENTUM**step)
                weights.addcdiv_(first, second.sqrt().add_(_TINY), value=-size)
                total += weights
        optimizer[:] = np.stack([weights.detach().numpy(), first.numpy(), second.numpy()])
        return (total / len(x)).numpy()
    finally:
        torch.set_num_threads(threads)
