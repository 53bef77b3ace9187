"""The film site, by the commands of its README, on real servers."""

import csv
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from tests.support.live import Live
from tests.support.waiting import wait_until
from tests.support.web import serving

SITE = Path(__file__).parents[2] / "examples" / "films"
PROMOTED = "48"


def rows(name):
    with (SITE / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


FILMS = {row["item_id"]: row for row in rows("films.csv")}


def of_genre(genre):
    return [item_id for item_id, film in FILMS.items() if genre in film["genres"].split("|")]


def count(genre, item_ids):
    return len(set(item_ids) & set(of_genre(genre)))


class Viewer:
    """A browser with cookies of its own."""

    def __init__(self, url, profile="guest"):
        self._url, self._browser = url, build_opener(HTTPCookieProcessor(), ProxyHandler({}))
        self.open(f"/profile/{profile}")

    def open(self, path):
        """The films on the page, in order."""
        with self._browser.open(self._url + path, timeout=100) as response:
            self.page = response.read().decode()
        return re.findall(r'href="/film/(\d+)', self.page)

    def follow(self, item_id):
        return self.open(re.search(rf'href="(/film/{item_id}\?.*?)"', self.page)[1])


@pytest.fixture
def site(real_tables, tmp_path):
    settings = tomllib.loads((SITE / "slateloop.toml").read_text(encoding="utf-8"))
    [send] = re.findall(
        r"(?m)^slateloop (send .*) --config", (SITE / "README.md").read_text(encoding="utf-8")
    )
    with Live(tmp_path, settings, real_tables) as live:
        live.start_worker()
        sent = live.run(*shlex.split(send), cwd=SITE)
        assert sent.returncode == 0, sent.stderr
        live.wait_for(
            lambda status: not status["lag"] and status["counts"]["organic"] == len(rows("watched.csv")),
            "the history to be learned",
        )
        with serving(live.config) as gateway:
            command = [sys.executable, "films.py", "--gateway", gateway, "--port", "0"]
            with subprocess.Popen(command, cwd=SITE, stdout=subprocess.PIPE, text=True) as server:
                try:
                    yield live, server.stdout.readline().split()[-1]
                finally:
                    server.kill()


def test_every_page_of_the_film_site_is_one_request(site):
    live, url = site
    for profile, genre in {"ada": "Horror", "ben": "Romance"}.items():
        viewer = Viewer(url, profile)
        home = viewer.open("/")
        assert (len(home), home[1]) == (6, PROMOTED)
        assert count(genre, home) >= 2
        assert not set(home) & {row["item_id"] for row in rows("watched.csv") if row["user_id"] == profile}
        assert "Because you watched" in viewer.page

    assert count("Comedy", viewer.open("/genre/Comedy")) == 6

    kids = Viewer(url, "kids")
    shown = [*kids.open("/"), *kids.open("/genre/Comedy"), *kids.open(f"/film/{of_genre('Horror')[0]}")]
    assert len(shown) > 12
    assert all(int(FILMS[item_id]["min_age"]) <= 6 for item_id in shown)

    guest, opened = Viewer(url), []
    for _ in range(2):
        opened.append(next(each for each in guest.open("/genre/Crime") if each not in opened))
        similar = guest.follow(opened[-1])
        assert opened[-1] not in similar
        assert count("Crime", similar) >= 3
    wait_until(
        lambda: not set(home := guest.open("/")) & set(opened) and count("Crime", home) >= 3,
        "the guest's home page to follow their visit",
    )
    assert live.status()["counts"]["dead_letters"] == 0
