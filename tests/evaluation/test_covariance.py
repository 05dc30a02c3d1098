import warnings

import numpy as np
import pytest

import fastlrann as fl


@pytest.mark.parametrize("view", ["liked", "binarize"])
def test_it_equals_a_loop_over_users_and_items(factor_fit, ratings, view):
    model, data = factor_fit(ratings), getattr(ratings, view)()
    matrix, rng, expected = data.to_csr().toarray(), np.random.default_rng(5), []
    sides = (
        (matrix, model.user_factors, model.item_factors),
        (matrix.T, model.item_factors, model.user_factors),
    )
    for rows, own, other in sides:
        for row, factors in zip(rows, own, strict=True):
            if len(known := np.flatnonzero(row)) >= 2:
                listed = other[[*known, *rng.integers(len(other), size=len(known))]]
                labels = [*row[known], *np.zeros(len(known))]
                expected.append(
                    np.corrcoef([np.cov(labels, column)[0, 1] for column in listed.T], factors)[
                        0, 1
                    ]
                )
    found = fl.covariance_correlations(model, data, seed=5)
    assert list(found) == ["side", "id", "interactions", "correlation"]
    assert found["id"].iloc[0] == data.user_ids[0] and found["interactions"].min() >= 2
    np.testing.assert_allclose(found["correlation"], expected, atol=1e-6)


@pytest.mark.parametrize("p", [1, 3])
def test_undefined_correlations_are_nan_without_warnings(p):
    with warnings.catch_warnings(action="error"):
        found = fl.covariance_correlations(
            fl.Factorization(np.ones((4, p)), np.ones((5, p))), np.ones((4, 5))
        )
    assert len(found) == 9 and found["correlation"].isna().all()


def table_1(fit, data, seeds):
    models = (fit(data, recipe="paper", seed=seed) for seed in range(seeds))
    tables = [fl.covariance_correlations(m, data).groupby("side")["correlation"] for m in models]
    return tables[0].count().to_dict(), np.array(
        [table.mean()[["user", "item"]] for table in tables]
    )


def test_table_1_explicit(movielens):
    counts, means = table_1(fl.fit_bce, movielens.binarize(), 5)
    assert counts == {"user": 610, "item": 6278}
    np.testing.assert_allclose(means.mean(axis=0), [0.8987, 0.8156], atol=0.015)


def test_table_1_implicit(movielens):
    counts, means = table_1(fl.fit_bpr, movielens.liked(), 10)
    assert counts == {"user": 610, "item": 4275}
    assert means[:, 0].mean() == pytest.approx(0.8246, abs=0.015)
    # Short of the published 0.7256, but what seeds average in torch too (docs/study.md).
    assert means[:, 1].mean() == pytest.approx(0.70, abs=0.015)
