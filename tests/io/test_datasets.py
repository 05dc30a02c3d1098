import http.server
import threading
import zipfile
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlrann as fl
from fastlrann.datasets import _movielens

CSV = "userId,movieId,rating,timestamp\n1,10,4.0,964982703\n2,20,3.0,964982704\n"
FILES = {
    "ml-100k/u.data": "1\t10\t4\t964982703\n2\t20\t3\t964982704\n",
    "ml-1m/ratings.dat": "1::10::4::964982703\n2::20::3::964982704\n",
    "ml-20m/ratings.csv": CSV,
    "ml-32m/ratings.csv": CSV,
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder that stands in for GroupLens, served on loopback."""
    (folder := tmp_path / "site").mkdir()
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(_movielens, "URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("FASTLRANN_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("FASTLRANN_DATA", raising=False)
        yield folder
        server.shutdown()


@pytest.mark.parametrize("member", FILES)
def test_movielens_downloads_once(site, member):
    name = member.split("/")[0]
    with zipfile.ZipFile(site / f"{name}.zip", "w") as archive:
        archive.writestr(member, FILES[member])
    first = fl.datasets.movielens(name).to_frame()
    (site / f"{name}.zip").unlink()
    assert first.equals(fl.datasets.movielens(name).to_frame())
    assert first.values.tolist() == [[1, 10, 4, 964982703], [2, 20, 3, 964982704]]


@pytest.mark.parametrize("served", [None, b"<html>moved</html>"])
def test_a_failed_download_says_where_the_file_goes(site, tmp_path, served):
    if served:
        (site / "ml-1m.zip").write_bytes(served)
    with pytest.raises(OSError, match=r"by hand.*cache.ml-1m.ratings\.dat"):
        fl.datasets.movielens("ml-1m")
    assert not list((tmp_path / "cache" / "ml-1m").iterdir())


def test_another_release_of_the_studys_data_is_flagged(site, tmp_path, monkeypatch):
    (tmp_path / "ml-latest-small").mkdir()
    (tmp_path / "ml-latest-small/ratings.csv").write_text(CSV)
    monkeypatch.setenv("FASTLRANN_DATA", str(tmp_path))
    with pytest.warns(UserWarning, match="not the release"):
        assert len(fl.datasets.movielens()) == 2


@given(st.integers(1, 50), st.integers(1, 50), st.floats(0, 1))
def test_synthetic_data_has_exactly_the_size_asked_for(users, items, density):
    count = max(1, int(users * items * density))
    matrix = fl.datasets.synthetic(users, items, count).to_csr()
    assert (matrix.shape, matrix.nnz) == ((users, items), count)


def test_synthetic_data_is_seeded_long_tailed_and_of_low_rank():
    data = fl.datasets.synthetic()
    assert "synthetic" in repr(data)
    assert data.to_frame().equals(fl.datasets.synthetic().to_frame())
    assert not data.to_frame().equals(fl.datasets.synthetic(seed=1).to_frame())
    for side in ("user", "item"):
        counts = data.to_frame()[side].value_counts().to_numpy()
        assert counts[: len(counts) // 10].sum() > 0.3 * len(data)
    train, test = data.split()
    popular = fl.Factorization(np.ones((600, 1)), train.to_csr().getnnz(axis=0)[:, None], train)
    assert fl.evaluate(fl.fit_bpr(train), test)["ndcg"] > 1.2 * fl.evaluate(popular, test)["ndcg"]


def test_the_shop_is_seeded_and_has_tastes_repeats_and_launches():
    orders, products = fl.datasets.shop(500)
    assert orders.equals(fl.datasets.shop(500)[0])
    assert not orders.equals(fl.datasets.shop(500, seed=1)[0])
    assert set(orders["sku"]) <= set(products["sku"]) and set(orders["date"].dt.year) == {2024}
    assert 0.1 < orders.duplicated(["customer", "sku"]).mean() < 0.5
    assert 0.1 < (orders.groupby("sku")["date"].min() > "2024-06-01").mean() < 0.3
    past, future = fl.Interactions.from_frame(orders).split(0.1, by="time")
    near, popular = (fl.evaluate(fit(past), future) for fit in (fl.fit_neighbors, fl.fit_popular))
    assert near["ndcg"] > 1.3 * popular["ndcg"]
