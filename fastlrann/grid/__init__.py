"""Compare models over a grid of settings: `python -m fastlrann.grid`, or `run_grid`."""

from fastlrann.grid.runner import run_grid

__all__ = ["run_grid"]
