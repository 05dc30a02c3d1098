import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import real_data
from hypothesis import given
from hypothesis import strategies as st
from zoo import rows

import fastlrann as fl
from fastlrann.data.cells import CellNumbering
from fastlrann.runtime.dispatch import kernels

HEADER = ["user", "item", "rating", "date"]
ROWS = [
    ["007", "10", "4.5", "2024-01-13"],
    ["NA", "9007199254740993", "3", "2024-02-01"],
    ["Zoë", "10", "4", "2024-02-02"],
    ["7", "9223372036854775807", "0.5", "2024-03-01"],
]
SERIALS = ["45304", "45323", "45324", "45352"]
EXPECTED = [
    ["007", 10, 4.5, 1705104000],
    ["NA", 9007199254740993, 3, 1706745600],
    ["Zoë", 10, 4, 1706832000],
    ["7", 9223372036854775807, 0.5, 1709251200],
]


def text(separator=",", table=(HEADER, *ROWS), end="\n"):
    return "".join(separator.join(row) + end for row in table)


def dated(form):
    return text(";", [HEADER, *([*row[:3], pd.Timestamp(row[3]).strftime(form)] for row in ROWS)])


@pytest.fixture
def read(load):
    return lambda content, name="data.csv", **options: rows(load(content, name, **options))


FORMS = {
    **{f"separator {s!r}": text(s) for s in (",", ";", "\t", " ", "   ", "::", "|", ", ")},
    **{f"no header {s!r}": text(s, ROWS) for s in (",", ";", "\t", " ", "::")},
    **{name: text().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    **{
        form: dated(form)
        for form in (
            "%m/%d/%y %I:%M %p",
            "%a %b %d %H:%M:%S %Y",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y %H:%M",
            "%d %b %Y",
            "%B %d, %Y",
            "%Y/%m/%d",
        )
    },
    "dates as numbers": dated("%Y%m%d"),
    "spreadsheet dates": text(
        ",", [HEADER, *([*row[:3], n] for row, n in zip(ROWS, SERIALS, strict=True))]
    ),
    "time zone": dated("%Y-%m-%dT01:00:00+01:00"),
    "decimal commas": text(";").replace(".", ","),
    "decimal commas, no header": text(";", ROWS).replace(".", ","),
    "empty first column, no header": text(",", [["", *row] for row in ROWS]),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "no last newline": text().strip(),
    "quotes": text(",", [[f'"{cell}"' for cell in row] for row in (HEADER, *ROWS)]),
    "empty rows": "\n" + text(end="\n\n,,,\n  \n"),
    "title": 'Export, March 2024\n"All shops"\n\n' + text(),
    "padded title": "Export;;;\n;;;\n" + text(";"),
    "comment, no header": "# ratings\n" + text(",", ROWS),
    "letter case": text(",", [["User ID", "ITEM_ID", "Rating", "TimeStamp"], *ROWS]),
    "extra columns": text(
        ",", [["", *HEADER, "note"], *([str(n), *row, '"a,\nb"'] for n, row in enumerate(ROWS))]
    ),
    "other order": text(",", [row[::-1] for row in (HEADER, *ROWS)]),
    "trailing separator": text(end=",\n"),
    "trailing separator on rows": text(",", [HEADER]) + text(",", ROWS, ",\n"),
}


@pytest.mark.usefixtures("piece_size")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_reads_the_same(read, form):
    assert read(FORMS[form]) == EXPECTED


def test_compressed_files(read):
    raw, archive = text().encode(), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("a/data.csv", raw)
    packed = {"GZ": gzip.compress(raw), "bz2": bz2.compress(raw), "xz": lzma.compress(raw)}
    packed |= {"zip": archive.getvalue(), "zst": pa.compress(raw, "zstd", asbytes=True)}
    for suffix, content in packed.items():
        assert read(content, f"data.csv.{suffix}") == EXPECTED
        with pytest.raises(ValueError, match=r"data\.csv"):
            read(content[:-9], f"data.csv.{suffix}")


def test_parquet_keeps_its_types(read):
    frame = pd.DataFrame(EXPECTED, columns=HEADER)
    assert read(frame.assign(date=pd.to_datetime(frame["date"], unit="s")).to_parquet()) == EXPECTED
    assert read(frame.to_parquet(), ids="text")[1][1] == "9007199254740993"
    with pytest.raises(ValueError, match="row 3: the value is nan"):
        read(frame.assign(rating=[1, 2, None, 3]).to_parquet())


def test_ids_are_integers_only_if_all_are_plain(read):
    assert read("user,item\n1,-2\n") == [[1, -2, 1]]
    for odd in ("007", "+1", "1.5", "1.000", "1e3", "9223372036854775808", "-0"):
        assert [row[0] for row in read(f"user,item\n1,2\n{odd},2\n")] == ["1", odd]
    assert read("user,item\n1,007\n", ids=(str, int)) == [["1", 7, 1]]
    with pytest.raises(ValueError, match="line 2: the item id 'x'"):
        read("user,item\n1,x\n", ids="integer")


@pytest.mark.parametrize("odd", ["7", "0", "00", "07", "0x7", "-7", "-0", "+7", "7.0", "999999"])
def test_serial_ids_are_numbered_like_any_others(tmp_path, odd):
    users = [*map(str, np.random.default_rng(0).integers(90_000, size=200_000)), odd]
    path = tmp_path / "several blocks.csv"
    path.write_text("user,item\n" + "".join(f"{user},{n}\n" for n, user in enumerate(users)))
    data = fl.read(path)
    expected = users
    if odd in ("7", "0", "-7", "7.0", "999999"):
        expected = [int(float(user)) for user in users]
    assert data.to_frame()["user"].tolist() == expected
    assert data.user_ids.tolist() == list(dict.fromkeys(expected))


@given(st.lists(st.text('ab7 ,;"\n\t=é', min_size=1).filter(lambda t: t == t.strip()), min_size=1))
def test_quoted_ids_survive(read, ids):
    file = io.StringIO()
    csv.writer(file).writerows([["user", "item"], *([name, f"i{n}"] for n, name in enumerate(ids))])
    assert [str(row[0]) for row in read(file.getvalue())] == ids


@pytest.mark.parametrize(
    ("content", "message", "options", "first"),
    [
        (
            "user,item,date\n1,2,01/02/2024\n",
            "line 2.*01/02/2024.*dayfirst=",
            {"dayfirst": True},
            [1, 2, 1, 1706745600],
        ),
        ("user;item;plays\n1;2;1,234\n", "line 2.*1,234.*decimal=", {"decimal": "."}, [1, 2, 1234]),
        ("user;item;plays\n1;2;1.234\n", "line 2.*1.234.*decimal=", {"decimal": ","}, [1, 2, 1234]),
        (
            "who,what\n1,2\n",
            r"\['who', 'what'\].*user=",
            {"user": "what", "item": "WHO"},
            [2, 1, 1],
        ),
        (
            "user,item,rating,plays\n1,2,3,4\n",
            "'rating', 'plays'.*value=",
            {"value": "plays"},
            [1, 2, 4],
        ),
        ("1,2,3,4\n5,6,7,8\n", r"\[2, 3\].*value=", {"value": 3}, [1, 2, 4]),
        ("ann,fig\nbo,plum\n", "line 1.*header=", {"header": False}, ["ann", "fig", 1]),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(read, content, message, options, first):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **options)[0] == first


@pytest.mark.parametrize(
    "row",
    [
        "1,2", "1,2,3,2024-01-01,5",
        "1,2,,2024-01-01", "1,2,NaN,2024-01-01",
        "1,2,1e999,2024-01-01", "1,2,good,2024-01-01", "1,2,3,soon",
        "1,2,3,now", "1,2,3,2024-02-30",
        '1,2,3,"2024-01-01', "Total", "user,item,rating,date",
    ],
)  # fmt: skip
@pytest.mark.usefixtures("piece_size")
def test_a_bad_row_is_named_by_its_line(read, row):
    with pytest.raises(ValueError, match="line 9:"):
        read("Title\n\n" + text() + "\n" + row + "\n" + text(",", ROWS))


def test_a_bad_first_row_is_no_title(read):
    with pytest.raises(ValueError, match="line 1:"):
        read("1,2\n" + text(",", ROWS))


def test_an_unclosed_quote_in_an_unused_column_loses_no_rows(read):
    with pytest.raises(ValueError, match=r"line 2.*quote"):
        read('user,item,note\n1,2,"oops\n3,4,fine\n5,6,fine\n')


@pytest.mark.parametrize("content", [b"", b"\n\n", b"user,item\n", b"one\ncolumn\n", b"PK\3\4\0\0"])
def test_files_without_interactions_are_explained(read, content):
    with pytest.raises(ValueError, match=r"empty|no interactions|one column|neither"):
        read(content)


def test_movietweetings_needs_no_options():
    data = fl.read(real_data.path_of("movietweetings-100k/ratings.dat"))
    assert (len(data), data.kind, data.item_ids[2]) == (100_000, "rating", "0104257")
    assert {len(item) for item in fl.fit_bpr(data.liked()).recommend(2).items} == {7}


@pytest.mark.parametrize(
    ("spelling", "hour"),
    [
        ("2024-03-01 12:00:00 GMT+1", 11), ("2024-03-01 12:00 UTC-05:30", 17.5),
        ("Fri Mar 01 2024 12:00:00 GMT+0100 (Central European Time)", 11),
        ("Fri Mar 01 12:00:00 GMT+1 2024", 11), ("March 1, 2024 at 12:30 a.m.", 0.5),
        ("1 Mar 2024, 1:15 PM", 13.25), ("2024-03-01T12:00:00.000000000Z", 12),
        ("20240301T120000+01:00", 11),
    ],
)  # fmt: skip
def test_clock_times_and_zones(read, spelling, hour):
    assert read(f"user;item;time\n1;2;{spelling}\n") == [[1, 2, 1, 1709251200 + 3600 * hour]]


@pytest.mark.parametrize("form", ["%m/%d/%y %H:%M", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"])
def test_many_dates_agree_with_the_calendar(load, form):
    dates = pd.date_range("2024-12-01", periods=3000, freq="37min")
    frame = pd.DataFrame({"user": range(3000), "item": 1, "time": dates.strftime(form)})
    expected = [date.timestamp() for date in dates]
    assert load(frame.to_csv(index=False)).times.tolist() == expected
    assert fl.Interactions.from_frame(frame).times.tolist() == expected


def test_whole_numbers_written_as_floats_are_integer_ids(read):
    assert read("user,item\n17850.0,A\n13047.0,B\n17850,A\n") == [[17850, "A", 2], [13047, "B", 1]]
    assert read("user;item\n17850,00;A\n", ids=("integer", "text")) == [[17850, "A", 1]]
    assert read("user,item\n17850.0,A\n", ids="text") == [["17850.0", "A", 1]]


@pytest.mark.usefixtures("piece_size")
@pytest.mark.parametrize("blank", ["", " ", "NULL", "Null", "\\N", "\\n", "NaN", "nan"])
def test_rows_without_an_id_are_left_out_and_reported_once(load, blank):
    content = f"user,item,time\n1.0,10,5\n{blank},20,\n,,\n3,{blank},6\n{blank},30,7\n2.0,10,8\n"
    with pytest.warns(fl.SkippedRowsWarning, match="2 with no user id and 1 with no item") as said:
        data = load(content)
    assert rows(data) == [[1, 10, 1, 5], [2, 10, 1, 8]] and data.shape == (2, 1)
    assert data.skipped == {"no user id": 2, "no item id": 1} and len(said) == 1
    with pytest.raises(ValueError, match="line 8: the time 'x'"):
        load(content + "4,10,x\n")


def test_a_file_in_two_encodings_is_refused_at_the_first_stray_byte(read):
    content = "user,item,note\n1,café,ok\n2,東京,".encode() + b"\xe9\n3,caf\xe9s,ok\n"
    with pytest.raises(ValueError, match="line 3 is not utf-8"):
        read(content)
    assert read("user,item\n1,東京\n".encode("shift_jis"), encoding="shift_jis")[0][1] == "東京"
    with pytest.raises(ValueError, match="line 3 is not utf-8"):
        read(content, encoding="utf-8")
    with pytest.raises(ValueError, match="'klingon' is not the name"):
        read(content, encoding="klingon")


@pytest.mark.usefixtures("piece_size")
@pytest.mark.parametrize(
    "content",
    [
        'user,item,note\n1,10,"big\n2,20,fine\n3,30,screen 15"\n4,40,ok\n',
        'user,item,note\n1,10,"big\n2,20,"fine"\n3,30,ok\n4,40,ok\n',
        'user,item\r\n1,"Blue\r\n2,Disc 12"\r\n3,Red\r\n4,Green\r\n',
    ],
)
def test_a_stray_quote_swallows_no_rows(read, content):
    with pytest.raises(ValueError, match=r"line 2: a quote.*quotes=False"):
        read(content)
    assert [row[0] for row in read(content, quotes=False)] == [1, 2, 3, 4]


@pytest.mark.usefixtures("piece_size")
def test_a_review_of_several_lines_is_one_cell(read):
    content = (
        'user,item,review\n1,10,"good\n\n,,\nwell, it was, fine"\n2,20,15" wide\n3,30,"a\n4,5,b"\n'
    )
    assert [row[0] for row in read(content, quotes=True)] == [1, 2, 3]
    assert [row[0] for row in read(content.replace("4,5,b", "b"))] == [1, 2, 3]


@pytest.mark.parametrize(
    "cell", ["x" * 3_000_000, '"' + "x" * 140_000 + '\ny"'], ids=["long", "two"]
)
@pytest.mark.parametrize("row", [0, 1])
def test_a_huge_cell_is_read(read, cell, row):
    notes = ["ok"] * row + [cell] + ["ok"] * (2 - row)
    content = "user,item,review\n" + "".join(f"{n},7,{note}\n" for n, note in enumerate(notes))
    assert read(content) == [[0, 7, 1], [1, 7, 1], [2, 7, 1]]


@given(st.lists(st.text("ab\0", max_size=26), max_size=400), st.integers(1, 99))
def test_cells_are_numbered_as_a_dict_would(variant, cells, piece):
    cells = cells + [f"{cell}{n % 700}" for n, cell in enumerate(cells * 9)]
    numbering, numbers, expected = CellNumbering(), np.empty(len(cells), np.int32), {}
    for start in range(0, len(cells), piece):
        numbering.add(pa.array(cells)[start : start + piece], numbers[start : start + piece])
    assert numbers.tolist() == [expected.setdefault(cell, len(expected)) for cell in cells]
    assert numbering.cells().tolist() == list(expected)


@pytest.mark.filterwarnings("ignore::fastlrann.SkippedRowsWarning")
@pytest.mark.parametrize(
    ("name", "events", "skipped"),
    [
        ("online-retail/orders.csv.gz", 406_829, {"no user id": 135_080}),
        ("anime/anime_history.dat.gz", 520_609, {}),
    ],
)
def test_real_exports_need_no_options(name, events, skipped):
    data = fl.read(real_data.path_of(name))
    assert (len(data.to_frame(events=True)), data.skipped) == (events, skipped)


def test_long_cells_whose_hashes_collide_stay_apart():
    """The second word of each cell cancels the hash of its first, so both keys are 0."""
    firsts = np.array([1, 2**40], np.uint64)
    words = np.column_stack(
        [firsts, (firsts ^ firsts >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)]
    )
    numbers = np.empty(2, np.int32)
    kernels.Numbering().add(words.view(np.uint8).ravel(), np.int32([0, 16, 32]), numbers)
    assert numbers.tolist() == [0, 1]
