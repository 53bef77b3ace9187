"""Embeddings by network and by the digest of the image's bytes."""

import sqlite3
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Protocol

from schemas.errors import UserError


class EmbeddingCache(Protocol):
    """Embeddings by network and by the digest of an image's bytes."""

    def get(self, network: str, digests: Collection[str]) -> dict[str, bytes]: ...

    def put(self, network: str, embeddings: Mapping[str, bytes]) -> None: ...


class LocalCache:
    """An `EmbeddingCache` for commands without a database. Without a `folder` it lasts as long as the process."""

    def __init__(self, folder: Path | None) -> None:
        try:
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
            # SQLite keeps a database without a name in a temporary file, so memory stays bounded.
            self._connection = sqlite3.connect(folder / "embeddings.sqlite" if folder else "", timeout=60)
            self._connection.execute(
                "CREATE TABLE IF NOT EXISTS embeddings "
                "(network, digest, embedding, PRIMARY KEY (network, digest))"
            )
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"features.image.cache: cannot keep a cache in {folder}: {error}") from None

    def get(self, network: str, digests: Collection[str]) -> dict[str, bytes]:
        query = "SELECT digest, embedding FROM embeddings WHERE network = ? AND digest = ?"
        return dict(row for digest in digests for row in self._connection.execute(query, (network, digest)))

    def put(self, network: str, embeddings: Mapping[str, bytes]) -> None:
        with self._connection:
            self._connection.executemany(
                "INSERT OR IGNORE INTO embeddings VALUES (?, ?, ?)",
                [(network, *pair) for pair in embeddings.items()],
            )
