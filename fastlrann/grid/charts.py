"""The report's pictures."""

import base64
import io
from collections.abc import Iterator
from dataclasses import replace

import matplotlib
import matplotlib.rcsetup
import numpy as np
from matplotlib.figure import Figure

from fastlrann.grid.outcomes import curves
from fastlrann.grid.tables import Findings

_BLUE, _GREY = "#2b6cb0", "#a0aec0"
_STYLE = {
    "text.parse_math": False,  # a row's name is the user's text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=[_BLUE]),
}


def pictures(findings: Findings) -> dict[str, str]:
    """Each chart that the findings allow, as a data URL."""
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        return {name: _data_url(figure) for name, figure in _figures(findings)}


def _figures(findings: Findings) -> Iterator[tuple[str, Figure]]:
    if findings.protocol.metric in findings.summary:
        yield "bars", _bars(findings)
        yield "seeds", _seeds(findings)
    if "fit_seconds" in findings.summary:
        yield "times", _times(findings)
    if any(runs and _has_curve(findings, name) for name, runs in findings.selected.items()):
        yield "curves", _curves(findings)
    for section in findings.sections:
        yield section.title, section.draw()


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _by_row(findings: Findings, label: str) -> Figure:
    names = findings.summary["name"].tolist()
    figure = Figure((8, 0.9 + 0.33 * min(len(names), 100)))
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), [name[:40] for name in names])
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=label)
    return figure


def _bars(findings: Findings) -> Figure:
    summary, metric = findings.summary, findings.protocol.metric
    figure = _by_row(findings, f"test {metric}")
    axes, places = figure.axes[0], np.arange(len(summary))
    if f"published_{metric}" in summary:
        axes.barh(places - 0.19, summary[metric], 0.38, color=_BLUE, label="here")
        axes.barh(
            places + 0.19, summary[f"published_{metric}"], 0.38, color=_GREY, label="published"
        )
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
    else:
        below, above = (
            (summary.get(f"{metric}_{end}", summary[metric]) - summary[metric]).abs().fillna(0)
            for end in ("low", "high")
        )
        axes.barh(places, summary[metric], 0.7, color=_BLUE, xerr=[below, above])
    return figure


def _times(findings: Findings) -> Figure:
    rows, figure = findings.summary.dropna(subset="fit_seconds"), Figure((8, 3.8))
    axes, metric = figure.subplots(), findings.protocol.metric
    # Rows are told apart in a legend, since names beside near points would overlap.
    for n, row in enumerate(rows.to_dict("records")):
        color, marker = matplotlib.colormaps["tab10"](n % 10), "osD^v"[n // 10 % 5]
        axes.plot(row["fit_seconds"], row[metric], marker, color=color, markersize=8)
    axes.set(xscale="log", xlabel="seconds to fit", ylabel=f"test {metric}", ylim=(0, None))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.grid(alpha=0.3)
    names = [name[:30] for name in rows["name"][:20]]
    figure.legend(axes.lines[:20], names, loc="outside right upper", frameon=False)
    return figure


def _has_curve(findings: Findings, name: str) -> bool:
    return any(len(record["epochs"]) > 1 for _, record in findings.finished("search", name))


def _seeds(findings: Findings) -> Figure:
    figure = _by_row(findings, findings.protocol.per_seed_label)
    for place, name in enumerate(findings.summary["name"]):
        figures = findings.protocol.per_seed(findings, name)
        figure.axes[0].plot(figures, np.full(len(figures), place), "o", color=_BLUE, alpha=0.6)
    figure.axes[0].grid(axis="y", alpha=0.3)
    return figure


def _curves(findings: Findings) -> Figure:
    rows = {
        name: runs
        for name, runs in findings.selected.items()
        if runs and _has_curve(findings, name)
    }
    columns = min(3, len(rows))
    lines = -(-len(rows) // columns)
    figure, first_of = Figure((8, 0.3 + 1.9 * min(lines, 40))), {}  # type: ignore[var-annotated]
    for place, (name, runs) in enumerate(rows.items(), 1):
        metric, _ = findings.protocol.criterion(runs[0])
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
        axes.axvline(runs[0].epoch or 1, color="black", linestyle=":", linewidth=0.8)
        axes.set(title=name[:30], xlabel="epoch", ylabel=metric)
        axes.locator_params(axis="x", integer=True)
    return figure
