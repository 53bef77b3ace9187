"""`slateloop serve`: the pages and the gateway, and the work behind them."""

import asyncio
import logging
import socket
import threading
from contextlib import closing
from functools import partial
from typing import Any

from aiohttp import web

from schemas.config import Config
from streams.admin.init import check_topics
from streams.admin.shared_settings import SettingsWatch
from streams.monitoring.metrics import LoopMetrics
from streams.monitoring.vitals import Vitals
from streams.monitoring.watcher import Watcher
from streams.servers import Servers, connect
from streams.serving.interpreter import collect_seldom, tune_interpreter
from streams.serving.shared_decider import SharedDecider
from streams.web.access import guard, listen, url_of
from streams.web.dashboard import add_dashboard
from streams.web.gateway.routes import add_gateway
from streams.web.keys import DECIDER, SERVERS
from streams.web.probes import add_probes, running

__all__ = ["Server"]

logger = logging.getLogger(__name__)


class Server:
    """Serves the dashboard, the metrics and the HTTP gateway, as `slateloop serve` does."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.url: str | None = None  # set once it answers
        self.stopping = threading.Event()
        self.starting = threading.Event()  # set while a worker of this process is known to be on its way

    def run(self) -> None:
        """Until `stopping` is set."""
        collect_seldom()
        serve = self.config.serve
        with listen(serve.host, serve.port, serve.token) as listener, connect(self.config) as servers:
            check_topics(servers)
            with closing(SharedDecider(servers)) as decider:
                tune_interpreter(only_decides=True)
                asyncio.run(self._run(servers, decider, listener))

    def _add_more(self, app: web.Application) -> None:
        """For a subclass's own routes."""

    async def _run(self, servers: Servers, decider: SharedDecider, listener: socket.socket) -> None:
        watcher = Watcher(servers, self.starting)
        settings = SettingsWatch(servers.database, self.config, decides=True)
        vitals = Vitals(["serve"], watcher.states, settings, decider.replica, decider.latencies)
        app = web.Application(middlewares=[guard(self.config.serve.token)])
        app[SERVERS], app[DECIDER] = servers, decider
        add_probes(app, partial(_health, watcher), vitals, LoopMetrics(self.config, watcher))
        add_dashboard(app, watcher)
        add_gateway(app)
        self._add_more(app)
        await asyncio.to_thread(watcher.sample)
        work = decider.keep_fresh(), watcher.keep_sampling(), watcher.keep_reading()
        tasks = [asyncio.create_task(each) for each in (*work, vitals.keep_beating(servers.database))]
        try:
            async with running(app, listener):
                self.url = url_of(listener)
                logger.info("The server is ready at %s", self.url)
                while not self.stopping.is_set():
                    for ended in (await asyncio.wait(tasks, timeout=0.1))[0]:
                        ended.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


def _health(watcher: Watcher) -> dict[str, Any]:
    """Without the database the gateway still decides, from memory. Without Kafka it can do nothing."""
    away = watcher.outage.server if watcher.outage else None
    return {"healthy": away != "kafka", "unreachable": away, "agents": watcher.states()}
