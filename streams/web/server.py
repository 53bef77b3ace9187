"""`slateloop serve`: the pages and the gateway, and the work behind them."""

import asyncio
import logging
import socket
import threading
from contextlib import closing

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from schemas.config import Config
from schemas.errors import UserError
from streams.live.servers import Servers, connect
from streams.live.setup import check_topics
from streams.web.access import HEALTH, guard, listen, url_of
from streams.web.deciding import SharedDecider
from streams.web.keys import DECIDER, SERVERS

__all__ = ["Server"]

logger = logging.getLogger(__name__)

_STOP_WITHIN = 10.0


class Server:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.url: str | None = None  # set once it answers
        self.stopping = threading.Event()

    def run(self) -> None:
        """Until `stopping` is set."""
        serve = self.config.serve
        try:
            listener = listen(serve.host, serve.port, serve.token)
        except OSError as error:
            raise UserError(
                f"cannot listen on {serve.host}, port {serve.port} ({error.strerror}); "
                "choose another with --host or --port"
            ) from None
        with listener, connect(self.config) as servers:
            check_topics(servers)
            with closing(SharedDecider(servers)) as decider:
                asyncio.run(self._run(servers, decider, listener))

    async def _run(self, servers: Servers, decider: SharedDecider, listener: socket.socket) -> None:
        app = web.Application(middlewares=[guard(self.config.serve.token)])
        app[SERVERS], app[DECIDER] = servers, decider
        app.router.add_get(HEALTH, _health)
        app.router.add_get("/metrics", make_aiohttp_handler())
        # gateway
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=_STOP_WITHIN)
        await runner.setup()
        fresh = asyncio.create_task(decider.keep_fresh())
        try:
            await web.SockSite(runner, listener).start()
            self.url = url_of(listener)
            logger.info("The server is ready at %s", self.url)
            while not self.stopping.is_set():
                await asyncio.sleep(0.1)
                if fresh.done():
                    fresh.result()
        finally:
            await runner.cleanup()
            fresh.cancel()


async def _health(request: web.Request) -> web.Response:
    return web.json_response({"healthy": True})
