"""Where a new feature set goes: into the database under a name, or into a file."""

from pathlib import Path

from infra.images.cache import EmbeddingCache, LocalCache
from infra.store.database import Database
from infra.store.images import DatabaseCache
from infra.store.migrate import require_current
from policy.features.base import FeatureSet
from policy.features.hashed import DEFAULT_NAME
from schemas.config import Config
from schemas.config.features import SET_SUFFIX
from schemas.errors import UserError
from streams.features.files import check_writable, read_set_file, write_set_file
from streams.features.stored_binding import check_name, keep_set


class Target:
    """The destination of a new feature set."""

    def __init__(self, name: str, config: Config, *, dry_run: bool = False) -> None:
        """Refuses a bad one now, and not after the work."""
        self._name, self._config, self._dry_run = name, config, dry_run
        self._database = None
        if name.endswith(SET_SUFFIX):
            check_writable(Path(name))
            return
        if Path(name).is_file():
            raise UserError(f"{name} is a file; give the new set's name first, as in `shop {name}`")
        if name == DEFAULT_NAME:
            raise UserError(f"'{DEFAULT_NAME}' names the hashed set; choose another name")
        check_name(name)
        if not dry_run:
            self._database = Database(config.database)
            require_current(self._database)

    def cache(self) -> EmbeddingCache:
        image = self._config.features.image
        return DatabaseCache(self._database) if self._database else LocalCache(image.cache if image else None)

    def keep(self, features: FeatureSet) -> None:
        """Gives `features` its key."""
        if self._dry_run:
            features.key = self._name
        elif self._database:
            features.key = keep_set(self._name, features, self._config, self._database)
        else:
            write_set_file(features, Path(self._name))
            features.key = read_set_file(Path(self._name)).key
