import re
import zipfile

import pytest

from infra.datasets.load import load_dataset
from schemas.errors import UserError

LATEST = {
    "movies.csv": 'movieId,title,genres\r\n1,"Café, The (1995)",Comedy|Drama\r\n'
    "2,Untitled,(no genres listed)\r\n",
    "ratings.csv": "userId,movieId,rating,timestamp\r\n7,1,3.5,200\r\n7,2,3.0,100\r\n8,2,1.0,50\r\n",
    "tags.csv": 'userId,movieId,tag,timestamp\r\n8,2,"odd, but fun",300\r\n'
    "8,2,Sci-Fi,310\r\n8,2,sci fi,320\r\n",
}
LATEST_PAIRS = {("7", "1"): (True, 200), ("7", "2"): (False, 100), ("8", "2"): (True, 300)}


def write(folder, files, encoding="utf-8"):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(encoding))
    return folder


def pairs(data):
    rows = zip(data.user, data.item, data.liked, data.time, strict=True)
    return {(data.users[u].user_id, data.items[i].item_id): (liked, time) for u, i, liked, time in rows}


def test_a_like_is_a_rating_above_three_or_a_tagging(tmp_path):
    data = load_dataset(write(tmp_path, LATEST))
    assert pairs(data) == LATEST_PAIRS
    assert list(data.tags.values()) == [["odd, but fun", "Sci-Fi"]]


def test_a_film_has_its_genres_and_decade_and_none_of_its_future_tags(tmp_path):
    known, unknown = load_dataset(write(tmp_path, LATEST)).items
    assert (known.title, known.features) == (
        "Café, The (1995)",
        {"genres": ["Comedy", "Drama"], "decade": "1990s"},
    )
    assert (unknown.features, unknown.tags) == (None, None)


@pytest.mark.parametrize("inside", ["", "ml-latest-small/"])
def test_a_zip_reads_as_its_folder_does(tmp_path, inside):
    with zipfile.ZipFile(tmp_path / "films.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/ml-latest-small/._ratings.csv", "\0")
        for name, text in LATEST.items():
            archive.writestr(inside + name, text)
    data = load_dataset(tmp_path / "films.zip")
    assert (data.name, pairs(data)) == ("films", LATEST_PAIRS)


@pytest.mark.parametrize("separator", ",;\t")
def test_a_file_saved_again_by_a_spreadsheet_reads_the_same(tmp_path, separator):
    ratings = '\ufeff"Rating", UserID,movieId,timestamp,note\n3.5,7,1,200,\n,,,,\n \n3,7,2,100,\r1,8,2,50,x'
    ratings = ratings.replace(",", separator)
    assert pairs(load_dataset(write(tmp_path, LATEST | {"ratings.csv": ratings}))) == LATEST_PAIRS


def test_ml_100k_is_latin_1_and_has_users(tmp_path):
    flags = "|".join("1" if genre in (1, 18) else "0" for genre in range(19))
    files = {
        "u.item": f"1|Café (1987)|01-Jan-1987||url|{flags}\n",
        "u.user": "5|24|F|writer|12345\n",
        "u.data": "5\t1\t4\t99\n",
    }
    data = load_dataset(write(tmp_path, files, "latin-1"))
    assert data.items[0].title == "Café (1987)"
    assert data.items[0].features == {"genres": ["Action", "Western"], "decade": "1980s"}
    assert data.users[0].features == {"gender": "F", "age": "from 20", "occupation": "writer"}
    assert pairs(data) == {("5", "1"): (True, 99)}


@pytest.mark.parametrize(
    ("own", "encoding"),
    [({"users.dat": "5::F::25::7::12345\n"}, "latin-1"), ({"tags.dat": "5::1::a::99\n"}, "utf-8")],
)
def test_ml_1m_and_ml_10m_are_told_apart(tmp_path, own, encoding):
    files = {"movies.dat": "1::Café: Part 2 (1987)::Drama\n", "ratings.dat": "5::1::4::99\n"}
    data = load_dataset(write(tmp_path, files | own, encoding))
    assert (data.items[0].title, pairs(data)) == ("Café: Part 2 (1987)", {("5", "1"): (True, 99)})


@pytest.mark.parametrize("time_column", ["timestamp", "unixTimeStamp"])
def test_hetrec_movielens_keeps_no_score_from_the_future(tmp_path, time_column):
    files = {
        "movies.dat": 'id\ttitle\tyear\trtAudienceScore\r\n1\t"Café\t1995\t81\r\n2\tOther\t\\N\t\\N\r\n',
        "movie_genres.dat": "movieID\tgenre\r\n1\tComedy\r\n1\tDrama\r\n",
        "movie_countries.dat": "movieID\tcountry\n1\tFrance\n2\t\n",
        "tags.dat": "id\tvalue\n9\tnaïve\n",
        "user_taggedmovies-timestamps.dat": f"userID\tmovieID\ttagID\t{time_column}\n5\t1\t9\t1000\n",
    }
    data = load_dataset(write(tmp_path, files, "latin-1"))
    features = {"genres": ["Comedy", "Drama"], "decade": "1990s", "country": "France"}
    assert [(item.title, item.features) for item in data.items] == [('"Café', features), ("Other", None)]
    assert data.tags == {(0, 0): ["naïve"]}


def test_delicious_reads_in_its_original_form(tmp_path):
    files = {
        "tags.dat": "id\tvalue\n6\tpython\n",
        "user_taggedbookmarks-timestamps.dat": "userID\tbookmarkID\ttagID\ttimestamp\n8\t1\t6\t1000\n",
    }
    data = load_dataset(write(tmp_path, files))
    assert (pairs(data), data.tags) == ({("8", "1"): (True, 1000)}, {(0, 0): ["python"]})


def test_derived_delicious_maps_its_tag_numbers_back(tmp_path):
    files = {
        "tags.dat": "\ufeffid\tvalue\n1\twrong\n6\tpython\n",
        "derived/tags.txt": "org_id\tremap_id\n6\t1\n",
        "derived/train.txt": "userID\titemID\ttagID\n0\t3\t1\n",
        "derived/val.txt": "userID\titemID\n0\t4\n",
    }
    data = load_dataset(write(tmp_path, files))
    assert (set(pairs(data)), data.tags) == ({("0", "3"), ("0", "4")}, {(0, 0): ["python"]})


def test_posters_named_by_id_become_images(tmp_path):
    posters = write(tmp_path / "posters", {"1.JPG": "", "2.txt": "", "99.png": ""})
    data = load_dataset(write(tmp_path / "films", LATEST), posters)
    assert [item.image for item in data.items] == ["1.JPG", None]
    with pytest.raises(UserError, match="no image named after an item"):
        load_dataset(tmp_path / "films", tmp_path / "films")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("7,1,good,200\n", "line 2: the rating 'good' is not a number"),
        ("7,1,4,200\n7,2,nan,200\n", "line 3: the rating 'nan' is not a number"),
        ("7,1,4,2024-01-01\n", "line 2: the timestamp '2024-01-01' is not a number"),
        ("\n7,1,4\n", "line 3: has 3 of 4 fields"),
        ("7,1,4,5,200\n", "line 2: has 5 fields, and the header has 4"),
        (",1,4,200\n", "line 2: user_id: is empty"),
        ("7,3,4,200\n", "line 2: the film '3' is not in movies.csv"),
        ('7,"1,4,200\n', "line 2: unexpected end of data"),
        ("7,1,4,200\né,1,4,200\n", "line 3: is not UTF-8"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(tmp_path, rows, message):
    write(write(tmp_path, LATEST), {"ratings.csv": "userId,movieId,rating,timestamp\n" + rows}, "latin-1")
    with pytest.raises(UserError, match=re.escape(f"ratings.csv, {message}")):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({}, "nowhere", "No such file"),
        ({"notes.txt": ""}, ".", "no known data set"),
        (LATEST, "ratings.csv", "give the data set's folder or zip"),
        ({"ratings.csv": LATEST["ratings.csv"]}, ".", "movies.csv is missing"),
        (LATEST | {"ratings.csv": "userId|movieId\n"}, ".", "line 1: has no column 'userId'"),
        (LATEST | {"ratings.csv": "userId;movieId\n"}, ".", "no column 'rating' in a header split at ';'"),
        (
            {"movies.csv": "movieId,title,genres", "ratings.csv": "userId,movieId,rating,timestamp"},
            ".",
            "no rows",
        ),
        ({"a/u.data": "", "b/ratings.csv": ""}, ".", "several data sets"),
    ],
)
def test_what_is_no_whole_data_set_is_refused(tmp_path, files, path, message):
    with pytest.raises(UserError, match=message):
        load_dataset(write(tmp_path, files) / path)
