"""The report's pictures."""

import base64
import io
from collections.abc import Iterator
from dataclasses import replace

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from fastlrann.grid.runs import HISTOGRAM_EDGES
from fastlrann.grid.selection import criterion, curves
from fastlrann.grid.tables import Findings

_BLUE, _GREY = "#2b6cb0", "#a0aec0"
_STYLE = {
    "text.parse_math": False,  # a row's name is the user's text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "font.size": 9,
}


def pictures(findings: Findings) -> dict[str, str]:
    """Each chart that the findings allow, as a data URL."""
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        return {name: _data_url(figure) for name, figure in _figures(findings)}


def _figures(findings: Findings) -> Iterator[tuple[str, Figure]]:
    if findings.metric in findings.summary:
        yield "bars", _bars(findings)
        yield "seeds", _seeds(findings)
    if any(findings.selected.values()):
        yield "curves", _curves(findings)
    if findings.correlations:
        yield "histograms", _histograms(findings)


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _by_row(findings: Findings, label: str) -> Figure:
    names = list(findings.models)
    figure = Figure((8, 0.9 + 0.33 * min(len(names), 100)))
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), [name[:40] for name in names])
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=label)
    return figure


def _bars(findings: Findings) -> Figure:
    summary, metric = findings.summary, findings.metric
    figure = _by_row(findings, f"test {metric}")
    axes, places = figure.axes[0], np.arange(len(summary))
    if f"published_{metric}" in summary:
        axes.barh(places - 0.19, summary[metric], 0.38, color=_BLUE, label="here")
        axes.barh(
            places + 0.19, summary[f"published_{metric}"], 0.38, color=_GREY, label="published"
        )
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
    else:
        reach = None if findings.paper else (summary["ndcg_high"] - summary["ndcg"]).fillna(0)
        axes.barh(places, summary[metric], 0.7, color=_BLUE, xerr=reach)
    return figure


def _seeds(findings: Findings) -> Figure:
    figure = _by_row(findings, f"each seed's {'best ' * findings.paper}test {findings.metric}")
    for place, name in enumerate(findings.models):
        figures = findings.per_seed(name)
        figure.axes[0].plot(figures, np.full(len(figures), place), "o", color=_BLUE, alpha=0.6)
    figure.axes[0].grid(axis="y", alpha=0.3)
    return figure


def _curves(findings: Findings) -> Figure:
    rows = {name: runs for name, runs in findings.selected.items() if runs}
    columns = min(3, len(rows))
    lines = -(-len(rows) // columns)
    figure, first_of = Figure((8, 0.3 + 1.9 * min(lines, 40))), {}  # type: ignore[var-annotated]
    for place, (name, runs) in enumerate(rows.items(), 1):
        metric, _ = criterion(findings.grid.protocol, runs[0].model)
        axes = figure.add_subplot(lines, columns, place, sharey=first_of.get(metric))
        first_of.setdefault(metric, axes)
        chosen = [
            o
            for o in findings.finished("search", name)
            if replace(o[0], epoch=runs[0].epoch) in runs
        ]
        scores = curves(chosen, metric)
        epochs = np.arange(1, scores.shape[1] + 1)
        axes.plot(epochs, scores.T, color=_GREY, linewidth=0.7)
        axes.plot(epochs, scores.mean(axis=0), color=_BLUE)
        axes.axvline(runs[0].epoch, color="black", linestyle=":", linewidth=0.8)
        axes.set(title=name[:30], xlabel="epoch", ylabel=metric)
        axes.locator_params(axis="x", integer=True)
    return figure


def _histograms(findings: Findings) -> Figure:
    figure = Figure((8, len(findings.correlations)))
    panels = figure.subplots(len(findings.correlations) // 2, 2, sharex=True, squeeze=False).ravel()
    for axes, (name, seeds) in zip(panels, findings.correlations.items(), strict=True):
        counts = np.mean([seed["histogram"] for seed in seeds], axis=0)
        start = min(40, np.argmax(counts >= 0.5))
        axes.stairs(counts[start:], HISTOGRAM_EDGES[start:], fill=True, color=_BLUE)
        axes.set(title=name, xlabel="correlation", ylabel="count")
    return figure
