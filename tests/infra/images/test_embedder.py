import numpy as np
import pytest

from infra.images.cache import LocalCache
from infra.images.embedder import Embedder
from infra.images.weights import configured_network
from schemas.config.features import ImageConfig
from schemas.errors import UserError
from tests.support.pictures import COLOURS, image_table, picture, saved, seeded_network

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")


def embedder(**table):
    config = ImageConfig(**table)
    return Embedder(configured_network(config), config, LocalCache(config.cache))


def embed(folder, pictures, **table):
    for number, each in enumerate(pictures):
        each.save(folder / f"{number}.png")
    results = embedder(root=folder, **table).embed([f"{number}.png" for number in range(len(pictures))])
    return np.array([np.frombuffer(result, np.float32) for result in results])


@torch.no_grad()
def pooled(module, tensor):
    return module.avgpool(module.features(tensor[None])).flatten().numpy()


def test_efficientnet_b0_is_the_default_and_equals_a_direct_call(tmp_path):
    module = seeded_network("efficientnet_b0", tmp_path / "b0.safetensors")
    pictures = [picture(1, COLOURS["red"], (300, 200)), picture(2, COLOURS["blue"], (50, 90))]
    transform = torchvision.models.EfficientNet_B0_Weights.IMAGENET1K_V1.transforms()
    expected = np.array([pooled(module, transform(each)) for each in pictures])
    assert np.abs(expected[0] - expected[1]).mean() > 0.01
    assert embed(tmp_path, pictures, weights=tmp_path / "b0.safetensors") == pytest.approx(
        expected, rel=1e-3, abs=1e-3
    )


def test_an_efficientnet_under_timm_s_names_embeds_as_under_torchvision_s(tmp_path):
    state = seeded_network("efficientnet_b0", tmp_path / "ours.pt").state_dict()
    # timm 1.0's layers, in the order in which both libraries list them.
    first = ["conv_dw", "bn1", "se.conv_reduce", "se.conv_expand", "conv_pw", "bn2"]
    later = ["conv_pw", "bn1", "conv_dw", "bn2", "se.conv_reduce", "se.conv_expand", "conv_pwl", "bn3"]
    blocks = [
        f"blocks.{stage}.{block}.{layer}"
        for stage, depth in enumerate([1, 2, 2, 3, 3, 4, 1])
        for block in range(depth)
        for layer in (later if stage else first)
    ]
    layers = dict.fromkeys(name.rpartition(".")[0] for name in state)
    theirs = dict(zip(layers, ["conv_stem", "bn1", *blocks, "conv_head", "bn2", "classifier"], strict=True))
    renamed = {theirs[name.rpartition(".")[0]] + name[name.rindex(".") :]: state[name] for name in state}
    torch.save(renamed, tmp_path / "timm.pt")
    ours, timm = (embed(tmp_path, [picture(1)], weights=tmp_path / name) for name in ("ours.pt", "timm.pt"))
    assert (ours == timm).all()


def test_efficientnet_b7_sees_the_whole_picture_at_most_600_wide(tmp_path):
    module = seeded_network("efficientnet_b7", tmp_path / "b7.pt")
    wide, small = picture(1, size=(1200, 80)), picture(2, size=(40, 60))
    transforms = torchvision.transforms
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    expected = np.array(
        [pooled(module, normalise(transforms.ToTensor()(each))) for each in (wide.resize((600, 40)), small)]
    )
    embeddings = embed(tmp_path, [wide, small], model="efficientnet_b7", weights=tmp_path / "b7.pt")
    assert np.abs(expected[0] - expected[1]).mean() > 0.01
    assert embeddings.shape == (2, 2560)
    assert (np.linalg.norm(embeddings - expected, axis=1) < 0.01 * np.linalg.norm(expected, axis=1)).all()


@pytest.fixture
def table(tmp_path):
    return image_table(tmp_path)


def test_any_shape_is_embedded(tmp_path, table):
    shapes = [(1, 1), (60_000, 1), (3, 9_000)]
    del table["root"]
    assert embed(tmp_path, [picture(size=shape) for shape in shapes], **table).shape == (3, 512)


def test_content_is_embedded_once_whatever_its_name_and_across_runs(tmp_path, table):
    for name, seed in {"a.png": 1, "copy.png": 1, "b.png": 2}.items():
        picture(seed).save(tmp_path / name)
    first = embedder(**table, cache=tmp_path / "cache", batch_size=2)
    a, copy, b, again = first.embed(["a.png", "copy.png", "b.png", "a.png"])
    assert a == copy == again != b and first.embedded == 2
    picture(3).save(tmp_path / "b.png")
    second = embedder(**table, cache=tmp_path / "cache")
    unchanged, changed = second.embed(["a.png", "b.png"])
    assert unchanged == a and changed != b and second.embedded == 1
    assert embedder(**image_table(tmp_path, seed=1), cache=tmp_path / "cache").embed(["a.png"]) != [a]


def test_a_bad_picture_spoils_only_itself(tmp_path, table):
    (tmp_path / "good.png").write_bytes(saved(picture()))
    (tmp_path / "bad.png").write_bytes(b"text")
    bad, good, missing = embedder(**table).embed(["bad.png", "good.png", "missing.png"])
    assert "not a picture" in bad.reason and "No such file" in missing.reason and len(good) == 4 * 512


def test_weights_that_cannot_be_loaded_never_leave_random_ones(tmp_path, table):
    state = seeded_network("squeezenet1_1", tmp_path / "whole.pt").state_dict()
    torch.save({name: state[name] for name in list(state)[1:]}, tmp_path / "partial.pt")
    torch.save({name: tensor * torch.nan for name, tensor in state.items()}, tmp_path / "nan.pt")
    (tmp_path / "pointer.safetensors").write_text("version 1\noid sha256:0\n")
    for change, message in [
        ({"weights": tmp_path / "absent.pt"}, "cannot read"),
        ({"weights": tmp_path / "pointer.safetensors"}, "is neither"),
        ({"weights": tmp_path / "partial.pt"}, "does not fit"),
        ({"weights": tmp_path / "nan.pt"}, "not finite"),
        ({"model": "squeezenet1_0"}, "does not fit"),
        ({"model": "efficientnet-b0"}, "did you mean 'efficientnet_b0'"),
        ({"device": "cuda:99"}, "cannot use 'cuda:99'"),
        ({"root": tmp_path / "absent"}, "not a folder"),
    ]:
        with pytest.raises(UserError, match=message):
            embedder(**table | change)


def test_torchvisions_own_weights_come_from_its_cache_and_damaged_ones_are_refused(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    name = torchvision.models.SqueezeNet1_1_Weights.IMAGENET1K_V1.url.rpartition("/")[2]
    cached = tmp_path / "hub" / "checkpoints" / name
    cached.parent.mkdir(parents=True)
    seeded_network("squeezenet1_1", cached)
    from_file = embed(tmp_path, [picture()], model="squeezenet1_1", weights=cached)
    assert np.array_equal(embed(tmp_path, [picture()], model="squeezenet1_1"), from_file)
    cached.write_bytes(b"half a download")
    with pytest.raises(UserError, match=r"set features\.image\.weights"):
        embedder(model="squeezenet1_1")
