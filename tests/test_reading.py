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

import fastlrann as fl

HEADER = ["user", "item", "rating", "date"]
ROWS = [
    ["007", "10", "4.5", "2024-01-13"],
    ["NA", "9007199254740993", "3", "2024-02-01"],
    ["Zoë", "10", "4", "2024-02-02"],
    ["7", "9223372036854775807", "0.5", "2024-03-01"],
]
EXPECTED = [
    ["007", 10, 4.5, 1705104000],
    ["NA", 9007199254740993, 3, 1706745600],
    ["Zoë", 10, 4, 1706832000],
    ["7", 9223372036854775807, 0.5, 1709251200],
]


def text(separator=",", rows=(HEADER, *ROWS), end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def dated(form):
    return text(";", [HEADER, *([*row[:3], pd.Timestamp(row[3]).strftime(form)] for row in ROWS)])


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return fl.read(tmp_path / name, **options).to_frame().astype(object).values.tolist()

    return read


FORMS = {
    **{f"separator {s!r}": text(s) for s in (",", ";", "\t", " ", "   ", "::", "|", ", ")},
    **{f"no header {s!r}": text(s, ROWS) for s in (",", ";", "\t", " ", "::")},
    **{name: text().encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    **{
        form: dated(form)
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d")
    },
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
    with pytest.raises(ValueError, match="row 3: the user id is missing"):
        read(frame.assign(user=["a", "b", None, "c"]).to_parquet())


def test_ids_are_integers_only_if_all_are_plain(read):
    assert read("user,item\n1,-2\n") == [[1, -2, 1]]
    for odd in ("007", "+1", "1.0", "1e3", "9223372036854775808", "-0"):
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
    expected = [int(user) for user in users] if odd in ("7", "0", "-7", "999999") else users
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
        "1,2", "1,2,3,2024-01-01,5", ",2,3,2024-01-01", "1,,3,2024-01-01",
        "1,2,,2024-01-01", "1,2,NaN,2024-01-01",
        "1,2,1e999,2024-01-01", "1,2,good,2024-01-01", "1,2,3,soon",
        "1,2,3,now", "1,2,3,2024-02-30",
        '1,2,3,"2024-01-01', "Total", "user,item,rating,date",
    ],
)  # fmt: skip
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
