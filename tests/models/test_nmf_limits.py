"""Sums, fixed components, bounds, `l1`, `p="auto"` and labels in NMF."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, reject, settings
from test_nmf import SEEDS, SHAPES, assert_holds, random_matrix, random_order
from zoo import pairs

import fastlrann as fl
from fastlrann import AtLeast
from fastlrann.cli import main
from fastlrann.sklearn import OrderedNMF


def conditions(x, side, options):
    """The constraints on one side's factors, for CVXPY."""
    found = [x >= 0, *(x[c.a] >= c.ratio * x[c.b] for c in options.get(f"{side}_order", []))]
    if options.get("sum_to_one") == f"{side}s":
        found.append(cp.sum(x, axis=int(side == "user")) == 1)
    if side == "item":
        low, high = options.get("bounds", (0, None))
        found += [x >= low, *[x <= (high or 0)] * (high is not None)]
        found += [x[:, k] == column for k, column in options.get("fixed", {}).items()]
    return found


def random_options(rng, shape, users, items):
    options = {"l1": rng.choice([0, 0.05]), "l2": rng.choice([0, 0.1])}
    options["sum_to_one"] = [None, "users", "items"][rng.integers(3)]
    if rng.random() < 0.6:
        options["bounds"] = [(0, 0.3), (0.01, 0.8), (0.02, None)][rng.integers(3)]
    if rng.random() < 0.6:
        options["item_order"] = random_order(rng, shape, items - 2)
    if rng.random() < 0.3 and options["sum_to_one"] != "users":
        options["user_order"] = random_order(rng, "chains", users // 2)
    return options


def assert_within(model, options):
    x, y = model.user_factors, model.item_factors
    assert_holds(options.get("user_order", []), x)
    assert_holds(options.get("item_order", []), y, 1e-12)
    low, high = options.get("bounds", (0, None))
    assert low <= y.min() and y.max() <= (high or np.inf)
    sums = {"users": x.sum(axis=1), "items": y.sum(axis=0)}.get(options.get("sum_to_one"), 1)
    np.testing.assert_allclose(sums, 1, rtol=1e-12)
    for k, column in options.get("fixed", {}).items():
        np.testing.assert_array_equal(y[:, k], column)


@settings(max_examples=40)
@given(SEEDS, SHAPES)
@example(4, "chains")  # rows that are tied out of their order
@example(46, "tree")  # a row with almost no weight, under a sum
@example(237, "tree")  # and under a bound
def test_no_half_step_can_be_improved_under_any_mix(seed, shape):
    rng = np.random.default_rng(seed)
    matrix, options = random_matrix(rng, 12, 9), random_options(rng, shape, 12, 9)
    column = cp.Variable((9, 1))
    feasible = cp.Problem(cp.Minimize(0), conditions(column, "item", options))
    if not np.isfinite(feasible.solve(cp.HIGHS)):
        with pytest.raises(ValueError, match="no factors satisfy"):
            fl.fit_nmf(matrix, 3, **options)
        return
    if rng.random() < 0.5:
        known = fl.fit_nmf(rng.random((12, 9)), 1, epochs=1, **options).item_factors[:, 0]
        options["fixed"] = {int(rng.integers(3)): known}
    assert_within(fl.fit_nmf(matrix, 3, epochs=1, **options), options)
    model = fl.fit_nmf(matrix, 3, epochs=3000, tol=1e-10, **options)
    assert_within(model, options)
    assert model.history["loss"].is_monotonic_decreasing

    def objective(x, y):
        errors = cp.multiply(~np.isnan(matrix), np.nan_to_num(matrix) - x @ y.T)
        ridge = options["l2"] * (cp.sum_squares(x) + cp.sum_squares(y))
        return (cp.sum_squares(errors) + ridge) / 2 + options["l1"] * (cp.sum(x) + cp.sum(y))

    x, y, ours = cp.Variable((12, 3)), cp.Variable((9, 3)), model.history["loss"].iloc[-1]
    if np.isnan(matrix).all(axis=0).any() or np.isnan(matrix).all(axis=1).any():
        reject()  # an empty row is given typical factors afterwards
    assert objective(model.user_factors, model.item_factors).value == pytest.approx(ours, abs=1e-9)
    for goal, free, side in (
        (objective(x, model.item_factors), x, "user"),
        (objective(model.user_factors, y), y, "item"),
    ):
        best = cp.Problem(cp.Minimize(goal), conditions(free, side, options)).solve(cp.CLARABEL)
        assert ours <= best * (1 + 1e-4) + 1e-7


def mixtures(rank, seed=0, noise=0.02):
    rng = np.random.default_rng(seed)
    spectra = rng.random((rank, 40)) ** 2
    table = rng.dirichlet([0.4] * rank, 120) @ spectra + rng.normal(0, noise, (120, 40))
    return table.clip(0), spectra


@pytest.mark.parametrize(("rank", "missing"), [(1, 0), (3, 0), (3, 0.3), (6, 0)])
@pytest.mark.parametrize("sum_to_one", [None, "users"])
def test_auto_finds_the_rank_of_noisy_mixtures(rank, missing, sum_to_one):
    table = mixtures(rank)[0]
    table[np.random.default_rng(1).random(table.shape) < missing] = np.nan
    model = fl.fit_nmf(table, "auto", sum_to_one=sum_to_one)
    assert model.p == rank and model.trials["p"].tolist() == list(range(1, rank + 3))
    assert model.trials["rmse"][rank - 1] < 0.03


def test_unmixing_recovers_the_spectra():
    table, spectra = mixtures(4, noise=0.005)
    model = fl.fit_nmf(table, 4, sum_to_one="users", fixed={2: spectra[0]}, bounds=(0, 1))
    errors = np.abs(model.item_factors.T[:, None] - spectra).mean(axis=2)
    assert errors.min(axis=0).max() < 0.05


@pytest.mark.parametrize(
    "options",
    [
        {"sum_to_one": "users", "bounds": (0.1, 0.6), "l1": 0.1},
        {"sum_to_one": "items", "bounds": (0.01, None), "item_order": [AtLeast(0, 1, 2)]},
    ],
)
def test_new_rows_saving_and_the_transformer_keep_the_limits(options, tmp_path):
    table = mixtures(3)[0]
    table[0], table[:, 5] = np.nan, np.nan
    fl.fit_nmf(table, 3, l2=0, epochs=2000, tol=1e-12, **options).save(tmp_path / "model")
    assert_within(model := fl.load(tmp_path / "model"), options)
    np.testing.assert_allclose(model.transform(table[1:9]), model.user_factors[1:9], atol=1e-3)
    news = pairs((500, 1, 9.0), (500, 77, 9.0), (3, 77, 0.0))
    assert_within(model.fold_in(news, items=pd.DataFrame({"item": [88]})), options)
    transformer = OrderedNMF(3, **options).fit(table)
    assert_within(transformer.model_, options)


def test_a_fixed_component_has_no_value_for_a_new_item():
    model = fl.fit_nmf(np.ones((3, 2)), 2, fixed={0: [1, 2]})
    assert model.fold_in(pairs((9, 1, 2.0))).item_factors[:, 0].tolist() == [1, 2]
    with pytest.raises(ValueError, match="item 5 is new"):
        model.fold_in(pairs((0, 5, 2.0)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sum_to_one": "rows"}, "sum_to_one must be one of"),
        ({"sum_to_one": "users", "user_order": AtLeast(0, 1, 2)}, "no factors satisfy"),
        ({"sum_to_one": "users", "user_order": AtLeast(0, 1, 0.5)}, "cannot be combined"),
        ({"sum_to_one": "items", "bounds": (0, 0.2)}, "at most 0.6"),
        ({"sum_to_one": "items", "bounds": (0.5, 1)}, "at least 1.5"),
        ({"bounds": (0.6, 1), "item_order": AtLeast(2, 0, 2)}, "item 2 would need at least 1.2"),
        ({"bounds": (2, 1)}, "the lower comes first"),
        ({"bounds": (-1, 1)}, "bounds must be zero or positive"),
        ({"bounds": 1}, "a pair"),
        ({"fixed": {0: [1, 2, 3]}, "bounds": (0, 2)}, r"fixed\[0\] contradicts bounds"),
        ({"fixed": {0: [1, 2, 3]}, "sum_to_one": "items"}, "contradicts sum_to_one"),
        ({"fixed": {0: [1, 2, 3]}, "item_order": AtLeast(0, 1)}, "in item_order"),
        ({"fixed": {2: [1, 2, 3]}}, "component 2, but p=2"),
        ({"fixed": {0: [1, 2]}}, "there are 3 items"),
        ({"fixed": {0: [1, np.nan, 2]}}, "no NaN"),
        ({"l1": -1}, "l1"),
    ],
)
def test_what_cannot_hold_is_refused_by_name(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fl.fit_nmf(np.ones((3, 3)), 2, **options)


def test_labels_come_back_also_after_saving(tmp_path):
    index = pd.date_range("2024-01-01", periods=4, name="day")
    table = pd.DataFrame(
        np.arange(12.0).reshape(4, 3), index, pd.Index([0.5, 1.0, 2.5], name="$\\x$")
    )
    known = pd.Series({2.5: 1.0, 0.5: 3.0, 1.0: 2.0})
    fl.fit_nmf(table, 3, fixed={0: known}, item_order=AtLeast(0.5, 2.5, 0.1)).save(tmp_path / "m")
    model = fl.load(tmp_path / "m")
    pd.testing.assert_frame_equal(model.reconstruct(), table, atol=0.2, check_freq=False)
    users, items = model.factor_frames()
    assert users.index.equals(index) and items[0].equals(known.sort_index())
    (figure := model.plot()).savefig(tmp_path / "plot.png")
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[0.5, 3], [1, 2], [2.5, 1]]


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}, {"na_rep": "n/a"}])
def test_the_shell_unmixes_a_labelled_table(tmp_path, monkeypatch, capsys, form):
    monkeypatch.chdir(tmp_path)
    values, spectra = mixtures(3)
    table = pd.DataFrame(values, [f"=s{n}" for n in range(120)], ["=a", *range(401, 440)])
    table.iloc[0, 0] = np.nan
    table.to_csv("table.csv", **form)
    known = f'sum_to_one = "users"\nbounds = [0, inf]\n[fixed]\n1 = {spectra[0].tolist()}'
    (tmp_path / "known.toml").write_text(known)
    assert main(["nmf", "table.csv", "--constraints", "known.toml"]) == 0
    assert "With p=3" in capsys.readouterr().out
    found = pd.read_csv("table-nmf/reconstruction.csv", index_col=0)
    assert (found.index[0], *found.columns[:2]) == ("'=s0", "'=a", "401")
    assert np.abs(found.to_numpy() - values).mean() < 0.02
    assert np.allclose(pd.read_csv("table-nmf/user_factors.csv", index_col=0).sum(axis=1), 1)
    assert (tmp_path / "table-nmf/components.png").stat().st_size > 10_000
    (tmp_path / "known.toml").write_text("bound = [0, 1]")
    assert main(["nmf", "table.csv", "--constraints", "known.toml"]) == 1
    assert "did you mean 'bounds'" in capsys.readouterr().err
