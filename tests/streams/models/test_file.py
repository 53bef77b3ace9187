import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from policy.bandits.registry import BUILT_IN
from schemas.errors import UserError
from streams.features.binding import bind_feature_sets
from streams.loop import Loop
from streams.models.file import Description, ModelFile, read_model_file, write_model_file
from streams.offline.pipe import run_records
from streams.settings import check_config
from tests.support.history import Shop, as_records


def exported(kind):
    config, shop = check_config({"policies": {"main": {"kind": kind}}}), Shop(requests=False)
    events = [*shop.catalogue(), *shop.more(4), {"type": "item", "item_id": "ü/\u2028", "tags": ["夜"]}]
    loop = Loop(config)
    list(run_records(loop, config, as_records(events)))
    model = loop.models["main"]
    model.state.checkpoint()
    place = {"event_time": 0, "log_id": "", "sequence": 0, "next_offset": 0}
    description = Description(name="main", release="0", spec=model.spec, checksum=model.checksum, **place)
    return ModelFile(description, model, bind_feature_sets(config, None)["main"])


@pytest.fixture
def path(tmp_path):
    write_model_file(tmp_path / "model", exported("linucb"))
    return tmp_path / "model"


@pytest.mark.parametrize("kind", BUILT_IN)
def test_every_kind_comes_back_row_for_row(kind, tmp_path):
    if kind == "neural_ucb":
        pytest.importorskip("torch")
    content = exported(kind)
    write_model_file(tmp_path / "model", content)
    assert list(read_model_file(tmp_path / "model").model.state.rows()) == list(content.model.state.rows())


@pytest.mark.parametrize("kept", [0, 4, 100, -1])
def test_a_truncated_file_is_refused(path, kept):
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match="cut short"):
        read_model_file(path)


def described(old, new):
    return lambda _, metadata: metadata.update(description=metadata["description"].replace(old, new))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _, metadata: metadata.pop("slateloop_model"), "not a Slateloop model"),
        (lambda _, metadata: metadata.update(slateloop_model="3"), "upgrade Slateloop"),
        (described('"linucb"', '"other"'), "unknown policy kind"),
        (described('"alpha"', '"beta"'), "cannot use its description"),
        (lambda tensors, _: tensors.pop("rows/joint/gram"), "lacks a usable tensor rows/joint/gram"),
        (lambda tensors, _: tensors.update({"rows/joint/moment": np.zeros((1, 3))}), r"is float64\[1, 3\]"),
        (lambda tensors, _: tensors.update({"keys/joint": np.zeros(3, np.uint8)}), "keys of its table joint"),
        (lambda tensors, _: tensors.update({"feature_set": np.zeros(3, np.uint8)}), "not a feature set"),
        (lambda tensors, _: tensors["rows/joint/moment"].fill(np.nan), "damaged"),
    ],
)
def test_a_file_that_is_not_sound_is_refused_with_the_cause(path, change, message):
    tensors = load_file(path)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    change(tensors, metadata)
    save_file(tensors, path, metadata)
    with pytest.raises(UserError, match=message):
        read_model_file(path)


def test_export_replaces_only_a_model_file(path):
    content = read_model_file(path)
    write_model_file(path, content)
    path.write_text("notes")
    with pytest.raises(UserError, match="not a model file"):
        write_model_file(path, content)
    with pytest.raises(UserError, match="No such file"):
        write_model_file(path.parent / "missing" / "model", content)
    assert [each.read_text() for each in path.parent.iterdir()] == ["notes"]
