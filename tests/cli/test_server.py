"""A real server on a free port of this machine."""

import re
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pandas as pd
import psutil
import pytest
from zoo import shop

import fastlrann as fl
from fastlrann.cli import main
from fastlrann.server.access import Access

TITLE = "<img src=x onerror=\"document.title='run'\"> No. {}"


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def serving(path, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "fastlrann", "serve", path, "--port", str(port), *options]
    with (
        path.with_suffix(".log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):

        def listens():
            assert process.poll() is None, path.with_suffix(".log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            until(listens)
            yield client, process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def model():
    table = pd.DataFrame({"item": range(150), "title": [TITLE.format(n) for n in range(150)]})
    return fl.fit(shop(users=100), items=table.assign(shelf=table["item"] % 4), effort=0.25)


@pytest.fixture(scope="module")
def client(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("served") / "shop.model")
    with serving(path, "--workers", "1") as (client, _):
        yield client
    assert path.with_suffix(".log").read_text().count("\n") == 1  # no id, and no traceback


def check_routes(client, model):
    def body(top):
        return {"items": top.items.tolist(), "scores": pytest.approx(top.scores.tolist())}

    for path, top in {
        "recommend?user=17&k=3": model.recommend(17, 3),
        "recommend?item=4&item=8&item=999": model.recommend_for([4, 8]),
        "recommend?user=17&item=4&offset=5": model.recommend(17, session=[4], offset=5),
        "recommend?user=4242": model.recommend_for([]),
        "recommend": model.recommend_for([]),
        "similar?item=4": model.similar_items(4),
    }.items():
        assert client.get(path).json() == body(top), path
    rules = {"where": {"shelf": [1, 2]}, "boost": {"shelf": {"2": 0.5}}, "exclude": [5], "k": 4}
    found = client.post("recommend", json={"user": 17, "items": [4], **rules}).json()
    assert found == body(model.recommend(17, session=[4], **rules))
    assert (
        client.get("explain?user=17&item=4").json()["items"]
        == model.explain(17, 4)["item"].tolist()
    )
    assert client.get("health").json()["model"] == "shop.model"
    assert {"get", "post"} == set(client.get("openapi.json").json()["paths"]["/recommend"])


def check_refusals(client):
    for status, cause, response in (
        (422, "k:", client.get("recommend?k=0")),
        (422, "integers", client.get("recommend?user=abc")),
        (404, "unknown item id 999", client.get("similar?item=999")),
        (422, "colour", client.post("recommend", json={"where": {"colour": "red"}})),
        (422, "kk", client.post("recommend", json={"kk": 1})),
        (
            422,
            "JSON",
            client.post("recommend", content="{", headers={"content-type": "application/json"}),
        ),
        (413, "Large", client.post("recommend", json={"items": [123456] * 200_000})),
        (414, "16,384", client.get("recommend?" + "item=1&" * 3000)),
        (400, "Host", client.get("recommend", headers={"Host": "shop.example"})),
    ):
        assert response.status_code == status and cause in response.text


def test_the_routes_answer_as_the_library_does_and_name_what_they_refuse(client, model):
    check_routes(client, model)
    check_refusals(client)


def test_baskets_that_arrive_together_each_get_their_own_list(client, model):
    def ask(n):
        return client.get("recommend", params={"item": [n] * (n % 5), "k": 3 + n % 2}).json()[
            "items"
        ]

    with ThreadPoolExecutor(12) as pool:
        for n, found in enumerate(pool.map(ask, range(140))):
            assert found == model.recommend_for([n] * (n % 5), 3 + n % 2).items.tolist()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_shows_history_list_and_reasons_as_text(client, model, tmp_path):
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--virtual-time-budget=20000",
        "--dump-dom",
    ]
    flags += ["--disable-background-networking", "--no-proxy-server", f"--user-data-dir={tmp_path}"]
    command = ["chromium", *flags, f"{client.base_url}/#user=17&item=4"]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    page = page.partition("<script>")[0]
    assert "<img" not in page and "<title>fastlrann</title>" in page
    listed = re.findall(r"<li>&lt;img[^<]* No\. (\d+)<", page.partition('id="list"')[2])
    assert list(map(int, listed)) == model.recommend(17, session=[4]).items.tolist()
    assert page.count("goes with &lt;img") == 10 and page.count("<li>") > 15


def test_it_needs_its_token_follows_its_file_and_outlives_a_damaged_one(model, tmp_path):
    model.save(path := tmp_path / "shop.model")
    first, second = model.recommend(17, k=2).items.tolist()
    with serving(path, "--workers", "2", "--token", "open sesame") as (client, process):
        assert client.get("recommend").status_code == 401
        assert client.get("recommend", headers={"Authorization": "Bearer no"}).status_code == 401
        client.headers.update({"Authorization": "Bearer open sesame", "Connection": "close"})

        def answers():
            return {client.get("recommend?user=17&k=1").json()["items"][0] for _ in range(20)}

        def mapped():
            workers = psutil.Process(process.pid).children(recursive=True)
            return [m.path for w in workers for m in w.memory_maps() if "shop.model" in m.path]

        until(lambda: len(mapped()) == 2)
        assert answers() == {first} and len(set(mapped())) == 1
        with ThreadPoolExecutor() as pool:
            meanwhile = pool.submit(lambda: set().union(*(answers() for _ in range(5))))
            model.with_rules(block=[first]).save(path)
            until(lambda: answers() == {second})
            assert meanwhile.result() <= {first, second}
        path.write_bytes(b"written over in place")
        until(lambda: client.get("health").json()["status"] == "stale")
        assert answers() == {second}
        model.save(path)
        until(lambda: answers() == {first})


def test_another_address_is_refused_without_a_token(monkeypatch, capsys):
    monkeypatch.delenv("FASTLRANN_TOKEN", raising=False)
    assert main(["serve", "absent.model", "--host", "0.0.0.0"]) == 1
    assert "token" in capsys.readouterr().err
    local, wide = Access.of("localhost", None, []), Access.of("0.0.0.0", "t", ["Shop.example"])
    hosts = [b"localhost:80", b"[::1]:80", b"192.0.2.1", b"shop.example:1", b"other.example"]
    assert [local.knows_host(host) for host in hosts] == [True, True, False, False, False]
    assert [wide.knows_host(host) for host in hosts] == [True, True, True, True, False]
