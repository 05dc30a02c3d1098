"""Frames of other libraries, other formats and other layouts."""

import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from zoo import pair_set, rows

import fastlrann as fl

TABLE = {"user": [7, 8], "item": ["a", "b"], "rating": [5, 3]}
ROWS = [[7, "a", 5], [8, "b", 3]]
every_library = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


@every_library
def test_frames_of_any_library_are_frames(frame):
    assert rows(fl.Interactions.from_frame(frame(TABLE))) == ROWS
    model = fl.fit_bpr(frame(TABLE))
    assert (model.user_ids.tolist(), model.item_ids.tolist()) == ([7, 8], ["a", "b"])
    assert fl.evaluate(model, frame({"user": [7], "item": ["b"]}))["recall"] == 1
    listed = model.recommend(candidates=frame({"user": [7], "item": ["b"], "rank": [1]}))
    assert listed.items.tolist() == ["b"]
    with pytest.raises(ValueError, match="NMF takes a pivoted frame"):
        fl.fit_nmf(frame(TABLE), 1)


@every_library
def test_frames_leave_out_rows_without_an_id(frame):
    table = {"user": [1.0, None, np.nan, 2.0, 3.0], "item": ["a", "b", "c", "a", "NULL"]}
    with pytest.warns(fl.SkippedRowsWarning):
        data = fl.Interactions.from_frame(frame(table))
    assert rows(data) == [[1, "a", 1], [2, "a", 1]]
    assert data.skipped == {"no user id": 2, "no item id": 1}


@pytest.mark.filterwarnings("ignore::fastlrann.SkippedRowsWarning")
def test_polars_types_lose_nothing():
    frame = pl.DataFrame(
        {"user": [2**60 + 1, None], "item": ["a", "b"], "date": [date(1970, 1, 2)] * 2},
        schema_overrides={"item": pl.Categorical},
    )
    assert rows(fl.Interactions.from_frame(frame)) == [[2**60 + 1, "a", 1, 86400]]
    with pytest.raises(TypeError, match="collect"):
        fl.fit_bpr(frame.lazy())


@pytest.mark.parametrize("table", [[(7, 10, 5), (8, 20, 3)], [[7, 10], [8, 20]], [{"user": 7}]])
def test_a_list_of_rows_is_not_taken_for_a_matrix(table):
    with pytest.raises(TypeError, match=r"DataFrame.*numpy\.array"):
        fl.fit_bpr(table)


def test_decimal_and_uuid_columns_are_ids(tmp_path):
    users, items = [Decimal(1), Decimal(2)], [UUID(int=1), UUID(int=2)]
    stored = pa.array([item.bytes for item in items], pa.binary(16)).cast(pa.uuid())
    table = pa.table({"user": pa.array(users, pa.decimal128(38, 0)), "item": stored})
    pq.write_table(table, tmp_path / "a.parquet")
    expected = [[1, str(items[0]), 1], [2, str(items[1]), 1]]
    assert rows(fl.read(tmp_path / "a.parquet")) == expected
    assert fl.read(tmp_path / "a.parquet", ids="text").user_ids.tolist() == ["1", "2"]
    model = fl.fit_bpr(pd.DataFrame({"user": users, "item": items}))
    assert model.recommend(users[0], candidates=items).items.tolist() == [str(items[1])]


def test_a_folder_of_parquet_parts(tmp_path):
    for name, user, form in [("10", 3, "int64"), ("2", 2, "int32"), ("1", 1, "int16")]:
        (folder := tmp_path / "day=5").mkdir(exist_ok=True)
        table = pa.table({"user": pa.array([user], form), "item": [10]})
        pq.write_table(table, folder / f"part-{name}.parquet")
    (tmp_path / "_SUCCESS").touch()
    pq.write_table(table, tmp_path / ".unfinished.parquet")
    assert rows(fl.read(tmp_path, time="day")) == [[user, 10, 1, 5] for user in (1, 2, 3)]
    (tmp_path / "part-4.parquet").write_text("damaged")
    with pytest.raises(ValueError, match="part-4"):
        fl.read(tmp_path, time="day")


def test_json(load):
    records = [dict(zip(TABLE, row, strict=True)) for row in ROWS]
    for separators in ((",", ":"), (", ", ": ")):
        lines = "\n\n".join(json.dumps(record, separators=separators) for record in records)
        assert rows(load(lines)) == rows(load(gzip.compress(lines.encode()), "a.gz")) == ROWS
    assert rows(load(json.dumps(records, indent=2).encode("utf-8-sig"))) == ROWS
    assert rows(load("// exported\n# twice\n" + lines)) == ROWS
    with pytest.raises(ValueError, match="looks like JSON Lines"):
        load("Export\n" + lines)
    mixed = [record | {"note": note} for record, note in zip(records, ("x", [1]), strict=True)]
    assert rows(load("\n".join(map(json.dumps, mixed)))) == ROWS
    with pytest.raises(ValueError, match="line 4 is not JSON"):
        load(lines + '\n{"user": 9, "it')


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def test_workbooks(load):
    orders = [["Orders of March"], [], ["user", "item", "rating", "date"]]
    orders += [[17850.0, "007", 4.5, datetime(1970, 1, 2, 1)], [8, 'a,"b', 3, date(1970, 1, 3)]]
    expected = [[17850, "007", 4.5, 90000], [8, 'a,"b', 3, 172800]]
    assert rows(load(workbook(orders=orders), "a.xlsx")) == expected
    two = workbook(notes=[["hello"]], orders=orders)
    with pytest.raises(ValueError, match=r"\['notes', 'orders'\].*sheet="):
        load(two, "a.xlsx")
    assert rows(load(two, sheet="orders")) == rows(load(two, sheet=2)) == expected


def test_matrix_market(load):
    content = "%%MatrixMarket matrix coordinate real general\n% a note\n3 4 2\n1 1 5\n2 3 4"
    assert load(content).to_csr().toarray().tolist() == [[5, 0, 0, 0], [0, 0, 4, 0], [0] * 4]
    for damaged in (content.replace("2 3 4", "9 3 4"), content.replace("4 2", "4 2000000000")):
        with pytest.raises(ValueError, match=r"data\.csv"):
            load(damaged)


@pytest.mark.usefixtures("piece_size")
@pytest.mark.parametrize(
    ("content", "lists"),
    [
        (
            "0 10 11 12\n1 10 13\n2 11 12 13 14\n",
            {0: [10, 11, 12], 1: [10, 13], 2: [11, 12, 13, 14]},
        ),
        ("0 10 11 12 \n1 10 13 14\n", {0: [10, 11, 12], 1: [10, 13, 14]}),
        ("2 10 11\n2 10 13\n2 11 12\n", {0: [10, 11], 1: [10, 13], 2: [11, 12]}),
        ("2 10 11\n1 10\n1 12\n", {0: [10, 11], 1: [10], 2: [12]}),
        (
            "u1,blue mug,tea\nu2\nu3,tea\nu4,jam\n",
            {"u1": ["blue mug", "tea"], "u3": ["tea"], "u4": ["jam"]},
        ),
    ],
)
def test_a_line_for_each_user(load, content, lists):
    for options in ({}, {"value": False}):
        with pytest.raises(ValueError, match="layout='lists'"):
            load(content, **options)
    expected = {(user, item) for user, items in lists.items() for item in items}
    assert pair_set(load(content, layout="lists")) == expected


@pytest.mark.usefixtures("piece_size")
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "user,tea,jam,rye\n1,5,,3\n2,,4,0\n",
            [[1, "tea", 5], [1, "rye", 3], [2, "jam", 4], [2, "rye", 0]],
        ),
        (",10,20\n1,5,0\n2,0,4\n", [[1, 10, 5], [2, 20, 4]]),
        ("userId;10;20\nann;4,5;0\nbo;0;4\n", [["ann", 10, 4.5], ["bo", 20, 4]]),
    ],
)
def test_a_wide_table(load, content, expected):
    with pytest.raises(ValueError, match="layout='wide'"):
        load(content)
    assert rows(load(content, layout="wide")) == expected


def test_other_wide_tables(load):
    matrix = [[5, 0, 3], [0, 0, 0], [1, 4, 2]]
    frame = pd.DataFrame(matrix, ["a", "b", "c"], ["x", "y", "z"])
    for content in (frame.to_csv(header=False, index=False), frame.to_csv(), frame.to_parquet()):
        assert load(content, layout="wide").to_csr().toarray().tolist() == matrix
    with pytest.raises(ValueError, match="user=0 or user=False"):
        load(frame.to_csv(index=False), layout="wide")
    with pytest.raises(ValueError, match="user 'a' and item 'x': the value 'five'"):
        load(frame.to_csv().replace("5", "five"), layout="wide")


def test_items_before_users_are_a_question(load):
    content = "sku-1,user-1,5\nsku-2,user-1,3\nsku-3,user-2,4\n"
    with pytest.raises(ValueError, match="user=1 and item=0"):
        load(content)
    assert rows(load(content, user=1))[0] == ["user-1", "sku-1", 5]
