"""Carry out a grid's runs in order, skipping those that its folder already holds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module

from fastlrann.data.interactions import Interactions
from fastlrann.grid.folder import Folder
from fastlrann.grid.outcomes import Outcome
from fastlrann.grid.plan import Grid, Record, Run
from fastlrann.grid.plugins import analysis_named, protocol_named
from fastlrann.grid.runs import Inputs, cost, fit, search_runs
from fastlrann.grid.workers import Workers
from fastlrann.models.base import Model
from fastlrann.runtime.display import progress_bar
from fastlrann.runtime.extras import has_extra
from fastlrann.selection.splits import Splits, in_form

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left{postfix}"
_ATTEMPTS = 3  # in a row without a finished run, before a dying worker ends the command


@dataclass
class Campaign:
    """In turn: the baseline, whose best factors the networks need; the rest; the tests."""

    grid: Grid
    inputs: Inputs
    folder: Folder
    workers: Workers
    jobs: int

    def __post_init__(self) -> None:
        bare = [replace(splits) for splits in self.inputs.splits]  # without their cached views
        self.handle = self.workers.share(replace(self.inputs, splits=bare))
        self.performed = 0
        self.search, self.protocol = search_runs(self.grid), protocol_named(self.grid.protocol)
        self.pretrained: str | None = None
        self.records: dict[str, Record] = {}

    def run(self, progress: bool | None) -> list[Outcome]:
        grid = self.grid
        analyses = map(analysis_named, grid.analyses)
        runs = list(self.search)
        if isinstance(splits := self.inputs.splits[0], Splits):
            runs += [run for each in analyses for run in each.runs(grid, splits)]
        first = [run for run in self.search if run.name == grid.baseline]
        stages = [first, runs] if any(run.pretrained for run in runs) else [runs]
        self._finish("grid", stages, progress)
        if self.protocol.searched_on == "validation":
            names = dict.fromkeys(candidate.name for candidate in grid.candidates)
            tests = [run for name in names for run in self.tests(name)]
            self._finish("test", [tests], progress)
            runs += tests
        return self._outcomes(runs)

    def tests(self, name: str) -> list[Run]:
        """A row's runs at its selected settings, or at its only ones if it was not searched."""
        if searched := [run for run in self.search if run.name == name]:
            chosen = self.protocol.select(self._outcomes(searched))
            return [replace(run, stage="test") for run in chosen]
        fixed = next(c for c in self.grid.candidates if c.name == name)
        return [
            Run("test", name, fixed.model, fixed.settings, seed, fold=fold)
            for seed in fixed.seeds
            for fold in range(self.grid.folds)
        ]

    def _outcomes(self, runs: list[Run]) -> list[Outcome]:
        return [(run, self.records[run.key]) for run in runs]

    def _finish(self, label: str, stages: list[list[Run]], progress: bool | None) -> None:
        """The last stage lists all runs, those of the earlier ones included."""
        runs = stages[-1]
        self.records |= {run.key: record for run in runs if (record := self.folder.read(run))}
        costs = {
            run.key: cost(run, self.inputs.splits[0].data)
            for run in runs
            if run.key not in self.records
        }
        if not costs:
            return
        with progress_bar(
            progress, sum(costs.values()), label, bar_format=_BAR, smoothing=0
        ) as advance:

            def done(key: str) -> None:
                advance(costs.pop(key), f"{len(runs) - len(costs):,} of {len(runs):,} runs")
                # A core is now idle, so load what the report needs.
                if len(costs) == 1 and has_extra("report"):
                    import_module("fastlrann.grid.charts")

            for stage in stages:
                self._perform(sorted(stage, key=lambda run: -costs.get(run.key, 0)), done)

    def _perform(self, runs: list[Run], done: Callable[[str], None]) -> None:
        attempts = 0
        while left := [run for run in runs if run.key not in self.records]:
            if self.pretrained is None and any(run.pretrained for run in left):
                self.pretrained = self.workers.share(self._pretrain())
            handles = self.handle, self.pretrained
            try:
                for record in self.workers.results(left, handles):
                    self.folder.write(record)
                    key, attempts = Run(**record["run"]).key, 0
                    self.records[key] = record
                    self.performed += 1
                    done(key)
            except self.workers.lost as error:
                attempts += 1
                if attempts == _ATTEMPTS:
                    raise OSError(
                        "workers keep dying, perhaps for lack of memory. Finished runs are stored; "
                        "run the command again with fewer --jobs"
                    ) from error

    def _pretrain(self) -> list[Model]:
        baseline = self.grid.baseline or ""
        best = self.tests(baseline)
        if not best:
            raise ValueError(
                f"every choice for {baseline} diverged, so nothing can pretrain the networks"
            )
        return [
            fit(best[0], splits.training("positives"), self.inputs, None, self.jobs)
            for splits in self.inputs.splits
        ]

    def refit(self, name: str, data: Interactions) -> Model:
        """A row's selected model, fitted on all the data."""
        run = self.tests(name)[0]
        pretrained = self.refit(self.grid.baseline or "", data) if run.pretrained else None
        model = fit(run, in_form(data, run.learns_from), self.inputs, pretrained, self.jobs)
        notes: Record = {} if self.grid.exclude_seen else {"exclude_seen": False}
        if model.state.table is None:
            model = model.with_table(self.inputs.table, self.jobs)
        return model.with_notes(**notes)
