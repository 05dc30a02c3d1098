import errno
import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from zoo import FIXTURES, pair_set

import fastlrann as fl
from fastlrann.cli import main
from fastlrann.grid import run_grid, runner, workers
from fastlrann.grid.config import load_grid
from fastlrann.grid.folder import open_folder
from fastlrann.grid.runs import search_runs
from fastlrann.selection.splits import TEST, Splits, fingerprint
from fastlrann.study.protocol import StudySplits
from fastlrann.study.published import DATA_FINGERPRINT

CONFIG = {
    "seeds": 2,
    "covariance": True,
    "bpr": {"name": "MF", "p": 4, "lr": [0.01, 0.1], "epochs": 4},
    "bce": {"p": 4, "epochs": 2},
    "mlp": {"embeddings": ["random", "frozen"], "epochs": 2},
    "nmf": {"p": [1, 2], "l2": 1, "epochs": 3, "item_order": [{"a": 1000, "b": 1007, "ratio": 2}]},
}
SMALL = {"seeds": 1, "bpr": {"p": 2, "epochs": 2}}


@pytest.fixture
def grid(ratings, tmp_path):
    def grid(config=CONFIG, out="out", data=ratings, **options):
        results = run_grid(data, config=config, out=tmp_path / out, **{"jobs": 1} | options)
        return results, pd.read_csv(tmp_path / out / "summary.csv", index_col="name")

    return grid


def test_the_presets_are_the_studys(movielens, study_split):
    paper = load_grid("paper", None, None)
    models = pd.Series([run.model for run in search_runs(paper)]).value_counts()
    assert (models.to_dict(), paper.protocol) == ({"mlp": 1170, "bpr": 80}, "paper")
    assert load_grid("mf", None, None).protocol == "validation"
    splits = StudySplits.of(movielens)
    assert pair_set(splits.train) == pair_set(study_split[0])
    assert pair_set(splits.positives(splits.part == TEST)) == pair_set(study_split[1])
    assert fingerprint(movielens) == DATA_FINGERPRINT


@pytest.mark.large
def test_the_default_command_runs_twice_and_says_synthetic(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["grid"]) == 0
    first = capsys.readouterr().out
    monkeypatch.setattr(workers.Workers, "results", None)  # nothing is left to run
    assert main(["grid"]) == 0
    assert capsys.readouterr().out == first and "synthetic" in first
    for name in ("results.csv", "summary.csv", "report.html"):
        assert "synthetic" in next(tmp_path.glob(f"grid-results/*/{name}")).read_text()


def test_published_figures_stand_beside_the_studys_data_only(grid, movielens, tmp_path):
    config = {"seeds": 1, "bpr": {"name": "MF", "recipe": "paper", "epochs": 2}}
    assert (
        grid(config, data=movielens, protocol="paper")[1].loc["MF", "published_mean_rr"] == 0.0436
    )
    assert "published_mean_rr" not in grid(config, "other", protocol="paper")[1]
    assert "selects on test data" in (tmp_path / "out/report.html").read_text()


def test_the_papers_protocol_takes_the_best_test_score(grid):
    results, summary = grid(protocol="paper")
    best = results.groupby("name")["mean_rr"].max().drop("NMF")
    np.testing.assert_allclose(summary.loc[best.index, "mean_rr"], best)
    assert summary.loc["NMF", "rmse"] == pytest.approx(results["rmse"].min())
    assert summary["selected_on"].tolist() == ["test"] * 4 + ["validation"]


def test_the_validation_protocol_selects_then_tests_once(grid, ratings):
    results, summary = grid()
    assert {"Popularity", "BPR, our defaults"} < set(summary.index)
    searched, tested = (results[results["split"] == s] for s in ("validation", "test"))
    assert not tested.duplicated(["name", "seed"]).any()
    lr, epoch = searched.query("name == 'MF'").groupby(["lr", "epoch"])["ndcg"].mean().idxmax()
    p, _ = searched.query("name == 'NMF'").groupby(["p", "epoch"])["rmse"].mean().idxmin()
    assert set(tested.query("name == 'NMF'")["p"]) == {p}

    splits = Splits.of(ratings)
    known, test = splits.positives(splits.part != TEST), splits.positives(splits.part == TEST)

    def per_user(**options):
        models = (fl.fit_bpr(splits.train, seed=seed, **options) for seed in (0, 1))
        wrapped = (
            fl.Factorization(m.user_factors, m.item_factors, known, item_bias=m.item_bias)
            for m in models
        )
        return np.array([fl.evaluate(model, test).per_user["ndcg"] for model in wrapped])

    baseline, default = per_user(p=4, lr=lr, epochs=4, callback=lambda n, _: n == epoch), per_user()
    interval = stats.ttest_1samp(baseline.mean(axis=1), 0).confidence_interval()
    interval = np.clip(interval, 0, 1)
    np.testing.assert_allclose(summary.loc["MF", ["ndcg_low", "ndcg_high"]].tolist(), interval)
    paired = stats.ttest_rel(default.mean(axis=0), baseline.mean(axis=0))
    p_values = summary["p_value"].dropna()
    times = p_values["BPR, our defaults"] / paired.pvalue  # Holm's factor, unless it met a bound
    assert 1 <= round(times, 6) <= len(p_values) and p_values.max() <= 1
    assert summary["ndcg"].is_monotonic_decreasing


def test_jobs_do_not_change_the_results_or_exceed_the_cores(grid, monkeypatch):
    budgets, dispatch = [], workers.dispatch
    monkeypatch.setattr(runner, "usable_cores", lambda: 2)
    expected, _ = grid()

    def watched(jobs, runs, handles, threads):
        budgets.append(min(jobs, len(runs)) * threads)
        return dispatch(jobs, runs, handles, threads)

    monkeypatch.setattr(workers, "dispatch", watched)
    pd.testing.assert_frame_equal(grid(out="many", jobs=7)[0], expected, check_exact=True)
    assert max(budgets) == 2


def test_a_diverged_run_is_recorded_and_the_rest_go_on(grid, tmp_path):
    results, summary = grid(
        {"seeds": 1, "bpr": [{"lr": [0.05, 1e30]}, {"name": "wild", "lr": 1e30}]}
    )
    failed = results.query("status == 'failed'")
    assert failed["lr"].tolist() == [1e30, 1e30] and failed["error"].str.contains("diverged").all()
    assert summary.loc["BPR", "ndcg"] > 0 and np.isnan(summary.loc["wild", "ndcg"])
    assert "Failed runs" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"bpr": {"epoch": 3}}, "did you mean 'epochs'"),
        ({"bprr": {}}, "did you mean 'bpr'"),
        ({"bpr": {"lr": [0.1, "fast"]}}, "lr must be a number"),
        ({"bpr": {"lr": []}}, "empty list"),
        ({"bpr": [{}, {}]}, "name 'BPR' is taken"),
        ({"bpr": {}, "seeds": [1, 1]}, "distinct"),
        ({"bpr": {"lr": list(range(1, 999)), "l2": list(range(999))}}, "past the limit"),
        ({"mlp": {"activation": "gelu"}}, "activation"),
        ({"mlp": {"embeddings": "frozen", "p": 3}}, "take their p"),
        ({"nmf": {"item_order": [{"a": 1000, "b": 5}]}}, "unknown item id 5"),
        ({"nmf": {"user_order": [{"descending": ["u1", "u2", "u1"], "ratio": 2}]}}, "only zeros"),
        ({"nmf": {"item_order": [{"a": 1000}]}}, "each entry"),
        ({}, "no model"),
        ({"als": {}, "split": "time"}, "needs a time column"),
        ({"als": {}, "split": "last", "protocol": "paper"}, "fixes split"),
        ({"custom": {"function": "nowhere:fit"}}, "cannot be imported"),
        ({"custom": {"function": "fastlrann:fit_als", "factors": 3}}, "argument 'factors'"),
    ],
)
def test_a_bad_config_is_refused_before_any_work(grid, tmp_path, config, message):
    with pytest.raises(ValueError, match=message):
        grid(config)
    assert not (tmp_path / "out").exists()


def test_other_folders_are_never_mixed_in_or_overwritten(grid, ratings, tmp_path):
    grid(SMALL)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file()}
    with pytest.raises(ValueError, match="other settings"):
        grid(SMALL | {"k": 5})
    with pytest.raises(ValueError, match="other data"):
        grid(SMALL, data=ratings.binarize())
    with pytest.raises(ValueError, match="not a grid's"):
        grid(SMALL, out=".")
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file()}


def test_two_commands_cannot_share_a_folder(grid, tmp_path):
    grid(SMALL)
    with open_folder(tmp_path / "out", {}), pytest.raises(OSError, match="another command"):
        grid(SMALL)


def test_it_resumes_after_a_full_disk_and_a_damaged_file(grid, tmp_path, monkeypatch):
    expected, _ = grid(out="whole")
    room = iter(range(6))

    def filling(_):
        if next(room, None) is None:
            raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", filling)
        grid()
    damaged, *kept = (tmp_path / "out/runs").iterdir()
    damaged.write_text('{"run": ')
    stored = [path.read_bytes() for path in kept]
    pd.testing.assert_frame_equal(grid()[0], expected, check_exact=True)
    assert len(kept) == 4 and stored == [path.read_bytes() for path in kept]


def test_names_stay_text_in_the_report_and_the_tables(grid, tmp_path):
    _, summary = grid({"seeds": 1, "bpr": {"name": "=<script>$\\x$", "epochs": 1}})
    page = (tmp_path / "out/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and 'src="http' not in page
    assert "'=<script>$\\x$" in summary.index


def test_format_version_1_opens_and_newer_ones_do_not(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "grid-v1", tmp_path / "out")
    monkeypatch.setattr(workers.Workers, "results", None)  # every run must come from the folder
    data = np.add.outer(np.arange(12), np.arange(9)) % 3 == 0
    results = run_grid(data, config=SMALL | {"covariance": True}, out=tmp_path / "out")
    np.testing.assert_allclose(
        results["ndcg"], pd.read_csv(FIXTURES / "grid-v1/results.csv")["ndcg"]
    )
    assert len(fl.load(tmp_path / "out/best.model").recommend(0))
    assert run_grid(data, out=tmp_path / "out").equals(results)
    manifest = tmp_path / "out/grid.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 2}))
    with pytest.raises(ValueError, match="version 2, newer"):
        run_grid(data, config=SMALL, out=tmp_path / "out")


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_keeps_commands_apart(grid, tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    assert len(grid(SMALL)[0])
    with (
        open_folder(tmp_path / "out", {}),
        pytest.raises(OSError, match=r"another command.*delete"),
    ):
        grid(SMALL)
