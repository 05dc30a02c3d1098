"""The speed of matrix factorization."""

from functools import cache, partial

import numpy as np
import pytest
import real_data
from sklearn.metrics import roc_auc_score
from torch_models import TorchMF, train_as_the_paper
from zoo import hinge, logistic

import fastlrann as fl
from benchmarks import OURS
from benchmarks.peers import BPR_EPOCHS, SPLITS, Peers, better_threads, ndcg, peers_on, tuned_bpr

HEADLINES = {("Gowalla", 32): 8, ("Gowalla", 64): 8}
plain_cases = pytest.mark.parametrize(
    ("data", "p"),
    [(data, p) for data in ("ml-latest-small", "Gowalla") for p in (16, 32, 33, 64, 100, 256)],
)


def plain_contest(data, p):
    epochs = BPR_EPOCHS[data]
    return f"Plain BPR, {data}, p={p}, {epochs} epochs", epochs


@plain_cases
def test_plain_bpr(timed, data, p):
    (train, test), (contest, epochs) = SPLITS[data](), plain_contest(data, p)
    matrix = train.to_csr()  # the peers' input

    def quality(model):
        return ndcg(
            fl.Factorization(
                model.user_factors, model.item_factors, train, item_bias=model.item_bias
            ),
            test,
        )

    call = partial(fl.fit_bpr, matrix, p, negatives=1, epochs=epochs)
    timed(
        contest, OURS, call, quality=quality, metric="NDCG@10", target=HEADLINES.get((data, p), 4)
    )


@cache
def probe(data, p, peer):
    fit = getattr(peers_on(data), peer)
    return better_threads(lambda threads: fit(threads, p, 2 if data == "Gowalla" else 10))


@pytest.mark.peer
@plain_cases
@pytest.mark.parametrize("peer", ["implicit", "cornac", "lightfm"])
def test_plain_bpr_peer(timed, data, p, peer):
    contest, epochs = plain_contest(data, p)
    if peer == "lightfm" and probe(data, 16, peer)[0] > 1.5 * probe(data, 16, "implicit")[0]:
        pytest.skip("far behind the other peers in a short probe, and more so at a larger p")
    threads = probe(data, p, peer)[1]
    call = partial(getattr(peers_on(data), peer), threads, p, epochs, **tuned_bpr(data, peer))
    test = SPLITS[data]()[1]
    timed(
        contest,
        peer,
        call,
        rounds=1 if data == "Gowalla" else 3,
        quality=lambda wrap: ndcg(wrap(), test),
    )


@pytest.mark.parametrize("data", ["ml-latest-small", "Gowalla"])
@pytest.mark.parametrize("kind", ["plain BPR", "default BPR", "BCE"])
@pytest.mark.parametrize("loss", [hinge, logistic])
@pytest.mark.parametrize("side", [OURS, "the built-in loss"])
def test_own_loss(timed, data, kind, loss, side):
    train, test = SPLITS[data]()
    options = {"epochs": 10} | ({"loss": loss} if side == OURS else {})
    options |= {"plain BPR": {"negatives": 1}, "BCE": {"negatives": 8}}.get(kind, {})
    call = partial(fl.fit_bce if kind == "BCE" else fl.fit_bpr, train, **options)
    contest = f"A {loss.__name__} loss of your own, {kind}, {data}"
    quality = partial(ndcg, test=test)
    timed(contest, side, call, quality=quality, metric="NDCG@10", target=0.77)


@pytest.mark.parametrize("threads", [2, 1])
def test_two_threads(timed, threads):
    call = partial(fl.fit_bpr, real_data.gowalla_split()[0], 64, epochs=10, threads=threads)
    timed(
        "Default BPR on two threads, Gowalla, p=64, 10 epochs",
        OURS if threads == 2 else "one thread",
        call,
        rounds=3,
        target=1.8,
    )


LABELLED = {
    "ml-latest-small": (real_data.movielens, 50),
    "5 million synthetic ratings": (partial(fl.datasets.synthetic, 50_000, 20_000, 5 * 10**6), 10),
}


@cache
def labelled(data):
    return LABELLED[data][0]().binarize().split(0.2, seed=42)


def label_auc(model, data="ml-latest-small"):
    train, test = (part.to_frame() for part in labelled(data))
    test = test[test["item"].isin(train["item"])]
    return roc_auc_score(test["label"], model.predict(test["user"], test["item"]))


def bce_contest(data):
    return f"Default BCE, {data}, p=32, {LABELLED[data][1]} epochs"


@pytest.mark.parametrize("data", LABELLED)
def test_bce(timed, data):
    call = partial(fl.fit_bce, labelled(data)[0], 32, negatives=0, epochs=LABELLED[data][1])
    quality = partial(label_auc, data=data)
    timed(bce_contest(data), OURS, call, quality=quality, metric="AUC", target=4)


@pytest.mark.peer
@pytest.mark.parametrize("data", LABELLED)
@pytest.mark.parametrize(
    ("peer", "options"), [("cornac_mf", {"lambda_reg": 0.1}), ("lightfm", {"loss": "logistic"})]
)
def test_bce_peer(timed, data, peer, options):
    fit, epochs = partial(getattr(Peers(labelled(data)[0]), peer), **options), LABELLED[data][1]
    _, threads = better_threads(lambda threads: fit(threads, 32, epochs // 5))
    timed(
        bce_contest(data),
        peer.replace("_mf", " MF"),
        partial(fit, threads, 32, epochs),
        rounds=1 if peer == "lightfm" else 5,
        quality=lambda wrap: label_auc(wrap(), data),
    )


def paper_case(loss):
    if loss == "BCE":
        return labelled("ml-latest-small")[0], label_auc
    train, test = real_data.study_split()
    return train, lambda model: fl.evaluate(model, test, metrics="auc", exclude_seen=False)["auc"]


@pytest.mark.parametrize("loss", ["BPR", "BCE"])
def test_paper_recipe(timed, loss):
    train, quality = paper_case(loss)
    call = partial(
        fl.fit_bce if loss == "BCE" else fl.fit_bpr, train, 32, recipe="paper", threads=1
    )
    timed(
        f"The paper's recipe, {loss}, one thread",
        OURS,
        call,
        quality=quality,
        metric="AUC",
        target=40,
    )


@pytest.mark.peer
@pytest.mark.parametrize("loss", ["BPR", "BCE"])
@pytest.mark.parametrize("fused", [False, True])
def test_paper_recipe_in_torch(timed, loss, fused):
    train, quality = paper_case(loss)
    cells, rng = train.to_csr().tocoo(), np.random.default_rng(0)

    def fit():
        start = (rng.standard_normal((rows, 32), np.float32) / 32 for rows in train.shape)
        name, batch = ("bce", 256) if loss == "BCE" else ("sigmoid", 128)
        return train_as_the_paper(
            TorchMF(*start),
            name,
            cells.row,
            cells.col,
            cells.data,
            train.shape[1],
            15,
            batch,
            fused,
        )

    def wrapped(model):
        users, items, user_bias, item_bias = (part.detach() for part in model.parameters())
        return quality(
            fl.Factorization(users, items, train, user_bias=user_bias, item_bias=item_bias)
        )

    timed(
        f"The paper's recipe, {loss}, one thread",
        "torch, fused Adam" if fused else "torch",
        fit,
        rounds=1,
        quality=wrapped,
    )
