"""What the grid adds to its runs, and what a second job buys."""

import json
import subprocess
import sys

import pytest
import real_data

from benchmarks import OURS
from benchmarks.peers import seconds

CONFIG = """
protocol = "paper"
seeds = 4
[mlp]
recipe = "paper"
inputs = ["concat", "hadamard"]
layers = [0, 1, 2, 3]
epochs = 10
"""


@pytest.mark.large
@pytest.mark.parametrize("jobs", [2, 1])
@pytest.mark.once
def test_jobs(timed, tmp_path, jobs):
    real_data.movielens()
    (tmp_path / "grid.toml").write_text(CONFIG)
    command = [
        sys.executable,
        "-m",
        "fastlrann.grid",
        "--data",
        "ml-latest-small",
        "--jobs",
        str(jobs),
    ]
    command += ["--config", tmp_path / "grid.toml", "--out", tmp_path / "out"]
    contest, side = "The grid command on two jobs, 32 networks", OURS if jobs == 2 else "one job"
    whole = timed(
        contest,
        side,
        lambda: seconds(lambda: subprocess.run(command, check=True)),
        rounds=1,
        target=1.8,
    )
    runs = sum(json.loads(path.read_text())["seconds"] for path in tmp_path.glob("out/runs/*.json"))
    timed.notes.update(quality=whole * jobs / runs - 1, metric="overhead")
