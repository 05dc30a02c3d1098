"""Baskets a second under wrk, which shares the two cores, against a hand-written WSGI handler."""

import json
import re
import shutil
import socket
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from urllib.parse import parse_qs, urlencode

import numpy as np
import pytest

import fastlrann as fl

pytestmark = [
    pytest.mark.large,
    pytest.mark.once,
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
CONNECTIONS, SECONDS = 16, 10
SCRIPT = "paths = {%s}\nrequest = function() return wrk.format(nil, paths[math.random(#paths)]) end"


@cache
def loaded(saved):
    return fl.load("shop.model", mmap=True)


def handler(request, start_response):
    model = loaded(Path("shop.model").stat().st_mtime_ns)
    top = model.recommend_for(parse_qs(request["QUERY_STRING"]).get("item", []), k=10, threads=1)
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(top.items.tolist()).encode()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    import real_data

    folder, rng = tmp_path_factory.mktemp("server"), np.random.default_rng(0)
    orders = fl.read(real_data.path_of("online-retail/orders.csv.gz"))
    fl.fit(orders, exclude_seen=False).save(folder / "shop.model")
    baskets = (
        orders.to_frame(events=True)
        .groupby("session")["item"]
        .agg(list)
        .sample(2000, random_state=0)
    )
    queries = (urlencode({"item": own[: rng.integers(1, 6)]}, doseq=True) for own in baskets)
    (folder / "baskets.lua").write_text(SCRIPT % ", ".join(f'"/recommend?{q}"' for q in queries))
    return folder


@pytest.mark.parametrize(
    "server", ["fastlrann serve", pytest.param("Gunicorn", marks=pytest.mark.peer)]
)
def test_baskets_a_second(timed, folder, server):
    if not shutil.which("wrk"):
        pytest.skip("needs wrk")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = f"fastlrann serve shop.model --workers 2 --port {port}".split()
    if server == "Gunicorn":
        words = f"gunicorn -w 2 -b 127.0.0.1:{port} {__name__}:handler --pythonpath".split()
        words.append(str(Path(__file__).parents[1]))

    def load(seconds):
        command = (
            f"wrk -t1 -c{CONNECTIONS} -d{seconds} --latency -s baskets.lua http://127.0.0.1:{port}"
        )
        return subprocess.run(command.split(), cwd=folder, capture_output=True, text=True).stdout

    with subprocess.Popen([sys.executable, "-m", *words], cwd=folder) as process:
        try:
            time.sleep(6)
            load(2)
            report = timed("Server", server, lambda: load(SECONDS), rounds=1, table="server")
        finally:
            process.terminate()
    assert "Non-2xx" not in report and "Socket errors" not in report
    timed.notes["rate"] = float(re.search(r"Requests/sec: +(\S+)", report)[1])
    timed.notes["p99"] = re.search(r"99% +(\S+)", report)[1]
