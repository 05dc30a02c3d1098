"""Collaborative filtering on multicore CPUs.

The public names are listed in `_api`. They load at the first use of one, so that a command such as
`fastlrann --help` need not wait for NumPy and pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastlrann._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            api = import_module("fastlrann._api")
            globals().update({public: getattr(api, public) for public in api.__all__})
            globals()["__all__"] = api.__all__
        if name not in globals():
            raise AttributeError(f"module 'fastlrann' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
