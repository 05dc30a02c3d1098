from contextlib import suppress

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import nnls
from sklearn.utils.estimator_checks import parametrize_with_checks
from zoo import assert_same_model, pairs

import fastlrann as fl
from fastlrann import AtLeast
from fastlrann.data.ids import Ids
from fastlrann.models.nmf.cells import read_cells
from fastlrann.models.nmf.graph import compile_order
from fastlrann.models.nmf.half_step import HalfStep, Matrix, Ridge
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import Crew
from fastlrann.sklearn import OrderedNMF

SHAPES = st.sampled_from(["chains", "tree", "dag", "cycles"])
SEEDS = st.integers(0, 10**6)


def random_order(rng, shape, size):
    names, ratios = rng.permutation(size), np.exp(rng.uniform(-0.7, 0.7, 3 * size))
    if shape == "chains":
        edges = [(n, n + 1) for n in range(size - 1) if n == 0 or rng.random() < 0.8]
    elif shape == "tree":
        edges = [rng.permutation([n, rng.integers(n)]) for n in range(1, size)]
    else:
        edges = [rng.choice(size, 2, replace=False) for _ in range(rng.integers(1, 3 * size))]
    if shape == "dag":
        edges = np.sort(edges)
    if shape == "cycles":  # some positive point meets them all, many with equality
        point = rng.uniform(0.5, 2, size)
        ratios = [point[a] / point[b] * rng.choice([1, 1, 0.7]) for a, b in edges]
    return [
        AtLeast(names[a], names[b], ratio) for (a, b), ratio in zip(edges, ratios, strict=False)
    ]


def random_matrix(rng, users, items):
    matrix = rng.random((users, 3)) @ rng.random((3, items)) + rng.random((users, items))
    matrix[rng.random(matrix.shape) < rng.choice([0, 0.3, 0.7])] = np.nan
    matrix[0, 0] = 1
    return matrix


def assert_holds(order, factors, slack=0.0):
    assert np.isfinite(factors).all() and factors.min() >= 0
    for c in order:
        assert np.all(factors[c.a] >= c.ratio * factors[c.b] * (1 - slack)), c


def objective(matrix, users, items, l2):
    return (
        np.nansum((matrix - users @ items.T) ** 2) + l2 * ((users**2).sum() + (items**2).sum())
    ) / 2


def clarabel(goal, x, order):
    constraints = [x >= 0, *(x[c.a] >= c.ratio * x[c.b] for c in order)]
    problem = cp.Problem(cp.Minimize(goal), constraints)
    with suppress(cp.SolverError):
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    if problem.status != cp.OPTIMAL:  # equalities can leave an interior-point method no interior
        reject()
    return problem.value


@settings(max_examples=300)
@given(SEEDS, SHAPES, st.sampled_from([1, 2, 15]), st.sampled_from([0, 0.3]))
def test_constraints_hold_and_the_objective_never_rises(seed, shape, epochs, l2):
    rng = np.random.default_rng(seed)
    users, items, p = rng.integers(2, 25), rng.integers(2, 25), rng.integers(1, 6)
    matrix = random_matrix(rng, users, items)
    orders = {
        "user_order": random_order(rng, shape, users),
        "item_order": random_order(rng, shape, items),
    }
    models = []
    fl.fit_nmf(
        matrix, p, l2=l2, epochs=epochs, callback=lambda _, model: models.append(model), **orders
    )
    for model in models:
        assert_holds(orders["user_order"], model.user_factors, 1e-12 * (shape == "cycles"))
        assert_holds(orders["item_order"], model.item_factors, 1e-12 * (shape == "cycles"))
    losses = [objective(matrix, model.user_factors, model.item_factors, l2) for model in models]
    rounding = 1e-11 * np.nansum(matrix**2)
    assert np.all(np.diff(losses) <= rounding)
    np.testing.assert_allclose(models[-1].history["loss"], losses, atol=rounding)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@settings(max_examples=120)
@given(SEEDS, SHAPES)
def test_the_projection_matches_clarabel_cold_and_warm(seed, shape):
    rng = np.random.default_rng(seed)
    order = random_order(rng, shape, size := rng.integers(2, 30))
    rows, compiled = compile_order(order, Ids.numbered(size, "item"))
    multipliers, ours = np.zeros(len(compiled.graph.ratio) + 1), np.empty(len(rows))
    for _ in range(3):
        weights, target = rng.uniform(0.1, 5, size), rng.normal(0.5, 1, size)
        kernels.Projection(compiled, len(rows)).apply(
            weights[rows], (weights * target)[rows], multipliers, ours
        )
        x = cp.Variable(size)
        clarabel(weights @ cp.square(x - target), x, order)
        mine, theirs = (weights[rows] @ (y - target[rows]) ** 2 for y in (ours, x.value[rows]))
        assert mine == pytest.approx(theirs, abs=1e-6) and mine <= theirs + 1e-8
        # Where Clarabel stops short of our objective, its point may be this much further off.
        shortfall = np.sqrt(max(0, theirs - mine) / weights.min())
        np.testing.assert_allclose(ours, x.value[rows], atol=1e-6 + shortfall)
        assert_holds(order, np.bincount(rows, ours, size), 1e-12)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@given(SEEDS, SHAPES, st.sampled_from([0, 0.3]))
def test_a_converged_half_step_matches_clarabel(seed, shape, l2):
    rng = np.random.default_rng(seed)
    matrix, other = random_matrix(rng, 10, 14), rng.random((14, 3))
    matrix[-1] = np.nan if seed % 2 else matrix[-1]
    order, cells, ours = random_order(rng, shape, 10), read_cells(matrix, None), np.zeros((10, 3))
    HalfStep(
        Matrix(cells.seen.trained, "missing"), order, cells.seen.users, 3, Ridge(l2), Crew(1)
    ).solve(ours, other)
    x = cp.Variable((10, 3))
    errors = cp.multiply(~np.isnan(matrix), x @ other.T - np.nan_to_num(matrix))
    best = clarabel(
        (cp.sum_squares(errors) + l2 * (cp.sum_squares(x) + (other**2).sum())) / 2, x, order
    )
    assert objective(matrix, ours, other, l2) == pytest.approx(best, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("shape", ["chains", "dag"])
def test_torch_agrees_on_the_objective_and_on_stationarity(shape):
    rng = np.random.default_rng(3)
    matrix, order = random_matrix(rng, 20, 12), random_order(rng, shape, 12)
    model = fl.fit_nmf(matrix, 3, item_order=order, l2=0.1, tol=1e-14, epochs=5000)
    users, items = (
        torch.tensor(f, requires_grad=True) for f in (model.user_factors, model.item_factors)
    )
    known = torch.tensor(~np.isnan(matrix))
    loss = ((users @ items.T)[known] - torch.tensor(matrix)[known]).square().sum() / 2
    loss = loss + 0.05 * (users.square().sum() + items.square().sum())
    loss.backward()
    assert model.converged and model.history["loss"].iloc[-1] == pytest.approx(loss.item())
    for factors, constraints in (
        (users, []),
        (items, order),
    ):  # a projected gradient step goes nowhere
        x = cp.Variable(factors.shape)
        clarabel(cp.sum_squares(x - (factors - factors.grad).detach().numpy()), x, constraints)
        np.testing.assert_allclose(x.value, factors.detach(), atol=1e-4)


@pytest.mark.parametrize("excess", [-9e-13, 0, 9e-13])
def test_ratios_that_multiply_to_one_state_an_equality(excess):
    matrix = np.random.default_rng(0).random((9, 3))
    order = [AtLeast(0, 1, 3), AtLeast(1, 0, (1 + excess) / 3), AtLeast(2, 2, 1 + excess)]
    factors = fl.fit_nmf(matrix, 2, item_order=order).item_factors
    assert_holds(order, factors, 1e-12)
    assert factors[1].max() > 0.01
    np.testing.assert_allclose(factors[0], 3 * factors[1], rtol=3e-12)


@pytest.mark.parametrize("ratio", [0.5, 1, 2])
def test_a_long_chain_does_not_overflow(ratio):
    order = fl.ascending(range(3000), ratio)
    model = fl.fit_nmf(np.random.default_rng(0).random((4, 3000)), 2, item_order=order, epochs=3)
    assert_holds(order, model.item_factors)
    assert model.item_factors.max() > 0.01


def test_constraints_use_the_callers_ids():
    frame = pd.DataFrame([[1, 5, np.nan], [2, 4, 3]], ["ann", "bo"], ["x", "y", "z"])
    model = fl.fit_nmf(
        frame, 1, item_order=[fl.descending("xyz", 2)], user_order=AtLeast("ann", "bo")
    )
    assert (model.user_ids.tolist(), model.item_ids.tolist()) == (["ann", "bo"], ["x", "y", "z"])
    assert_holds(fl.descending(range(3), 2), model.item_factors)
    assert_holds([AtLeast(0, 1)], model.user_factors)
    assert model.recommend().items.tolist() == ["z"]


def test_mistakes_are_named():
    matrix = np.ones((3, 4))
    with pytest.raises(
        ValueError, match=r"only zeros can satisfy: (\d) >= \d >= \d >= \1.*multiply to 1.5"
    ):
        fl.fit_nmf(matrix, 2, item_order=[*fl.descending([3, 0, 1, 2]), AtLeast(2, 0, 1.5)])
    with pytest.raises(ValueError, match="1 >= 1"):
        fl.fit_nmf(matrix, 2, user_order=[AtLeast(1, 1, 2)])
    with pytest.raises(fl.UnknownIdError, match="item id 9 in item_order"):
        fl.fit_nmf(matrix, 2, item_order=[AtLeast(0, 9)])
    for ratio in (0, -1, np.nan):
        with pytest.raises(ValueError, match=r"ratio of AtLeast\(0, 1\)"):
            AtLeast(0, 1, ratio)
    with pytest.raises(ValueError, match="user 1 and item 0 is negative"):
        fl.fit_nmf(np.array([[1, 2], [-3, 4]]), 1)
    with pytest.raises(ValueError, match="absent='missing'"):
        fl.fit_nmf(sparse.csr_array(matrix), 1)
    with pytest.raises(ValueError, match="pivoted"):
        fl.fit_nmf(pd.DataFrame({"user": [1], "item": [2]}), 1)


def test_sparse_input_means_what_the_caller_says():
    rng = np.random.default_rng(0)
    matrix, known = rng.integers(3, size=(20, 9)).astype(float), rng.random((20, 9)) < 0.6
    stored = sparse.coo_array((matrix[known], np.nonzero(known)))
    missing = fl.fit_nmf(stored, 2, absent="missing")
    assert_same_model(missing, fl.fit_nmf(np.where(known, matrix, np.nan), 2))
    assert_same_model(missing, fl.fit_nmf(fl.Interactions.from_matrix(stored), 2))
    assert len(missing.recommend(k=9)) == np.sum(~known | (matrix == 0))
    zero = fl.fit_nmf(stored, 2, absent="zero", epochs=5)
    np.testing.assert_allclose(
        zero.reconstruct(), fl.fit_nmf(matrix * known, 2, epochs=5).reconstruct(), atol=1e-7
    )


@pytest.mark.parametrize("init", ["nndsvd", "random"])
@pytest.mark.parametrize(
    "matrix", [[[0, 0, np.nan], [1, 2, np.nan], [2, 4, np.nan]], np.zeros((3, 3))]
)
def test_edges_give_finite_feasible_factors(matrix, init):
    order = [AtLeast(2, 1, 2), AtLeast(2, 0)]
    model = fl.fit_nmf(np.array(matrix), 7, item_order=order, init=init)
    assert_holds(order, model.item_factors)
    assert_holds([], model.user_factors)
    assert np.nanmax(np.abs(model.reconstruct() - matrix)) < 1e-3


def test_held_out_rmse_finds_the_rank_and_transform_finds_the_rows():
    rng = np.random.default_rng(0)
    truth = rng.random((80, 3)) @ rng.random((3, 40))
    held = rng.random(truth.shape) < 0.3
    noisy = truth + 0.02 * rng.random(truth.shape)
    models = {p: fl.fit_nmf(np.where(held, np.nan, noisy), p, l2=0) for p in (1, 3, 12)}
    errors = {
        p: fl.evaluate(m, np.where(held, noisy, np.nan), metrics="rmse")["rmse"]
        for p, m in models.items()
    }
    assert min(errors, key=errors.get) == 3
    model = models[3]
    rows = np.where(held, np.nan, model.reconstruct())[:5]
    np.testing.assert_allclose(model.transform(rows), model.user_factors[:5], atol=1e-5)
    np.testing.assert_allclose(
        model.transform(pd.DataFrame(rows).iloc[:, ::-1]), model.user_factors[:5], atol=1e-5
    )


def test_fold_in_keeps_the_constraints():
    orders = {"user_order": [AtLeast(0, 1, 2)], "item_order": fl.descending([2, 1, 0])}
    model = fl.fit_nmf(np.random.default_rng(0).random((6, 4)), 2, **orders)
    bigger = model.fold_in(pairs((1, 0, 50), (1, 9, 50), (7, 1, 2)))
    assert_holds(orders["user_order"], bigger.user_factors)
    assert_holds(orders["item_order"], bigger.item_factors)
    assert bigger.predict(1, 0) > model.predict(1, 0)


@parametrize_with_checks([OrderedNMF()])
def test_scikit_learn_estimator(estimator, check):
    check(estimator)


def test_the_transformer_takes_column_names():
    frame = pd.DataFrame(np.random.default_rng(0).random((9, 3)), columns=["a", "b", "c"])
    transformer = OrderedNMF(item_order=[AtLeast("c", "a", 2)])
    assert transformer.inverse_transform(transformer.fit_transform(frame)).shape == (9, 3)
    assert_holds([AtLeast(2, 0, 2)], transformer.components_.T)


def test_constraints_that_say_nothing_are_harmless():
    matrix = np.random.default_rng(0).random((4, 3))
    assert_same_model(fl.fit_nmf(matrix, 2, item_order=[AtLeast(1, 1)]), fl.fit_nmf(matrix, 2))


def held_out_errors(data, **options):
    train, test = data.split(0.2)
    ours = fl.evaluate(fl.fit_nmf(train, **options), test, metrics="rmse")["rmse"]
    return ours, np.sqrt(np.mean((test.values - train.values.mean()) ** 2))


def test_the_default_beats_the_mean_on_movielens(movielens):
    ours, mean = held_out_errors(movielens, p=8)
    assert ours < 0.87 < 1.04 < mean


@pytest.mark.parametrize("scale", [1e-3, 1, 1e5])
@pytest.mark.parametrize(("noise", "share"), [(0, 0.05), (1, 0.9), (100, 1.01)])
def test_the_default_ridge_suits_any_scale_and_noise(scale, noise, share):
    rng = np.random.default_rng(0)
    matrix = scale * (rng.random((60, 3)) @ rng.random((3, 40)) + noise * rng.random((60, 40)))
    ours, mean = held_out_errors(fl.Interactions.from_matrix(matrix))
    assert ours < share * mean


@given(SEEDS, SHAPES)
def test_the_default_objective_never_rises_and_keeps_the_constraints(seed, shape):
    rng = np.random.default_rng(seed)
    matrix, order = random_matrix(rng, 9, 8), random_order(rng, shape, 8)
    model = fl.fit_nmf(matrix, 2, item_order=order, epochs=9)
    assert_holds(order, model.item_factors, 1e-12 * (shape == "cycles"))
    spread = sum(
        ((f - model.settings["center"]) ** 2).sum()
        for f in (model.user_factors, model.item_factors)
    )
    loss = (
        objective(matrix, model.user_factors, model.item_factors, 0)
        + model.settings["l2"] * spread / 2
    )
    assert model.history["loss"].is_monotonic_decreasing
    assert model.history["loss"].iloc[-1] == pytest.approx(loss, abs=1e-9)


@pytest.mark.parametrize("l2", [None, 0, 0.5])
def test_rows_and_columns_without_cells_get_typical_predictions(l2):
    matrix = 3 + np.random.default_rng(0).random((20, 12))
    matrix[0], matrix[:, :3], matrix[5, 5] = np.nan, np.nan, np.nan
    order = [AtLeast(4, 1, 1.2), AtLeast(1, 2)]
    model = fl.fit_nmf(matrix, 1, l2=l2, item_order=order)
    assert_holds(order, model.item_factors)
    assert 2.3 < model.reconstruct().min() < model.reconstruct().max() < 4.3
    assert (model.transform(matrix[:1]) @ model.item_factors.T).min() > 2.3


@pytest.mark.parametrize("p", [1, 4, 13, 21])
def test_each_build_solves_new_rows_as_scipy_does(variant, p):
    rng = np.random.default_rng(0)
    model = fl.fit_nmf(rng.random((40, 700)) ** 4, p, l2=0, epochs=20)
    rows = np.where(rng.random((3, 700)) < 0.8, rng.random((3, 700)), np.nan)
    for row, ours in zip(rows, model.transform(rows), strict=True):
        known = ~np.isnan(row)
        np.testing.assert_allclose(ours, nnls(model.item_factors[known], row[known])[0], atol=1e-6)
