import itertools
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import metrics as sk
from zoo import all_scores, pairs

import fastlrann as fl

NAMES = ["precision", "recall", "hit", "ndcg", "map", "mrr", "auc", "mean_rr"]


def model_scoring(scores, seen=None):
    return fl.Factorization(scores, np.eye(scores.shape[1]), seen)


def oracle(scores, relevant, k):
    """Average each metric over every order that the ties allow."""
    ties = [relevant[scores == level] for level in sorted(set(scores), reverse=True)]
    count, figures = relevant.sum(), []
    for order in itertools.product(*(set(itertools.permutations(tie)) for tie in ties)):
        places = [n for n, hit in enumerate(itertools.chain(*order), 1) if hit]
        shown = [n for n in places if n <= k]
        ideal = sum(1 / math.log2(n + 2) for n in range(min(k, count)))
        figures.append([
            len(shown) / k,
            len(shown) / count,
            bool(shown),
            sum(1 / math.log2(n + 1) for n in shown) / ideal,
            sum(hits / n for hits, n in enumerate(shown, 1)) / min(k, count),
            1 / shown[0] if shown else 0,
        ])  # fmt: skip
    duels = [(a > b) + (a == b) / 2 for a in scores[relevant] for b in scores[~relevant]]
    mean_rr = np.mean(1 / stats.rankdata(-scores)[relevant])
    return [*np.mean(figures, axis=0), np.mean(duels) if duels else np.nan, mean_rr]


@given(st.integers(0, 10**6), st.integers(1, 9), st.booleans(), st.booleans())
def test_every_metric_equals_the_oracle(variant, seed, k, exclude_seen, limited):
    rng = np.random.default_rng(seed)
    scores = rng.integers(rng.integers(1, 6), size=(5, 7)).astype(float)
    role = rng.integers(3, size=scores.shape)
    role[0, 0] = 1
    seen, test, offered = role == 0, role == 1, rng.random(scores.shape) < 0.6
    options = {
        "exclude_seen": exclude_seen,
        "candidates": sparse.csr_array(offered) if limited else None,
    }
    ranked = ~(seen & exclude_seen) & (offered | test | (not limited))
    expected = [
        oracle(s[r], t[r], k) for s, t, r in zip(scores, test, ranked, strict=True) if t.any()
    ]
    model = model_scoring(scores, seen)
    report = fl.evaluate(model, test, k, metrics=NAMES, **options)
    np.testing.assert_allclose(report.per_user, expected, atol=1e-12)
    np.testing.assert_allclose(report["ndcg"], np.mean(expected, axis=0)[3])
    assert report.per_user.index.tolist() == np.flatnonzero(test.any(axis=1)).tolist()
    np.testing.assert_allclose(
        fl.evaluate(model, test, k, **options).per_user, np.array(expected)[:, :6], atol=1e-12
    )


def test_metrics_equal_scikit_learn_across_tiles_and_threads(variant):
    rng = np.random.default_rng(0)
    users, items = rng.integers(-3, 4, (205, 5)), rng.integers(-3, 4, (1300, 5))
    model, scores = fl.Factorization(users, items), users @ items.T
    test = (rng.random(scores.shape) < 0.01 + 0.3 * (scores > 15)) | np.eye(205, 1300, dtype=bool)
    report = fl.evaluate(model, test, 20, metrics=["ndcg", "auc", "rmse"], threads=3)
    assert report["ndcg"] == pytest.approx(sk.ndcg_score(test, scores, k=20))
    assert fl.evaluate(model, test, 20)["ndcg"] == pytest.approx(report["ndcg"])
    assert report["auc"] == pytest.approx(
        np.mean(list(map(sk.roc_auc_score, test, scores, strict=False)))
    )
    assert report["rmse"] == pytest.approx(sk.root_mean_squared_error(test[test], scores[test]))
    best = np.argsort(-scores, kind="stable")[:, :20]
    np.testing.assert_array_equal(model.recommend(k=20, threads=3).items, best.ravel())
    assert fl.evaluate(model, test, 20)["coverage"] == len(np.unique(best)) / 1300


def test_average_precision_equals_scikit_learn():
    rng = np.random.default_rng(0)
    scores, test = rng.permutation(400).reshape(8, 50), rng.random((8, 50)) < 0.3
    expected = np.mean(list(map(sk.average_precision_score, test, scores, strict=False)))
    assert fl.evaluate(model_scoring(scores), test, 50)["map"] == pytest.approx(expected)


def test_a_score_has_the_same_bits_everywhere(variant):
    rng = np.random.default_rng(0)
    model = fl.Factorization(
        rng.normal(size=(13, 37)),
        rng.normal(size=(700, 37)),
        user_bias=rng.normal(size=13),
        item_bias=rng.normal(size=700),
    )
    top = model.recommend(k=700)
    np.testing.assert_array_equal(top.scores, model.predict(top.users, top.items))


@pytest.mark.parametrize("p", [9, 64])
@pytest.mark.parametrize("scale", [1e-22, 1, 1e12])
@pytest.mark.parametrize("spread", [1, 0.01, 0])
def test_screened_lists_and_ranks_are_exact(variant, p, scale, spread):
    """After a few calls, a rounded copy of the items rules most out. Near-ties test it."""
    rng, count = np.random.default_rng(0), 4001
    users, items = (
        rng.normal(size=(20, p)),
        rng.normal(size=p) + spread * rng.normal(size=(count, p)),
    )
    columns = 4.0 ** rng.integers(-3, 4, p)  # which the rounding evens out again
    users, items = users / columns, items * columns
    items[-40:] = items[:40]
    bias = rng.normal(0, spread * scale, count) * (np.arange(count) % (count - 40) >= 40)
    biases = {"user_bias": rng.normal(0, 99 * scale, 20), "item_bias": bias}
    seen = rng.random((20, count)) < 0.1
    model = fl.Factorization(users, items * scale, seen, **biases)
    scores = np.where(seen, -np.inf, all_scores(model))
    best = np.argsort(-scores, axis=1, kind="stable")[:, :7]
    test = np.zeros_like(seen)
    test[np.arange(20), best[:, 6]] = True
    unscreened = dict(fl.evaluate(model, test, 7))
    alone = [model.recommend(user, k=7) for user in range(20)]
    for lists in (alone, [model.recommend(k=7)]):
        assert np.concatenate([top.items for top in lists]).tolist() == best.ravel().tolist()
        found = np.concatenate([top.scores for top in lists])
        assert found.tolist() == np.take_along_axis(scores, best, 1).ravel().tolist()
    assert dict(fl.evaluate(model, test, 7)) == unscreened


@pytest.mark.parametrize("rounded", ["user", "item"])
def test_rounding_hides_no_item(variant, rounded):
    """The best item wins by a factor that one of the two sides rounds away."""
    users, items = np.zeros((9, 10)), np.zeros((3000, 10))
    users[:, :2], items[-1, [0, 2]] = (
        ([1e-3, 1], [63, 0]) if rounded == "user" else ([3150, 0], [2e-5, 1])
    )
    model = fl.Factorization(users, items, item_bias=np.r_[0.06, np.zeros(2999)])
    assert {model.recommend(user, k=1).items[0] for user in range(9)} == {2999}
    assert set(model.recommend(k=1).items) == {2999}


def test_every_model_is_evaluated_by_its_own_scores(fit, ratings):
    train, test = ratings.split(0.2)
    model = fit(train)
    expected = fl.evaluate(
        fl.Factorization(all_scores(model), np.eye(80), train), test, metrics=NAMES
    )
    assert dict(fl.evaluate(model, test, metrics=NAMES)) == pytest.approx(dict(expected), abs=1e-3)


def test_definitions():
    report = fl.evaluate(model_scoring(-np.arange(9.0)[None]), np.eye(1, 9), k=5)
    assert (report["precision"], report["recall"], report["ndcg"]) == (0.2, 1, 1)


def test_ties_give_no_credit_for_the_index():
    model = model_scoring(np.zeros((1, 20)))
    first, last = (fl.evaluate(model, np.eye(1, 20, at), k=5, metrics=NAMES) for at in (0, 19))
    assert dict(first) == dict(last)
    assert (first["auc"], first["recall"]) == (0.5, 0.25)


def test_leaks_and_unknown_ids_are_counted(fit):
    model = fit(pairs(("a", 1), ("b", 2), ("b", 3)))
    with pytest.warns(
        UserWarning, match="2 held-out pairs have unknown ids.*1 held-out pairs are also"
    ):
        report = fl.evaluate(model, pairs(("b", 1), ("a", 1), ("c", 1), ("a", 9)))
    assert (report.unknown, report.leaked, report.per_user.index.tolist()) == (2, 1, ["b"])
    with pytest.raises(ValueError, match="nothing to evaluate"):
        fl.evaluate(model, pairs(("a", 1)))
    with pytest.raises(ValueError, match="shape"):
        fl.evaluate(model, np.ones((2, 4)))
    with pytest.raises(ValueError, match="row and column numbers"):
        fl.evaluate(model, np.ones((2, 3)))


def test_test_data_is_matched_by_id(ratings):
    train, test = ratings.split(0.2)
    model = fl.fit_bpr(train, 4)
    assert dict(fl.evaluate(model, test.to_frame()[::-1])) == dict(fl.evaluate(model, test))


def test_ranking_never_builds_the_whole_matrix(fit):
    train, test = fl.datasets.synthetic(3000, 10_000, 20_000).split(0.2)
    model = fit(train, epochs=1)
    model.recommend(0)
    tracemalloc.start()
    model.recommend(threads=2)
    fl.evaluate(model, test, metrics=NAMES, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 10_000 * 4 / 5
