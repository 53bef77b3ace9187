"""Calls to the gateway."""

import http.client
import json
from urllib.parse import urlsplit


def call(url, path, body=None, method="POST", headers=()):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=100)
    try:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(method, path, data, dict(headers))
        response = connection.getresponse()
        return response.status, json.loads(response.read())
    finally:
        connection.close()


def rank(url, request_id, **fields):
    status, decision = call(url, "/v1/rank", {"request_id": request_id, **fields})
    assert status == 200, decision
    return decision
