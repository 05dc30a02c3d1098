import io

import pandas as pd
import pytest

import fastlrann as fl
from fastlrann.cli import main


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
        ("fit train.csv", 2, "--out"),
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


@pytest.mark.parametrize("command", ["fit", "recommend", "evaluate", "grid"])
def test_help_has_an_example(run, command):
    assert f"example: fastlrann {command}" in run(f"{command} --help").out
