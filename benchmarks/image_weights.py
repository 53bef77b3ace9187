"""The real weights behind the image benchmarks."""

from pathlib import Path

CACHE = Path.home() / ".cache" / "slateloop" / "images"


def resnet18(root: Path) -> dict[str, str]:
    """`[features.image]` with timm's ResNet-18, which loads into torchvision's unchanged."""
    # Tests use these benchmarks' parts without the extra `benchmarks`.
    from huggingface_hub import hf_hub_download

    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    return {"model": "resnet18", "weights": weights, "root": str(root.absolute())}
