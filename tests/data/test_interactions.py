import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from zoo import pair_set, pairs

import fastlrann as fl
from fastlrann.data.pairs import Pairs

from_frame = fl.Interactions.from_frame


def names_someone(text):
    return text.strip().lower() not in ("", "null", "nan", "\\n")


def test_rows_follow_first_appearance():
    data = from_frame(
        pd.DataFrame({"who": ["b", "a", "b"], "what": [9, 9, 2]}), user="who", item="what"
    )
    assert (data.user_ids.tolist(), data.item_ids.tolist()) == (["b", "a"], [9, 2])
    assert data.to_csr().toarray().tolist() == [[1, 1], [1, 0]]


@given(
    st.lists(st.text(max_size=4).filter(names_someone), min_size=1, unique=True)
    | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, unique=True)
    | st.lists(st.integers(0, 2**64 - 1), min_size=1, unique=True)
)
def test_distinct_ids_stay_distinct(tmp_path, ids):
    column = pd.Series(ids, dtype=object)
    model = fl.fit_bpr(from_frame(pd.DataFrame({"user": column, "item": column})), 2, epochs=1)
    model.save(tmp_path / "model")
    model = fl.load(tmp_path / "model")
    assert model.user_ids.tolist() == ids
    assert model.recommend(ids[::-1], k=1, exclude_seen=False).users.tolist() == ids[::-1]
    assert model.recommend(ids[-1], k=1, exclude_seen=False).users.tolist() == ids[-1:]


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_column_types_do_not_matter(dtype):
    frame = pd.DataFrame({"user": ["b", "a"], "item": pd.array([3, 1], "Int32")})
    assert pair_set(from_frame(frame.astype({"user": dtype}))) == {("b", 3), ("a", 1)}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"user": [None, 1], "rating": [1, np.nan]}, "row 1.*not a finite"),
        ({"user": [1, "1"]}, "all 64-bit integers or all text"),
        ({"user": [1.5, 2.0]}, "all 64-bit integers or all text"),
        ({"user": [1, 2], "rating": [1, np.nan]}, "row 1.*not a finite"),
        ({"user": [1, 2], "rating": ["1", "good"]}, "row 1.*'good'"),
        ({"who": [1, 2]}, "name it with user="),
        ({"user": [1, 2], "customer_id": [1, 2]}, "choose one with user="),
    ],
)
def test_bad_frames_are_explained(columns, message):
    with pytest.raises((ValueError, TypeError), match=message):
        from_frame(pd.DataFrame(columns | {"item": [1, 2]}))


def test_repeats_merge_by_the_documented_rule():
    frame = pd.DataFrame({"user": [0, 0, 0, 0], "item": [1, 2, 1, 1], "rating": [2, 4, 5, 1]})
    assert from_frame(frame).values.tolist() == [1, 4]
    assert from_frame(frame.assign(time=[1, 1, 9, 5])).values.tolist() == [5, 4]
    assert from_frame(frame.rename(columns={"rating": "plays"})).values.tolist() == [8, 4]
    assert from_frame(frame, value=False).values.tolist() == [3, 1]
    for rule, merged in {"first": 2, "sum": 8, "mean": 8 / 3, "max": 5}.items():
        assert from_frame(frame, repeats=rule).values.tolist() == [merged, 4]
    with pytest.raises(ValueError, match="user 0 and item 1"):
        from_frame(frame, repeats="error")
    twice = sparse.coo_array(([2, 3], ([0, 0], [1, 1])))
    assert fl.Interactions.from_matrix(twice).values.tolist() == [5]


def test_the_data_shares_nothing_with_the_caller():
    matrix = sparse.csr_array(np.eye(3, dtype=np.float32))
    data = fl.Interactions.from_matrix(matrix)
    matrix.indices[:], matrix.data[:] = 99, 7
    data.to_csr().indices[:] = 99
    np.testing.assert_array_equal(data.to_csr().toarray(), np.eye(3))


@pytest.mark.parametrize(("part", "value"), [("indices", 99), ("indices", -1), ("indptr", 99)])
def test_a_damaged_sparse_matrix_is_refused(part, value):
    matrix = sparse.csr_array(np.eye(3))
    getattr(matrix, part)[1] = value
    with pytest.raises(ValueError, match=r"damaged|index"):
        fl.fit_bpr(matrix)


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 4))), st.integers(1, 9))
def test_pairs_sort_and_merge_in_pieces(monkeypatch, cells, piece):
    monkeypatch.setattr("fastlrann.data.pairs._SORTED_AT_ONCE", piece)
    built = Pairs.pattern(*np.array(cells, np.int32).reshape(-1, 2).T, (7, 5), threads=2)
    assert list(zip(built.users(), built.items, strict=True)) == sorted(set(cells))


@pytest.mark.parametrize("shape", [(3, 2**29), (70_000, 5000), (2**21, 1)])
def test_many_pairs_sort_as_numpy_sorts_them(shape):
    cells = np.random.default_rng(0).integers(0, shape, (300_000, 2), np.int32)
    built = Pairs.pattern(*cells.T, shape, threads=2)
    keys = np.unique(cells[:, 0].astype(np.int64) * shape[1] + cells[:, 1])
    np.testing.assert_array_equal([built.users(), built.items], np.divmod(keys, shape[1]))


@given(*[st.lists(st.tuples(st.integers(low, 6), st.integers(low, 20))) for low in (0, -1)])
def test_pairs_are_found_at_their_places(cells, asked):
    built = Pairs.pattern(*np.array(cells, np.int32).reshape(-1, 2).T, (7, 21))
    places = {cell: place for place, cell in enumerate(sorted(set(cells)))}
    asked = [*asked, *cells, (7, 0)]
    assert built.places_of(*np.array(asked).T).tolist() == [places.get(c, -1) for c in asked]


def test_a_long_column_of_text_ids_is_matched_like_a_list():
    model = fl.fit_neighbors(pairs(("a", "x"), ("a", "y"), ("b", "y"), ("b", "z"), ("c", "x")))
    users, items = list("cabbac"), list("zxyxzy")
    columns = [pd.Series(ids, dtype="string") for ids in (users, items)]
    assert model.predict(*columns).tolist() == model.predict(users, items).tolist()
    with pytest.raises(fl.UnknownIdError, match="'q'"):
        model.predict(columns[0].replace("b", "q"), columns[1])
    with pytest.raises(TypeError, match="user ids must be"):
        model.predict(columns[0].mask(columns[0] == "b"), columns[1])


def test_liked_and_binarize():
    data = pairs((0, 0, 5), (0, 1, 3), (0, 2, 1), *[(1, item, 0.1) for item in range(3)])
    assert data.binarize().values.tolist() == [1, 1, -1, 1, 1, 1]
    assert pair_set(data.liked()) == pair_set(data) - {(0, 2)}
    assert pair_set(data.liked(threshold=4)) == {(0, 0)}
    assert data.liked(threshold=4).shape == (2, 3)


def test_a_user_with_only_dislikes_likes_nothing():
    assert pair_set(pairs((0, 0, 0), (0, 1, 0), (1, 1, 1)).liked()) == {(1, 1)}


@pytest.mark.parametrize("by", ["random", "user", "time", "last"])
@pytest.mark.parametrize("size", [1, 0.4])
def test_splits_are_disjoint_and_complete(by, size):
    users = np.repeat(range(5), [3, 1, 1, 1, 3])
    data = from_frame(
        pd.DataFrame({"user": users, "item": range(9), "time": [5, 9, 1, 0, 0, 0, 8, 3, 2]})
    )
    train, test = data.split(size, by=by, seed=3)
    assert pair_set(train) | pair_set(test) == pair_set(data) and len(train) + len(test) == 9
    assert train.shape == test.shape == data.shape
    if by in ("user", "last"):
        assert test.to_frame()["user"].tolist() == [0, 4]
    if by == "last":
        assert test.to_frame()["item"].tolist() == [1, 6]
    if by == "time":
        assert test.times.min() > train.times.max()


def test_bad_splits_are_explained(ratings):
    for size, by, message in [
        (0.2, "time", "time column"),
        (1.5, "user", "below 1"),
        (0.2, "usr", "mean 'user'"),
    ]:
        with pytest.raises(ValueError, match=message):
            ratings.split(size, by=by)
