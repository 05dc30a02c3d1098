"""NMF: the time to reach the peer's final objective, warm."""

from functools import cache, partial

import numpy as np
import pytest
import real_data
from threadpoolctl import threadpool_limits

import fastlrann as fl
from benchmarks import OURS
from benchmarks.peers import better_threads


def objective(matrix, users, items):
    return np.nansum((matrix - users @ items.T) ** 2) / 2


def ordered_problem(users, items, rank, missing):
    """The first half of the items is at least twice the second."""
    rng = np.random.default_rng(0)
    low = rng.random((items // 2, rank))
    factors = np.vstack([2 * low + rng.random(low.shape), low])
    matrix = rng.random((users, rank)) @ factors.T / factors.max()
    matrix[rng.random(matrix.shape) < missing] = np.nan
    return matrix, [fl.AtLeast(a, a + items // 2, 2) for a in range(items // 2)]


def with_cvxpy(matrix, p):
    import cvxpy as cp

    known, half = ~np.isnan(matrix), matrix.shape[1] // 2
    factors = [np.random.default_rng(0).random((len(matrix), p)), None]
    for step in range(20):
        side = 1 - step % 2
        x = factors[side] = cp.Variable((matrix.shape[side], p), nonneg=True)
        errors = (factors[0] @ factors[1].T)[known] - matrix[known]
        cp.Problem(cp.Minimize(cp.norm(errors)), [x[:half] >= 2 * x[half:]] if side else []).solve(
            cp.SCS
        )
        factors[side] = x.value
    return objective(matrix, *factors)


def with_scikit_learn(matrix, threads, iterations=200):
    from sklearn.decomposition import NMF

    with threadpool_limits(threads):
        return (
            NMF(20, max_iter=iterations, tol=0, random_state=0).fit(matrix).reconstruction_err_ ** 2
            / 2
        )


def with_cmfrec(cells, threads, iterations=10):
    from cmfrec import CMF

    plain = {
        "user_bias": False,
        "item_bias": False,
        "center": False,
        "precompute_for_predictions": False,
    }
    model = CMF(
        16,
        lambda_=10,
        nonneg=True,
        use_float=False,
        niter=iterations,
        nthreads=threads,
        verbose=False,
        **plain,
    ).fit(cells)
    errors = np.einsum("nk,nk->n", model.A_[cells.row], model.B_[cells.col]) - cells.data
    return (errors @ errors + 10 * ((model.A_**2).sum() + (model.B_**2).sum())) / 2


@cache
def race(name):
    """Our fit, the peer's name, the peer's fit and the target."""
    if name.startswith(("30", "200")):
        small = name.startswith("30")
        matrix, order = ordered_problem(30, 12, 2, 0) if small else ordered_problem(200, 60, 5, 0.3)
        p = 3 if small else 5
        return (
            partial(fl.fit_nmf, matrix, p, l2=0, item_order=order),
            "CVXPY, SCS",
            partial(with_cvxpy, matrix, p),
            30 if small else 200,
        )
    if name.startswith("dense"):
        rng = np.random.default_rng(0)
        matrix = rng.random((4000, 20)) @ rng.random((20, 2000)) + 0.1 * rng.random((4000, 2000))
        _, threads = better_threads(partial(with_scikit_learn, matrix, iterations=10))
        return (
            partial(fl.fit_nmf, matrix, 20),
            "scikit-learn",
            partial(with_scikit_learn, matrix, threads),
            3,
        )
    ratings = real_data.movielens()
    cells = ratings.to_csr().tocoo().astype(float)
    _, threads = better_threads(partial(with_cmfrec, cells, iterations=2))
    return (
        partial(fl.fit_nmf, ratings, 16, l2=10),
        "cmfrec",
        partial(with_cmfrec, cells, threads),
        2,
    )


GOALS = {}


@pytest.mark.peer
@pytest.mark.parametrize("side", ["peer", OURS])
@pytest.mark.parametrize(
    "name",
    [
        "30 x 12, p=3, constrained",
        "200 x 60, p=5, 30% missing, constrained",
        "dense 4,000 x 2,000, p=20",
        "ml-latest-small, p=16, l2=10",
    ],
)
def test_time_to_the_peers_objective(timed, name, side):
    ours, peer_name, peer, target = race(name)
    if side != OURS:
        GOALS[name] = timed(
            f"NMF, {name}",
            peer_name,
            peer,
            rounds=1 if name.startswith("200") else 3,
            quality=float,
        )
        return
    goal = GOALS.get(name) or peer()
    history = ours(
        tol=0, epochs=1000, callback=lambda _, model: model.history["loss"].iloc[-1] <= goal
    ).history
    call = partial(ours, tol=0, epochs=len(history))
    timed(
        f"NMF, {name}",
        OURS,
        call,
        quality=lambda m: m.history["loss"].iloc[-1],
        metric="objective",
        target=target,
    )


@pytest.mark.parametrize(
    "side", [pytest.param(OURS, marks=pytest.mark.large), "our unconstrained fit"]
)
def test_a_large_graph(timed, side):
    rng, data = np.random.default_rng(0), fl.datasets.synthetic(10_000, 10_000, 10**6)
    ends = np.unique(np.sort(rng.integers(10_000, size=(21_000, 2))), axis=0)
    upper, lower = rng.permutation(ends[ends[:, 0] != ends[:, 1]])[:20_000].T
    ratios = rng.uniform(0.5, 2, len(upper))
    order = list(map(fl.AtLeast, upper, lower, ratios, strict=False)) if side == OURS else None
    fit = partial(fl.fit_nmf, data, 16, l2=5, item_order=order)
    fit(epochs=1)
    model = timed(
        "An NMF iteration under 20,000 constraints, a million cells",
        side,
        fit,
        rounds=1,
        target=0.2,
    )
    timed.notes["per"] = len(model.history)
    if order:
        least = ratios[:, None] * model.item_factors[lower]
        binding = (model.item_factors[upper] <= least * (1 + 1e-9)) & (least > 0)
        timed.notes.update(quality=binding.mean(), metric="share binding")


def mixtures(users, items, rank):
    """Noisy mixtures of spectra, and what an analyst would know of them."""
    rng = np.random.default_rng(0)
    spectra = rng.random((rank, items)) ** 2
    table = rng.dirichlet([0.5] * rank, users) @ spectra + rng.normal(0, 0.02, (users, items))
    return table.clip(0), {"sum_to_one": "users", "fixed": {0: spectra[0]}, "bounds": (0, 1)}


def unmixing_with_cvxpy(table, known, p, goal):
    """Alternate from a random start until the objective is reached."""
    import cvxpy as cp

    items = np.random.default_rng(0).random((table.shape[1], p))
    items[:, 0] = known["fixed"][0]
    for _ in range(500):
        x, y = cp.Variable((len(table), p), nonneg=True), cp.Variable(items.shape, bounds=[0, 1])
        goal_of_x = cp.Minimize(cp.sum_squares(x @ items.T - table))
        cp.Problem(goal_of_x, [cp.sum(x, axis=1) == 1]).solve(cp.CLARABEL)
        goal_of_y = cp.Minimize(cp.sum_squares(x.value @ y.T - table))
        cp.Problem(goal_of_y, [y[:, 0] == known["fixed"][0]]).solve(cp.CLARABEL)
        if (reached := objective(table, x.value, items := y.value)) <= goal:
            break
    return reached


@pytest.mark.peer
@pytest.mark.parametrize("side", [OURS, "CVXPY, Clarabel"])
def test_unmixing(timed, side):
    """Both sides stop within 1% of the converged objective."""
    table, known = mixtures(200, 60, 5)
    losses = fl.fit_nmf(table, 5, tol=1e-9, epochs=2000, **known).history["loss"]
    goal = 1.01 * losses.iloc[-1]
    contest = "NMF, 200 x 60, p=5, with shares, a fixed component and bounds"
    if side == OURS:
        call = partial(
            fl.fit_nmf, table, 5, tol=0, epochs=1 + int(np.argmax(losses <= goal)), **known
        )
        notes = {"metric": "objective", "target": 100}
        timed(contest, side, call, quality=lambda m: m.history["loss"].iloc[-1], **notes)
    else:
        timed(
            contest,
            side,
            partial(unmixing_with_cvxpy, table, known, 5, goal),
            rounds=1,
            quality=float,
        )


@pytest.mark.large
@pytest.mark.parametrize("side", [OURS, "our unconstrained fit"])
def test_an_unmixing_iteration(timed, side):
    table, known = mixtures(10_000, 200, 8)
    call = partial(fl.fit_nmf, table, 8, tol=0, epochs=100, **(known if side == OURS else {}))
    timed(
        "An NMF iteration under those limits, 10,000 x 200, p=8", side, call, target=0.33, per=100
    )
