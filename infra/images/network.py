"""A torchvision classifier without its last layer. Importing this imports torch."""

import sys
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path
from typing import cast

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision import models
from torchvision.transforms import functional

from infra.images.weights import find_weights
from policy.arrays import Vectors
from policy.features.network import NetworkSpec
from schemas.config.features import ImageConfig
from schemas.errors import UserError, suggest

# These see the whole picture, with its longer side capped, instead of a central square.
_LONGEST_SIDE = {"efficientnet_b7": 600}
_WIDEST_ASPECT = 8
_INCEPTIONS = ("googlenet", "inception_v3")
# timm's layers of EfficientNet, with torchvision's names. The first stage's blocks have no expansion.
_TIMM_ENDS = {
    "conv_stem": "features.0.0", "bn1": "features.0.1",
    "conv_head": "features.8.0", "bn2": "features.8.1",
    "classifier": "classifier.1",
}  # fmt: skip
_TIMM_FIRST_BLOCKS = {
    "conv_dw": "0.0", "bn1": "0.1",
    "se.conv_reduce": "1.fc1", "se.conv_expand": "1.fc2",
    "conv_pw": "2.0", "bn2": "2.1",
}  # fmt: skip
_TIMM_BLOCKS = {
    "conv_pw": "0.0", "bn1": "0.1",
    "conv_dw": "1.0", "bn2": "1.1",
    "se.conv_reduce": "2.fc1", "se.conv_expand": "2.fc2",
    "conv_pwl": "3.0", "bn3": "3.1",
}  # fmt: skip


class Network:
    """A pretrained image network on its device, with the scaling and cropping that it was trained on."""

    def __init__(self, spec: NetworkSpec, config: ImageConfig) -> None:
        """Raises `UserError` unless every weight was loaded."""
        if spec.model not in (known := models.list_models(models)):
            raise UserError(
                f"features.image.model: torchvision has no '{spec.model}'; {suggest(spec.model, known)}"
            )
        # Unlike DEFAULT, this name means the same weights in every release of torchvision.
        available = models.get_model_weights(spec.model)
        published = getattr(available, "IMAGENET1K_V1", available.DEFAULT)
        self._transform = published.transforms()
        self._longest = _LONGEST_SIDE.get(spec.model)
        self.side: int = self._longest or self._transform.resize_size[0]
        module = (
            _from_file(spec.model, find_weights(spec, config))
            if spec.digest
            else _downloaded(spec.model, published)
        )
        self._device = config.device or (
            "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        )
        try:
            self._module = module.eval().to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        except (AssertionError, RuntimeError) as error:
            raise UserError(
                f"features.image.device: cannot use '{self._device}': {_first_line(error)}"
            ) from None

    def prepare(self, picture: Image.Image) -> Tensor:
        """(3, height, width), normalised as the network was trained."""
        if self._longest:
            picture.thumbnail((self._longest, self._longest), Image.Resampling.BICUBIC, reducing_gap=None)
            tensor: Tensor = functional.normalize(
                functional.to_tensor(picture), self._transform.mean, self._transform.std
            )
            return tensor
        if max(picture.size) > (longest := _WIDEST_ASPECT * min(picture.size)):
            # Scaling a thin strip by its shorter side would take gigabytes, and only its middle is kept.
            picture = functional.center_crop(
                picture, [min(picture.height, longest), min(picture.width, longest)]
            )
        return cast(Tensor, self._transform(picture))

    @torch.inference_mode()
    def embed(self, tensors: list[Tensor]) -> list[Vectors]:
        by_shape = defaultdict(list)
        for index, tensor in enumerate(tensors):
            by_shape[tensor.shape].append(index)
        embeddings: dict[int, Vectors] = {}
        for indexes in by_shape.values():
            batch = torch.stack([tensors[index] for index in indexes])
            output = self._module(batch.to(self._device, memory_format=torch.channels_last))
            embeddings.update(zip(indexes, output.cpu().numpy().astype(np.float32), strict=True))
        return [embeddings[index] for index in range(len(tensors))]


def _downloaded(model: str, weights: object) -> nn.Module:
    try:
        # torch announces a download on standard output, which may be carrying events.
        with redirect_stdout(sys.stderr):
            module: nn.Module = models.get_model(model, weights=weights)
    except Exception as error:  # the network, the cache folder or a damaged download
        raise UserError(
            f"cannot get torchvision's weights for {model} ({_first_line(error)}); "
            "set features.image.weights to a file that holds them"
        ) from None
    _remove_head(module)
    return module


def _from_file(model: str, path: Path) -> nn.Module:
    try:
        state = (
            load_file(path)
            if path.suffix.lower() == ".safetensors"
            else torch.load(path, "cpu", weights_only=True)
        )
        state = {
            name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in state.items()
        }
    except Exception:  # Either reader raises nearly anything on a file of another kind.
        raise UserError(
            f"features.image.weights: {path} is neither a .safetensors file nor a state dict from torch.save"
        ) from None
    options = {"transform_input": True, "init_weights": False} if model in _INCEPTIONS else {}
    module: nn.Module = models.get_model(model, weights=None, **options)
    # The head is not used, so one that was tuned to other classes does no harm.
    head = _remove_head(module)
    if model.startswith("efficientnet_b") and "conv_stem.weight" in state:
        state = {_from_timm(name): tensor for name, tensor in state.items()}
    try:
        module.load_state_dict(
            {name: tensor for name, tensor in state.items() if not name.startswith(f"{head}.")}
        )
    except RuntimeError:
        raise UserError(
            f"features.image.weights: {path} does not fit torchvision's {model}; "
            "set features.image.model to the network that it was saved from. Of timm's checkpoints, "
            "those of ResNet and of EfficientNet B0 to B7 fit"
        ) from None
    if not all(tensor.isfinite().all() for tensor in module.state_dict().values()):
        raise UserError(f"features.image.weights: {path} holds weights that are not finite; use another file")
    return module


def _from_timm(name: str) -> str:
    """torchvision's name for a tensor of timm's EfficientNet, which is the same network."""
    layer, _, tensor = name.rpartition(".")
    if not layer.startswith("blocks."):
        return f"{_TIMM_ENDS.get(layer, layer)}.{tensor}"
    _, stage, block, layer = layer.split(".", 3)
    layers = _TIMM_FIRST_BLOCKS if stage == "0" else _TIMM_BLOCKS
    return f"features.{int(stage) + 1}.{block}.block.{layers.get(layer, layer)}.{tensor}"


def _remove_head(module: nn.Module) -> str:
    """Makes `module` return what its last layer would read, and returns that layer's name."""
    linear = [name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)]
    # SqueezeNet alone classifies with a convolution.
    name, stand_in = (linear[-1], nn.Identity()) if linear else ("classifier", nn.AdaptiveAvgPool2d(1))
    parent, _, child = name.rpartition(".")
    setattr(module.get_submodule(parent), child, stand_in)
    return name


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
