"""`/healthz` and `/metrics`, and the small server with which a worker offers them."""

import asyncio
import errno
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from infra.store.database import Database
from schemas.config import Config
from schemas.monitoring import WORKING
from streams.monitoring.vitals import Vitals
from streams.web.access import HEALTH, CannotListen, guard, listen, url_of

logger = logging.getLogger(__name__)

# Unless it is told a port, a worker takes the first of these that is free, and past them any.
_USUAL_PORTS = range(9464, 9480)
_STOP_WITHIN = 10.0

# What aiohttp says of a malformed request quotes it, and the token may be in it. The caller gets its 400.
logging.getLogger("aiohttp.server").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)


def add_probes(app: web.Application, health: Callable[[], dict[str, Any]], *collectors: Collector) -> None:
    """What `health` gives is public, so it names states and no reasons."""
    registry = CollectorRegistry()
    for collector in (ProcessCollector(registry=None), *collectors):
        registry.register(collector)

    async def healthz(_: web.Request) -> web.Response:
        report = health()
        return web.json_response(report, status=200 if report["healthy"] else 503)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    app.router.add_get(HEALTH, healthz)
    app.router.add_get("/metrics", metrics)


@asynccontextmanager
async def running(app: web.Application, listener: socket.socket) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_STOP_WITHIN)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()


def listen_as_worker(config: Config) -> socket.socket:
    host, port, token = config.worker.metrics_host, config.worker.metrics_port, config.serve.token
    for usual in _USUAL_PORTS if port is None else ():
        try:
            return listen(host, usual, token, "--metrics-")
        except CannotListen as error:
            if error.errno != errno.EADDRINUSE:
                raise
    return listen(host, port or 0, token, "--metrics-")


@asynccontextmanager
async def reporting(
    config: Config, database: Database, vitals: Vitals, listener: socket.socket
) -> AsyncIterator[None]:
    """A worker's probes and its heartbeat."""

    def health() -> dict[str, Any]:
        states = vitals.states()
        return {"healthy": set(states.values()) == {WORKING}, "agents": states}

    app = web.Application(middlewares=[guard(config.serve.token)])
    add_probes(app, health, vitals)
    async with running(app, listener):
        logger.info("Metrics are at %s/metrics", url_of(listener))
        beating = asyncio.create_task(vitals.keep_beating(database))
        try:
            yield
        finally:
            beating.cancel()
            await asyncio.wait([beating])
