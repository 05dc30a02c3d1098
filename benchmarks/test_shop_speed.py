"""Baskets, rules, new items and daily updates."""

from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
import real_data
from scipy import sparse
from threadpoolctl import threadpool_limits

import fastlrann as fl
from benchmarks import OURS
from benchmarks.classics import binary, implicit_als
from benchmarks.peers import ndcg, seconds
from benchmarks.tasks import FILES, RANDOM, task
from fastlrann.data.parts import timed_by_row

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FITS = {"BPR": fl.fit_bpr, "ALS": fl.fit_als, "a blend": fl.fit}
BASKETS, DAY = 500, 86_400


def small_and_large(test):
    sets = ["ml-latest-small", pytest.param("Gowalla", marks=pytest.mark.large)]
    return pytest.mark.parametrize("data", sets)(pytest.mark.parametrize("kind", FITS)(test))


@cache
def training(data):
    return real_data.gowalla_split()[0] if data == "Gowalla" else task(f"{data}, random").train


@cache
def fitted(data, kind):
    """Its shelves are clusters of like items, so that a cap refuses much of each list."""
    from sklearn.cluster import KMeans

    train = training(data)
    vectors = fl.fit_als(train, 8, epochs=4).item_factors
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    shelves = KMeans(30, n_init=1, random_state=0).fit_predict(directions)
    shelves = pd.DataFrame({"item": train.item_ids, "shelf": shelves})
    model = FITS[kind](train)
    return model, fl.Model.with_table(model, fl.fit_popular(train, items=shelves).state.table, 1)


def baskets(data):
    """Five items from each of the first users, as column numbers."""
    matrix = binary(training(data))
    return [row[:5] for row in np.split(matrix.indices, matrix.indptr[1:])[:BASKETS] if len(row)]


def basket_contest(data, kind):
    return f"One basket from {kind}, {data}"


@small_and_large
def test_basket(timed, data, kind):
    model = fitted(data, kind)[0]
    lists = [model.item_ids[basket].tolist() for basket in baskets(data)]
    notes = {"per": len(lists), "target": 1 if kind == "a blend" else 2}
    timed(basket_contest(data, kind), OURS, lambda: list(map(model.recommend_for, lists)), **notes)


@pytest.mark.peer
@small_and_large
def test_basket_in_implicit(timed, data, kind):
    arrays = fitted(data, kind)[0].state.arrays
    p = sum(a.shape[1] for name, a in arrays.items() if name.endswith((".users", "user_factors")))
    model = implicit_als(matrix := binary(training(data)), factors=p, iterations=2)
    rows = [
        sparse.csr_matrix((np.ones(len(own), "f"), own, [0, len(own)]), (1, matrix.shape[1]))
        for own in baskets(data)
    ]
    with threadpool_limits(1, "blas"):
        call = partial(model.recommend, 0, recalculate_user=True)
        side = f"implicit's ALS at p={p}"
        timed(basket_contest(data, kind), side, lambda: list(map(call, rows)), per=len(rows))


def cap_contest(data, kind):
    return f"Top 10 for every user from {kind}, at most 2 of a shelf, {data}"


@small_and_large
def test_caps(timed, data, kind):
    call = partial(fitted(data, kind)[1].recommend, max_per={"shelf": 2})
    timed(cap_contest(data, kind), OURS, call, target=0.67)


@small_and_large
def test_caps_in_none(timed, data, kind):
    timed(cap_contest(data, kind), "no cap", fitted(data, kind)[1].recommend)


@pytest.mark.large
@pytest.mark.parametrize("data", RANDOM)
@pytest.mark.once
def test_basket_quality(timed, data):
    """A tenth of the users are left out of the fit, and served from their training items."""
    own, shares = task(f"{data}, random"), {}
    out = own.train.user_ids[::10]
    rest = timed_by_row(own.train.filter(users=np.setdiff1d(own.train.user_ids, out)), False)
    histories = own.train.filter(users=out).to_frame().groupby("user")["item"].agg(list).to_dict()
    test = own.test.filter(users=list(histories))

    def measure():
        for kind, fit in FITS.items():
            lists = fit(rest).recommend_for(histories)
            served = fl.evaluate(lists, test, seen=own.train)["ndcg"]
            shares[kind] = served / ndcg(fit(own.train), test)

    timed(data, OURS, measure, rounds=1, table="baskets", shares=shares)


@cache
def new_items():
    """A fifth of the products have no events in training, and are ranked among themselves."""
    data = fl.read(real_data.path_of(FILES["amazon-beauty"]))
    is_new = np.random.default_rng(0).permutation(data.shape[1]) % 5 == 0
    held = is_new[data.merged.items]
    train, test = data.select(~held), data.select(held)
    table = pd.read_csv(real_data.path_of("amazon-beauty/items.csv.gz"))
    options = {"metrics": "ndcg", "candidates": data.item_ids[is_new]}
    return train, table, partial(fl.evaluate, test=test, **options)


NEW_ITEMS = "New items, amazon-beauty"


@pytest.mark.large
@pytest.mark.once
def test_new_items(timed):
    train, table, measure = new_items()
    call = partial(fl.fit, train, items=table)
    timed(NEW_ITEMS, OURS, call, rounds=1, quality=lambda m: measure(m)["ndcg"], table="new")


@pytest.mark.peer
@pytest.mark.parametrize("rival", ["LightFM with the tags", "TF-IDF neighbours"])
@pytest.mark.once
def test_new_items_in_rivals(timed, rival):
    """Each gets the best of its settings on the test data."""
    from lightfm import LightFM
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.neighbors import kneighbors_graph
    from sklearn.preprocessing import normalize

    train, table, measure = new_items()
    cells = table.set_index("item")["tags"].reindex(train.item_ids).fillna("")
    tags = TfidfVectorizer(token_pattern=r"[^|]+", dtype=np.float32).fit_transform(cells)
    matrix = binary(train)

    def neighbours(k, power):
        near = kneighbors_graph(tags, k, mode="distance", metric="cosine")
        near.data = (1 - near.data) ** power
        return lambda users: matrix[train.users.find(users)] @ near.T

    def lightfm(p, epochs):
        features = normalize((tags > 0).astype("f"), "l1")
        model = LightFM(p, loss="warp", random_state=0)
        model.fit(matrix, item_features=features, epochs=epochs, num_threads=2)
        bias, items = model.get_item_representations(features)
        return lambda users: model.user_embeddings[train.users.find(users)] @ items.T + bias

    fit, grid = (lightfm, ((64, 128), (10, 40)))
    if rival.startswith("TF-IDF"):
        fit, grid = neighbours, ((50, 200, 1000), (1, 2, 4))

    def quality(scores):
        return measure(scores, seen=train)["ndcg"]

    best = max(product(*grid), key=lambda settings: quality(fit(*settings)))
    timed(NEW_ITEMS, rival, partial(fit, *best), rounds=1, quality=quality, table="new")


@pytest.mark.large
@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("batches", [14, 26])
@pytest.mark.once
def test_daily_updates(timed, batches, repeats):
    """The shop's last week is the test data, and the trading days before it are folded in."""
    data = fl.read(real_data.path_of(FILES["online-retail"]))
    past, future = data.split(at="2011-12-03")
    days = np.unique(past.events.times // DAY)[-batches:] * DAY
    news, past = [past.filter(since=day, until=day + DAY) for day in days], past.filter()
    fit, times = partial(fl.fit, exclude_seen=not repeats), []
    models = [stale := fit(past.filter(until=days[0]))]
    for batch in news:
        times.append(seconds(lambda batch=batch: models.append(models.pop().fold_in(batch))))
    title = f"{batches} days{', with repeats' * repeats}"
    refit = timed(title, OURS, partial(fit, past), rounds=2, table="daily", folds=times)
    stale = stale.recommend(past.user_ids, unknown="popular", exclude=None if repeats else past)
    options = {"metrics": "ndcg", "exclude_seen": not repeats}
    timed.notes["figures"] = [
        fl.evaluate(stale, future, seen=past, **options)["ndcg"],
        *(fl.evaluate(model, future, **options)["ndcg"] for model in (models[0], refit)),
    ]
