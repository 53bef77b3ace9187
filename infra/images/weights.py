"""Names a network by its weights, without torch."""

import hashlib
from pathlib import Path

from policy.features.network import NetworkSpec
from schemas.config.features import ImageConfig
from schemas.errors import UserError


def configured_network(config: ImageConfig) -> NetworkSpec:
    if config.weights is None:
        return NetworkSpec(model=config.model)
    return NetworkSpec(model=config.model, digest=_digest(config.weights), weights=str(config.weights))


def find_weights(spec: NetworkSpec, config: ImageConfig) -> Path:
    """The file with the very weights that `spec` was made with: the configured one, or where it was then."""
    for path in (config.weights, spec.weights):
        if path and Path(path).is_file() and _digest(Path(path)) == spec.digest:
            return Path(path)
    raise UserError(
        f"a feature set in use embeds images with {spec.name}, whose weights have left {spec.weights}; "
        "put that file back, or name it in features.image.weights"
    )


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise UserError(f"features.image.weights: cannot read {path}: {error.strerror}") from None
