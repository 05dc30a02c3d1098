import sys
from importlib import import_module

import pytest
import real_data
from hypothesis import HealthCheck, settings
from zoo import FACTOR_KINDS, FITS, small_ratings

import fastlrann as fl
from fastlrann.runtime.dispatch import AVAILABLE, kernels

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(params=AVAILABLE)
def variant(request, monkeypatch):
    """Run the test on each build of the kernels that this processor supports."""
    suffix = "" if request.param == "baseline" else f"_{request.param}"
    build = import_module(f"fastlrann._kernels{suffix}")
    for name, module in list(sys.modules.items()):
        if name.startswith("fastlrann.") and getattr(module, "kernels", None) is kernels:
            monkeypatch.setattr(module, "kernels", build)


@pytest.fixture
def load(tmp_path):
    """Read a file with this content."""

    def load(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return fl.read(tmp_path / name, **options)

    return load


@pytest.fixture(params=["whole", "in pieces"])
def piece_size(request, monkeypatch):
    """Also run the test with text cut at every line, as a large file is cut at some."""
    if request.param == "in pieces":
        monkeypatch.setattr("fastlrann.io.text_file._PIECE_BYTES", (1, 1))


@pytest.fixture(params=FITS)
def fit(request):
    """Each kind of model, as a function of positive data."""
    return FITS[request.param]


@pytest.fixture(params=FACTOR_KINDS)
def factor_fit(request):
    """Each kind that has factors, all of which are fitted in epochs."""
    return FITS[request.param]


@pytest.fixture(scope="session")
def ratings():
    return small_ratings()


@pytest.fixture(scope="session")
def movielens():
    return real_data.movielens()


@pytest.fixture(scope="session")
def study_split():
    return real_data.study_split()
