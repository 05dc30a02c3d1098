"""The grid's splits, its verdict, the model that it hands over, and its page."""

import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from zoo import assert_same_model, pair_set, shop

import fastlrann as fl
from fastlrann.cli import main
from fastlrann.grid import run_grid
from fastlrann.grid.defaults import default_config
from fastlrann.grid.validation import _holm
from fastlrann.models.kinds import KINDS
from fastlrann.selection.splits import TEST, VALIDATION, Splits
from fastlrann.selection.timed_splits import TimedSplits

RIVALS = """
import fastlrann as fl

def model(train, neighbors=100):
    return fl.fit_neighbors(train, neighbors)

def lists(train):
    return fl.fit(train, effort=0.25).recommend()

def scores(train, seed):
    weights, rows = fl.fit_neighbors(train, 5).weights, train.to_csr() > 0
    return lambda users: rows[train.users.find(users)] @ weights

def broken(train):
    return 1 / 0
"""
MEASURE = """<script>onload = () => document.title = JSON.stringify({
    first: document.querySelector("h1 + *").innerText,
    rows: [...document.querySelector("table").rows].slice(1).map(row => row.cells[0].innerText),
    pictures: [...document.images].map(image => image.naturalWidth > 0 && image.width > 300),
    overflow: document.documentElement.scrollWidth - innerWidth,
})</script>"""


@pytest.fixture(scope="module")
def unconfigured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unconfigured")
    shop(users=150).to_frame(events=True).to_csv(folder / "orders.csv", index=False)
    pd.DataFrame({"item": range(160), "shelf": np.arange(160) % 4}).to_csv(folder / "items.csv")
    words = ["--data", folder / "orders.csv", "--items", folder / "items.csv", "--jobs", 1]
    assert main(["grid", *map(str, words), "--out", str(folder / "out")]) == 0
    return folder / "out", pd.read_csv(folder / "out/summary.csv", index_col="name")


def test_with_no_configuration_all_kinds_meet_over_time_and_the_winner_serves(unconfigured):
    folder, summary = unconfigured
    assert set(pd.read_csv(folder / "results.csv")["model"]) == {*KINDS, "popularity"}
    assert summary.index[0] == summary["validation_ndcg"].idxmax() == "Auto"
    assert (summary[["fit_seconds", "serve_ms", "coverage", "validation_ndcg"]] > 0).all(axis=None)
    assert summary["ndcg"]["Trending"] > summary["ndcg"]["Popularity"]
    best = fl.load(folder / "best.model")
    assert len(best.seen.trained) == len(shop(users=150))
    assert len(best.recommend(3, max_per={"shelf": 1})) == 4


@pytest.mark.parametrize("width", [1280, 600])
def test_the_report_reads_in_a_browser(unconfigured, tmp_path, width):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    folder, summary = unconfigured
    (page := tmp_path / "page.html").write_text((folder / "report.html").read_text() + MEASURE)
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    options += [f"--user-data-dir={tmp_path / 'profile'}", f"--window-size={width},900"]
    shown = subprocess.run([browser, *options, page.as_uri()], capture_output=True, timeout=120)
    seen = json.loads(re.search(rb"<title>(.*?)</title>", shown.stdout)[1])
    assert seen["first"].startswith("Ship Auto:") and seen["rows"] == summary.index.tolist()
    assert seen["pictures"] == [True] * 4 and seen["overflow"] <= 0


@pytest.mark.parametrize("by", ["time", "last"])
def test_no_fold_trains_on_what_follows(by):
    folds = TimedSplits.folds(shop(users=60), by, 3, True)
    tested = [splits.cuts[TEST][1].to_frame(events=True) for splits in folds]
    assert len(folds) == 3 and not pd.concat(tested).duplicated().any()
    for splits in folds:
        for part in (VALIDATION, TEST):
            before = splits.training("positives", part).to_frame(events=True)
            later = splits.cuts[part][1].to_frame(events=True)
            ends = before.groupby("user")["time"].max()[later["user"]].to_numpy()
            assert np.all(later["time"] > (before["time"].max() if by == "time" else ends))


def test_random_folds_test_each_pair_once(ratings):
    parts = [Splits.of(ratings, n, 3).part for n in range(3)]
    assert np.all(np.sum([part == TEST for part in parts], axis=0) == 1)


@pytest.mark.filterwarnings("ignore:.*held-out pairs")
@pytest.mark.parametrize("exclude_seen", [True, False])
def test_a_split_by_time_gives_the_figures_of_evaluate(tmp_path, exclude_seen):
    data, section = shop(users=60), {"half_life": ["3D", "300D"]}
    config = {"seeds": 1, "split": "time", "folds": 2, "exclude_seen": exclude_seen}
    results = run_grid(data, config=config | {"popular": section}, out=tmp_path, jobs=1)
    tested = results.query("name == 'Popular' and split == 'test'").sort_values("fold")
    [chosen] = tested["half_life"].unique()
    expected = [
        fl.evaluate(
            fl.fit_popular(past.filter(), half_life=chosen), future, exclude_seen=exclude_seen
        )
        for past, future in data.folds(2, by="time")
    ]
    np.testing.assert_allclose(tested["ndcg"], [report["ndcg"] for report in expected])
    best = fl.load(tmp_path / "best.model")
    assert bool(pair_set(best.recommend(k=50)) & pair_set(data)) != exclude_seen
    moved = data.to_frame(events=True).assign(time=lambda frame: frame["time"] // 86400)
    with pytest.raises(ValueError, match="other data"):
        run_grid(moved, config=config | {"popular": section}, out=tmp_path)


def test_your_own_functions_join_the_table(tmp_path, capsys):
    (tmp_path / "grid_rivals.py").write_text(RIVALS)
    sections = [
        f'[[custom]]\nfunction = "grid_rivals:{name}"' for name in ("lists", "scores", "model")
    ]
    config = "\n".join(['seeds = 1\nsplit = "time"', *sections, "neighbors = [1, 20]"])
    (tmp_path / "grid.toml").write_text(config)
    shop().to_frame(events=True).to_csv(tmp_path / "a.csv", index=False)
    words = ["grid", "--data", str(tmp_path / "a.csv"), "--config", str(tmp_path / "grid.toml")]
    assert main([*words, "--out", str(tmp_path / "out"), "--jobs", "2"]) == 0
    out = capsys.readouterr().out
    assert "Ship grid_rivals:lists" in out and "best.model is grid_rivals:model" in out
    searched = (
        pd.read_csv(tmp_path / "out/results.csv")
        .query("split == 'validation'")
        .dropna(subset="neighbors")
    )
    chosen = int(searched["neighbors"][searched["ndcg"].idxmax()])
    assert_same_model(fl.load(tmp_path / "out/best.model"), fl.fit_neighbors(shop(), chosen))
    (tmp_path / "grid.toml").write_text('[custom]\nfunction = "grid_rivals:broken"')
    assert main([*words, "--out", str(tmp_path / "other"), "--jobs", "1"]) == 1
    assert "broken failed with ZeroDivisionError" in capsys.readouterr().err


def test_the_default_comparison_suits_dislikes_and_data_without_times(ratings):
    config = default_config(ratings.binarize())
    assert "nmf" not in config and "split" not in config and "nmf" in default_config(ratings)


def test_holms_correction():
    found = _holm(pd.Series([0.04, np.nan, 0.01, 0.03, 0.6]))
    assert found.to_dict() == pytest.approx({2: 0.04, 3: 0.09, 0: 0.09, 4: 0.6})
