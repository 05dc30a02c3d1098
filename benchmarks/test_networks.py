"""The study's 26 networks on one thread, and its covariance analysis."""

from functools import cache, partial

import numpy as np
import pytest
import real_data
import torch
from threadpoolctl import threadpool_limits
from torch_models import TorchMF, TorchMLP, losses, train_as_the_paper

import fastlrann as fl
from benchmarks import OURS

NETWORKS = [(0, "relu")] + [(n, f) for n in (1, 2, 3) for f in ("relu", "elu", "tanh", "sigmoid")]
every_network = pytest.mark.parametrize(
    "network",
    [(inputs, *shape) for inputs in ("concat", "hadamard") for shape in NETWORKS],
    ids=str,
)
EPOCH, SCORING = (
    "A training epoch of each of the 26 networks",
    "Scoring all pairs with mean_rr, 26 networks",
)


def fit(inputs, layers, activation):
    train = real_data.study_split()[0]
    return fl.fit_mlp(
        train,
        inputs=inputs,
        layers=layers,
        activation=activation,
        recipe="paper",
        epochs=1,
        threads=1,
    )


fitted = cache(fit)


def in_torch(network):
    model = fitted(*network)
    return TorchMLP(model.user_factors, model.item_factors, model.layers, network[0], network[2])


@every_network
def test_epoch(timed, network):
    timed(EPOCH, OURS, partial(fit, *network), rounds=3, part=str(network), target=5)


@pytest.mark.peer
@every_network
def test_epoch_in_torch(timed, network):
    cells = real_data.study_split()[0].to_csr().tocoo()

    def call():
        train_as_the_paper(
            in_torch(network),
            "sigmoid",
            cells.row,
            cells.col,
            cells.data,
            cells.shape[1],
            1,
            128,
            fused=True,
        )

    fitted(*network)
    timed(EPOCH, "torch, fused Adam", call, rounds=1, part=str(network))


@every_network
def test_scoring(timed, network):
    model, test = fitted(*network), real_data.study_split()[1]
    model.recommend(1)  # loads the compiled code
    call = partial(fl.evaluate, model, test, metrics="mean_rr", exclude_seen=False, threads=1)
    report = timed(
        SCORING,
        OURS,
        call,
        rounds=2,
        quality=lambda r: r["mean_rr"],
        metric="mean_rr",
        part=str(network),
        target=4,
    )
    if network[1]:  # count only the products that are really computed
        products = sum(weights.size for weights, _ in model.layers[network[0] == "concat" :])
        timed.notes["flop"] = 2 * products * len(report.per_user) * len(model.item_ids)


@pytest.mark.peer
@every_network
def test_scoring_in_torch(timed, network):
    model, test = in_torch(network), real_data.study_split()[1].to_csr()

    @torch.no_grad()
    def call():
        figures, tiles = [], model.items.weight.split(2500)  # batches that stay in cache
        for user in np.flatnonzero(test.getnnz(axis=1)):
            scores = torch.cat([model.score(model.users.weight[user], tile) for tile in tiles])
            wanted = scores[test.indices[test.indptr[user] : test.indptr[user + 1]]].numpy()
            ordered = np.sort(scores.numpy())
            below = (ordered.searchsorted(wanted) + ordered.searchsorted(wanted, "right") - 1) / 2
            figures.append(np.mean(1 / (len(ordered) - below)))
        return np.mean(figures)

    timed(SCORING, "torch", call, rounds=1, quality=float, part=str(network))


def test_sgemm(timed):
    square = np.ones((2048, 2048), np.float32)
    with threadpool_limits(1):
        timed("sgemm", "BLAS", lambda: square @ square, flop=2 * 2048**3, table="reference")


@pytest.mark.parametrize("side", [OURS, "the fit that it analyses"])
def test_covariance(timed, side):
    liked = real_data.movielens().liked()
    call = partial(fl.fit_bpr, liked, recipe="paper")
    if side == OURS:
        call = partial(fl.covariance_correlations, call(), liked)
    timed("The covariance analysis, ml-latest-small", side, call, target=1)


def as_the_authors(liked):
    """The start, the shuffles and the negatives that the study's own seeds give."""
    torch.manual_seed(147)
    model = TorchMF(*(torch.empty(rows, 32).normal_(0, 1 / 32).numpy() for rows in liked.shape))
    optimiser, rng = (
        torch.optim.Adam(model.parameters(), 0.003, fused=True),
        np.random.RandomState(42),
    )
    rng.randint(-(10**8), 10**8)  # their estimator draws one number first
    pairs = torch.tensor(np.c_[liked.merged.users, liked.merged.items]).long()
    for _ in range(15):
        for batch in pairs[rng.permutation(len(pairs))].split(128):
            others = torch.tensor(rng.randint(0, liked.shape[1], len(batch), np.int64))
            optimiser.zero_grad()
            losses(model, "sigmoid", *batch.T, others, 1).mean().backward()
            optimiser.step()
    return model


SEEDS = {OURS: 200, "torch": 10, "torch, with the authors' seeds": 1}


@pytest.mark.peer
@pytest.mark.once
@pytest.mark.parametrize("side", SEEDS)
def test_table_1_over_seeds(timed, side):
    """How far the mean item correlation moves with the seed, whoever does the fitting."""
    liked = real_data.movielens().liked()
    cells = liked.to_csr().tocoo()

    def fit_with(seed):
        if side == OURS:
            return fl.fit_bpr(liked, recipe="paper", seed=seed)
        if side == "torch":
            torch.manual_seed(seed)
            start = TorchMF(*(torch.randn(rows, 32).numpy() / 32 for rows in liked.shape))
            data = cells.row, cells.col, cells.data, liked.shape[1]
            model = train_as_the_paper(start, "sigmoid", *data, 15, 128, fused=True)
        else:
            model = as_the_authors(liked)
        return fl.Factorization(model.users.detach(), model.items.detach(), liked)

    def item_means():
        frames = (fl.covariance_correlations(fit_with(seed), liked) for seed in range(SEEDS[side]))
        return [frame.query("side == 'item'")["correlation"].mean() for frame in frames]

    timed.notes["means"] = timed("Table 1", side, item_means, rounds=1, table="seeds")
