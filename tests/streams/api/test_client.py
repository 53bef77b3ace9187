"""The client against a gateway that misbehaves. tests/examples/test_films.py has it against a real one."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from slateloop import BadInput, Client, GatewayError, UserError

HANG_UP, BUSY = None, (503, {"error": "busy"})
TAKEN = 200, {"accepted": 1, "ignored": 0}
CLICK = {"type": "click", "user_id": "u", "item_id": "a"}


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append(json.loads(body))
        self.server.token = self.headers["Authorization"]
        if answer := self.server.answers.pop(0):
            self.send_response(answer[0])
            self.end_headers()
            self.wfile.write(json.dumps(answer[1]).encode())

    def log_message(self, *_):
        pass


@contextmanager
def gateway(*answers, **options):
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.answers, server.calls = list(answers), []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with Client(f"http://127.0.0.1:{server.server_port}", **options) as client:
                yield client, server
        finally:
            server.shutdown()


def test_a_request_is_made_again_with_the_same_id():
    with gateway(HANG_UP, BUSY, (200, {"request_id": "r", "items": ["a"]}), token="t") as (client, server):
        assert client.rank("ada").item_ids == ["a"]
    assert server.calls == [server.calls[0]] * 3 and server.calls[0]["request_id"]
    assert server.token == "Bearer t"


def test_a_click_is_sent_again_with_the_same_id_and_another_click_has_another():
    with gateway(HANG_UP, TAKEN, TAKEN) as (client, server):
        for _ in range(2):
            client.click("a", user_id="ada")
    first, again, second = (call[0]["event_id"] for call in server.calls)
    assert first == again != second


def test_what_may_not_have_arrived_can_be_sent_later_under_the_same_ids():
    with gateway(TAKEN, BUSY, BUSY, TAKEN, retries=1) as (client, server):
        with pytest.raises(GatewayError, match="503: busy") as raised:
            client.send([CLICK] * 2001)
        client.send(raised.value.unsent)
    assert [len(call) for call in server.calls] == [2000, 1, 1, 1]
    assert server.calls[3] == server.calls[1]


def test_events_that_the_gateway_refuses_are_named_or_left_out():
    refusal = 422, {"error": "no", "faults": [{"index": 0, "reason": "item_id: wrong"}]}
    with gateway(refusal, refusal, TAKEN) as (client, server):
        with pytest.raises(BadInput, match="event 0: item_id: wrong"):
            client.send(CLICK, CLICK)
        receipt = client.send(CLICK, CLICK, skip_bad=True)
    assert (receipt.accepted, len(receipt.skipped), len(server.calls[2])) == (1, 1, 1)


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        ((422, {"error": "size: too small"}), BadInput, "size"),
        ((401, {"error": "no"}), GatewayError, "SLATELOOP_TOKEN"),
        ((404, "a page"), GatewayError, "not a Slateloop gateway"),
        ((200, {"hello": 1}), GatewayError, "no decision"),
    ],
)
def test_a_refusal_is_not_tried_again(answer, error, words):
    with gateway(answer) as (client, server), pytest.raises(error, match=words):
        client.rank()
    assert len(server.calls) == 1


def test_a_url_without_its_scheme_is_refused():
    with pytest.raises(UserError, match="must look like"):
        Client("127.0.0.1:8080")
