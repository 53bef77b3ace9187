"""Reads a database URL, as libpq reads it."""

import os
import re

import sqlalchemy as sa
from sqlalchemy import exc

from schemas.errors import UserError

# libpq's list of hosts, each with a port or none, which SQLAlchemy takes only as query parameters.
_HOST_LIST = re.compile(r"(?P<before>\w+://(?:[^@/]*@)?)(?P<hosts>[^@/?]*,[^@/?]*)(?P<after>[/?].*)?")
_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]*))(?::(?P<port>\d*))?")
# A dead server must be noticed in seconds. A value in the URL stands, as does PGCONNECT_TIMEOUT.
_TIMEOUTS = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "30000"}


def parse_url(text: str) -> sa.URL:
    """The URL for SQLAlchemy. An error never quotes it, since it may hold a password."""
    try:
        url = _with_hosts(text)
        if url.get_backend_name() == "sqlite":
            return url
        # A password with a bare @ in it spills into the host, from where an error message would show it.
        if url.get_backend_name() in ("postgres", "postgresql") and "@" not in (url.host or ""):
            url = url.set(drivername="postgresql+psycopg", query=_defaults() | dict(url.query))
            url.get_dialect()().create_connect_args(url)
            return url
    except (exc.ArgumentError, ValueError):
        pass
    raise UserError(
        "the database URL must look like postgresql://user:password@host:5432/name, "
        "with special characters in the password percent-encoded"
    )


def describe_url(url: sa.URL) -> str:
    """The URL for messages, with no password and of its parameters only those that name the servers."""
    place = {name: url.query[name] for name in ("host", "port") if name in url.query}
    shown = url.set(drivername=url.get_backend_name(), query=place).render_as_string()
    return shown.replace("%2C", ",").replace("%3A", ":")


def _with_hosts(text: str) -> sa.URL:
    if not (listed := _HOST_LIST.fullmatch(text)):
        return sa.make_url(text)
    hosts, ports = [], []
    for each in listed["hosts"].split(","):
        if not (host := _HOST.fullmatch(each)):
            raise ValueError
        hosts.append(host["v6"] or host["name"])
        ports.append(host["port"] or "")
    url = sa.make_url(listed["before"] + (listed["after"] or ""))
    return url.update_query_dict({"host": ",".join(hosts), "port": ",".join(ports)})


def _defaults() -> dict[str, str]:
    given = {"connect_timeout": timeout} if (timeout := os.environ.get("PGCONNECT_TIMEOUT")) else {}
    return _TIMEOUTS | given
