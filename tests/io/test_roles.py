"""Columns get their roles from names and cells together, and doubt is an error."""

import datetime
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastlrann as fl

MAY = 1714521600  # 2024-05-01


def events(data):
    return data.to_frame(events=True).to_numpy().tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,61,801\n1,61,805\n2,64,801\n3,62,809\n4,62,805\n", "only numbers the rows"),
        (
            "Buyer,Item Nr,Item Name\nu,10,pen\nu,20,ink\nv,10,ink\nv,20,pad\nv,30,pen\n",
            "'Item Nr' seems only to count the lines, and 'Item Name'",
        ),
        ("user,item,action,seconds\n1,a,play,40\n2,a,skip,3\n", r"\['seconds'\] may hold"),
        ("user,item,what\n1,a,view\n2,a,purchase\n", "'what' holds 2 types"),
        ("user,item,sent,paid\n1,a,2024-05-01,2024-05-03\n", "'sent', 'paid'.*time="),
        ("u,a,2\nu,b,2\nv,a,3\nv,a,2\nw,c,6\nw,a,2\n", "ratings or quantities"),
        ("nails,glue,tape,\nglue,nails,,\ntape,glue,nails,saw\nsaw,,,\n", "layout='baskets'"),
        ('{"session": 1, "events": [{"item": 4}]}\n', "explode"),
    ],
)
def test_two_plausible_readings_bring_a_question(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


@pytest.mark.parametrize(
    "content",
    [",0,1\n0,61,801\n1,61,805\n2,64,801\n", 'user,item\n"1",61,801\n"2",61,805\n"3",64,801\n'],
    ids=["pandas", "R"],
)
def test_row_numbers_that_a_program_wrote_are_left_out(load, content):
    assert events(load(content)) == [[61, 801, 1], [61, 805, 1], [64, 801, 1]]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("when", "2024-05-01"),
        ("Bestelldatum", "1 May 2024"),
        ("seen_ts", MAY),
        ("Ordered on", 45413),
        ("x", "2024-05-01 00:00:00 +0000 UTC"),
    ],
)
def test_a_lone_column_of_dates_is_the_time(load, name, cell):
    assert load(f"user,item,{name}\n1,2,{cell}\n").times.tolist() == [MAY]


def test_dates_beyond_the_range_of_nanoseconds():
    table = pa.table({"user": [1], "item": [2], "lent": [datetime.date(1600, 1, 1)]})
    days = (datetime.date(1600, 1, 1) - datetime.date(1970, 1, 1)).days
    assert fl.Interactions.from_frame(table).times.tolist() == [days * 86400]


@pytest.mark.parametrize("stray", [MAY * 1000, 253402214400], ids=["milliseconds", "9999"])
def test_a_few_wild_times_do_not_decide_the_trend(stray):
    old = [(n, "coat", MAY + n * 3600) for n in range(30)]
    new = [(n, "hat", MAY + 86400 * 120 + n * 3600) for n in range(20)]
    frame = pd.DataFrame([*old, *new, (99, "coat", stray)], columns=["user", "item", "time"])
    model = fl.fit_popular(frame, half_life="7D")
    assert model.recommend(500, unknown="popular").items.tolist() == ["hat", "coat"]


@pytest.mark.parametrize("name", ["Units Sold", "amount", "interaction_weight"])
def test_small_quantities_are_no_ratings(load, name):
    data = load(f"user,item,{name}\n1,a,2\n1,b,2\n2,a,3\n2,a,2\n3,b,5\n", value=name)
    assert data.kind == "count" and data.values.tolist() == [2, 2, 5, 5]


def test_print_accounts_for_every_column(load):
    text = str(load("Order No,Customer,sku,colour\n1,u,a,red\n"))
    assert "session = 'Order No'" in text and "unused: 'colour'" in text


def test_each_line_may_be_a_basket(load):
    data = load("nails,glue,tape\nsaw\nglue,,nails\n", layout="baskets")
    baskets = data.to_frame().groupby("user")["item"].agg(set).tolist()
    assert baskets == [{"nails", "glue", "tape"}, {"saw"}, {"glue", "nails"}]


def test_an_orders_first_line_speaks_for_the_order_and_for_no_other(load):
    content = (
        "Name,Email,Paid at,Lineitem sku\n#1,a@x.example,2024-05-01,pen\n#1,,,ink\n"
        "#2,,2024-05-02,pad\n#2,,,pen\n#3,b@x.example,2024-05-02,pad\n"
    )
    with pytest.warns(fl.SkippedRowsWarning, match="2 with no user"):
        assert events(load(content)) == [
            ["a@x.example", "pen", 1, MAY, "#1"],
            ["a@x.example", "ink", 1, MAY, "#1"],
            ["b@x.example", "pad", 1, MAY + 86400, "#3"],
        ]


@pytest.fixture
def visits():
    rng = np.random.default_rng(0)
    session = np.repeat(np.arange(60), 4)
    return pd.DataFrame(
        {
            "user": session % 11,
            "item": rng.integers(0, 30, 240),
            "time": session * 10 + np.tile([0, 9, 18, 27], 60),  # they overlap
            "session": [f"s{n}" for n in session],
        }
    )


@pytest.mark.parametrize("how", [{"by": "time"}, {"at": 305}, {"by": "last"}])
def test_a_split_in_time_cuts_no_session_and_concat_restores_them(visits, how):
    parts = fl.Interactions.from_frame(visits).split(**how)
    early, late = (set(part.to_frame(events=True)["session"]) for part in parts)
    assert early and late and not early & late
    joined = fl.concat(parts).to_frame(events=True)[list(visits)]
    assert sorted(joined.to_numpy().tolist()) == sorted(visits.to_numpy().tolist())


def test_filter_keeps_sessions_and_they_can_be_ignored(visits):
    kept = fl.Interactions.from_frame(visits).filter(users=[3]).to_frame(events=True)
    assert kept["session"].tolist() == visits.query("user == 3")["session"].tolist()
    assert "session" not in fl.Interactions.from_frame(visits, session=False).to_frame(events=True)
    assert len(fl.Interactions.from_frame(visits.drop(columns="user")).user_ids) == 60


def write_part(path, **columns):
    path.parent.mkdir(parents=True)
    pq.write_table(pa.table(columns), path)


def test_partitions_are_read_as_text_files_would_be(tmp_path):
    for user in ("05", "5"):
        write_part(tmp_path / f"padded/user={user}/0.parquet", item=["pen"])
    assert set(fl.read(tmp_path / "padded").user_ids) == {"05", "5"}
    day = [datetime.date(2024, 5, 1)]
    write_part(tmp_path / "twice/date=2024-05-01/0.parquet", user=[1], item=[2], date=day)
    assert events(fl.read(tmp_path / "twice")) == [[1, 2, 1, MAY]]


@pytest.mark.parametrize(
    ("marker", "name"),
    [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_a_table_format_that_keeps_deleted_rows_is_refused(tmp_path, marker, name):
    write_part(tmp_path / "data/0.parquet", user=[1], item=[2])
    (tmp_path / marker).parent.mkdir()
    (tmp_path / marker).write_text("{}")
    with pytest.raises(ValueError, match=name):
        fl.read(tmp_path)


def test_numbers_do_not_change_on_the_way_in(tmp_path, load):
    path = tmp_path / "book.xlsx"
    cells = {"user": [1, 2], "item": [1, 1], "quantity": [3.375, "1,5"]}
    pd.DataFrame(cells).to_excel(path, index=False)
    assert fl.read(path).values.tolist() == [3.375, 1.5]
    pd.DataFrame({"user": [2**62 + 1], "item": [1]}).to_excel(path, index=False)
    with pytest.raises(ValueError, match="lost its last digits"):
        fl.read(path)
    assert events(load(f"user,item\n{7:.18e},{120:.18e}\n")) == [[7, 120, 1]]


def test_a_nested_field_may_come_late(load):
    rows = [{"user": n, "item": n % 7, "extra": []} for n in range(60_000)]
    rows[-1]["extra"] = [{"gift": True}]
    assert len(load("\n".join(map(json.dumps, rows)), "late.jsonl")) == 60_000
