"""The settings that all processes must agree on. The database holds them, and every process follows it.

They are the split of users between policies, and the rules of the join. `init` stores both. A worker that starts
stores the split if it decides, and the join's rules if it joins. `serve` stores nothing.
"""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from sqlalchemy import Connection

from infra.store.database import Database
from infra.store.join_settings import read_join_settings, save_join_settings
from infra.store.monitoring.periods import add_period, latest_period
from schemas.config import Config
from schemas.config.loop import PlacementConfig
from schemas.config.section import Section
from schemas.errors import UserError
from schemas.monitoring import Period

logger = logging.getLogger(__name__)

# The join starts cooldowns, so it reads these keys of [slate] and of each placement too.
_COOLDOWN_KEYS = {"cooldown", "cooldown_scope", "shown_cooldown"}
_JOIN_KEYS: dict[str, Any] = {
    "join": True,
    "slate": _COOLDOWN_KEYS,
    "placements": {"__all__": _COOLDOWN_KEYS},
}
_FOLLOW_EVERY = 0.5


def store_split(database: Database, config: Config) -> None:
    """Puts this configuration's shares and salt in force. A change starts a new period of the A/B test."""
    salt, shares = config.experiment.salt, _shares(config)
    with database.write() as connection:
        latest = latest_period(connection)
        if latest is None or (latest.salt, latest.shares) != (salt, shares):
            add_period(connection, Period(latest.number + 1 if latest else 1, time.time(), salt, shares))


def store_join_settings(database: Database, config: Config) -> None:
    """Puts this configuration's rules for the join in force."""
    with database.write() as connection:
        save_join_settings(connection, config.model_dump(include=_JOIN_KEYS))


class SharedSettings(NamedTuple):
    """What the database has in force."""

    split: Period | None
    join: dict[str, dict[str, Any]]  # by table of the configuration, and then by key

    @classmethod
    def read(cls, connection: Connection) -> "SharedSettings":
        return cls(latest_period(connection), read_join_settings(connection))

    def applied_to(self, config: Config) -> Config:
        """The configuration with these settings in place of its own. It gains no policy that it lacks."""
        tables: dict[str, Any] = {}
        if stored := self.join:
            tables["join"] = _with(config.join, stored["join"])
            tables["slate"] = _with(config.slate, stored["slate"])
            tables["placements"] = {
                name: _with(config.placements.get(name, PlacementConfig()), keys)
                for name, keys in stored["placements"].items()
            }
        if split := self.split:
            tables["experiment"] = config.experiment.model_copy(update={"salt": split.salt})
            tables["policies"] = {
                name: policy.model_copy(update={"share": split.shares.get(name, 0.0)})
                for name, policy in config.policies.items()
            }
        return config.model_copy(update=tables)

    def differences(self, config: Config) -> list[str]:
        """A phrase for each setting that `config` has otherwise."""
        own = config.model_dump(include=_JOIN_KEYS)
        pairs = {
            f"{table}.{key}": (own[table].get(key), keys.get(key))
            for table, keys in self.join.items()
            for key in sorted(keys.keys() | own[table].keys())
        }
        if self.split:
            pairs["experiment.salt"] = config.experiment.salt, self.split.salt
            pairs["the policies' shares"] = _shares(config), self.split.shares
        return [
            f"{name}: {_text(theirs)} in the database, {_text(ours)} in its file"
            for name, (ours, theirs) in pairs.items()
            if ours != theirs
        ]

    def missing_policies(self, config: Config) -> list[str]:
        """The policies that have a share, and that a process with this configuration cannot serve."""
        return sorted(self.split.shares.keys() - config.policies.keys()) if self.split else []


class SettingsWatch:
    """Keeps one process on the shared settings, and says where its own file differs from them."""

    def __init__(self, database: Database, own: Config, *, decides: bool) -> None:
        self.config = own  # with the shared settings in place
        self.differences: list[str] = []
        self._database, self._own, self._decides = database, own, decides
        self._followed: SharedSettings | None = None
        self._listeners: list[Callable[[Config], None]] = []
        self.refresh()

    def listen(self, listener: Callable[[Config], None]) -> None:
        """Calls `listener` with `config` now, and from another thread after each change."""
        self._listeners.append(listener)
        listener(self.config)

    def refresh(self) -> None:
        with self._database.read() as connection:
            shared = SharedSettings.read(connection)
        if shared == self._followed:
            return
        self._followed, self.config = shared, shared.applied_to(self._own)
        for listener in self._listeners:
            listener(self.config)
        self.differences = shared.differences(self._own)
        if self.differences:
            logger.warning(
                "This process's settings differ from those in force, and it follows the database (%s). "
                "Restart it with the current file, or run `slateloop init` with its file to put that in force.",
                "; ".join(self.differences),
            )
        if self._decides and (missing := ", ".join(shared.missing_policies(self._own))):
            self.differences.append(f"it cannot serve {missing}, whose users it leaves out of the A/B test")
            logger.error("This process has no policy %s, so those users get another. Restart it.", missing)

    async def keep_following(self) -> None:
        """Until it is cancelled. Through an outage the last settings stand."""
        thread = ThreadPoolExecutor(1, "settings")
        try:
            while True:
                with contextlib.suppress(UserError):
                    await asyncio.get_running_loop().run_in_executor(thread, self.refresh)
                await asyncio.sleep(_FOLLOW_EVERY)
        finally:
            thread.shutdown(wait=False)


def _with(table: Section, stored: dict[str, Any]) -> Section:
    """Stored values are as a file would have them, such as "forever", so they are parsed like a file's."""
    parsed = table.model_validate(stored)
    return table.model_copy(update={key: getattr(parsed, key) for key in stored})


def _shares(config: Config) -> dict[str, float]:
    return {name: policy.share for name, policy in config.policies.items() if policy.share > 0}


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
