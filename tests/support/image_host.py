"""A web server on loopback that serves pictures, well and badly."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host = self.server
        host.asked.append(self.path)
        _, route, argument = [*self.path.split("/", 2), ""][:3]
        if route == "held":
            host.release.wait()
        self.send_response(
            {"status": argument.isdigit() and int(argument), "to": 302, "loop": 302}.get(route, 200)
        )
        if route in ("to", "loop"):
            self.send_header("Location", unquote(argument) or "/loop")
        self.end_headers()
        with suppress(OSError):
            while route == "endless":
                self.wfile.write(bytes(4096))
            while route == "drip" and not host.release.wait(0.02):
                self.wfile.write(b".")
            self.wfile.write(host.content)

    def do_CONNECT(self):
        self.server.asked.append(self.path)
        self.send_error(502)

    def log_message(self, *_):
        pass


@contextmanager
def image_host(content=b"picture"):
    """/held/… waits for `release`; /drip and /endless never end; /status/N, /to/URL and /loop as they say."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as host:
        host.content, host.asked, host.release = content, [], threading.Event()
        host.name = f"127.0.0.1:{host.server_port}"
        host.url = f"http://{host.name}"
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield host
        finally:
            host.release.set()
            host.shutdown()
