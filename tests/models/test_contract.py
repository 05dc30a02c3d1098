"""What every kind of model promises."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import sparse, stats
from zoo import FITS, all_scores, assert_same_model, is_personal, pair_set, pairs

import fastlrann as fl
from fastlrann.cli import main
from fastlrann.grid import run_grid
from fastlrann.models.kinds import KINDS


def test_recommend_is_the_sorted_unseen_scores(fit, ratings):
    model = fit(ratings)
    scores = np.where(ratings.to_csr().toarray() > 0, -np.inf, all_scores(model))
    top = model.recommend(k=5)
    expected = -np.sort(-scores, axis=1)[:, :5]
    np.testing.assert_allclose(top.scores, expected[np.isfinite(expected)], atol=1e-5)
    np.testing.assert_allclose(top.scores, model.predict(top.users, top.items), atol=1e-5)
    assert (
        top.users.tolist() == np.repeat(model.user_ids, np.isfinite(expected).sum(axis=1)).tolist()
    )
    assert list(top.to_frame()) == ["user", "item", "score", "rank"]
    assert model.recommend(["u7", "u3", "u7"], k=2).users.tolist() == [
        "u7",
        "u7",
        "u3",
        "u3",
        "u7",
        "u7",
    ]
    assert len(model.recommend([])) == len(model.predict([], [])) == 0
    assert len(model.recommend("u3", k=10**12, exclude_seen=False)) == 80


def test_it_learns(fit):
    rng = np.random.default_rng(0)
    blocks = np.kron(np.eye(3), np.ones((40, 20))) * (rng.random((120, 60)) < 0.6)
    train, test = fl.Interactions.from_matrix(blocks).split(0.2)
    model = fit(train, epochs=40)
    auc = fl.evaluate(model, test, metrics="auc")["auc"]
    assert auc > 0.8 if is_personal(model) else auc < 0.6


def test_what_the_user_rated_low_is_never_offered(fit, ratings):
    train, test = ratings.liked().split(0.2)
    offered = pair_set(fit(train).recommend(k=80))
    assert offered & pair_set(ratings) == pair_set(test)


def test_ids_come_back_as_given(fit):
    big = 2**53
    model = fit(pairs(("007", big), ("007", big), ("7", big + 1), ("10", big + 2)))
    assert model.user_ids.tolist() == ["007", "7", "10"]
    assert set(model.recommend("007").items.tolist()) == {big + 1, big + 2}
    with pytest.raises(fl.UnknownIdError, match=r"10 of type int.*text"):
        model.recommend(10)
    with pytest.raises(fl.UnknownIdError, match=r"type str.*integer"):
        model.predict("7", str(big))
    with pytest.raises(TypeError, match="ids must be"):
        model.predict("7", float(big))


def test_ids_of_another_type_are_refused(fit, ratings):
    model, numbered = fit(ratings), pairs((1, 1000), (2, 1007))
    for call in (model.fold_in, lambda d: fl.evaluate(model, d)):
        with pytest.raises(fl.UnknownIdError, match="type"):
            call(numbered)


def test_unknown_users_get_popularity_only_on_request(fit, ratings):
    model = fit(ratings)
    with pytest.raises(KeyError, match="nobody"):
        model.recommend(["u1", "nobody"])
    counts = ratings.to_frame()["item"].value_counts()
    first = counts.index[0]
    top = model.recommend(["nobody", "u1"], k=3, unknown="popular", exclude={"nobody": [first]})
    assert top.scores[:3].tolist() == counts.iloc[1:4].tolist()
    assert top.items[3:].tolist() == model.recommend("u1", k=3).items.tolist()


def test_candidates_and_exclusions(fit, ratings):
    model = fit(ratings)
    full = {user: model.recommend(user, k=80).items.tolist() for user in ("u1", "u2")}
    a, b = full["u1"], full["u2"]

    def listed(**options):
        return model.recommend(["u1", "u2"], k=2, **options).items.tolist()

    assert listed(exclude={"u1": a[:2], "u9": b[:1]}) == a[2:4] + b[:2]
    assert listed(exclude=pairs(("u2", b[0]), ("u2", 5))) == a[:2] + b[1:3]
    assert listed(exclude=a[:3]) == a[3:5] + [item for item in b if item not in a[:3]][:2]
    assert listed(candidates={"u2": b[:4:-1]}, exclude=[b[5]]) == b[6:8]
    assert listed(candidates=a[5:]) == a[5:7] + [item for item in b if item in a[5:]][:2]
    assert listed(candidates=[]) == []
    with pytest.raises(fl.UnknownIdError, match="item id 5"):
        listed(candidates=[5])


def test_short_lists_have_no_filler(fit):
    model = fit(np.array([[1, 0, 0], [0, 1, 1]]))
    assert model.recommend(0, k=5, candidates=[0, 1]).items.tolist() == [1]


def test_nothing_left_to_sample(fit):
    assert fit(np.array([[1, 1], [1, 0]])).recommend().users.tolist() == [1]


def test_every_format_gives_the_same_model(fit, ratings):
    csr = sparse.csr_array((ratings.to_csr() > 0).astype(np.float32))
    cells = csr.tocoo()
    order = np.random.default_rng(0).permutation(cells.nnz)
    backwards = np.lexsort((-cells.col, cells.row))
    unsorted = sparse.csr_array((csr.data, csr.indices[backwards], csr.indptr))
    wide = sparse.csr_array((csr.data, csr.indices.astype(np.int64), csr.indptr.astype(np.int64)))
    shuffled = sparse.coo_matrix((cells.data, (cells.row[order], cells.col[order])))
    forms = [
        shuffled,
        csr.tocsc(),
        unsorted,
        wide,
        csr.astype(bool),
        csr.astype(float),
        csr.tolil(),
    ]
    expected = fit(csr)
    for form in [*forms, csr.todok(), csr.tobsr((1, 1)), csr.toarray()]:
        assert_same_model(fit(form), expected)
    np.testing.assert_array_equal(unsorted.indices, csr.indices[backwards])


def test_a_long_frame_works(fit, ratings):
    assert_same_model(fit(ratings.to_frame()), fit(ratings))


def test_memory_mapped_input_works(fit, ratings, tmp_path):
    import joblib

    for data in (ratings, ratings.to_csr()):
        joblib.dump(data, path := tmp_path / type(data).__name__)
        assert_same_model(fit(joblib.load(path, mmap_mode="r")), fit(data))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_must_be_finite(fit, value):
    with pytest.raises(ValueError, match=r"finite|NaN"):
        fit(sparse.csr_array([[1, value], [0, 1]]))


@pytest.mark.parametrize(
    "data", [np.zeros((3, 3)), np.zeros((0, 3)), "ratings.csv", np.ones(3), None], ids=str
)
def test_unusable_data_is_refused(fit, data):
    with pytest.raises((ValueError, TypeError), match=r"no positives|no observed|2-D"):
        fit(data)


@pytest.mark.large
def test_offsets_are_64_bit(factor_fit):
    last = 69_999
    model = factor_fit(sparse.coo_array(([1.0, 1.0], ([0, last], [0, last]))), epochs=50)
    assert model.recommend(last, k=1, exclude_seen=False).items.tolist() == [last]
    assert last not in model.recommend(last, k=70_000).items


def test_a_billion_empty_rows_are_refused_with_the_remedy(fit):
    with pytest.raises((ValueError, MemoryError), match="from_frame"):
        fit(sparse.coo_array(([1.0], ([10**9], [3]))))


def test_an_untouched_item_ranks_last(fit, ratings):
    model = fit(np.pad(ratings.to_csr().toarray(), ((1, 0), (1, 0))))
    scores = all_scores(model)
    assert np.isfinite(scores).all() and np.isfinite(model.similar_items(0).scores).all()
    assert np.all(scores[:, 0] <= scores[:, 1:].min(axis=1))


def test_threads_change_nothing(fit):
    data = fl.datasets.synthetic(700, 600, 50_000)
    one, two, seven = (fit(data, epochs=2, threads=threads) for threads in (1, 2, 7))
    assert_same_model(one, two)
    assert_same_model(one, seven)


@pytest.mark.parametrize("seed", range(4))
def test_fold_in(fit, seed):
    rng = np.random.default_rng(seed)
    blocks = np.kron(np.eye(3), np.ones((40, 20))) * (rng.random((120, 60)) < 0.6)
    model = fit(blocks, epochs=60)
    before = pickle.loads(pickle.dumps(model))
    newcomer = [(500, item) for item in range(20, 30)]
    new_item = [(user, 900) for user in range(80, 104)]
    unseen = np.flatnonzero(blocks[0] == 0)[0]
    bigger = model.fold_in(pairs(*newcomer, *new_item, (0, unseen)))

    assert_same_model(model, before)
    assert type(bigger) is type(model) and bigger.history.equals(model.history)
    assert (bigger.user_ids[-1], bigger.item_ids[-1]) == (500, 900)
    assert not set(bigger.recommend(0, k=99).items) & {unseen, *np.flatnonzero(blocks[0])}
    if is_personal(model):
        if not isinstance(model, fl.Blend):  # whose popularity moves everyone's scores
            before, after = all_scores(model)[1:80], all_scores(bigger)[1:80, :60]
            np.testing.assert_allclose(after, before, atol=1e-5)
        assert set(bigger.recommend(500, k=5).items) <= set(range(30, 40))
        assert np.count_nonzero(bigger.recommend(range(104, 120), k=14).items == 900) >= 14
        assert 900 not in bigger.recommend(range(1, 80), k=3).items


@pytest.mark.parametrize("seed", range(4))
def test_a_folded_item_goes_on_learning(fit, tmp_path, seed):
    rng = np.random.default_rng(seed)
    blocks = np.kron(np.eye(3), np.ones((40, 20))) * (rng.random((120, 60)) < 0.5)
    buyers = [(user, 900) for user in range(80, 110)]
    fit(blocks, epochs=60).fold_in(pairs((0, 900))).save(tmp_path / "model")
    model = fl.load(tmp_path / "model").fold_in(pairs(*buyers))
    # Each user lacks about ten items of their own block, and forty of the others.
    assert np.count_nonzero(model.recommend(range(110, 120), k=16).items == 900) >= 9
    assert not is_personal(model) or 900 not in model.recommend(range(1, 40), k=3).items


def test_fold_in_remembers_dislikes(fit, ratings):
    model = fit(ratings.liked())
    bigger = model.fold_in(pairs(("new", 1000, 5), ("new", 1007, 1), ("cross", 1014, 1)).liked(4))
    assert not {1000, 1007} & set(bigger.recommend("new", k=80).items)
    assert 1014 not in bigger.recommend("cross", k=80).items
    only_dislikes = model.fold_in(pairs(("u1", 1000, 1)).liked(4))
    others = model.user_ids != "u1"
    assert np.array_equal(
        *(all_scores(m)[others, 1:].argmax(axis=1) for m in (model, only_dislikes))
    )
    assert 1000 not in only_dislikes.recommend("u1", k=80).items


def test_models_pickle_and_serve_from_threads(fit, ratings):
    model = fit(ratings)
    fresh = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(8) as pool:
        served = list(pool.map(lambda user: fresh.recommend([user]).to_frame(), model.user_ids))
    pd.testing.assert_frame_equal(
        pd.concat(served, ignore_index=True), model.recommend().to_frame(), check_dtype=False
    )


@pytest.mark.parametrize("name", FITS)
@given(
    st.integers(1, 40),
    st.integers(1, 70),
    st.integers(1, 40),
    st.integers(1, 80),
    st.integers(0, 999),
)
def test_odd_shapes(name, users, items, p, k, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.random((users, items)) < rng.random()
    matrix[-1, -1] = True
    assume(name != "sequence" or matrix.sum(axis=1).max() > 1)
    options = (
        {}
        if not KINDS[name].takes("negatives")
        else {"negatives": int(rng.integers(1, 9)), "batch_size": int(rng.integers(1, 50))}
    )
    if options and seed % 3 == 0:
        options["recipe"] = "paper"
    top = FITS[name](matrix, p=p, epochs=2, **options).recommend(k=k)
    assert np.isfinite(top.scores).all() and not matrix[top.users, top.items].any()
    assert len(top) == np.minimum(k, (~matrix).sum(axis=1)).sum()


def test_evaluate_measures_the_lists_that_are_served(fit, ratings):
    train, test = (part.liked() for part in ratings.split(0.3, by="user"))
    model, wanted = fit(train), pair_set(test)
    report = fl.evaluate(model, test, k=80, metrics=["coverage", "mean_rr"])
    for user, figure in report.per_user["mean_rr"].items():
        top = model.recommend(user, k=80)
        places = stats.rankdata(-top.scores)[[(user, item) in wanted for item in top.items]]
        assert figure == pytest.approx(np.mean(1 / places))


def test_users_without_training_pairs_are_counted(fit):
    model = fit(np.array([[1, 1, 0], [0, 0, 0], [0, 1, 0]]))
    with pytest.warns(UserWarning, match="1 of the 2 evaluated users have no training pair"):
        report = fl.evaluate(model, np.array([[0, 0, 1], [1, 0, 0], [0, 0, 0]]))
    assert (report.cold, report.cold_users.tolist()) == (1, [1])


def test_similar_items_rest_on_evidence(fit):
    rng = np.random.default_rng(0)
    blocks = np.kron(np.eye(3), np.ones((40, 20))) * (rng.random((120, 60)) < 0.6)
    model = fit(np.hstack([blocks, np.eye(120)[:, :40], np.zeros((120, 1))]), epochs=60)
    best = model.similar_items(0, k=10).items.tolist()
    assert set(best) <= set(range(1, 20)) and len(best) == 10
    assert len(model.similar_items(100)) == 0 and 100 not in model.similar_items(k=200).items
    assert model.similar_items(0, k=3, exclude=best[:2]).items.tolist() == best[2:5]
    assert model.similar_items([0, 1], candidates={0: best[:4:-1]}).items.tolist() == best[5:]


@pytest.mark.parametrize("name", KINDS)
def test_it_runs_in_the_grid_and_the_shell(name, ratings, tmp_path, capsys):
    quick = {"epochs": 2} if KINDS[name].takes("epochs") else {}
    results = run_grid(ratings, config={"seeds": 1, name: quick}, out=tmp_path / "grid", jobs=1)
    own = results[results["model"] == name]
    assert set(own["split"]) == {"validation", "test"} and own["ndcg"].max() > 0

    ratings.to_frame().to_csv(data := tmp_path / "data.csv", index=False)
    assert main(["fit", str(data), "--model", name, "--out", out := str(tmp_path / "m")]) == 0
    assert main(["recommend", out, "--users", "u1", "-k", "3"]) == 0
    assert isinstance(model := fl.load(out), KINDS[name].model)
    listed = [int(line.split(",")[1]) for line in capsys.readouterr().out.splitlines()[1:]]
    assert listed == model.recommend("u1", k=3).items.tolist()


@pytest.mark.parametrize("options", [{}, {"weights": True}, {"recipe": "paper"}], ids=str)
@pytest.mark.parametrize("name", ["bpr", "bce", "mlp"])
def test_an_item_without_events_is_known_and_last(name, options, ratings):
    table = pd.DataFrame({"item": [1000, 5], "title": ["old", "new"]})
    labels = ratings.binarize() if name == "bce" else ratings
    for model in (
        FITS[name](labels, items=table, **options),
        FITS[name](labels, **options).fold_in(items=table),
    ):
        assert model.recommend("u1", k=99).items[-1] == 5
        assert "new" in model.fold_in(pairs(("new", 1000, 1)).liked(4)).user_ids


def test_every_kind_must_give_its_reasons():
    assert "contributions" in fl.Model.__abstractmethods__
