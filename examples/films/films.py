"""A small film site. Each of its pages is one request to Slateloop, and each film that is opened one click."""

import argparse
import csv
from html import escape
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

from slateloop import Client, GatewayError

with Path(__file__).with_name("films.csv").open(encoding="utf-8") as file:
    FILMS = {row["item_id"]: row for row in csv.DictReader(file)}
GENRES = sorted({genre for film in FILMS.values() for genre in film["genres"].split("|")})
PROFILES = ["ada", "ben", "kids"]
PROMOTED = "48"


# All that the site asks of Slateloop. `visitor` holds a user_id, a session_id or both.


def home(client, visitor):
    pinned = [{"item_id": PROMOTED, "position": 2}]
    return "For you", client.rank(**visitor, placement=placement(visitor, "home"), pinned=pinned)


def genre_page(client, visitor, genre):
    return genre, client.rank(**visitor, placement=placement(visitor, "genre"), item_filter={"genres": genre})


def film_page(client, visitor, item_id, request_id):
    client.click(item_id, request_id=request_id, **visitor)
    slate = client.rank(**visitor, placement=placement(visitor, "similar"), similar_to=[item_id])
    return f"More like {FILMS[item_id]['title']}", slate


def placement(visitor, page):
    return "kids" if visitor.get("user_id") == "kids" else page


# The rest is an ordinary web site.

PAGE = """<!doctype html><meta charset="utf-8"><title>Films</title><link rel="icon" href="data:,">
<style>
  body {{ font: 16px system-ui; max-width: 56em; margin: 2em auto; padding: 0 1em }}
  nav a {{ margin-right: .6em }}
  ol {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(15em, 1fr)); gap: 1em; padding: 0 }}
  li {{ display: grid; gap: .3em; align-content: start; padding: 1em; background: #f1f0ec }}
</style>
<nav>Watching as <b>{profile}</b>. Switch to {profiles}</nav>
<nav><a href="/">Home</a> {genres}</nav>
<h1>{heading}</h1>
<ol>{tiles}</ol>
"""


def tile(slate, item):
    film, note = FILMS[item.item_id], "Promoted" if item.pinned else ""
    if item.because:
        note = f"Because you watched {FILMS[item.because[0]]['title']}"
    return (
        f'<li><a href="/film/{item.item_id}?from={slate.request_id}">{escape(film["title"])}</a>'
        f"<small>{film['genres'].replace('|', ', ')} · {film['year']} · age {film['min_age']}+</small>"
        f"<em>{escape(note)}</em></li>"
    )


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        cookies = {name: each.value for name, each in SimpleCookie(self.headers["Cookie"]).items()}
        profile, session = cookies.get("profile"), cookies.get("session") or uuid4().hex
        # What a visitor watched before signing in passes to their profile, by the session that both name.
        visitor = {"user_id": profile if profile in PROFILES else None, "session_id": session}
        url, client = urlsplit(self.path), self.server.client
        try:
            match url.path.split("/")[1:]:
                case [""]:
                    heading, slate = home(client, visitor)
                case ["genre", genre] if genre in GENRES:
                    heading, slate = genre_page(client, visitor, genre)
                case ["film", item_id] if item_id in FILMS:
                    request_id = parse_qs(url.query).get("from", [None])[0]
                    heading, slate = film_page(client, visitor, item_id, request_id)
                case ["profile", name] if name in (*PROFILES, "guest"):
                    signs_in = visitor["user_id"] is None and name != "kids"
                    return self.answer(303, "", profile=name, session=session if signs_in else uuid4().hex)
                case _:
                    return self.send_error(404)
        except GatewayError as error:
            return self.send_error(503, explain=str(error))
        page = PAGE.format(
            profile=visitor["user_id"] or "guest",
            profiles=" ".join(f'<a href="/profile/{each}">{each}</a>' for each in [*PROFILES, "guest"]),
            genres=" ".join(f'<a href="/genre/{each}">{each}</a>' for each in GENRES),
            heading=escape(heading),
            tiles="".join(tile(slate, item) for item in slate.items),
        )
        return self.answer(200, page, session=session)

    def answer(self, status, page, **cookies):
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        if status == 303:
            self.send_header("Location", "/")
        for name, value in cookies.items():
            self.send_header("Set-Cookie", f"{SimpleCookie({name: value})[name].OutputString()}; Path=/")
        self.end_headers()
        self.wfile.write(page.encode())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateway", default="http://127.0.0.1:8080", help="where `slateloop serve` is")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    with ThreadingHTTPServer(("127.0.0.1", arguments.port), Site) as server:
        server.client = Client(arguments.gateway)
        print(f"The site is at http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
