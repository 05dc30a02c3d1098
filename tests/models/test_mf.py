import time
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import svds
from zoo import GRADIENT_FITS, assert_same_model, pair_set, pairs

import fastlrann as fl


@pytest.mark.parametrize("fit", GRADIENT_FITS[:2])
def test_any_number_of_threads_gives_the_same_bits(variant, fit):
    data = fl.datasets.synthetic(900, 1500, 70_000)
    one, *others = (fit(data, p=40, epochs=6, threads=threads) for threads in (1, 2, 7))
    for other in others:
        assert_same_model(one, other)
        assert one.history.equals(other.history)


@pytest.mark.parametrize("shape", [(600, 2500), (2500, 1200)])
@pytest.mark.parametrize("negatives", [1, 40])
def test_threads_that_leave_and_rejoin_change_nothing(shape, negatives):
    """Helpers wait only briefly for the next epoch, so the pauses send some away."""
    fit = partial(fl.fit_bpr, fl.datasets.synthetic(*shape, 70_000), negatives=negatives, epochs=20)
    paused = fit(threads=5, callback=lambda epoch, _: time.sleep(epoch % 4 / 500))
    assert_same_model(fit(threads=1), paused)


def test_a_short_fit_gets_further_than_a_full_fits_settings_would():
    train, test = fl.datasets.synthetic(2000, 3000, 100_000).liked().split()
    full = fl.fit_bpr(train).settings
    short, untuned = (
        fl.evaluate(fl.fit_bpr(train, epochs=5, **settings), test)["ndcg"]
        for settings in ({}, {"lr": full["lr"], "l2": full["l2"]})
    )
    assert short > 1.1 * untuned


def test_a_warm_start_keeps_the_settings_of_a_full_fit(ratings):
    first = fl.fit_bpr(ratings)
    assert fl.fit_bpr(ratings, init=first, epochs=2).settings == first.settings | {"epochs": 2}


def test_the_heavy_l2_for_many_users_of_few_items_leaves_their_tastes():
    tastes = np.kron(np.eye(3), np.ones((1000, 6)))
    train, test = fl.Interactions.from_matrix(tastes).split(by="user")
    assert fl.evaluate(fl.fit_bpr(train), test, k=1)["hit"] > 0.99


def test_many_users_without_tastes_are_ranked_nearly_by_popularity():
    """There is nothing else to learn here, so any shortfall is overfitting."""
    chances = 0.6 / np.arange(1, 101) ** 0.5
    likes = np.random.default_rng(0).random((5000, 100)) < chances
    train, test = fl.Interactions.from_matrix(likes).split(by="user")
    ideal = fl.Factorization(np.zeros((5000, 1)), np.zeros((100, 1)), train, item_bias=chances)
    ours, best = (fl.evaluate(model, test)["ndcg"] for model in (fl.fit_bpr(train), ideal))
    assert ours > 0.95 * best


def test_bpr_sees_one_positive_among_zeros_and_dislikes():
    def matrix(values):
        return sparse.coo_array(
            ([*values, 1, 1], ([0] * len(values) + [1, 1], [*range(len(values)), 1, 2]))
        )

    mixed, plain = fl.fit_bpr(matrix([1, 0, -1]), 3), fl.fit_bpr(matrix([1]), 3)
    np.testing.assert_array_equal(mixed.item_factors, plain.item_factors)
    assert mixed.recommend(0).items.tolist() == [1]


def test_bce_takes_a_stored_zero_as_a_negative_label():
    zero, minus = (sparse.coo_array(([1, v, -1], ([0, 0, 0], [0, 1, 2]))) for v in (0, -1))
    assert_same_model(fl.fit_bce(zero, 3), fl.fit_bce(minus, 3))


@pytest.mark.parametrize("fit", [fl.fit_bce, lambda data: fl.fit_mlp(data, loss="bce")])
def test_wrong_labels_name_the_remedy(ratings, fit):
    with pytest.raises(ValueError, match="binarize"):
        fit(ratings)
    with pytest.raises(ValueError, match="negatives=8"):
        fit(ratings.liked())


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("fit", GRADIENT_FITS)
def test_divergence_names_the_epoch_and_the_remedy(ratings, fit, recipe):
    with pytest.raises(fl.DivergenceError, match=r"epoch \d+; lower lr"):
        fit(ratings, lr=1e30, recipe=recipe)


@pytest.mark.parametrize(
    "options",
    [
        {"p": 0}, {"p": 2.5}, {"p": 10**6}, {"epochs": 0}, {"lr": -1}, {"lr": np.nan}, {"l2": -1},
        {"negatives": -1}, {"negatives": 10**9}, {"batch_size": 0}, {"threads": 0}, {"seed": -1},
        {"recipe": "papr"}, {"patience": 2}, {"init": "x"}, {"weights": [1, 2]}, {"callback": 3},
    ],
    ids=str,
)  # fmt: skip
@pytest.mark.parametrize("fit", GRADIENT_FITS)
def test_bad_settings_are_named(ratings, fit, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        fit(ratings, **options)


@pytest.mark.parametrize("fit", GRADIENT_FITS)
@pytest.mark.parametrize("weights", [True, "linear", "array"])
def test_ten_plays_count_for_more_than_one(fit, weights):
    rows = [(user, item, plays) for user in range(40) for item, plays in ((0, 1), (1, 10))]
    data = pairs(*rows, *[(40 + n, 2 + n, 1) for n in range(8)])

    def gap(weights):
        model = fit(data, weights=weights, epochs=100)
        return np.mean(model.predict(range(40), 1) - model.predict(range(40), 0))

    assert gap(data.values if weights == "array" else weights) > 0.1 + abs(gap(None))


def test_one_huge_weight_does_not_diverge(ratings):
    weights = np.ones(len(ratings))
    weights[0] = 1e6
    assert np.abs(fl.fit_bpr(ratings, 8, weights=weights).item_factors).max() < 10


def test_negatives_follow_the_data():
    dense, sparse_data = (fl.datasets.synthetic(300, items, 20_000) for items in (200, 20_000))
    few, many = (fl.fit_bpr(d, 4, epochs=1).settings["negatives"] for d in (dense, sparse_data))
    assert 1 <= few < many


def test_other_factors_are_copied_and_checked(ratings):
    users, items = np.ones((60, 3)), np.ones((80, 3))
    model = fl.Factorization(users, items, seen=ratings)
    users[:] = 0
    assert model.predict("u3", 1007) == 3
    for bad in (users[:5], np.full((60, 3), np.nan), np.ones((60, 4)), np.ones(60)):
        with pytest.raises(ValueError, match="factors"):
            fl.Factorization(bad, items, seen=ratings)


def test_users_fold_into_factors_that_came_without_their_data():
    items = np.repeat(np.eye(3), 10, axis=0)
    model = fl.Factorization(np.eye(3), items).fold_in(
        pairs(*[(9, item) for item in range(10, 15)])
    )
    assert set(model.recommend(9, k=5).items) == set(range(15, 20))


def test_the_studys_counts_and_split(movielens, study_split):
    assert (len(movielens), movielens.shape) == (100_836, (610, 9724))
    liked, (train, test) = movielens.liked().to_frame(), study_split
    assert (len(liked), len(train), len(test), test.to_frame()["user"].nunique()) == (
        54_732,
        43_785,
        10_947,
        596,
    )
    order = np.arange(54_732)
    np.random.RandomState(42).shuffle(order)
    assert test.to_frame().equals(liked.iloc[np.sort(order[43_785:])].reset_index(drop=True))


def test_the_papers_recipe_matches_the_authors_code(study_split):
    train, test = study_split
    metrics = ["mean_rr", "precision", "auc"]
    reports = [
        fl.evaluate(
            fl.fit_bpr(train, 32, recipe="paper", seed=seed),
            test,
            metrics=metrics,
            exclude_seen=False,
        )
        for seed in range(10)
    ]
    mean_rr, precision, auc = np.mean([list(report.values()) for report in reports], axis=0)
    assert 0.032 <= mean_rr <= 0.039
    assert 0.063 <= precision <= 0.073
    assert 0.920 <= auc <= 0.926


def test_defaults_rank_well(study_split):
    train, test = study_split
    assert fl.evaluate(fl.fit_bpr(train, 32), test)["ndcg"] >= 0.22


@pytest.mark.filterwarnings("ignore:.*no training pair")
@pytest.mark.parametrize("shape", [(500, 10, 1500), (5000, 5000, 8000), (50, 20_000, 5000)])
def test_the_defaults_keep_up_with_popularity_on_thin_data(shape):
    splits = [fl.datasets.synthetic(*shape, seed=seed).liked().split(0.2) for seed in range(3)]
    ours, popular = (
        np.mean([fl.evaluate(fit(train), test)["ndcg"] for train, test in splits])
        for fit in (fl.fit_bpr, fl.fit_popular)
    )
    assert ours >= 0.99 * popular


def test_thin_data_with_real_tastes_keeps_its_factors():
    train, test = fl.datasets.synthetic(300, 500, 15_000).liked().split(0.2)
    ours, popular = (fl.evaluate(fit(train), test)["ndcg"] for fit in (fl.fit_bpr, fl.fit_popular))
    assert ours > 1.5 * popular


def test_bce_on_labels_makes_better_lists_than_popularity(movielens):
    train, test = movielens.binarize().split(0.2)
    ours, popular = (fl.evaluate(fit(train), test)["ndcg"] for fit in (fl.fit_bce, fl.fit_popular))
    assert ours > 1.2 * popular


def wrapped_svd(likes):
    data = fl.Interactions.from_frame(likes)
    left, strengths, right = svds(data.to_csr(), 16, random_state=0)
    return fl.Factorization(0.01 * left * strengths, right.T, data)


@pytest.mark.parametrize("fit", [fl.fit_bpr, partial(fl.fit_bpr, recipe="paper"), wrapped_svd])
def test_a_folded_item_gets_about_the_exposure_of_a_refit(movielens, fit):
    def slots(model, item):
        return np.count_nonzero(model.recommend(k=10).items == item)

    likes = movielens.liked().to_frame()[["user", "item"]]
    new, model = likes[likes["item"] == 318], fit(likes[likes["item"] != 318])
    folded = model.fold_in(new[:1]).fold_in(new[1:])
    assert 0.7 < slots(folded, 318) / slots(fit(likes), 318) < 1.3
    assert slots(model.fold_in(likes.drop_duplicates("user")[:20].assign(item=-1)), -1) < 15


def test_no_seed_is_fresh_randomness():
    one, other = (fl.datasets.synthetic(40, 40, 400, seed=None) for _ in range(2))
    assert pair_set(one) != pair_set(other)
    assert pair_set(one.split(seed=None)[1]) != pair_set(one.split(seed=None)[1])
