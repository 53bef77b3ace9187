import asyncio
import base64
import logging

import pytest
from aiohttp import ClientSession, web

from schemas.errors import UserError
from streams.settings import check_config, load_config
from streams.web.access import guard, listen, url_of
from streams.web.probes import add_probes, listen_as_worker, running

TOKEN = "0123456789abcdef"
WITH_TOKEN = check_config({"serve": {"token": TOKEN}}).serve.token


def with_server(token, visit):
    async def run():
        app = web.Application(middlewares=[guard(token)])
        add_probes(app, lambda: {"healthy": True})
        with listen("127.0.0.1", 0, token) as listener:
            async with running(app, listener):
                return await visit(listener)

    return asyncio.run(run())


def status_of(token, path, headers):
    async def visit(listener):
        url = url_of(listener)
        given = {name: value.format(url=url) for name, value in headers.items()}
        async with ClientSession() as session, session.get(url + path, headers=given) as response:
            return response.status

    return with_server(token, visit)


def basic(text):
    return {"Authorization": f"Basic {base64.b64encode(text.encode()).decode()}"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Origin": "{url}"}, 200),
        ({"Host": "shop.example"}, 403),
        ({"Host": "127.0.0.1.shop.example"}, 403),
        ({"Origin": "https://shop.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_a_token_other_sites_pages_are_refused(headers, status):
    assert status_of(None, "/metrics", headers) == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": f"Bearer {TOKEN}", "Host": "slateloop.example"}, 200),
        (basic(f"anyone:{TOKEN}"), 200),
        ({}, 401),
        ({"Authorization": f"Bearer {TOKEN[:-1]}"}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Authorization": "Basic é="}, 401),
        (basic(TOKEN), 401),
        (basic(f":{TOKEN}") | {"Origin": "https://shop.example"}, 403),
    ],
)
def test_a_token_is_taken_from_programs_and_from_browsers(headers, status):
    assert status_of(WITH_TOKEN, "/metrics", headers) == status


def test_health_checks_need_no_token():
    assert status_of(WITH_TOKEN, "/healthz", {"Host": "10.0.0.7:9464"}) == 200


def test_a_token_in_a_malformed_request_is_not_logged(caplog):
    async def visit(listener):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(f"GET /metrics HTTP/1.1\r\nHost: x\r\nAuthorization Bearer {TOKEN}\r\n\r\n".encode())
        answer = await reader.readline()
        writer.close()
        return answer

    with caplog.at_level(logging.DEBUG):
        assert b" 400 " in with_server(WITH_TOKEN, visit)
    assert TOKEN not in caplog.text


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "slateloop.example"])
def test_listening_beyond_loopback_needs_a_token(host):
    with pytest.raises(UserError, match="needs a token; set SLATELOOP_TOKEN"):
        listen(host, 0, None)


def test_a_poor_token_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("SLATELOOP_TOKEN", "hunter2")
    with pytest.raises(UserError, match=r"serve\.token: must have 16") as refused:
        load_config()
    assert "hunter2" not in str(refused.value)
    monkeypatch.setenv("SLATELOOP_TOKEN", TOKEN)
    assert load_config().serve.token == WITH_TOKEN
    assert TOKEN not in repr(load_config()) + load_config().model_dump_json()


def test_workers_on_one_machine_take_different_ports_unless_told_one():
    with listen_as_worker(check_config({})) as first, listen_as_worker(check_config({})) as second:
        host, port = first.getsockname()
        assert (host, port != second.getsockname()[1]) == ("127.0.0.1", True)
        with pytest.raises(UserError, match=f"port {port} .*--metrics-port"):
            listen_as_worker(check_config({"worker": {"metrics_port": port}}))


def test_an_unknown_path_is_an_error_in_json():
    async def visit(listener):
        async with ClientSession() as session, session.get(f"{url_of(listener)}/v1/rnak") as answer:
            return answer.status, await answer.json()

    assert with_server(None, visit) == (404, {"error": "there is no GET /v1/rnak"})
