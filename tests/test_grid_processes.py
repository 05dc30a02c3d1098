"""The grid as real processes that get killed. All of them are started here, on loopback."""

import json
import random
import signal
import subprocess
import sys
import time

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
    return [(folder / name).read_text() for name in ("results.csv", "summary.csv")]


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


def test_dask_gives_the_same_results_though_a_worker_dies(unbroken, start, tmp_path):
    command, expected = unbroken
    dask, loopback = [sys.executable, "-m", "dask"], ["--host", "127.0.0.1", "--no-dashboard"]
    loopback += ["--dashboard-address", "127.0.0.1:0"]
    contact = tmp_path / "scheduler.json"
    start(*dask, "scheduler", *loopback, "--port", 0, "--scheduler-file", contact)
    wait_until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
    address = json.loads(contact.read_text())["address"]
    worker = [*dask, "worker", address, *loopback, "--nthreads", 1, "--no-nanny"]
    doomed = start(*worker)
    grid = start(*command, "--out", tmp_path / "out", "--scheduler", address)
    wait_for_runs(tmp_path / "out", 12)
    assert not (tmp_path / "out/.shared").exists()  # the data went over the network
    doomed.kill()
    start(*worker)
    assert grid.wait(200) == 0
    assert tables(tmp_path / "out") == expected
