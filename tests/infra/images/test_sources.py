import os
from urllib.parse import quote

import pytest
from pydantic import ValidationError
from yarl import URL

from infra.images.sources import is_allowed, read_images
from schemas.config.features import ImageConfig
from tests.support.image_host import image_host


def read(image, **config):
    return read_images([image], ImageConfig(**config))[image]


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "photos"
    (root / "new").mkdir(parents=True)
    (root / "new" / "rosé #1.jpg").write_bytes(b"picture")
    (tmp_path / "photos-private").write_bytes(b"private")
    (root / "link").symlink_to(tmp_path / "photos-private")
    return root


@pytest.fixture
def host():
    with image_host() as host:
        yield host


def test_paths_inside_the_root_are_read(root):
    for path in ("new/rosé #1.jpg", "./new/../new/rosé #1.jpg", str(root / "new/rosé #1.jpg")):
        assert read(path, root=root) == b"picture"


def test_paths_stay_inside_the_root(root):
    for path in ("../photos-private", str(root.parent / "photos-private"), "link"):
        assert "outside features.image.root" in read(path, root=root).reason
    assert "root is not set" in read(str(root / "new/rosé #1.jpg")).reason
    assert "only http and https" in read((root / "link").as_uri(), root=root).reason


def test_only_a_missing_file_is_worth_retrying(root):
    os.mkfifo(root / "pipe")
    assert read("soon.jpg", root=root).retry
    for path in ("pipe", "new", "new/rosé #1.jpg"):
        assert not read(path, root=root, max_bytes=6).retry


def test_a_listed_host_is_fetched_through_its_redirects(host):
    assert read(f"{host.url}/to/%2Fphoto.jpg", hosts=[host.name]) == b"picture"
    assert host.asked[-1] == "/photo.jpg"


def test_another_host_is_never_asked(host):
    with image_host() as other:
        redirect = f"{host.url}/to/{quote(other.url, safe='')}"
        for url in (other.url, redirect, f"http://{host.name}@{other.name}/"):
            assert f"{other.name} is not in features.image.hosts" in read(url, hosts=[host.name]).reason
        assert other.asked == []


def test_a_signed_url_reaches_the_host_as_it_was_written(host):
    read(f"{host.url}/a%2Cb/rosé 1.jpg?key=a%2Fb%3D&x=%7E", hosts=[host.name])
    assert host.asked == ["/a%2Cb/ros%C3%A9%201.jpg?key=a%2Fb%3D&x=%7E"]


@pytest.mark.parametrize(
    "url, allowed",
    [
        ("https://CDN.example.com/a", True),
        ("https://a.b.example.org:8443/", True),
        ("https://cdn.example.com.example.net/", False),
        ("https://badexample.org/", False),
        ("https://example.net/", True),
        ("http://example.net/", False),
    ],
)
def test_host_patterns(url, allowed):
    assert is_allowed(URL(url), ["cdn.example.com", "*.example.org", "example.net:443"]) == allowed


@pytest.mark.parametrize("entry", ["https://cdn.example.com", "example.com/photos", "*", "", "a:port", "a b"])
def test_a_hosts_entry_is_a_host_alone(entry):
    with pytest.raises(ValidationError):
        ImageConfig(hosts=[entry])


@pytest.mark.parametrize(
    "path, reason, retry",
    [
        ("status/404", "404", True),
        ("status/503", "503", True),
        ("status/403", "403", True),
        ("status/401", "401", False),
        ("loop", "redirects more than", False),
        ("endless", "max_bytes", False),
    ],
)
def test_a_failed_download_says_why(host, path, reason, retry):
    error = read(f"{host.url}/{path}", hosts=[host.name], max_bytes=100_000)
    assert reason in error.reason and error.retry == retry


def test_a_slow_host_is_given_up_on_however_steadily_it_sends(host):
    for error in read_images(
        [f"{host.url}/held", f"{host.url}/drip"], ImageConfig(hosts=[host.name], timeout=0.2)
    ).values():
        assert "timeout" in error.reason and error.retry


@pytest.mark.parametrize("exempt", [False, True])
def test_the_environment_s_proxy_is_used_unless_the_host_is_exempt(host, monkeypatch, exempt):
    for variable in ("no_proxy", "NO_PROXY", "http_proxy"):
        monkeypatch.delenv(variable, raising=False)
    with image_host(b"by proxy") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1" if exempt else "")
        assert read(f"{host.url}/a.jpg", hosts=[host.name]) == (b"picture" if exempt else b"by proxy")


def test_https_goes_through_its_proxy_too(host, monkeypatch):
    for variable in ("no_proxy", "NO_PROXY", "https_proxy"):
        monkeypatch.delenv(variable, raising=False)
    with image_host() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.name)
        error = read(f"https://{host.name}/a.jpg", hosts=[host.name])
    assert proxy.asked == [host.name] and "Proxy" in error.reason and error.retry
