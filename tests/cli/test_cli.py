import io
import re
from functools import partial
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from zoo import assert_same_model, pair_set, shop

import fastlrann as fl
from fastlrann.cli import main
from fastlrann.cli.parser import COMMANDS


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, ratings):
    monkeypatch.chdir(tmp_path)
    for name, part in zip(("train", "test"), ratings.split(), strict=True):
        part.to_frame().rename(columns={"user": "Customer"}).to_csv(f"{name}.csv", index=False)

    def run(line, status=0):
        try:
            code = main(line.split())
        except SystemExit as stop:
            code = stop.code
        captured = capsys.readouterr()
        assert code == status, captured.err
        return captured

    return run


@pytest.mark.parametrize("kind", ["bpr", "bce", "mlp", "nmf"])
def test_from_a_file_to_recommendations_and_metrics(run, kind):
    out, err = run(f"fit train.csv --out m --model {kind} -p 4 --epochs 3")
    assert out == "" and "user = 'Customer'" in err
    assert kind == "nmf" or "each user's mean" in err
    model = fl.load("m")
    listed = pd.read_csv(io.StringIO(run("recommend m --users u1 u2 -k 3").out))
    assert listed["item"].tolist() == model.recommend(["u1", "u2"], k=3).items.tolist()
    figures = pd.read_csv(io.StringIO(run("evaluate m test.csv").out), index_col=0)["value"]
    assert figures["ndcg"] == pytest.approx(fl.evaluate(model, fl.read("test.csv").liked())["ndcg"])


def test_evaluate_counts_positives_as_fit_did(run):
    assert "960 of 960" in run("fit train.csv --out m --all").err
    assert "240 of 240" in run("evaluate m test.csv").err
    assert "at or above 4" in run("fit train.csv --out m --liked 4").err
    assert "at or above 4" in run("evaluate m test.csv").err


def test_the_default_is_a_blend_unless_the_settings_are_another_kinds(run):
    assert "signal" in run("fit train.csv --out m --effort 0.5").err
    assert isinstance(fl.load("m"), fl.Blend)
    assert "--model bpr" in run("fit train.csv --out m -p 4 --epochs 3").err
    assert_same_model(fl.load("m"), fl.fit_bpr(fl.read("train.csv").liked(), 4, epochs=3))


@pytest.mark.parametrize("holdout", ["0.1", "2024-03-01"])
def test_a_holdout_is_measured_beside_popularity_and_then_trained_on(run, holdout):
    shop().to_frame(events=True).to_csv("orders.csv", index=False)
    out = run(f"fit orders.csv --out m --include-seen --holdout {holdout} --effort 0.25").out
    figures = dict(re.findall(r"all +(\D+?) +\d+ +(\S+)", out))
    past, future = shop().split(0.1, by="time") if holdout == "0.1" else shop().split(at=holdout)
    popular = fl.evaluate(fl.fit_popular(past.filter()), future, exclude_seen=False)["ndcg"]
    assert list(figures) == ["model", "best sellers", "trending", "buy again"]
    assert float(figures["best sellers"]) == pytest.approx(popular, abs=3e-4)  # but for ties
    assert float(figures["model"]) > 2 * popular
    assert not pair_set(fl.load("m").recommend(k=999, exclude_seen=True)) & pair_set(shop())
    assert run("recommend m").out != run("recommend m --exclude-seen").out


@pytest.mark.parametrize("kind", ["auto", "bce", "nmf"])
@pytest.mark.parametrize("rule", ["", "--all"])
def test_fold_in_reads_a_batch_as_the_fit_read_its_file(run, tmp_path, kind, rule):
    (tmp_path / "day.csv").write_text("user,item,rating\nnew,1000,5\nnew,1007,1\n")
    run(f"fit train.csv --out m --model {kind} {rule}")
    assert "1 new users and 0 new items" in run("fold-in m day.csv --out m").err
    expected = 2 if rule or kind == "nmf" else 1
    assert fl.load("m").seen.positives.counts()[-1] == expected
    assert f"{len(fl.load('m').user_ids)} users" in run("info m").out


def test_counts_are_not_taken_for_stars(run, tmp_path):
    (tmp_path / "plays.tsv").write_text("1\t1\t1\n1\t2\t5\n2\t1\t1\n2\t3\t2\n")
    assert "4 of 4" in run("fit plays.tsv --out m").err


def test_ids_are_read_in_the_models_type(run, tmp_path):
    (tmp_path / "a.csv").write_text("user,item\n007,1\n7,2\n8,3\n")
    (tmp_path / "b.csv").write_text("user,item\n7,1\n")
    run("fit a.csv --out m")
    assert run("recommend m --users 7 --candidates 3").out.splitlines()[1].startswith("7,3,")
    assert "recall,1.0" in run("evaluate m b.csv").out


def test_formulas_stay_text_in_csv_and_exact_in_parquet(run):
    ids = ["=1+1", "+x", "-y", "@z", "a;=b"]
    pd.DataFrame({"user": ids, "item": range(-5, 0)}).to_csv("a.csv", index=False)
    run("fit a.csv --out m")
    run("recommend m -k 1 --out top.csv")
    run("recommend m -k 1 --out top.parquet")
    assert pd.read_csv("top.csv")["user"].tolist() == ["'=1+1", "'+x", "'-y", "'@z", "a;=b"]
    assert pd.read_csv("top.csv")["item"].max() < 0
    assert pd.read_parquet("top.parquet")["user"].tolist() == ids


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit missing.csv --out m2", 1, "missing.csv"),
        ("fit train.csv --out train.csv", 1, "would overwrite"),
        ("fit train.csv --out nowhere/m", 1, "folder that exists"),
        ("fit train.csv --out m2 --user nobody", 1, "--user 'nobody'"),
        ("fit train.csv --out m2 --lr 1e30", 1, "diverged"),
        ("fit train.csv --out m.csv", 1, "a model is not a .csv file"),
        ("recommend m --out top.pdf", 1, "the formats are .csv"),
        ("fit train.csv --out m2 --model popular -p 3", 1, "--p does not apply"),
        ("fit train.csv --out m2 --model popular --half-life 7D", 1, "--half-life needs a time"),
        ("fit train.csv --out m2 --holdout 2024-01-01", 1, "--holdout needs a time"),
        ("fit train.csv", 2, "--out"),
        ("fold-in m --out m", 1, "a file of events, --items"),
        ("fold-in m test.csv --out test.csv", 1, "would overwrite"),
        ("recommend m --max-per shelf=2", 1, "no item table; give one to the fit with --items"),
        ("recommend m --candidates 5", 1, "--unknown-items ignore"),
        ("explain m --user u1 --item 5", 1, "unknown item id 5"),
        ("recommend train.csv", 1, "not a fastlrann model"),
        ("recommend m --users ghost", 1, "--unknown popular"),
        ("recommend m --exclude x", 1, "ids are integers"),
        ("grid --data nothing", 1, "ml-latest-small"),
    ],
)
def test_errors_take_one_line(run, line, status, message):
    run("fit train.csv --out m --epochs 1")
    out, err = run(line, status)
    assert out == "" and "Traceback" not in err and message in err.splitlines()[-1]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run, command):
    assert f"example: fastlrann {command}" in run(f"{command} --help").out


def test_a_raw_export_is_described_and_served(run, tmp_path):
    lines = ["17850.0,A,2,9.5", "17850.0,B,1,3", ",C,1,3", "13047.0,C,1,3", "17850.0,B,-1,3"]
    (tmp_path / "o.csv").write_text("\n".join(["CustomerID,StockCode,Quantity,UnitPrice", *lines]))
    err = run("fit o.csv --out m").err
    assert "value = 'Quantity'" in err and err.count("no user id") == 1 and "out 1 row" in err
    for user in ("17850", "17850.0"):
        listed = pd.read_csv(io.StringIO(run(f"recommend m --users {user}").out))
        assert listed["item"].tolist() == ["C"]


def test_the_advice_on_event_types_can_be_typed(run, tmp_path):
    (tmp_path / "e.csv").write_text("user,item,event\n1,1,view\n1,2,cart\n2,1,view\n")
    err = run("fit e.csv --out m", 1).err
    assert "--event 'event' --event-weights cart=1 view=1" in err and "--no-event" in err
    assert "2 rows with an event" in run("fit e.csv --out m --event-weights cart=1 view=0").err
    assert "3 of 3" in run("fit e.csv --out m --no-event").err


def test_a_later_batch_is_judged_by_the_saved_means(run, tmp_path):
    (tmp_path / "a.csv").write_text("user,item,rating\n1,10,5\n1,20,3\n2,30,5\n2,40,3\n")
    run("fit a.csv --out m")
    for batch, status, said in [("1,30,1", 1, "0 of 1"), ("1,30,5\n1,40,4", 0, "2 of 2")]:
        (tmp_path / "b.csv").write_text("user,item,rating\n" + batch)
        assert said in run("evaluate m b.csv", status).err


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("x.csv.gz", pd.read_csv), ("x.CSV.xz", pd.read_csv), ("x.tsv", pd.read_table),
        ("x.json", pd.read_json), ("x.jsonl", partial(pd.read_json, lines=True)),
        ("x.xlsx", partial(pd.read_excel, engine="openpyxl")), ("x.parquet", pd.read_parquet),
        ("x.csv.zst", lambda name: pd.read_csv(pa.input_stream(name))),
    ],
)  # fmt: skip
def test_the_suffix_names_the_format(run, name, reader):
    run("fit train.csv --out m --epochs 1")
    run(f"recommend m --out {name}")
    expected = fl.load("m").recommend().to_frame()
    pd.testing.assert_frame_equal(reader(name), expected, check_dtype=False, atol=1e-6)


def test_a_workbook_holds_text_and_long_ids_as_they_are(run):
    ids = ["=1+1", "007", "https://example.org", "{=A1}"]
    pd.DataFrame({"user": ids, "item": range(2**60, 2**60 + 4)}).to_parquet("a.parquet")
    run("fit a.parquet --out m")
    run("recommend m -k 1 --out top.xlsx")
    cells = list(openpyxl.load_workbook("top.xlsx").active.iter_rows(min_row=2))
    assert [(row[0].value, row[0].data_type) for row in cells] == [(text, "s") for text in ids]
    assert [int(row[1].value) for row in cells] == fl.load("m").recommend(k=1).items.tolist()


@pytest.mark.parametrize(
    "line",
    [
        "fit ~/train.csv --out ~/train.csv",
        "fit link.csv --out ./train.csv",
        "evaluate m ~/test.csv --out ~/test.csv",
        "recommend ~/m --out m",
        "evaluate m parts --out parts/1.parquet",
    ],
)
def test_no_spelling_lets_an_output_replace_an_input(run, tmp_path, monkeypatch, line):
    monkeypatch.setenv("HOME", str(tmp_path))
    run("fit train.csv --out m --epochs 1")
    (tmp_path / "link.csv").symlink_to("train.csv")
    (tmp_path / "parts").mkdir()
    pd.read_csv("test.csv").to_parquet("parts/1.parquet")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert "would overwrite the input" in run(line, 1).err
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize("text", ["max_per", "kind='count'", "a header=True b", "half_life"])
def test_the_users_own_text_is_not_respelt(run, capsys, text):
    run("fit train.csv --out m --model popular")
    for words in (["recommend", "m", "--users", text], ["fit", f"{text}.csv", "--out", "m"]):
        assert main(words) == 1
        assert text in capsys.readouterr().err


def test_a_threshold_from_python_or_the_shell_holds_in_both(run, tmp_path):
    (tmp_path / "day.csv").write_text("user,item,rating\nnew,1000,3\nnew,1007,2\n")
    fl.fit_als(fl.read("train.csv").liked(4)).save("python")
    run("fit train.csv --out shell --model als --liked 4")
    run("fold-in python day.csv --out python")
    for model in (fl.load("python"), fl.load("shell").fold_in(fl.read("day.csv"))):
        assert model.seen.positives.counts()[-1] == 0


def test_nmf_fits_neither_labels_nor_totals(run):
    table = pd.DataFrame({"lead": [1, 2, 4, 3.5], "zinc": [2, 4, 8, 7.0]}, list("abcd"))
    table["Sum"] = table.sum(axis=1)
    table.loc["Total"] = table.sum()
    table.insert(0, "year", [2020, 2021, 2022, 2023, None])
    table.insert(0, "bank", ["left", "right", "left", "left", None])
    table.to_csv("table.csv", index_label="sample")
    said = "".join(run("nmf table.csv -p 1 --out parts"))
    assert all(f"'{name}'" in said for name in ("year", "bank", "Sum", "Total"))
    model = fl.load("parts/nmf.model")
    assert model.item_ids.tolist() == ["lead", "zinc"] and len(model.user_ids) == 4


def test_dates_of_the_item_table_are_written_as_dates(run, ratings):
    table = pd.DataFrame({"item": ratings.item_ids, "released": pd.Timestamp("2023-07-09")})
    fl.fit_popular(ratings, items=table).save("dated.model")
    for suffix in ("xlsx", "json"):
        run(f"recommend dated.model -k 1 --columns released --out top.{suffix}")
    assert pd.read_excel("top.xlsx", engine="openpyxl")["released"][0] == pd.Timestamp("2023-07-09")
    assert '"released":"2023-07-09' in Path("top.json").read_text()
