"""A picture of the components, and of the curve that chose their number."""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_MOST_TICKS, _MOST_IN_LEGEND = 25, 12


def components_figure(items: pd.DataFrame, fixed: list[int], trials: pd.DataFrame) -> Figure:
    """`items` has a row for each item and a column for each component."""
    has_curve = {"p", "rmse"} <= set(trials) and trials["p"].is_unique
    widths = [7, 3] if has_curve else [7]
    figure = pyplot.figure(figsize=(sum(widths), 3.6), layout="constrained")
    panels = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
    _components(panels[0], items, fixed)
    if has_curve:
        curve = trials.sort_values("p")
        panels[1].semilogy(curve["p"], curve["rmse"], "o-", color="black")
        panels[1].axvline(items.shape[1], color="grey", linestyle=":")
        panels[1].set(xlabel="p", ylabel="held-out RMSE")
        panels[1].xaxis.get_major_locator().set_params(integer=True)
    return figure


def _components(axes: Axes, items: pd.DataFrame, fixed: list[int]) -> None:
    labels = items.index
    is_scale = labels.dtype.kind in "iufM" and (
        labels.is_monotonic_increasing or labels.is_monotonic_decreasing
    )
    places = labels if is_scale else np.arange(len(labels))
    for k, column in items.items():
        style = {"linestyle": "--" if k in fixed else "-", "marker": "." * (len(labels) <= 40)}
        axes.plot(places, column.to_numpy(), label=f"{k}{' (fixed)' * (k in fixed)}", **style)  # type: ignore[arg-type]
    # The caller's text is drawn as it is, and never read as a formula.
    if not is_scale:
        ticks = places[:: -(-len(labels) // _MOST_TICKS)]
        names = [str(label)[:20] for label in labels[ticks]]
        axes.set_xticks(ticks, names, rotation=45, ha="right", parse_math=False)
    axes.set_xlabel(str(labels.name or "item"), parse_math=False)
    axes.set_ylabel("item factor")
    if items.shape[1] <= _MOST_IN_LEGEND:
        axes.legend(title="component", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
