"""The grid's findings, for the terminal and as files."""

import warnings
from importlib.resources import files
from pathlib import Path

import pandas as pd

from fastlrann.grid.tables import Findings, shown_settings
from fastlrann.io.files import atomic_write
from fastlrann.io.writing import write_csv
from fastlrann.runtime.extras import extra_needed, has_extra


def _notes(findings: Findings) -> list[str]:
    notes = [*findings.protocol.notes(findings), f"Top-k metrics are at k={findings.grid.k}."]
    return notes + [f"best.model is {findings.shipped}, fitted on all the data."] * bool(
        findings.shipped
    )


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    if value > 1 and value.is_integer():
        return f"{value:,.0f}"
    return f"{value:.0e}" if 0 < abs(value) < 5e-5 else f"{value:.4f}"


def _cells(frame: pd.DataFrame) -> pd.DataFrame:
    times = frame.columns.intersection(["fit_seconds", "serve_ms"])
    cells = frame.astype(object).map(_cell)
    cells[times] = frame[times].map(lambda time: "" if pd.isna(time) else f"{time:,.2f}")
    return cells


def terminal_text(findings: Findings) -> str:
    summary = _cells(findings.summary.set_index("name").rename_axis(None))
    summary = summary.drop(columns=["settings", "selected_on"], errors="ignore")
    blocks = [f"Data: {findings.data}", "\n".join(_notes(findings)), summary.to_string()]
    for section in findings.sections:
        blocks += [section.title, _cells(section.table.T).to_string()]
    return "\n\n".join([*blocks, findings.verdict])


def write_report(findings: Findings, folder: Path) -> None:
    for name, frame in (("results.csv", findings.results), ("summary.csv", findings.summary)):
        with atomic_write(folder / name) as file:
            write_csv(frame.assign(data=findings.data.partition(":")[0]), file)
    if has_extra("report"):
        with atomic_write(folder / "report.html") as file:
            file.write(_page(findings).encode())
    else:
        message = extra_needed("report", "report.html") + ", and then the same command"
        warnings.warn(message, stacklevel=4)


def _page(findings: Findings) -> str:
    import jinja2

    from fastlrann.grid.charts import pictures

    records = [record for _, record in findings.outcomes]
    searched: dict[str, dict[str, dict[object, None]]] = {}
    for candidate in findings.grid.candidates:
        for key, value in shown_settings(candidate.settings).items():
            searched.setdefault(candidate.name, {}).setdefault(key, {})[value] = None
    source = (files("fastlrann.grid") / "report.html.jinja").read_text("utf-8")
    return jinja2.Template(source, autoescape=True).render(
        findings=findings,
        notes=_notes(findings),
        summary=_cells(findings.summary),
        sections=[(s, _cells(s.table).reset_index(names="")) for s in findings.sections],
        pictures=pictures(findings),
        searched=searched,
        failures=[(run, record["error"]) for run, record in findings.outcomes if "error" in record],
        core_minutes=sum(record["cpu_seconds"] for record in records) / 60,
        environments=_cells(pd.DataFrame([r["environment"] for r in records]).drop_duplicates()),
    )
