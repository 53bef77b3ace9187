"""The dashboard's pages, and the JSON that the overview draws."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from policy.candidates import Keys
from schemas.errors import UserError
from streams.explain.origins import PARTS, SOURCES
from streams.explain.slates import own_policies
from streams.monitoring.history import SPANS
from streams.monitoring.overview import past, present
from streams.monitoring.watcher import Watcher
from streams.serving.replica import ServingReplica
from streams.web.access import refusal
from streams.web.keys import DECIDER, SERVERS
from streams.web.lookups import add_lookups, json_response

_STATIC = Path(__file__).with_name("static")
_PAGES = {"/": "overview.html"} | {
    f"/{name}": f"{name}.html" for name in ("slate", "user", "decision", "item")
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
# Drawing up a span takes the interpreter from the gateway, so it is given a tenth of the time at most.
_FRESH_FOR, _FRESH_FOR_AT_MOST, _REST = 2.0, 30.0, 10
_OUT_OF_DATE = 60.0  # a span's figures are not shown beside a look that is this much newer
_DATABASE_WITHIN = 2.0


def add_dashboard(app: web.Application, watcher: Watcher) -> None:
    for path, name in _PAGES.items():
        add_page(app, path, _STATIC / name)
    app.router.add_static("/static", _STATIC)
    app.router.add_get("/api/site", partial(_site, watcher))
    app.router.add_get("/api/overview", _Overview(app, watcher).get)
    add_lookups(app)
    app.on_response_prepare.append(_protect)


def add_page(app: web.Application, path: str, file: Path) -> None:
    async def page(_: web.Request) -> web.FileResponse:
        return web.FileResponse(file)

    app.router.add_get(path, page, name=f"page_{file.stem}")


async def _protect(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _site(watcher: Watcher, request: web.Request) -> web.Response:
    """What every page needs before any look-up. It asks no server."""
    config = request.app[SERVERS].config
    in_force = watcher.look.shared.applied_to(config) if watcher.look else config
    verdict = present(config, watcher.look, watcher.outage, starting=watcher.starting.is_set())["keeping_up"]
    return json_response(
        {
            "name": config.kafka.prefix,
            "policies": own_policies(config),
            "placements": list(config.placements),
            "reach": in_force.join.remembered,
            "alarm": verdict["headline"] if verdict["level"] == "bad" else None,
            "can_try": "page_try" in request.app.router,
            "sources": SOURCES,
            "parts": PARTS,
        }
    )


@dataclass
class _Loaded:
    """One span's latest figures, and the load that is to replace them."""

    figures: dict[str, Any] | None = None
    load: asyncio.Task[None] | None = None
    fresh_until: float = 0.0
    has_failed: bool = False


class _Overview:
    """However many browsers are open, the database is asked only now and then."""

    def __init__(self, app: web.Application, watcher: Watcher) -> None:
        self._app, self._watcher = app, watcher
        self._spans = {span: _Loaded() for span in SPANS}

    async def get(self, request: web.Request) -> web.Response:
        span, watcher = request.query.get("span", next(iter(SPANS))), self._watcher
        if span not in SPANS:
            return refusal(400, f"span: use one of {', '.join(SPANS)}")
        loaded = self._spans[span]
        if (loaded.load is None or loaded.load.done()) and time.monotonic() > loaded.fresh_until:
            loaded.load = asyncio.create_task(self._load(span))
            await asyncio.wait([loaded.load], timeout=_DATABASE_WITHIN)
        look, figures = watcher.look, loaded.figures
        view = present(self._app[SERVERS].config, look, watcher.outage, starting=watcher.starting.is_set())
        if figures and not (look and look.sample.time > figures["span"]["until"] + _OUT_OF_DATE):
            return json_response(view | figures | {"stale": view["stale"] or loaded.has_failed})
        return json_response(
            view | {"missing": "Not available" if loaded.has_failed or watcher.outage else "Loading…"}
        )

    async def _load(self, span: str) -> None:
        loaded, began = self._spans[span], time.monotonic()
        live = await self._app[DECIDER].run(_live_items)
        try:
            loaded.figures = await asyncio.to_thread(
                lambda: past(self._app[SERVERS], SPANS[span], live.ids(), time.time())
            )
        except UserError:
            loaded.has_failed, rest = True, _FRESH_FOR  # The watcher tells of the outage.
        else:
            loaded.has_failed, rest = False, _REST * (time.monotonic() - began)
        loaded.fresh_until = began + min(max(rest, _FRESH_FOR), _FRESH_FOR_AT_MOST)


def _live_items(replica: ServingReplica) -> Keys:
    """An index only grows, so another thread may read their ids."""
    catalog = replica.decider.catalog
    return Keys(catalog.index, catalog.pool().copy())
