import subprocess
import sys

import numpy as np
import pytest

from policy.bandits.neural.network import Network
from policy.conformance import Sandbox
from schemas.errors import UserError
from streams.settings import check_config

SHOES = {"boots": [1, 0], "sandals": [0, 1]}


def test_without_torch_the_configuration_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UserError, match=r"slateloop\[torch\]"):
        check_config({"policies": {"main": {"kind": "neural_ucb"}}})


def test_scoring_does_not_import_torch(torch):
    script = (
        "import sys; from policy.conformance import Sandbox;"
        "print(len(Sandbox('neural_ucb', {'boots': [1]}).scores('ann')), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 False\n"


def test_the_gradient_behind_the_width_is_the_one_that_torch_finds(torch):
    network, x = Network(5, 7), np.random.default_rng(0).normal(size=(1, 5)).astype(np.float32)
    weights = torch.tensor(network.start, requires_grad=True)
    network.forward(weights, torch.tensor(x))[0].sum().backward()
    inputs = network.forward(network.start, x)[1]
    pairs = zip(inputs, network.slopes(network.start, inputs), strict=True)
    ours = np.concatenate([np.outer(np.append(1, given), slopes).ravel() for given, slopes in pairs])
    assert ours == pytest.approx(weights.grad.numpy(), abs=1e-6)


def test_the_bonus_shrinks_for_what_was_shown(torch):
    bold, greedy = (Sandbox("neural_ucb", SHOES, alpha=alpha) for alpha in (1, 0))
    for shop in (bold, greedy):
        shop.show("ann", {"boots": 0}, times=200)
    bonus = {item: bold.scores("ann")[item] - greedy.scores("ann")[item] for item in SHOES}
    assert 0 < bonus["boots"] < bonus["sandals"]


@pytest.mark.parametrize("buffer", [1000, 1])
def test_late_clicks_are_learned_in_the_buffer_or_past_it(torch, buffer):
    shop = Sandbox("neural_ucb", SHOES, alpha=0, buffer=buffer, train_every=3, regularization=0.01)
    for _ in range(40):
        shop.show("ann", {"sandals": 0, "boots": 0})
        shop.correct("ann", {"sandals": 1})
    assert shop.scores("ann")["sandals"] == pytest.approx(1, abs=0.15)


def test_a_stray_reward_does_not_spoil_the_network(torch):
    shop = Sandbox("neural_ucb", SHOES, alpha=0)
    shop.show("ann", {"boots": 1e9})
    shop.show("ann", {"boots": 0, "sandals": 1}, times=150)
    assert shop.scores("ann") == pytest.approx({"boots": 0, "sandals": 1}, abs=0.2)


def test_the_buffer_is_bounded_and_a_checkpoint_writes_little_of_it(torch):
    shop = Sandbox("neural_ucb", SHOES, buffer=128, train_every=1000)
    state = shop.model.state
    shop.show("ann", {"boots": 0, "sandals": 1}, times=70)
    full = sum(len(row.data) for row in state.rows())
    shop.show("ann", {"boots": 0, "sandals": 1}, times=70)
    assert sum(len(row.data) for row in state.rows()) == full
    state.checkpoint()
    shop.show("ann", {"boots": 0, "sandals": 1})
    assert [row.table for row in state.checkpoint()].count("buffer") == 1
    assert not state.tables["buffer"].served
