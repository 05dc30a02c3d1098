"""Choose the build of the kernels that suits this processor."""

import os
import platform
from functools import cache
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import TYPE_CHECKING

if find_spec("fastlrann._kernels") is None:
    raise ImportError(
        "fastlrann's kernels are not built. In the checkout, run "
        "`python -m pip install -e .` (it needs a C compiler)."
    )

from fastlrann._kernels import supported_variants

AVAILABLE = [
    name
    for name in supported_variants()
    if name == "baseline" or find_spec(f"fastlrann._kernels_{name}")
]
VARIANT = os.environ.get("FASTLRANN_KERNELS") or AVAILABLE[-1]
if VARIANT not in AVAILABLE:
    raise ImportError(f"FASTLRANN_KERNELS is {VARIANT!r}, but this machine runs only {AVAILABLE}")

if TYPE_CHECKING or VARIANT == "baseline":
    from fastlrann import _kernels as kernels
else:
    kernels = import_module(f"fastlrann._kernels_{VARIANT}")

__all__ = ["AVAILABLE", "VARIANT", "configuration", "kernels", "show_config"]


@cache
def configuration() -> dict[str, str]:
    """The kernels in use, and the versions that results depend on."""
    packages = ("fastlrann", "numpy", "scipy", "pandas", "joblib")
    return {
        "kernels": VARIANT,
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        **{name: metadata.version(name) for name in packages},
    }


def show_config() -> None:
    """Print which build of the kernels is in use, and the versions of the main libraries.

    Examples
    --------
    >>> fl.show_config()  # doctest: +ELLIPSIS
    kernels: ...
    """
    for name, value in configuration().items():
        print(f"{name}: {value}")
