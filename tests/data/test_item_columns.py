"""Item tables as people keep them, and what a blend learns from their columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastlrann as fl

ITEMS = np.arange(24)
SHELVES = ITEMS // 8
UNSOLD = [6, 7, 14, 15, 22, 23]


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    rows = [(u, u % 3 * 8 + n) for u in range(60) for n in rng.choice(6, 3, replace=False)]
    return fl.Interactions.from_frame(pd.DataFrame(rows, columns=["user", "item"]))


def test_a_counter_is_not_taken_for_the_ids(orders):
    table = pd.DataFrame({"id": ITEMS, "product_id": ITEMS[::-1] + 1, "title": "x"})
    with pytest.raises(ValueError, match=r"'id'.*'product_id'|'product_id'.*'id'"):
        fl.fit_popular(orders, items=table)
    with pytest.raises(ValueError, match=r"the index.*'ref'"):
        fl.fit_popular(orders, items=pd.DataFrame({"ref": ITEMS[::-1], "title": "x"}))


def test_a_table_needs_no_header(orders, tmp_path):
    (path := tmp_path / "items.dat").write_text("1::Low Tide (1990)::A|B\n2::Fog (1991)::B\n")
    titles = fl.fit_popular(orders, items=path).items["title"]
    assert titles.to_dict() == {1: "Low Tide (1990)", 2: "Fog (1991)"}


COLUMNS = {
    "prices": [f"€{30**shelf * (8 + (n + 5) % 8 / 20):,.2f}" for n, shelf in enumerate(SHELVES)],
    "dates": [f"{2000 + 9 * shelf}-03-{(n + 5) % 8 + 1:02}" for n, shelf in enumerate(SHELVES)],
    "printed vectors": [str(np.eye(3)[shelf] + n / 900) for n, shelf in enumerate(SHELVES)],
    "no spaces": [
        ("緑茶の葉", "電動工具", "木製玩具")[s] + chr(0x4E20 + n) for n, s in enumerate(SHELVES)
    ],
}


@pytest.mark.parametrize("cells", COLUMNS.values(), ids=COLUMNS)
def test_columns_of_text_teach_what_their_tidy_forms_would(orders, cells):
    model = fl.fit(orders, items=pd.DataFrame({"item": ITEMS, "about": cells}))
    found = model.similar_items(UNSOLD, k=3).items
    assert (found // 8).tolist() == np.repeat(SHELVES[UNSOLD], 3).tolist()


@pytest.mark.parametrize(
    "tags",
    [
        pa.array([f"{'abc'[shelf]}, own{n}" for n, shelf in enumerate(SHELVES)]),
        pa.array([["abc"[shelf]] for shelf in SHELVES], pa.list_(pa.string_view())),
    ],
    ids=["commas", "Arrow lists"],
)
def test_tags_are_capped(orders, tags):
    table = pa.table({"item": ITEMS, "tags": tags, "picture": [b"\xff\xd8"] * 24})
    found = fl.fit_popular(orders, items=table).recommend(0, k=5, max_per={"tags": 1}).items
    assert sorted(found // 8) == [0, 1, 2]


def test_new_items_are_among_similar_items_and_one_sale_does_not_undo_the_table(orders):
    model = fl.fit(orders, items=pd.DataFrame({"item": ITEMS, "shelf": [f"s{n}" for n in SHELVES]}))
    assert set(model.similar_items(0, k=7).items) == set(range(1, 8))
    assert 7 in model.similar_items(6, k=7).items
    for buyer in (1, 999):
        sold = model.fold_in(pd.DataFrame({"user": [buyer], "item": [6]}))
        assert (sold.similar_items(6, k=5).items // 8).tolist() == [0] * 5
