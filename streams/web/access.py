"""Who may use a server: anyone on this machine, or with a token anyone who has it."""

import base64
import hmac
import ipaddress
import socket

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware
from pydantic import SecretStr

from schemas.errors import UserError

HEALTH = "/healthz"


class CannotListen(UserError):
    """The address is taken or not allowed."""

    def __init__(self, message: str, errno: int | None) -> None:
        super().__init__(message)
        self.errno = errno


def is_loopback(host: str) -> bool:
    """Of names only `localhost`, since any other may be made to point anywhere."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(host: str, port: int, token: SecretStr | None, options: str = "--") -> socket.socket:
    """`options` is how the command's options for the host and the port begin."""
    if token is None and not is_loopback(host):
        raise UserError(
            f"listening on '{host}' needs a token; set SLATELOOP_TOKEN or serve.token, or listen on 127.0.0.1"
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise CannotListen(
            f"cannot listen on {host}, port {port} ({cause}); choose another with {options}host or {options}port",
            error.errno,
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> web.Response:
    return web.json_response({"error": message}, status=status, headers=headers)


def guard(token: SecretStr | None) -> Middleware:
    secret = token.get_secret_value().encode() if token else None

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == HEALTH:
            return await handler(request)
        # A page elsewhere can point its own name at 127.0.0.1. The Host header still has that name.
        if secret is None and not is_loopback(_host_name(request.host)):
            return refusal(403, "without a token this server answers to localhost only; set SLATELOOP_TOKEN")
        # A browser sends a token that it remembers along with any page's request.
        origin = request.headers.get(hdrs.ORIGIN)
        if origin is not None and origin.partition("://")[2] != request.host:
            return refusal(403, "pages from another origin may not use this server")
        if secret is not None and not hmac.compare_digest(_offered(request), secret):
            return refusal(
                401,
                "send the token as 'Authorization: Bearer TOKEN', or in a browser as the password",
                {hdrs.WWW_AUTHENTICATE: 'Basic realm="Slateloop: any name, and the token as the password"'},
            )
        if missing := request.match_info.http_exception:
            allowed = {name: missing.headers[name] for name in (str(hdrs.ALLOW),) if name in missing.headers}
            return refusal(missing.status, f"there is no {request.method} {request.path[:200]}", allowed)
        return await handler(request)

    return check


def _host_name(header: str) -> str:
    name = header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
    return name.lower()


def _offered(request: web.Request) -> bytes:
    scheme, _, value = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    try:
        if scheme.lower() == "basic":
            return base64.b64decode(value).partition(b":")[2]
        return value.strip().encode() if scheme.lower() == "bearer" else b""
    except ValueError:
        return b""
