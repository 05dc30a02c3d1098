"""The time and the memory of fits of 2 and of 20 million events, each in a process of its own."""

import json
import sys

import pytest
from zoo import python

from benchmarks import OURS

pytestmark = [
    pytest.mark.large,
    pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read as Linux reports it"),
]

GROWTH = """
import json, re, sys, time, numpy as np, pandas as pd, fastlrann as fl
from pathlib import Path
fit, users, size, heavy = json.loads(sys.argv[1])
rng = np.random.default_rng(0)
usual = fl.datasets.synthetic(users, users, size - heavy * 20_000)
lists = [rng.permutation(users)[:20_000] for _ in range(heavy)]
owners = np.repeat(np.arange(users, users + heavy), 20_000)
extra = pd.DataFrame({"user": owners, "item": np.concatenate(lists), "rating": 5})
data = fl.concat([usual, extra])
data = data.with_values(np.ones(len(data), np.float32), "count")
del usual

def memory(name):
    return 1024 * int(re.search(name + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
before, started = memory("VmRSS"), time.perf_counter()
model = getattr(fl, fit)(data)
elapsed, peak = time.perf_counter() - started, memory("VmHWM")
kept = sum(array.nbytes for array in model.state.arrays.values()) + model.seen.trained.items.nbytes
print([elapsed, peak, (peak - before - kept) / size])
"""


@pytest.mark.parametrize("fit", ["fit_neighbors", "fit"])
@pytest.mark.once
def test_growth(timed, fit):
    def run(*size):
        return json.loads(python(GROWTH, json.dumps([fit, *size]), timeout=1800))

    tenth = min(run(20_000, 2 * 10**6, 2) for _ in range(2))
    whole = timed("Growth", OURS, lambda: run(200_000, 2 * 10**7, 20), rounds=1, table="growth")
    timed.notes["sizes"] = {f"`{fit}`, 2 million": tenth, f"`{fit}`, 20 million": whole}
