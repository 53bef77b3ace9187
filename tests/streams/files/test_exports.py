"""Tables as psql, R, pandas, DuckDB and Spark write them."""

import json
import os
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from schemas.errors import UserError

ITEMS = [{"item_id": "100000", "title": "Mug", "features": {"price": 2.5}}, {"item_id": "7"}]
PRINTED = {
    "psql": " item_id | title | price\n---+---+---\n  100000 | Mug   |   2.5\n  7 |   |\n(2 rows)\n\n",
    "psql -A": "item_id|title|price\n100000|Mug|2.5\n7||\n(2 rows)\n",
    "sqlcmd": "item_id,title,price\n-------,-----,-----\n100000,Mug,2.5\n7,,NULL\n\n(2 rows affected)\n",
    "mysql": "+---+\n| item_id | title | price |\n+---+---+---+\n| 100000 | Mug | 2.5 |\n| 7 | | |\n+---+---+---+\n",
    "markdown": "| item_id | title | price |\n|:---|---|---:|\n| 100000 | Mug | 2.5 |\n| 7 | | |\n",
    "write.csv": '"","item_id","title","price"\n"1",1e+05,"Mug",2.5\n"2",7,NA,NA\n',
    "write.csv2": '"item_id";"title";"price"\n1e+05;"Mug";2,5\n7;NA;NA\n',
    "write.table": '"item_id"\t"title"\t"price"\n"1"\t1e+05\t"Mug"\t2.5\n"2"\t7\tNA\tNA\n',
}


@pytest.mark.parametrize("name", PRINTED)
def test_what_a_program_puts_around_a_table_is_no_item(read, name):
    assert read(PRINTED[name]) == ITEMS


@pytest.mark.parametrize("rows", ['1,"NA"\n2,"EU"\n', '1,NA\n2,EU\n3,"Asia, East"\n', "1,NA\n"])
def test_na_stays_a_word_unless_r_left_it_out_of_quotes(read, rows):
    assert read(f'"item_id","region"\n{rows}')[0]["features"] == {"region": "NA"}


def test_rs_powers_of_ten_are_whole_ids_and_times_but_not_among_hashes(read):
    assert read("user_id,time\n2e+05,1.7e+09\n") == [{"user_id": "200000", "time": "2023-11-14T22:13:20Z"}]
    assert read("user_id\n2e+05\nab+c\n")[0] == {"user_id": "2e+05"}


def test_a_data_frames_index_of_evenly_spaced_ids_is_read(read, tmp_path):
    ids = pd.RangeIndex(10, 4210, 2, name="item_id")
    pd.DataFrame({"title": list(map(str, ids))}, ids).to_parquet(tmp_path / "items.parquet")
    assert read([tmp_path / "items.parquet"]) == [{"item_id": str(each), "title": str(each)} for each in ids]


def test_sparks_vectors_are_embeddings_and_a_null_among_tags_is_left_out(read, tmp_path):
    rows = [
        {
            "item_id": "a",
            "tags": ["x", None],
            "embedding": {"type": 0, "size": 2, "indices": [1], "values": [0.5]},
        },
        {"item_id": "b", "embedding": {"type": 1, "values": [0.25, 0.5]}},
    ]
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "items.parquet")
    expected = [
        {"item_id": "a", "tags": ["x"], "embedding": [0, 0.5]},
        {"item_id": "b", "embedding": [0.25, 0.5]},
    ]
    assert read([tmp_path / "items.parquet"]) == expected
    assert read("\n".join(map(json.dumps, rows)), "items.jsonl", kind="items") == expected


def test_a_part_of_json_whose_ratings_are_all_null_holds_no_likes(read, save, tmp_path):
    save('{"user_id": "u", "item_id": "a", "rating": 5}\n', "ratings/part-00000-3fa9-c000.json")
    save('{"user_id": "u", "item_id": "b"}\n', "ratings/part-00001-3fa9-c000.json")
    save('{"user_id": "u", "item_id": "c"}\n', "views/part-00000-77b1-c000.json")
    found = read([tmp_path], kind="interactions")
    assert [(each["item_id"], each.get("reward")) for each in found] == [("a", 1), ("b", 0), ("c", None)]


def test_duckdb_quotes_some_entries_of_a_list(read):
    found = read("item_id\ttags\na\t[jazz, 'Rock \\'n\\' Roll', 'Paris, Texas']\nb\t['80s, pop]\n")
    assert [each["tags"] for each in found] == [["jazz", "Rock 'n' Roll", "Paris, Texas"], ["'80s", "pop"]]


def test_sparks_escaped_quotes_are_named(read):
    with pytest.raises(UserError, match=r"line 3: .*Spark does so with the option escape="):
        read('item_id,title\n1,a\n2,"12\\" vinyl"\n')


def test_a_spreadsheets_unicode_text_is_told_its_encoding(read):
    with pytest.raises(UserError, match="--encoding utf-16"):
        read("item_id\ttitle\n1\tTea\n".encode("utf-16"))


def test_positions_may_count_from_zero_and_a_stray_zero_is_a_bad_row(read):
    header = "request_id,user_id,item_id,position,clicked\n"
    decision, *_ = read(f"{header}r,u,a,0,0\nr,u,b,1,1\n")
    assert decision["items"] == [{"item_id": "a", "position": 1}, {"item_id": "b", "position": 2}]
    bad, decision, *_ = read(f"{header}q,u,a,1,0\nr,u,a,1,0\ns,u,b,0,1\n")
    assert bad.startswith("4: position: 0 is not a place")
    assert decision["items"] == [{"item_id": "a", "position": 1}]


@pytest.mark.parametrize(("ratings", "rewards"), [((-1, 2, 10), [0, -1, 1]), ((-1, -8, 10), [-1, -1, 1])])
def test_minus_one_below_a_scale_is_no_rating(read, ratings, rewards):
    rows = "".join(f"u,i{at},{rating}\n" for at, rating in enumerate(ratings))
    assert [each["reward"] for each in read(f"user_id,item_id,rating\n{rows}")] == rewards


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("user_id,item_id,liked\nu,a,true\nu,b,false\n", "--column reward=liked"),
        ("user_id,item_id,watched_at\nu,a,2025-03-14\n", "--column time=watched_at"),
        ("item_id,genre\n1,Drama\n1,Crime\n", "--column tags=genre"),
        ("user_id,item_id,time\nu,a,2025-03-14\nu,b", "line 3: the file ends within this row"),
        ("user_id,item_id,time,label,reward,updated_at\nu,a,2025-03-14,x,1,2025-03-15", ""),
        ("item_id,genre\n1,Drama\n2,Drama\n", ""),
    ],
)
def test_what_a_table_may_lose_is_warned_of(read, caplog, content, warning):
    read(content)
    warnings = [each.getMessage() for each in caplog.records if each.levelname == "WARNING"]
    assert [warning in each for each in warnings] == [True] * bool(warning)


def test_a_reader_that_is_killed_leaves_no_file(tmp_path):
    script = """
import os, signal
from streams.files.scratch import scratch_database
with scratch_database() as scratch:
    scratch.execute("CREATE TABLE rows AS SELECT zeroblob(5000000)")
    os.kill(os.getpid(), signal.SIGTERM)
"""
    ended = subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)})
    assert (ended.returncode, list(tmp_path.iterdir())) == (-15, [])
