"""Feature sets in files, for commands without a database and for moving a set between databases."""

from pathlib import Path

from policy.features.base import FeatureSet
from policy.features.stored import digest, from_bytes, to_bytes
from schemas.config.features import SET_SUFFIX
from schemas.errors import UserError


def read_set_file(path: Path) -> FeatureSet:
    """Its key ends in a digest of its meaning, since a file can be replaced."""
    try:
        features = from_bytes("", path.read_bytes())
    except OSError as error:
        raise UserError(f"cannot read the feature set {path}: {error.strerror}") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}; make one with `slateloop features fit` or `train`") from None
    features.key = f"{path.stem}@{digest(features)}"
    return features


def check_writable(path: Path) -> None:
    """Weights have the same suffix, so nothing but a feature set is overwritten."""
    if not (str(path).endswith(SET_SUFFIX) and path.parent.is_dir()):
        raise UserError(f"cannot write {path}; name a {SET_SUFFIX} file in a folder that exists")
    if path.exists():
        try:
            read_set_file(path)
        except UserError:
            raise UserError(f"{path} exists and is not a feature set; name another file") from None


def write_set_file(features: FeatureSet, path: Path) -> None:
    try:
        path.write_bytes(to_bytes(features))
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
