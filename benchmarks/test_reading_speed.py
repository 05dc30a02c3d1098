"""Reading large CSV files."""

import sys
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
from zoo import python

import fastlrann as fl
from benchmarks import OURS
from benchmarks.peers import seconds

# Linux can forget a process's earlier peak, so that importing does not hide what reading takes.
PEAK_GROWTH = """
import re, sys, pathlib, fastlrann as fl
status = pathlib.Path("/proc/self/status").read_text
size = lambda name: int(re.search(name + r":\\s+(\\d+)", status())[1]) * 1024
pathlib.Path("/proc/self/clear_refs").write_text("5")
before = size("VmRSS")
len(fl.read(sys.argv[1]))
print(size("VmHWM") - before)
"""


def ratings(columns):
    frame = fl.datasets.synthetic(100_000, 50_000, 10**7).to_frame()
    frame["time"] = np.random.default_rng(0).integers(10**9, 17 * 10**8, len(frame))
    return pa.table(frame.sample(frac=1, random_state=0).reset_index(drop=True)[columns])


def orders(dates=None):
    """Four million purchases of a million pairs, in the order of time."""
    rng = np.random.default_rng(0)
    pairs = fl.datasets.synthetic(50_000, 20_000, 10**6).to_frame()
    frame = pairs.iloc[rng.integers(len(pairs), size=4 * 10**6)]
    users, items = pa.array(frame["user"]), pa.array(frame["item"])
    times = pa.array(np.sort(rng.integers(16 * 10**8, 17 * 10**8, len(frame))))
    if dates:
        users, items = (
            pc.binary_join_element_wise(stem, ids.cast(pa.string()), "-")
            for stem, ids in (("customer", users), ("SKU", items))
        )
        times = pc.strftime(times.cast(pa.timestamp("s")), dates)
    return pa.table({"user": users, "item": items, "time": times})


FILES = {
    "10 million rows of integer ids": (partial(ratings, ["user", "item"]), 1.5),
    "The same with a rating and a time": (
        partial(ratings, ["user", "item", "rating", "time"]),
        1.5,
    ),
    "4 million rows with a time and many repeated pairs": (orders, 1.5),
    "The same with text ids and ISO dates": (partial(orders, "%Y-%m-%d %H:%M:%S"), 1.5),
    "The same with dates such as 12/31/24 10:05": (partial(orders, "%m/%d/%y %H:%M"), None),
}
every_file = pytest.mark.parametrize(
    "data",
    [pytest.param(name, marks=[pytest.mark.large] * ("ISO" not in name)) for name in FILES],
    scope="module",
)


@pytest.fixture(scope="module")
def path(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("read") / "log.csv"
    pyarrow.csv.write_csv(FILES[data][0](), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    yield path
    path.unlink()


@every_file
@pytest.mark.once
def test_read(timed, data, path):
    read = timed(data, OURS, partial(fl.read, path), table="reading", target=FILES[data][1])
    growth = int(python(PEAK_GROWTH, path)) if sys.platform == "linux" else np.nan
    timed.notes.update(merge=seconds(partial(len, read)), memory=growth / path.stat().st_size)


@pytest.mark.peer
@every_file
@pytest.mark.once
def test_read_in_pandas(timed, data, path):
    def call():
        frame = pd.read_csv(path)
        return pd.factorize(frame["user"]), pd.factorize(frame["item"])

    timed(data, "pandas", call, table="reading")
