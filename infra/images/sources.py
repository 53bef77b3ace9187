"""The bytes of images, from inside the configured folder and hosts only."""

import asyncio
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from infra.images.failure import ImageError
from schemas.config.features import ImageConfig

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://|data:", re.IGNORECASE)
_REDIRECTS = 5
# A catalogue often announces an item a moment before its picture is published, hence 404, for which S3
# says 403 to whoever may not list the bucket.
_PASSING_STATUSES = (403, 404, 408, 425, 429)


def read_images(images: Iterable[str], config: ImageConfig) -> dict[str, bytes | ImageError]:
    """Blocks. URLs are fetched side by side, so slow hosts cost one `timeout` between them."""
    found: dict[str, bytes | ImageError] = {}
    urls = []
    for image in dict.fromkeys(images):
        if _SCHEME.match(image.strip()):
            urls.append(image)
        else:
            try:
                found[image] = _read_file(image, config)
            except ImageError as error:
                found[image] = error
    if urls:
        found.update(zip(urls, asyncio.run(_fetch_all(urls, config)), strict=True))
    return found


def _read_file(image: str, config: ImageConfig) -> bytes:
    if config.root is None:
        raise ImageError("it is a path, and features.image.root is not set")
    try:
        root = config.root.resolve()
        path = (root / image).resolve()
        if not path.is_relative_to(root):
            raise ImageError("the path leads outside features.image.root")
        return _read_regular(path, config.max_bytes)
    except OSError as error:
        raise ImageError(f"cannot read the file: {error.strerror}", retry=True) from None
    except RuntimeError:
        raise ImageError("the path is a loop of symbolic links") from None


def _read_regular(path: Path, max_bytes: int) -> bytes:
    # Opening a named pipe would wait for ever.
    if path.exists() and not path.is_file():
        raise ImageError("the path is not a regular file")
    with path.open("rb") as file:
        data = file.read(min(path.stat().st_size, max_bytes) + 1)
    _check_length(len(data), max_bytes)
    return data


def _check_length(length: int, max_bytes: int) -> None:
    if length > max_bytes:
        raise ImageError(f"it is larger than features.image.max_bytes ({max_bytes:,})")


async def _fetch_all(urls: list[str], config: ImageConfig) -> list[bytes | ImageError]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "slateloop", "Accept-Encoding": "identity"},
        timeout=aiohttp.ClientTimeout(),
    ) as session:
        return await asyncio.gather(*(_fetch(session, url, config) for url in urls))


async def _fetch(session: aiohttp.ClientSession, image: str, config: ImageConfig) -> bytes | ImageError:
    try:
        async with asyncio.timeout(config.timeout):
            return await _follow(session, _as_written(image), config)
    except ImageError as error:
        return error
    except TimeoutError:
        return ImageError(
            f"the host took longer than features.image.timeout ({config.timeout:g}s)", retry=True
        )
    except ValueError:
        return ImageError("it is not a valid URL, or redirects to one that is not")
    except (aiohttp.ClientError, OSError) as error:
        # Not the error's own text, which can hold a signed URL.
        return ImageError(f"the download failed ({type(error).__name__})", retry=True)


async def _follow(session: aiohttp.ClientSession, url: URL, config: ImageConfig) -> bytes:
    for _ in range(_REDIRECTS + 1):
        if url.scheme not in ("http", "https"):
            raise ImageError("only http and https URLs are fetched")
        if not is_allowed(url, config.hosts):
            raise ImageError(f"the host {url.host_port_subcomponent} is not in features.image.hosts")
        async with session.get(url, allow_redirects=False, proxy=_proxy_for(url)) as response:
            status = response.status
            if status in (301, 302, 303, 307, 308) and "Location" in response.headers:
                url = url.join(_as_written(response.headers["Location"]))
                continue
            if status != 200:
                passing = status >= 500 or status in _PASSING_STATUSES
                raise ImageError(f"the host answered with status {status}", retry=passing)
            _check_length(response.content_length or 0, config.max_bytes)
            data = bytearray()
            async for chunk in response.content.iter_any():
                data += chunk
                _check_length(len(data), config.max_bytes)
            return bytes(data)
    raise ImageError(f"it redirects more than {_REDIRECTS} times")


def _proxy_for(url: URL) -> str | None:
    """What HTTPS_PROXY, HTTP_PROXY and NO_PROXY say. aiohttp's `trust_env` would also send passwords from .netrc."""
    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _as_written(text: str) -> URL:
    """Escapes stay as they are, since a signature covers them."""
    url = URL(quote(text.strip(), safe="%/:?#[]@!$&'()*+,;="), encoded=True)
    # The host alone is read the usual way, for its case and for international names.
    return url.with_host(URL(text.strip()).host or "") if url.raw_host else url


def is_allowed(url: URL, hosts: Iterable[str]) -> bool:
    return any(_matches(url, host) for host in hosts)


def _matches(url: URL, host: str) -> bool:
    allowed = URL(f"http://{host.removeprefix('*.')}")
    if allowed.explicit_port not in (None, url.port):
        return False
    if host.startswith("*."):
        return (url.raw_host or "").endswith(f".{allowed.raw_host}")
    return url.raw_host == allowed.raw_host
