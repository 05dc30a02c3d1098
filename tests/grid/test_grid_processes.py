"""The grid as real processes that get killed. All of them are started here, on loopback."""

import json
import os
import random
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

from fastlrann.runtime.threads import usable_cores

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
CONFIG = """
seeds = 4
[bpr]
lr = [0.03, 0.1]
epochs = 8
[mlp]
embeddings = ["random", "pretrained"]
lr = [0.003, 0.01]
layers = 0
epochs = 2
"""


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    (folder / "grid.toml").write_text(CONFIG)
    command = [sys.executable, "-m", "fastlrann.grid", "--config", folder / "grid.toml"]
    subprocess.run(
        [*command, "--out", folder / "out", "--jobs", "1"], check=True, capture_output=True
    )
    return command, tables(folder / "out")


def tables(folder):
    summary = pd.read_csv(folder / "summary.csv").drop(columns=["fit_seconds", "serve_ms"])
    return (folder / "results.csv").read_text(), summary.to_csv()


@pytest.fixture
def start():
    started = []

    def start(*command, **options):
        started.append(psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill() if process.poll() is None else None
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_for_runs(folder, count):
    wait_until(lambda: len(list(folder.glob("runs/*.json"))) >= count)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.large
def test_killed_at_random_points_it_resumes_to_the_same_results(unbroken, start, tmp_path):
    command, expected = unbroken
    points = sorted(random.Random(0).sample(range(1, 22), 3))
    for count, number in zip(points, (signal.SIGKILL, signal.SIGINT, signal.SIGKILL), strict=True):
        # A shell's background jobs inherit an ignored SIGINT.
        grid = start(
            *command,
            "--out",
            tmp_path,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_for_runs(tmp_path, max(count, len(list(tmp_path.glob("runs/*.json"))) + 1))
        children = grid.children(recursive=True)
        grid.send_signal(number)
        assert grid.wait(100) == (130 if number == signal.SIGINT else -number)
        wait_until(lambda children=children: all(map(gone, children)))
    assert start(*command, "--out", tmp_path).wait(200) == 0
    assert tables(tmp_path) == expected


@pytest.mark.skipif(usable_cores() < 2, reason="one job runs without workers")
def test_a_dead_worker_is_replaced(unbroken, start, tmp_path):
    command, expected = unbroken
    grid = start(*command, "--out", tmp_path, "--jobs", 2)
    wait_for_runs(tmp_path, 3)
    next(child for child in grid.children() if "LokyProcess" in " ".join(child.cmdline())).kill()
    assert grid.wait(200) == 0
    assert tables(tmp_path) == expected


RIVAL = """
import os, time
from pathlib import Path
import fastlrann as fl

def waiting(train, n):
    Path(f"holds-{os.getpid()}").touch()
    while not Path("go").exists():
        time.sleep(0.01)
    return fl.fit_popular(train)

def fatal(train):
    os._exit(1)
"""


@pytest.fixture
def cluster(start, tmp_path):
    """A scheduler's address, and a function that starts a worker process for it."""
    (tmp_path / "dask_rival.py").write_text(RIVAL)
    dask, loopback = [sys.executable, "-m", "dask"], ["--host", "127.0.0.1", "--no-dashboard"]
    loopback += ["--dashboard-address", "127.0.0.1:0"]
    contact = tmp_path / "scheduler.json"
    env = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    start(*dask, "scheduler", *loopback, "--port", 0, "--scheduler-file", contact, env=env)
    wait_until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
    address = json.loads(contact.read_text())["address"]
    worker = [*dask, "worker", address, *loopback, "--nthreads", 1, "--no-nanny"]
    return address, lambda: start(*worker, cwd=tmp_path)


def custom_grid(start, folder, address, section, **options):
    (folder / "grid.toml").write_text(f"seeds = 1\n[custom]\n{section}")
    words = ["--config", "grid.toml", "--out", "out", "--scheduler", address]
    return start(sys.executable, "-m", "fastlrann.grid", *words, cwd=folder, **options)


@pytest.mark.large
def test_dask_gives_the_same_results(unbroken, cluster, start, tmp_path):
    (command, expected), (address, worker) = unbroken, cluster
    worker()
    grid = start(*command, "--out", tmp_path / "out", "--scheduler", address)
    wait_for_runs(tmp_path / "out", 1)
    assert not (tmp_path / "out/.shared").exists()  # the data went over the network
    assert grid.wait(200) == 0
    assert tables(tmp_path / "out") == expected


def test_a_lone_worker_and_late_ones_get_runs_and_a_killed_ones_is_redone(cluster, start, tmp_path):
    address, worker = cluster
    first, section = worker(), f'function = "dask_rival:waiting"\nn = {list(range(8))}'
    grid = custom_grid(start, tmp_path, address, section)
    wait_until((tmp_path / f"holds-{first.pid}").exists)
    for late in [worker(), worker()]:
        wait_until((tmp_path / f"holds-{late.pid}").exists)
    first.kill()
    (tmp_path / "go").touch()
    assert grid.wait(200) == 0
    assert pd.read_csv(tmp_path / "out/results.csv")["n"].nunique() == 8


def test_a_run_that_kills_its_workers_ends_the_command(cluster, start, tmp_path):
    address, worker = cluster
    for _ in range(3):
        worker()
    section = 'function = "dask_rival:fatal"'
    grid = custom_grid(start, tmp_path, address, section, stderr=subprocess.PIPE)
    assert b"workers keep dying" in grid.communicate(timeout=200)[1] and grid.returncode == 1
