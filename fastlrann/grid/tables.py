"""Turn finished runs into the grid's tables."""

import json
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from fastlrann.grid.outcomes import Outcomes
from fastlrann.grid.plan import Run
from fastlrann.grid.plugins import analysis_named, protocol_named
from fastlrann.grid.protocol import Protocol, Section
from fastlrann.selection.splits import TEST_METRICS
from fastlrann.training.settings import StoredSettings


def shown_settings(settings: StoredSettings) -> StoredSettings:
    """Lists become text, and constraints a count."""
    shown = {key: json.dumps(v) if isinstance(v, list) else v for key, v in settings.items()}
    return shown | {key: len(settings[key]) for key in settings if key.endswith("_order")}


@dataclass(frozen=True)
class Findings(Outcomes):
    data: str  # a description

    @cached_property
    def protocol(self) -> Protocol:
        return protocol_named(self.grid.protocol)

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(candidate.name for candidate in self.grid.candidates))

    @cached_property
    def selected(self) -> dict[str, list[Run]]:
        """The chosen runs of each row that was searched."""
        searched = {name: self.of("search", name) for name in self.names}
        return {name: self.protocol.select(found) for name, found in searched.items() if found}

    @cached_property
    def shipped(self) -> str | None:
        """The best row on validation data, of those that give a model that can be saved."""
        scores = pd.Series(
            {n: self.protocol.validation_score(self, n) for n in self.names}
        ).dropna()
        saveable = [n for n in scores.index if self.finished("test", n)[0][1].get("ships", True)]
        return str(scores[saveable].idxmax()) if saveable else None

    @cached_property
    def verdict(self) -> str:
        return self.protocol.verdict(self, self.summary)

    @cached_property
    def sections(self) -> list[Section]:
        found = (analysis_named(name).section(self) for name in self.grid.analyses)
        return [section for section in found if section]

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row for each run and epoch, and one for each failed run."""
        rows = []
        for run, record in self.of("search") + self.of("test"):
            split = "test" if run.stage == "test" else self.protocol.searched_on
            head = {
                "name": run.name,
                "model": run.model,
                "run": run.key,
                "split": split,
                "seed": run.seed,
            }
            head |= {"fold": run.fold} if self.grid.folds > 1 else {}
            head |= {
                "status": "failed" if "error" in record else "ok",
                "error": record.get("error"),
            }
            head |= {_column(key): value for key, value in shown_settings(run.settings).items()}
            rows += [head | epoch for epoch in record.get("epochs", [{}])]
        frame = pd.DataFrame(rows)
        last = [c for c in ("epoch", "loss", *TEST_METRICS, "rmse", "error") if c in frame]
        frame = frame[[c for c in frame if c not in last] + last]
        counts = "epoch", "epochs", "p", "negatives", "batch_size", "neighbors", "members"
        return frame.astype(
            {
                c: "Int64"
                for c in counts
                if c in frame and frame[c].dtype.kind in "if" and not (frame[c].dropna() % 1).any()
            }
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        rows = []
        for name in self.names:
            chosen, selected_on = self.selected.get(name, []), None
            figures = self.protocol.figures(self, name, chosen)
            if chosen:
                settings = shown_settings(chosen[0].settings)
                figures["epoch"] = chosen[0].epoch
                figures["settings"] = " ".join(f"{key}={value}" for key, value in settings.items())
                by_error = chosen[0].learns_from == "values"
                selected_on = "validation" if by_error else self.protocol.searched_on
            failed = sum("error" in record for run, record in self.outcomes if run.name == name)
            rows.append({"name": name, **figures, "selected_on": selected_on, "failed": failed})
        frame = self.protocol.completed(pd.DataFrame(rows))
        last = [c for c in ("selected_on", "seed", "epoch", "failed", "settings") if c in frame]
        frame = frame[[c for c in frame if c not in last] + last]
        return frame.astype({c: "Int64" for c in ("seed", "epoch") if c in frame})


def _column(setting: str) -> str:
    return "loss_function" if setting == "loss" else setting  # "loss" holds the training loss
