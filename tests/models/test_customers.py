"""Erasing users, a table of them, and finding them for an item."""

import pickle

import numpy as np
import pandas as pd
import pytest
from zoo import FITS, positives, shop

import fastlrann as fl
from fastlrann.models.signals.trending import Trending


@pytest.mark.parametrize("name", [*FITS, "next", "repeats", "trending"])
def test_what_is_forgotten_leaves_no_trace_and_the_rest_serves_on(name, tmp_path):
    frame = shop(users=100).to_frame(events=True)[["user", "item", "time"]]
    frame["user"] = "customer-" + frame["user"].astype(str).str.zfill(3)
    frame["session"] = frame["user"] + (frame["time"] // 10**6).astype(str)
    users = pd.DataFrame({"user": frame["user"].unique(), "town": np.arange(100) % 4})
    users["note"] = users["user"].str.replace("customer", "secret")
    special = {
        "next": lambda data: fl.fit(data, task="next", exclude_seen=False, effort=0.1),
        "repeats": lambda data: fl.fit(data, exclude_seen=False, effort=0.1),
        "trending": lambda data: fl.fit_popular(data, half_life="9D"),
    }
    model = (FITS | special)[name](frame).fold_in(users=users)
    model.forget(users="customer-007").save(tmp_path / "model")
    later = fl.load(tmp_path / "model")
    for stored in ((tmp_path / "model").read_bytes(), pickle.dumps(model.forget(["customer-007"]))):
        assert (
            b"secret-008" in stored
            and b"customer-007" not in stored
            and b"secret-007" not in stored
        )
    assert positives(later) == {pair for pair in positives(model) if pair[0] != "customer-007"}
    scores = [m.predict("customer-050", model.item_ids) for m in (model, later)]
    assert np.corrcoef(*scores)[0, 1] > 0.99

    fewer = later.forget(items=[5, 9])
    assert set(later.item_ids) - set(fewer.item_ids) == {5, 9}
    scores = [m.predict("customer-050", fewer.item_ids) for m in (later, fewer)]
    assert np.corrcoef(*scores)[0, 1] > 0.9
    back = fewer.fold_in(pd.DataFrame({"user": ["customer-007"], "item": 5, "time": 1_711_000_000}))
    assert positives(back) == positives(fewer) | {("customer-007", 5)}
    assert len(back.recommend("customer-007")) == 10


def test_every_array_of_a_signal_has_an_axis_to_be_cut_along():
    from dataclasses import fields

    from fastlrann.models.blend.catalogue import SIGNALS

    for kind in SIGNALS:
        arrays = {each.name for each in fields(kind) if each.type is np.ndarray}
        assert arrays - set(kind.axes) <= {"gates", "inner", "inner_bias", "outer"}, kind
    assert Trending in SIGNALS


def test_an_unknown_id_is_no_erasure_and_nmf_keeps_its_constraints(tmp_path):
    table = np.random.default_rng(0).random((8, 5))
    model = fl.fit_nmf(table, 2, user_order=fl.descending([0, 1, 2]), sum_to_one="items")
    with pytest.raises(fl.UnknownIdError):
        model.forget(users=[99])
    model.forget(users=[0], items=[4]).save(tmp_path / "model")
    later = fl.load(tmp_path / "model")
    assert later.settings["user_order"] == [[1, 2, 1]]
    np.testing.assert_allclose(later.reconstruct(), model.reconstruct()[1:, :4])


@pytest.mark.parametrize("task", ["lists", "next"])
def test_a_user_with_no_events_gets_what_their_groups_favour(task):
    """The town decides the taste, and the shoe size nothing."""
    rng, ids = np.random.default_rng(0), np.arange(420)
    users = pd.DataFrame(
        {"customer": ids, "town": list("abcd") * 105, "shoe": rng.integers(36, 46, 420)}
    )
    model = fl.fit(shop(), users=users[:410], task=task, effort=0.25).fold_in(users=users[410:])
    top = model.recommend(ids[400:], k=5)
    assert np.mean(top.items % 4 == top.users % 4) > 0.8
    assert model.users.loc[415, "town"] == "d" and "segments" in set(model.parts["signal"])
    np.testing.assert_allclose(model.predict(top.users, top.items), top.scores, atol=1e-4)


@pytest.mark.parametrize("name", ["auto", "als", "neighbors", "bpr"])
def test_users_for_an_item_have_the_taste_for_it_and_do_not_have_it(name):
    model = FITS[name](shop(), p=8)
    asked = model.item_ids[np.argsort(-model.seen.popularity)[10:14]]
    top = model.users_for(asked, k=15)
    assert top.items.tolist() == asked.repeat(15).tolist()
    assert np.mean(top.users % 4 == top.items % 4) > 0.7
    assert (np.diff(top.scores.reshape(4, 15)) <= 0).all()
    assert not set(zip(top.users, top.items, strict=True)) & positives(model)
    assert len(model.users_for(asked[0], k=999, exclude_seen=False)) == 400
