"""What handlers find in their application."""

from aiohttp import web

from streams.live.servers import Servers
from streams.web.deciding import SharedDecider

SERVERS = web.AppKey("servers", Servers)
DECIDER = web.AppKey("decider", SharedDecider)
