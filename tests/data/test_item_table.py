"""`items=`: reading the table, keeping it, and what a blend learns from it."""

import gzip
import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from zoo import assert_same_model, pairs

import fastlrann as fl

EVENTS = pairs((1, 10), (1, 20), (2, 20))
TABLE = pd.DataFrame(
    {"item": [20, 10, 30], "Title": ["Thé, vert", None, "Jam"], "price": [1.5, 2.0, np.nan]}
)
CSV = 'item,Title,price\n20,"Thé, vert",1.5\n10,,2\n30,Jam,\n'


def kept(items, data=EVENTS):
    frame = fl.fit_popular(data, items=items).items
    return frame.astype(object).where(frame.notna(), None).reset_index().values.tolist()


@pytest.mark.parametrize(
    "content",
    [
        CSV.encode(),
        CSV.encode("utf-16"),
        CSV.replace("\n", "\r\n\r\n").encode("cp1252"),
        "Our products\n\nProduct ID;Title;price\n20.0;Thé, vert;1,5\n10;;2\n;;\n30;Jam;\n".encode(),
        "\ufeffid\tTitle\tprice\n20\tThé, vert\t1.5\n10\t\t2\n30\tJam\t#N/A".encode(),
        TABLE.to_csv().encode(),
        TABLE.to_json(orient="records", lines=True).encode(),
        TABLE.to_parquet(),
    ],
)
def test_files_as_people_save_them_give_the_same_table(tmp_path, content):
    (tmp_path / "items").write_bytes(content)
    assert kept(tmp_path / "items") == [[20, "Thé, vert", 1.5], [10, None, 2], [30, "Jam", None]]


def test_frames_workbooks_and_archives_do_too(tmp_path):
    TABLE.to_excel(tmp_path / "items.xlsx", index=False)
    (tmp_path / "items.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    forms = (
        pl.from_pandas(TABLE),
        TABLE.set_index("item"),
        TABLE.set_index("item").rename_axis(None),
    )
    for form in (*forms, str(tmp_path / "items.xlsx"), tmp_path / "items.csv.gz"):
        assert kept(form) == kept(TABLE)


def test_a_files_ids_take_the_type_of_the_events(tmp_path):
    (tmp_path / "items.csv").write_text("sku,code\n7,01\n007,02\n")
    assert kept(tmp_path / "items.csv", pairs((1, "007"))) == [["7", "01"], ["007", "02"]]


def test_new_products_are_known_by_their_code_and_not_by_their_title():
    news = pd.DataFrame({"title": ["Jam"], "sku": ["b"]})
    assert fl.fit_popular(pairs((1, "a"))).fold_in(items=news).item_ids.tolist() == ["a", "b"]


def test_of_several_likely_columns_the_one_that_matches_is_the_id():
    assert kept(pd.DataFrame({"sku": ["a", "b"], "product_id": [10, 20]})) == [[10, "a"], [20, "b"]]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (TABLE.assign(item=[20, 10, 20]), "more than one row for item 20"),
        (TABLE.astype({"item": str}), r"of type text.*astype\(int\)"),
        (TABLE.assign(item=[20, None, 10]), "row 2 .* no id"),
        (TABLE.assign(item=[1, 2, 3]), "include none of the events' items"),
        ([10, 20], "a frame or the path"),
        ("item,a\n10,1\nx,2\n", "'x'.*not an integer"),
        ("item,a\n10,1\n20,2,3\n30,4\n", "line 3: expected 2 cells"),
        ('item,a\n10,"b\n20,c\n', "quote is not closed"),
        ("thing,a\n10,1\n", "name it item"),
        ("item,a,a\n10,1,2\n", "two columns named 'a'"),
    ],
)
def test_a_bad_table_is_named(tmp_path, items, message):
    if isinstance(items, str):
        (path := tmp_path / "items.csv").write_text(items)
        items = path
    with pytest.raises((ValueError, TypeError), match=message):
        fl.fit_popular(EVENTS, items=items)


def test_every_kind_keeps_the_table_and_knows_its_items(fit, ratings, tmp_path):
    ids = [*ratings.item_ids[1:], 5]
    table = pd.DataFrame({"sku": ids, "name": [f"={n}" for n in ids], "odd": [{"a": 1}, *ids[1:]]})
    plain, model = fit(ratings), fit(ratings, items=table)
    model.save(tmp_path / "model")
    np.load(tmp_path / "model", allow_pickle=False)["table.cells"]
    for mmap in (False, True):
        assert_same_model(loaded := fl.load(tmp_path / "model", mmap=mmap), model)
        pd.testing.assert_frame_equal(loaded.items, model.items)
    assert model.recommend("u1", k=3).scores.tolist() == plain.recommend("u1", k=3).scores.tolist()
    assert model.recommend("u1", candidates=[5]).to_frame()["name"].tolist() == ["=5"]
    assert "name" in pickle.loads(pickle.dumps(loaded.similar_items(ids[0]))).to_frame()
    assert loaded.fold_in(pairs(("new", 5))).items.equals(model.items)


def test_fold_in_adds_rows_and_replaces_cells():
    news = pd.DataFrame({"item": [10, 40], "price": [3, 4], "shelf": ["a", "b"]})
    model = fl.fit_popular(EVENTS, items=TABLE).fold_in(items=news)
    assert model.item_ids.tolist() == [10, 20, 30, 40]
    assert model.items.fillna({"Title": "", "price": 0, "shelf": ""}).values.tolist() == [
        ["Thé, vert", 1.5, ""], ["", 3, "a"], ["Jam", 0, ""], ["", 4, "b"],
    ]  # fmt: skip


@cache
def orders():
    """Each user keeps to one of four groups of the items below 200. Those from 200 on are new."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(600), 8)
    return pairs(*zip(users, 4 * rng.integers(0, 50, len(users)) + users % 4, strict=True))


def column(form):
    rng, groups = np.random.default_rng(1), np.arange(240) % 4
    return {
        "category": np.array(list("abcd"))[groups],
        "category number": np.array([7, 900, 3, 12])[groups],
        "tags": [f"x{rng.integers(5)}|g{group}" for group in groups],
        "lists": [[f"x{rng.integers(5)}", f"g{group}"] for group in groups],
        "text": [f"A fine Kind{group} thing, no. {n}" for n, group in enumerate(groups)],
        "number": groups + rng.random(240) / 2,
        "vector": list(np.eye(12)[groups] + rng.normal(0, 0.1, (240, 12))),
    }[form]


@pytest.mark.parametrize(
    "form", ["category", "category number", "tags", "lists", "text", "number", "vector"]
)
def test_a_blend_places_new_items_by_any_kind_of_column(form):
    model = fl.fit(orders(), items=pd.DataFrame({"about": column(form)}), effort=0.25)
    top = model.recommend(k=5, candidates=range(200, 240))
    assert np.mean(top.items % 4 == top.users % 4) > 0.95
    assert np.mean(model.recommend().items >= 200) < 0.025


def test_products_are_added_without_a_refit_and_then_serve_in_every_way():
    table = pd.DataFrame({"item": range(240), "about": column("tags")})
    before = fl.fit(orders(), items=table[:200])
    model = before.fold_in(items=table[200:])
    np.testing.assert_allclose(
        model.predict(3, range(200)), before.predict(3, range(200)), atol=0.1
    )
    top = model.recommend()
    assert np.any(top.items >= 200) and np.mean(top.items % 4 == top.users % 4) > 0.99
    assert set(model.recommend_for([201]).items % 4) == {1}
    assert set(model.similar_items(202, k=5).items % 4) == {2}
    reasons = model.explain(3, 203).set_index("item")["contribution"]
    assert reasons.sum() == pytest.approx(model.predict(3, 203)[0]) and len(reasons) > 3
    sold = model.fold_in(pairs(*((user, 203) for user in range(3, 160, 4))))
    assert np.mean(sold.recommend(range(163, 600, 4)).items == 203) > 0.03


def test_vectors_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match=r"'about'.*one length"):
        fl.fit(EVENTS, items=pd.DataFrame({"item": [10, 20], "about": [[0.5], [0.5, 1.0]]}))
