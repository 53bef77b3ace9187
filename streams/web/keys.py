"""What handlers find in their application."""

from aiohttp import web

from streams.servers import Servers
from streams.serving.shared_decider import SharedDecider

SERVERS = web.AppKey("servers", Servers)
DECIDER = web.AppKey("decider", SharedDecider)
