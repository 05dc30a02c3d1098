"""NMF's default fit is the same in any unit, keeps its constraints, and matches labels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastlrann as fl
from fastlrann.sklearn import OrderedNMF


def relative_error(model, table):
    return np.sqrt(np.mean((model.reconstruct() - table) ** 2)) / table.std()


def assert_constraints_hold(model, options, path):
    users, items = model.user_factors, model.item_factors
    low, high = options.get("bounds", (0, None))
    assert users.min() >= 0 and low <= items.min() and items.max() <= (high or np.inf)
    sums = {"users": users.sum(axis=1), "items": items.sum(axis=0)}.get(
        options.get("sum_to_one"), 1
    )
    np.testing.assert_allclose(sums, 1, atol=1e-9)
    for constraint in options.get("item_order", []):
        assert np.all(items[constraint.a] >= constraint.ratio * items[constraint.b])
    for k, column in options.get("fixed", {}).items():
        np.testing.assert_array_equal(items[:, k], column)
    model.save(path / "model")
    np.testing.assert_array_equal(fl.load(path / "model").item_factors, items)


@st.composite
def problems(draw):
    """A table of low rank, and a function of its unit that gives constraints which it can meet."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    parts = 0.2 + rng.random((8, 2))
    parts[:3] *= [[14], [2], [0.1]]
    parts[1] = parts[1].clip(1.6 * parts[2], parts[0] / 1.6)
    parts /= parts.sum(axis=0)
    table = rng.dirichlet([0.7, 0.7], 40) @ parts.T
    sum_to_one, low, high = (
        draw(st.sampled_from(choices))
        for choices in ([None, "users", "items"], [0, 1e-4], [None, 0.9])
    )
    ordered, fixed = draw(st.booleans()), draw(st.booleans())

    def options(unit):
        size = unit if sum_to_one == "users" else 1  # the parts then have the unit of the table
        return {
            "sum_to_one": sum_to_one,
            "bounds": (low * size, high and high * size),
            "item_order": fl.descending([0, 1, 2], 1.5) * ordered,
            "fixed": {0: parts[:, 0] * size} if fixed else {},
        }

    return (
        table,
        np.where(rng.random(table.shape) < draw(st.sampled_from([0, 0.15])), np.nan, table),
        options,
    )


@settings(max_examples=8)
@given(problems(), st.sampled_from([2, 3, "auto"]), st.sampled_from([1e-8, 1e-3, 10, 1e4, 1e8]))
def test_the_default_fit_is_the_same_in_any_unit(tmp_path, problem, p, unit):
    table, holes, options = problem
    usual, scaled = (fl.fit_nmf(holes * each, p, **options(each)) for each in (1, unit))
    assert scaled.p == usual.p
    error = relative_error(usual, table)
    assert relative_error(scaled, table * unit) == pytest.approx(error, rel=0.05, abs=2e-3)
    assert error < 0.3
    assert_constraints_hold(scaled, options(unit), tmp_path)


@settings(max_examples=80)
@given(
    st.integers(0, 10**6),
    st.integers(2, 5),
    st.sampled_from([0.15, 0.3, 0.5]),
    st.sampled_from([1e-8, 1, 1e8]),
)
def test_a_sum_holds_beside_a_bound_and_an_order_when_a_component_dies(
    tmp_path, seed, p, high, unit
):
    rng = np.random.default_rng(seed)
    table = unit * rng.random((40, 2)) @ rng.random((2, 8))
    options = {
        "sum_to_one": "items",
        "bounds": (0, high),
        "item_order": fl.descending([0, 1, 2], 1.5),
    }
    model = fl.fit_nmf(table, p, epochs=30, **options)
    assert_constraints_hold(model, options, tmp_path)
    later = model.fold_in(pd.DataFrame({"user": [0, 1, 50], "item": 8, "value": unit}))
    assert_constraints_hold(later, options, tmp_path)


@pytest.mark.parametrize("unit", [100])
@pytest.mark.parametrize(
    "options", [{"sum_to_one": "items"}, {"sum_to_one": "users"}, {"bounds": (0, 1)}], ids=str
)
def test_an_exact_table_is_recovered_and_its_rank_found(options, unit):
    rng = np.random.default_rng(0)
    table = unit * rng.dirichlet([1] * 3, 60) @ rng.random((3, 40))
    holes = np.where(rng.random(table.shape) < 0.2, np.nan, table)
    assert relative_error(fl.fit_nmf(holes, 3, **options), table) < 0.01
    assert fl.fit_nmf(table, "auto", **options).p == 3


@pytest.mark.parametrize("form", [dict, pd.Series])
@pytest.mark.parametrize("labels", [[700, 600, 500, 400], [3, 2, 1, 0], [2.5, 2.0, 1.5, 1.0]])
def test_only_a_plain_list_is_matched_by_position(labels, form):
    table = pd.DataFrame(np.random.default_rng(0).random((10, 4)), columns=labels)
    known = dict(zip(labels[::-1], [0.1, 0.2, 0.3, 0.4], strict=True))
    assert fl.fit_nmf(table, 2, fixed={0: form(known)}).factor_frames()[1][0].to_dict() == known
    assert OrderedNMF(2, fixed={0: form(known)}).fit(table).components_[0, 0] == 0.4
    assert fl.fit_nmf(table, 2, fixed={0: [*known.values()]}).item_factors[0, 0] == 0.1
    with pytest.raises(ValueError, match="unknown item id"):
        fl.fit_nmf(table, 2, fixed={0: form(dict.fromkeys(range(1, 5), 1))})


def test_a_huge_lower_bound_names_its_limit():
    with pytest.raises(ValueError, match=r"at most 1e\+12"):
        fl.fit_nmf(np.eye(2), 1, bounds=(1e13, None))
