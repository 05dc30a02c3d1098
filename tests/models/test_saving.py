import json
import mmap
import os
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from zoo import FITS, FIXTURES, assert_same_model, pairs, positives, python

import fastlrann as fl
from fastlrann.io.files import atomic_write
from fastlrann.models.kinds import KINDS

STORED = ["factorization", "network", "nmf"]


def test_a_model_survives_saving(fit, ratings, tmp_path):
    model = fit(ratings.liked())
    model.save(tmp_path / "model")
    loaded = fl.load(tmp_path / "model")
    assert_same_model(loaded, model)
    assert type(loaded) is type(model) and loaded.settings == model.settings
    assert loaded.history.equals(model.history)
    news = pairs(("new", 1000), ("new", 5))
    assert_same_model(loaded.fold_in(news), model.fold_in(news))
    code = "import sys, fastlrann as fl; print(fl.load(sys.argv[1]).recommend().items.tolist())"
    assert json.loads(python(code, tmp_path / "model")) == model.recommend().items.tolist()


@pytest.mark.parametrize("kind", STORED)
def test_format_version_1_opens(kind):
    model = fl.load(FIXTURES / f"{kind}-v1.model")
    expected = pd.read_csv(FIXTURES / "models-v1.csv", dtype={"user": str}).query("kind == @kind")
    top = model.recommend()
    assert (top.users.tolist(), top.items.tolist()) == (
        expected["user"].tolist(),
        expected["item"].tolist(),
    )
    np.testing.assert_allclose(top.scores, expected["score"], atol=1e-5)
    assert len(model.history) == 3 and model.settings["p"] == 2
    assert len(model.fold_in(pairs(("new", 10))).recommend("new")) == 3


@pytest.mark.parametrize("kind", ["als", "neighbors", "popular", "blend"])
def test_the_kinds_of_release_0_3_open_whole(kind, tmp_path):
    model = fl.load(FIXTURES / f"{kind}-v1.model")
    expected = pd.read_csv(FIXTURES / "shop-models-v1.csv").query("kind == @kind")
    top = model.recommend([1, 2, 3], k=3).to_frame()
    assert (
        top[["user", "item", "title"]].values.tolist()
        == expected[["user", "item", "title"]].values.tolist()
    )
    np.testing.assert_allclose(top["score"], expected["score"], rtol=1e-4)
    assert model.fold_in(pairs((99, "P289"))).recommend(99, k=1).users.tolist() == [99]
    model.save(tmp_path / "again")
    assert_same_model(fl.load(tmp_path / "again"), model)
    pd.testing.assert_frame_equal(
        model.items,
        fl.datasets.shop(1)[1].set_index("sku").loc[model.items.index],
        check_names=False,
        check_dtype=False,
        check_index_type=False,
    )


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("0.3.0/*.model")), ids=lambda path: path.stem)
def test_models_of_0_3_0_serve_the_same_lists_and_fold_in(path, tmp_path):
    expected = pd.read_csv(path.with_name("lists.csv")).query("model == @path.stem")
    value = "rating" if re.search("ratings|liked|labels", path.stem) else "quantity"
    columns = ["user", "item", value] + ["time"] * ("without-times" not in path.stem)
    day = pd.read_csv(path.with_name("events.csv"))[-12:][columns]
    fl.load(path).save(tmp_path / "again")
    for model in (fl.load(path), fl.load(path, mmap=True), fl.load(tmp_path / "again")):
        later = model.fold_in(day)
        calls = {
            "users": model.recommend([1, 2, 9], k=3),
            "basket": model.recommend_for([101, 137, 112], k=3, exclude_seen=True),
            "stranger": model.recommend(999, k=3, unknown="popular"),
            "folded": later.recommend([26, 9], k=3),
        }
        for call, rows in expected.groupby("call"):
            assert calls[call].items.tolist() == rows["item"].tolist(), call
            np.testing.assert_allclose(calls[call].scores, rows["score"], rtol=2e-3)
        assert positives(later) == positives(model) | set(
            zip(day["user"], day["item"], strict=True)
        )
        later.save(tmp_path / "later")
        assert_same_model(fl.load(tmp_path / "later"), later)


def test_every_kind_of_model_has_a_stored_fixture():
    stored = {fl.load(path).kind for path in FIXTURES.glob("*.model")}
    assert stored == {kind.model.kind for kind in KINDS.values()}


def test_a_failed_save_leaves_the_old_file(ratings, tmp_path, monkeypatch):
    (path := tmp_path / "model").write_text("old")

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        FITS["bpr"](ratings).save(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def rewritten(kind, path, change):
    members = dict(np.load(FIXTURES / f"{kind}-v1.model"))
    header = json.loads(members.pop("header").tobytes())
    change(header, members)
    with path.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **members)
    return path


def test_foreign_and_newer_files_are_told_apart(tmp_path):
    with pytest.raises(ValueError, match=r"later version.*format version 99.*upgrade"):
        fl.load(rewritten("nmf", tmp_path / "newer", lambda header, _: header.update(version=99)))
    with pytest.raises(ValueError, match=r"later version.*a kind of model, 'other'.*upgrade"):
        fl.load(rewritten("nmf", tmp_path / "newer", lambda header, _: header.update(kind="other")))
    np.savez(tmp_path / "foreign.npz", header=np.array([print], object))
    for path in (tmp_path / "foreign.npz", __file__):
        with pytest.raises(ValueError, match="not a fastlrann model"):
            fl.load(path)
    with pytest.raises(FileNotFoundError):
        fl.load(tmp_path / "missing")


@pytest.mark.parametrize("kind", STORED)
@pytest.mark.parametrize(
    "change",
    [
        lambda h, m: m["trained.items"].put(0, 4),
        lambda h, m: m["trained.items"].put(0, -1),
        lambda h, m: m["trained.items"].put(1, m["trained.items"][0]),
        lambda h, m: m["trained.starts"].put(1, 99),
        lambda h, m: m["model.item_factors"].put(0, np.nan),
        lambda h, m: m["item_ids"].put(0, m["item_ids"][1]),
        lambda h, m: m.update({"model.item_bias": m["model.item_bias"][1:]}),
        lambda h, m: m.update({"model.user_factors": m["model.user_factors"][:, :1]}),
        lambda h, m: m.update({"dropped.starts": m["dropped.starts"].astype(np.int32)}),
        lambda h, m: m.pop("model.user_bias"),
        lambda h, m: h["user_ids"].pop(),
        lambda h, m: h["settings"].update(l2=-1),
    ],
)
def test_inconsistent_files_are_refused(tmp_path, kind, change):
    with pytest.raises(ValueError, match="damaged"):
        fl.load(rewritten(kind, tmp_path / "model", change))


@pytest.mark.parametrize("kind", STORED)
@given(st.floats(0, 0.9999), st.integers(1, 255), st.booleans())
def test_damaged_bytes_are_refused_or_harmless(tmp_path, kind, where, flip, truncate):
    content = bytearray((FIXTURES / f"{kind}-v1.model").read_bytes())
    at = int(where * len(content))
    content[at] ^= flip
    (tmp_path / "model").write_bytes(content[:at] if truncate else content)
    try:
        model = fl.load(tmp_path / "model")
    except ValueError as error:
        assert "truncated or damaged" in str(error)
    else:  # the change was in a field that nothing reads, such as a date
        assert not truncate
        assert_same_model(model, fl.load(FIXTURES / f"{kind}-v1.model"))


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="needs the superuser")
def test_saving_keeps_the_owner_the_group_and_the_mode(ratings, tmp_path):
    (model := fl.fit_popular(ratings)).save(path := tmp_path / "model")
    os.chown(path, 1234, 4321)
    path.chmod(0o640)
    model.save(path)
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (
        1234,
        4321,
        0o640,
    )


@pytest.mark.skipif(os.name == "nt", reason="needs file locks")
def test_leftovers_name_their_target_and_do_not_pile_up(ratings, tmp_path):
    killed = (
        "import os, sys; from fastlrann.io.files import atomic_write\n"
        "with atomic_write(sys.argv[1]) as file: file.write(b'half'); file.flush(); os._exit(0)"
    )
    for _ in range(2):
        python(killed, path := tmp_path / "shop.model")
    assert [entry.name for entry in tmp_path.iterdir()] == [".shop.model.0.partial"]
    with atomic_write(path) as slow:  # a writer that is still at work loses nothing
        slow.write(b"last")
        fl.fit_popular(ratings).save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"last")


@pytest.mark.parametrize(
    ("name", "member", "value"),
    [
        ("neighbors", "model.weights.items", 80),
        ("neighbors", "model.weights.values", np.inf),
        ("popular", "model.scores", np.nan),
        ("auto", "model.bpr.bias", np.nan),
    ],
)
def test_damaged_arrays_of_the_other_kinds_are_refused(ratings, tmp_path, name, member, value):
    FITS[name](ratings).save(path := tmp_path / "model.npz")
    members = dict(np.load(path))
    members[member][-1] = value
    np.savez(path, **members)
    with pytest.raises(ValueError, match="damaged"):
        fl.load(path)


@pytest.mark.skipif(os.name == "nt", reason="a mapped file cannot be replaced there")
def test_a_mapped_model_shares_the_file_and_outlives_its_replacement(ratings, tmp_path):
    (model := FITS["bpr"](ratings)).save(path := tmp_path / "model")
    mapped = fl.load(path, mmap=True)
    for array in (mapped.scorer.user_factors, mapped.item_factors, mapped.seen.trained.items):
        assert array.ctypes.data % 64 == 0
        while isinstance(array, np.ndarray):
            array = array.base
        assert isinstance(array, mmap.mmap)
    FITS["popular"](ratings).save(path)
    assert_same_model(mapped, model)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        fl.load(path, mmap=True)


@pytest.mark.parametrize("name", ["factorization", "network", "nmf"])
def test_a_file_of_an_earlier_release_can_be_mapped(name):
    path = FIXTURES / f"{name}-v1.model"
    assert_same_model(fl.load(path, mmap=True), fl.load(path))
