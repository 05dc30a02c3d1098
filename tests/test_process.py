"""How the library behaves inside someone else's process."""

import _thread
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from zoo import FITS, python

import fastlrann as fl
from fastlrann.runtime import cgroups, limits
from fastlrann.runtime import threads as _threads
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.dispatch import AVAILABLE

PACKAGE = Path(fl.__file__).parent


def test_a_first_fit_loads_no_heavy_library():
    code = (
        "import sys, fastlrann as fl; fl.fit_bpr([[1, 0], [0, 1]]).recommend();"
        "heavy = {'torch', 'matplotlib', 'sklearn', 'joblib', 'numba', 'scipy.special'};"
        "print(heavy & set(sys.modules))"
    )
    assert python(code) == "set()\n"


def test_the_commands_help_loads_no_numerical_library():
    code = """
import atexit, sys
from fastlrann.cli import main
atexit.register(lambda: print("numpy" in sys.modules))
main(["--help"])"""
    assert "recommend" in (shown := python(code)) and shown.endswith("False\n")


def test_the_public_names_can_be_listed_before_any_is_used():
    code = "import fastlrann as fl; print('fit' in dir(fl), hasattr(fl, 'fitt'), fl.fit.__name__)"
    assert python(code) == "True False fit\n"


def test_a_plain_install_does_all_but_draw(tmp_path):
    code = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "jinja2", "sklearn", "numba"]))
sys.stderr = sys.stdout
import numpy as np, pandas as pd, pytest, fastlrann as fl
from fastlrann.cli import main
open("grid.toml", "w").write("seeds = 1\\n[popular]")
pd.DataFrame(np.ones((4, 3)), columns=list("abc")).to_csv("table.csv")
assert main("grid --config grid.toml --jobs 1 --out out".split()) == 0
assert main("nmf table.csv -p 1 --out out".split()) == 0
items = pd.DataFrame({"item": range(40), "shelf": list("abcd") * 10})
fl.fit(fl.datasets.synthetic(50, 40, 500).liked(), items=items)
pytest.raises(ImportError, fl.load("out/nmf.model").plot).match("report extra")
pytest.raises(ImportError, fl.fit_bpr, np.eye(3), loss=lambda m: (m, 1)).match("numba extra")
pytest.raises(ImportError, __import__, "fastlrann.sklearn").match("sklearn extra")"""
    assert python(code, cwd=tmp_path).count('pip install ".[report]"') == 2
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written > {"summary.csv", "best.model", "item_factors.csv"}
    assert not written & {"report.html", "components.png"}


@pytest.mark.parametrize("name", AVAILABLE)
def test_show_config_names_the_kernels(name):
    shown = python(
        "import fastlrann; fastlrann.show_config()", env=os.environ | {"FASTLRANN_KERNELS": name}
    )
    assert f"kernels: {name}\n" in shown


def test_an_unbuilt_checkout_says_how_to_build(tmp_path):
    shutil.copytree(
        PACKAGE,
        tmp_path / "fastlrann",
        ignore=shutil.ignore_patterns("*.so", "*.pyd", "__pycache__"),
    )
    done = subprocess.run(
        [sys.executable, "-Sc", "from fastlrann import read"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "not built" in done.stderr and "pip install" in done.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_fit():
    code = """
import os, fastlrann as fl
data = fl.datasets.synthetic(900, 900, 50_000)
def work():
    for fit in (fl.fit_bpr, fl.fit_mlp, fl.fit_nmf):
        fit(data, 8, epochs=2, threads=2).recommend(threads=2)
work()
if not os.fork():
    work()
    os._exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert python(code) == "7\n"


def assert_interrupted(call):
    """The call would take hours, so getting past it at all shows that the interrupt got through."""
    before = threading.active_count()
    timer = threading.Timer(0.7, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        call()
    timer.join()
    assert threading.active_count() == before


def test_ctrl_c_stops_a_search_for_neighbors():
    data = fl.datasets.synthetic(3000, 20_000, 10**6)
    assert_interrupted(lambda: fl.fit_neighbors(data, 1500, threads=3))


@pytest.mark.parametrize(
    "fit",
    [
        partial(fl.fit, effort=16),
        partial(fl.fit_bpr, members=3, epochs=10**7),
        partial(fl.tune, fl.fit_als, epochs=[10**7]),
    ],
)
def test_ctrl_c_stops_a_call_that_makes_several_fits(fit):
    data = fl.datasets.synthetic(5000, 5000, 400_000).liked()
    assert_interrupted(lambda: fit(data, threads=3))


def test_ctrl_c_stops_a_fit(factor_fit):
    fit = factor_fit
    data = fl.datasets.synthetic(2000, 2000, 200_000)
    fit(data, epochs=1)
    assert_interrupted(lambda: fit(data, p=64, epochs=10**7, threads=3))


def test_ctrl_c_stops_one_long_epoch():
    data = fl.datasets.synthetic(20_000, 20_000, 10**6)
    assert_interrupted(lambda: fl.fit_bpr(data, 16, recipe="paper", l2=0.1, batch_size=1, epochs=1))


def test_ctrl_c_stops_a_ranking():
    model = fl.Factorization(np.ones((3 * 10**6, 2)), np.ones((3 * 10**6, 2)))
    assert_interrupted(lambda: model.recommend(k=1, threads=3))


def test_an_assisting_threads_error_reaches_the_caller():
    steps = [lambda: 1 / 0]
    with _threads.Crew(2) as crew:
        crew.assist(steps)
        crew.map(abs, [1, 2])  # queued behind the step, so that has ended
        with pytest.raises(ZeroDivisionError):
            crew.assist(steps)


def test_blas_and_floating_point_settings_are_restored(fit, ratings):
    FITS["nmf"](ratings)
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        fit(ratings).recommend()
        assert threadpoolctl.threadpool_info() == before
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def test_the_thread_budget_follows_the_quota_and_the_pool(monkeypatch):
    monkeypatch.setattr(_threads, "usable_cores", lambda: 6)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert _threads.thread_count(None) == 6
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert _threads.thread_count(None) == 2


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        (
            "0::/jobs/one\n",
            {"jobs/memory.max": "4096", "jobs/one/memory.max": "max", "jobs/cpu.max": "50 100"},
        ),
        (
            "5:memory:/jobs/one\n3:cpu,cpuacct:/jobs\n",
            {
                "memory/jobs/memory.limit_in_bytes": "8192",
                "memory/jobs/one/memory.limit_in_bytes": "4096",
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100",
                "cpu/jobs/cpu.cfs_quota_us": "100",
                "cpu/jobs/cpu.cfs_period_us": "100",
            },
        ),
    ],
)
def test_the_least_limit_of_nested_control_groups_counts(tmp_path, monkeypatch, memberships, files):
    for name, text in (files | {"self": memberships}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cgroups, "MEMBERSHIPS", tmp_path / "self")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert (limits.total_memory(), _threads.usable_cores.__wrapped__()) == (4096, 1)


def blas_threads():
    libraries = threadpoolctl.threadpool_info()
    return {each["num_threads"] for each in libraries if "numpy" in each["filepath"]}


@pytest.mark.parametrize("caller_holds_control", [False, True])
def test_blas_is_serial_in_any_thread_and_then_as_it_was(caller_holds_control):
    def inside():
        with serial_blas():
            return blas_threads()

    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        if not caller_holds_control:
            assert inside() == {1}
        assert pool.submit(inside).result() == {1}
        assert blas_threads() == {2}
        with threadpoolctl.threadpool_limits(1, "blas"):  # the caller can still change it
            assert blas_threads() == {1}


def test_blas_stays_serial_until_the_last_of_overlapping_calls_ends():
    first, second = serial_blas(), serial_blas()
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        first.__enter__()
        pool.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        pool.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == {2}


def test_a_fit_has_the_same_bits_from_any_thread():
    data = fl.datasets.synthetic(3000, 2000, 60_000)
    fit = partial(fl.fit_als, data, 200, epochs=2)
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(fit().item_factors, pool.submit(fit).result().item_factors)


def test_run_py_says_how_to_get_the_python_that_the_tests_need(tmp_path):
    shutil.copy(PACKAGE.parent / "run.py", tmp_path)
    (tmp_path / ".python-version").write_text("3.99\n")
    command = [sys.executable, tmp_path / "run.py", "test"]
    done = subprocess.run(command, capture_output=True, text=True, env={"PATH": str(tmp_path)})
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert "needs Python 3.99" in done.stderr and not (tmp_path / ".venv").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_a_fit_past_ulimit_is_refused_before_it_starts(limit):
    code = f"""
import resource, psutil, pytest, fastlrann as fl
data = fl.datasets.synthetic(200_000, 1000, 400_000)
most = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.{limit}, (most, most))
print(pytest.raises(MemoryError, fl.fit_bpr, data, 2048).value)"""
    assert "Lower p" in python(code)
