import pytest

from schemas.errors import UserError
from streams.settings import load_config


def load(tmp_path, text):
    path = tmp_path / "slateloop.toml"
    path.write_text(text, encoding="utf-8")
    return load_config(path)


def test_the_defaults_are_those_of_the_contract():
    config = load_config()
    assert (config.slate.size, config.slate.candidates, config.slate.cooldown) == (14, 1024, 3600)
    assert (config.join.window, config.join.late, config.join.max_future) == (600, 86_400, 300)
    assert {name: policy.kind for name, policy in config.policies.items()} == {"main": "o3ers"}


def test_declaring_a_policy_removes_main(tmp_path):
    assert list(load(tmp_path, '\ufeff[policies.other]\r\nkind = "linucb"\r\n').policies) == ["other"]


def test_the_environment_overrides_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("SLATELOOP_KAFKA", "127.0.0.1:1")
    config = load(tmp_path, '[kafka]\nbootstrap = "localhost:2"\nprefix = "shop"')
    assert (config.kafka.bootstrap, config.kafka.topic("dead-letters")) == (
        "127.0.0.1:1",
        "shop.dead-letters",
    )


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ('"1.5h"', 5400), ('"1h 30m"', 5400), ('"500ms"', 0.5)]
)
def test_durations(tmp_path, text, seconds):
    assert load(tmp_path, f"[join]\nwindow = {text}").join.window == seconds


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("[slates]", "did you mean 'slate'"),
        ("[join]\nwindw = 1", "join: unknown key 'windw'; did you mean 'window'"),
        ("[policies.a]\nepsilom = 0.1", "did you mean 'epsilon'"),
        ('[policies.a]\nkind = "linucb"\nalfa = 1', "did you mean 'alpha'"),
        ('[policies.a]\nkind = "linub"', "did you mean 'linucb'"),
        ("[policies.a]\n[policies.b]", "sum to 2"),
        ('[join]\nwindow = "soon"', "join.window: 'soon' is not a duration"),
        ("[join]\nwindow = 0", "join.window: must be longer than zero"),
        ("[policies.a]\nepsilon = nan", "policies.a.epsilon"),
        ("[slate", "not valid TOML"),
    ],
)
def test_a_mistake_is_one_line_that_says_what_to_do(tmp_path, text, advice):
    with pytest.raises(UserError) as raised:
        load(tmp_path, text)
    assert advice in str(raised.value) and "\n" not in str(raised.value)
