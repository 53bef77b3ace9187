"""Files as people save them."""

import gzip
import json
import logging

import pytest

from schemas import limits
from schemas.errors import UserError
from schemas.log import Interaction, Observation
from streams.files.layout import Layout
from streams.files.read import read_records
from streams.loop import Loop
from streams.offline.pipe import run_records
from streams.settings import check_config

CLEAN = """\
item_id,title,price,colour,tags,published,in_stock
007,"Mug, blue",1249.5,blue,kitchen|gift,2025-03-14,true
8,茶碗,3,grün,tea,2025-03-02,false
"""
ITEMS = [
    {
        "item_id": "007",
        "title": "Mug, blue",
        "tags": ["kitchen", "gift"],
        "published": "2025-03-14T00:00:00Z",
        "features": {"price": 1249.5, "colour": "blue", "in_stock": True},
    },
    {
        "item_id": "8",
        "title": "茶碗",
        "tags": ["tea"],
        "published": "2025-03-02T00:00:00Z",
        "features": {"price": 3, "colour": "grün", "in_stock": False},
    },
]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";").replace("Mug;", "Mug,")
PAST = "user_id,item_id,time,clicked\nu,a,2025-01-03,1\nu,b,2025-01-01,0\nv,b,2025-01-02,\n"


def entries_of(kind, paths, tables=None, **layout):
    config = check_config({"policies": {"main": {"kind": "uniform"}}} | (tables or {}))
    handled = list(run_records(Loop(config), config, read_records(paths, Layout(**layout))))
    assert not [orphan for each in handled for orphan in each.orphans]
    return [entry for each in handled for entry in each.entries if isinstance(entry, kind)]


def interactions(paths, **layout):
    assert not learned(paths, **layout)
    found = entries_of(Interaction, paths, **layout)
    return [(each.user_id or each.session_id, each.item_id, each.reward) for each in found]


def learned(paths, tables=None, **layout):
    """Each impression's user, item and reward."""
    outcomes = entries_of(Observation, paths, tables, **layout)
    return [
        (each.user_id, *pair) for each in outcomes for pair in zip(each.item_ids, each.rewards, strict=True)
    ]


SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines and empty rows": f"\n{HEADER}\n{ROWS[0]},,,,,,\n  \n{ROWS[1]}\n",
    "semicolons and decimal commas": SEMICOLONS.replace("1249.5", "1.249,50"),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "title": f'Catalogue, by item\n"Exported 14 March",,\n\n{CLEAN}',
    "other headers": "Item ID,TITLE,Price, Colour ,Tags,Published,In Stock,,\n" + "".join(ROWS),
    "header twice": HEADER + ROWS[0] + HEADER + ROWS[1],
    "data frame": "".join(f"{n},{line}" for n, line in zip(("", 0, 1), (HEADER, *ROWS), strict=True)).replace(
        "kitchen|gift", "\"['kitchen', 'gift']\""
    ),
    "numpy": CLEAN.replace("kitchen|gift", "['kitchen' 'gift']"),
    "totals": CLEAN + "Total,,1252.5,,,,\n",
    "pasted from a chat": f"```csv\n{CLEAN}```\n",
    "money": CLEAN.replace("1249.5", '"$1,249.50"').replace(",3,", ",3.00 €,"),
    "day first": CLEAN.replace("2025-03-14", "14/03/2025").replace("2025-03-02", "02/03/2025"),
    "month first": CLEAN.replace("2025-03-14", "3/14/25").replace("2025-03-02", "3/2/25"),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "FALSE"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_gives_the_same_items_however_it_was_saved(read, name):
    assert read(SAVED[name]) == ITEMS


@pytest.mark.parametrize(
    "text",
    [
        "2025-03-02 14:30",
        "2025/03/02 14:30:00",
        "02.03.2025 14:30",
        "March 2, 2025 2:30 PM",
        "2 Mar 2025 14:30 UTC",
        "Sun, 02 Mar 2025 15:30:00 +0100",
        "2025-03-02 16:30 GMT+2",
        "2025年3月2日 14:30",
        "202503021430",
        "1740925800",
        "1740925800000",
    ],
)
def test_spellings_of_a_time(read, text):
    assert read(f"user_id;time\nu;{text}") == [{"user_id": "u", "time": "2025-03-02T14:30:00Z"}]


@pytest.mark.parametrize(
    "text", ["March", "14:30", "2025-13-01", "31/02/2025", "2025-03-02 14:30 CST", "45718"]
)
def test_what_is_no_whole_date_is_that_rows_fault(read, text):
    bad, good = read(f"user_id;time\nu;{text}\nv;")
    assert bad.startswith(f"2: time: '{text}'")
    assert good == {"user_id": "v"}


def test_only_a_whole_column_of_years_is_read_as_years(read):
    assert read("item_id,published\na,1999\nb,")[0]["published"] == "1999-01-01T00:00:00Z"
    assert read("item_id,published\na,1999\nb,7")[0]["published"] == "1970-01-01T00:33:19Z"


def test_what_can_be_read_in_two_ways_needs_an_option(read):
    dates, prices = "item_id,time\na,01/02/2025\n", "item_id;price\na;7\nb;1.234\n"
    with pytest.raises(UserError, match=r"line 2: time: '01/02/2025'.*--date-order"):
        read(dates)
    assert read(dates, date_order="dmy")[0]["time"].startswith("2025-02-01")
    assert read(dates, date_order="mdy")[0]["time"].startswith("2025-01-02")
    with pytest.raises(UserError, match=r"line 3: price: '1.234'.*--decimal"):
        read(prices)
    assert [read(prices, decimal=mark)[1]["features"]["price"] for mark in ".,"] == [1.234, 1234]


@pytest.mark.parametrize(("stray", "rows"), [("#DIV/0!", 1), ("inf", 1), ("about 12", 20)])
def test_a_stray_cell_is_its_rows_fault_and_leaves_the_column_numbers(read, stray, rows):
    bad, *good = read(f"item_id,price\nx,{stray}\n" + "".join(f"i{n},{n}.5\n" for n in range(rows)))
    assert bad.startswith(f"2: price: {stray!r} is not a number")
    assert [each["features"]["price"] for each in good] == [n + 0.5 for n in range(rows)]


def test_options_name_the_columns(read):
    table = "SKU,Name,Zip,Sizes,Code,Secret,Share\n7.0,Cap,10115,S/M,0042,x,15%\n"
    columns = {"item_id": "sku", "title": "name", "features.Fit": "sizes"}
    assert read(table, columns=columns, as_text=("zip",), ignored=("secret",), list_separator="/") == [
        {
            "item_id": "7",
            "title": "Cap",
            "features": {"zip": "10115", "Fit": ["S", "M"], "code": "0042", "share": 0.15},
        }
    ]


def test_json_rows_keep_their_types(read):
    rows = '{"id": 7, "Home": {"zip": "10115"}, "age": 30}\nnonsense\n{"id": "08", "likes": ["a"], "age": null}\n'
    bad, *users = read(rows, "users.jsonl", kind="users")
    assert bad.startswith("2: the record is not JSON")
    assert users == [
        {"user_id": "7", "features": {"Home.zip": "10115", "age": 30}},
        {"user_id": "08", "features": {"likes": ["a"]}},
    ]


def test_a_bad_row_names_its_line_and_stops_no_other(read):
    assert read('item_id,title\na,"two\nlines"\nb,one,too many\n,no id\n1.23457E+15,x\nc,fine\n') == [
        "4: the row has 3 cells and the header 2; quote cells that hold ','",
        {"item_id": "a", "title": "two\nlines"},
        "5: item_id: Field required",
        "6: item_id: '1.23457E+15' was rounded by a spreadsheet; format the column as text",
        {"item_id": "c", "title": "fine"},
    ]


EVENT = {"type": "item", "item_id": "a"}


@pytest.mark.parametrize(
    ("content", "name", "layout", "words"),
    [
        (CLEAN.replace("茶碗", "x").encode("cp1252"), "a.csv", {}, "line 3: is not UTF-8"),
        (json.dumps(EVENT).encode("utf-16"), "a.jsonl", {}, "line 1: is not UTF-8"),
        (json.dumps(EVENT, indent=2), "a.json", {}, "spans several lines"),
        (json.dumps([EVENT], indent=2), "a.json", {}, "a JSON array"),
        (json.dumps([EVENT, EVENT]), "a.json", {"kind": "items"}, "a JSON array"),
        ("ref,name\n1,x\n", "a.csv", {}, "line 1: no column of ids among 'ref', 'name'"),
        (CLEAN, "a.csv", {"columns": {"author_id": "colur"}}, "no column 'colur'; did you mean 'colour'"),
        ("item_id,Size,size\n", "a.csv", {}, "two columns"),
        ('item_id,title\na,x\nb,"open\nc,y\n', "a.csv", {}, "line 3: a quote is not closed"),
        ("item_id,title\na," + "x" * 2**21, "a.csv", {}, "line 2: a cell has over"),
        ("x" * 2**21, "a.csv", {}, "line 1: no column of ids"),
        ("customer,item_id\nann,a\nbob,a\n", "a.csv", {}, "--column user_id=customer"),
        ("1,a,5\n", "a.dat", {}, "--header user_id"),
        ("1,a,5\n", "a.dat", {"headers": {"*": ("user_id", "item_id")}}, "--header names 2 columns"),
        (gzip.compress(CLEAN.encode())[:-9], "a.csv.gz", {}, "cannot read .*ended before"),
        ("", "a.xlsx", {}, "CSV, JSON Lines or Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_file_that_cannot_be_read_gets_one_message(read, content, name, layout, words):
    with pytest.raises(UserError, match=words):
        read(content, name, **layout)


def test_a_bad_first_line_of_events_is_only_a_bad_line(read):
    for first in ('{"type": "item", ', "[1, 2]", json.dumps([EVENT]), "x" * (limits.RECORD_BYTES + 1)):
        bad, good = read(f"\ufeff{first}\r\n\r\n{json.dumps(EVENT)}", "a.jsonl")
        assert (bad[:13], good) == ("1: the record", {"item_id": "a"})


@pytest.mark.parametrize("require_seen", [False, True])
def test_interactions_are_learned_in_order_of_time_and_once(save, require_seen):
    header, *rows = PAST.splitlines()
    paths = [save(PAST), save("\n".join([header, *reversed(rows)]), "again.csv")]
    assert learned(paths, {"join": {"require_seen": require_seen}}) == [
        ("u", "b", 0),
        ("v", "b", 0),
        ("u", "a", 1),
    ]


def test_ratings_become_clicks_from_a_threshold(save):
    ratings = save("userId,movieId,rating,timestamp\n1,10,3.5,964982703\n1,11,4.0,964983703\n")
    assert learned([ratings], columns={"item_id": "movieId"}, liked_from=4, negatives=0) == [
        ("1", "10", 0),
        ("1", "11", 1),
    ]


@pytest.mark.parametrize(("liked_from", "rewards"), [(4, [1, 0, -1, 0]), (None, [1, 1, -1, 0])])
def test_ratings_are_likes_dislikes_or_neither(save, liked_from, rewards):
    ratings = save("user_id,item_id,rating\nu,a,5\nu,b,3.5\nu,c,1\nu,d,\n")
    assert [reward for *_, reward in interactions([ratings], liked_from=liked_from)] == rewards


def test_clicks_alone_are_interactions_in_order_of_time_and_once(save):
    rows = "session_id,item_id,time\ns,a,2025-01-02\nt,b,2025-01-01\n"
    assert interactions([save(rows), save(rows, "again.csv")]) == [("t", "b", 1), ("s", "a", 1)]


EXPORTS = {
    "amazon": ("USER_ID,ITEM_ID,EVENT_TYPE,TIMESTAMP\n1,10,view,1741942800\n", "a.csv", {}),
    "shop": ("timestamp,visitorid,event,itemid\n1741942800000,1,view,10\n", "a.csv", {}),
    "microseconds": ("user_id,item_id,action,time\n1,10,view,1741942800000000\n", "a.csv", {}),
    "nanoseconds": ("user_id,item_id,action,time\n1,10,view,1741942800000000000\n", "a.csv", {}),
    "recbole": (
        "user_id:token\titem_id:token\taction:token\ttimestamp:float\n1\t10\tview\t1741942800\n",
        "a.inter",
        {},
    ),
    "gzip without a header": (
        gzip.compress(b"1::10::view::1741942800\n"),
        "a.dat.gz",
        {"headers": {"*": ("user_id", "item_id", "action", "time")}},
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_interactions_as_other_programs_export_them(read, name):
    content, file, layout = EXPORTS[name]
    [click] = read(content, file, **layout)
    del click["event_id"]
    assert click == {"user_id": "1", "item_id": "10", "action": "view", "time": "2025-03-14T09:00:00Z"}


def test_rows_of_a_user_an_item_and_a_tag_are_tag_events(read):
    assert read('user_id,item_id,tag\nu,a,"slow, but good"\n') == [
        {"user_id": "u", "item_id": "a", "tags": ["slow, but good"]}
    ]


def test_rows_of_one_request_are_one_slate(read):
    decision, *feedback = read("request_id,user_id,item_id,position,clicked\nr,u,a,1,no\nr,u,b,2,yes\n")
    assert decision["items"] == [{"item_id": "a", "position": 1}, {"item_id": "b", "position": 2}]
    assert [(each["item_id"], each.get("reward"), each.get("action")) for each in feedback] == [
        ("b", 1, None),
        ("a", None, "seen"),
    ]


def test_clicks_alone_get_unclicked_items_beside_them_and_a_warning(save, caplog):
    clicks = [(f"u{n % 5}", f"i{n}") for n in range(20)]
    path = save("user_id,item_id\n" + "".join(f"{user},{item}\n" for user, item in clicks))
    with caplog.at_level(logging.WARNING):
        impressions = learned([path], negatives=3)
    assert "clicks alone" in caplog.text
    assert [(user, item) for user, item, reward in impressions if reward] == clicks
    silent = [(user, item) for user, item, reward in impressions if not reward]
    assert (len(silent), set(silent) & set(clicks)) == (60, set())
    assert learned([path], negatives=3) == impressions
    assert len(learned([path], negatives=0)) == 20
