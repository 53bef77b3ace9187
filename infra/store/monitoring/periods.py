"""The periods of A/B tests, with their totals and their users' own."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store import bulk
from infra.store.monitoring.tables import period_groups, period_units, periods
from schemas.log import encode
from schemas.monitoring import Groups, Period

_decode_period = msgspec.msgpack.Decoder(Period).decode
_decode_groups = msgspec.msgpack.Decoder(Groups).decode
_units = period_units.c


class Unit(NamedTuple):
    """What an A/B test assigns to a policy: a visitor, or an anonymous request."""

    impressions: int = 0
    reward: float = 0.0
    expires_at: float | None = None


def all_periods(connection: Connection) -> list[Period]:
    """Oldest first."""
    return [
        _decode_period(data)
        for data in connection.scalars(sa.select(periods.c.data).order_by(periods.c.number))
    ]


def latest_period(connection: Connection) -> Period | None:
    """The split of users between policies that is in force."""
    data = connection.scalar(sa.select(periods.c.data).order_by(periods.c.number.desc()).limit(1))
    return None if data is None else _decode_period(data)


def add_period(connection: Connection, period: Period) -> None:
    """Of workers that start together, the first adds it."""
    row = {"number": period.number, "data": encode(period)}
    connection.execute(bulk.upsert(connection, periods).on_conflict_do_nothing(), row)


def load_groups(connection: Connection, period: int) -> Groups:
    data = connection.scalar(sa.select(period_groups.c.data).where(period_groups.c.period == period))
    return Groups() if data is None else _decode_groups(data)


def save_groups(connection: Connection, period: int, groups: Groups) -> None:
    bulk.replace(connection, period_groups.c.period, [period], [(period, encode(groups))])


def load_units(connection: Connection, period: int, digests: Collection[str]) -> dict[str, Unit]:
    query = sa.select(period_units).where(
        bulk.among(connection, _units.digest, digests), _units.period == period
    )
    return {digest: Unit(*unit) for digest, _, *unit in connection.execute(query)}


def save_units(connection: Connection, period: int, units: Mapping[str, Unit]) -> None:
    rows = [(digest, period, *unit) for digest, unit in units.items()]
    bulk.replace(connection, _units.digest, units.keys(), rows, _units.period == period)


def erase_units(connection: Connection, digests: Collection[str]) -> None:
    connection.execute(sa.delete(period_units).where(bulk.among(connection, _units.digest, digests)))


def drop_expired_units(connection: Connection, now: float) -> None:
    connection.execute(sa.delete(period_units).where(_units.expires_at < now))


def drop_units_before(connection: Connection, period: int) -> None:
    connection.execute(sa.delete(period_units).where(_units.period < period))
