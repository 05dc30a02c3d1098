"""`fastlrann.fit`."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.item_table import ItemTable
from fastlrann.data.seen import Seen
from fastlrann.evaluation.validation import Cut, telling_times, validation_cuts
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.blend.blend import Blend
from fastlrann.models.blend.content import content_arrays
from fastlrann.models.blend.features import item_features
from fastlrann.models.blend.history import Arrays, Clock, positive_events, recorded
from fastlrann.models.blend.learning import LEARNERS, signal_settings
from fastlrann.models.blend.terms import SIGNALS, Catalogue, Profiles, uses, usual_count
from fastlrann.models.blend.weighing import Trial, Verdict, prior_weights, weigh
from fastlrann.runtime.checks import as_seed, flag, positive
from fastlrann.runtime.limits import RAW_IDS_REMEDY, require_memory
from fastlrann.runtime.progress import progress_bar
from fastlrann.runtime.threads import thread_count
from fastlrann.training.examples import require_positives
from fastlrann.training.settings import Settings, option
from fastlrann.training.state import State, StoredSettings

MOST_EFFORT = 16
_VALIDATION_USERS, _FOLDS = 6000, 5
_STEPS = 10**6
_BAR = {"bar_format": "{l_bar}{bar}| {elapsed}{postfix}"}


@dataclass(frozen=True, kw_only=True)
class BlendSettings(Settings):
    exclude_seen: bool = True
    effort: float = option(1.0, float, "scales the work: 0.25 for a quick look, 4 for records")

    def __post_init__(self) -> None:
        flag("exclude_seen", self.exclude_seen)
        if positive("effort", self.effort) > MOST_EFFORT:
            raise ValueError(f"effort must be at most {MOST_EFFORT}, not {self.effort}")


def fit(
    data: InteractionsLike,
    *,
    items: ItemsLike | None = None,
    exclude_seen: bool = True,
    effort: float = 1.0,
    seed: int | None = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Blend:
    """Fit the best lists that we can, with nothing to tune.

    It fits several signals without some of the data, which is the latest where there are
    times. It learns their weights on that part, drops those that do not help, and fits the rest
    again on all the data. `model.parts` shows what it found.

    Parameters
    ----------
    data : Interactions, long frame, sparse matrix or 2-D array
        Users as rows. Of star ratings, those at or above the user's mean are the positives, and
        a warning says so. Of anything else, each value above 0 is.
    items : frame or file, optional
        One row for each item. The blend keeps it for titles and rules. It also learns from its
        categories, tags, text, numbers and vectors, and so can recommend items with no events.
    exclude_seen : bool
        False fits for lists that may repeat what a user has, as a grocer's do. That becomes the
        model's default in `recommend` and `evaluate`.
    effort : float
        Scales the work: 0.25 gives a quick look, and 4 or more averages several long fits.
    seed, threads, progress
        As in `fit_bpr`.

    Examples
    --------
    >>> model = fl.fit(fl.datasets.synthetic(50, 40, 500).liked())
    >>> list(model.parts)
    ['signal', 'ndcg', 'weight', 'seconds']
    """
    settings, seed = BlendSettings(exclude_seen=exclude_seen, effort=effort), as_seed(seed)
    threads, data = thread_count(threads), as_interactions(data)
    stored: StoredSettings = {"exclude_seen": bool(exclude_seen), "effort": float(effort)}
    if data.kind == "rating":
        count, data, stored["liked"] = len(data), data.liked(), "mean"
        warnings.warn(
            f"the positives are the {len(data):,} of {count:,} ratings at or above each user's "
            "mean; pass data.liked() or data.liked(threshold) to choose them yourself",
            stacklevel=2,
        )
    if (table := item_table(items, data.items)) is not None:
        data = data.aligned(data.users, data.items.extended(table.ids))
    seen = require_positives(Seen.of_positives(data, threads))
    stored |= {"seed": seed} | signal_settings(seen.positives, settings.effort, seed)
    width = stored["bpr"]["p"] * stored["bpr"]["members"] + stored["als"]["p"]
    require_memory(
        (20 * width + 300) * sum(seen.shape) + 80 * len(data.events),
        f"Fitting {len(seen.users):,} users and {len(seen.items):,} items at effort={effort:g}",
        f"Lower effort. {RAW_IDS_REMEDY}",
    )
    with progress_bar(progress, _STEPS, "Fitting", **_BAR) as advance:
        return _Fitting(positive_events(data), table, stored, threads, advance).blend(seen)


class _Fitting:
    """One call's validation and final fit."""

    def __init__(
        self,
        log: Interactions,
        table: ItemTable | None,
        stored: StoredSettings,
        threads: int,
        advance: Callable[[float, str], None],
    ) -> None:
        self.log, self.stored, self.threads, self.advance = log, stored, threads, advance
        self.clock = None if (times := telling_times(log)) is None else Clock.of(times)
        self.table, self.features = table, item_features(table, log.item_ids)
        self.seconds = dict.fromkeys(SIGNALS, 0.0)
        self.repeats, self.left = not stored["exclude_seen"], _STEPS

    def blend(self, seen: Seen) -> Blend:
        verdict, by_time = self._validate()
        weights = {term: list(weight) for term, weight in verdict.weights.items()}
        clock = self.clock if by_time and uses(weights, "trending", "recent", "repeats") else None
        needs = {"neighbors": ("neighbors", "recent")}
        signals = [name for name in LEARNERS if uses(weights, *needs.get(name, [name]))]
        if self.features is not None and "als" not in signals:  # new items are placed in its space
            signals.append("als")
        arrays = recorded(self.log, seen.positives, clock, uses(weights, "repeats"))
        arrays |= self._learn(seen, signals, self.stored, self.left, "final")
        self.advance(self.left, "")
        parts = [
            {"signal": name, "ndcg": verdict.alone.get(name), "weight": share}
            | {"seconds": round(self.seconds[name], 3)}
            for name, share in verdict.shares.items()
        ]
        found = {
            "validation": None if verdict.ndcg is None else "time" if by_time else "random",
            "validation_ndcg": verdict.ndcg,
            "weights": weights,
            "parts": parts,
            "clock": clock and [clock.now, clock.horizon],
            "usual_count": usual_count(seen.popularity),
        }
        return Blend.from_state(State(seen, arrays, self.stored | found, table=self.table))

    def _signals(self, by_time: bool) -> list[str]:
        absent = ["trending", "recent"] * (not by_time) + ["repeats"] * (not self.repeats)
        absent += ["content"] * (self.features is None)
        return [name for name in SIGNALS if name not in absent]

    def _validate(self) -> tuple[Verdict, bool]:
        most = round(_VALIDATION_USERS * self.stored["effort"] ** 0.5)
        trials, by_time = [], self.clock is not None
        for cut in validation_cuts(self.log, not self.repeats, self.stored["seed"], most, _FOLDS):
            trials.append(self._trial(cut))
            by_time = cut.by_time
            del cut
        signals = self._signals(by_time)
        if not trials:
            shares = dict.fromkeys(signals, 1 / len(signals))
            return Verdict(prior_weights(signals, by_time), shares, {}, None), by_time
        self.advance(0, "weights")
        return weigh(trials, signals, by_time), by_time

    def _trial(self, cut: Cut) -> Trial:
        seen, users, clock = Seen.of_positives(cut.train, self.threads), cut.users, None
        if self.clock and cut.by_time and (times := cut.train.events.times) is not None:
            clock = replace(self.clock, now=min(self.clock.now, float(times.max())))
        arrays = recorded(cut.train, seen.positives, clock, self.repeats)
        # A smaller fit ranks nearly as the final one does, which is close enough for the weights.
        bpr = self.stored["bpr"]
        bpr = bpr | {"members": min(3, bpr["members"]), "epochs": -(-bpr["epochs"] // 2)}
        settings = self.stored | {"bpr": bpr}
        arrays |= self._learn(seen, list(LEARNERS), settings, 0.4 * self.left, "validation")
        profiles = Profiles(seen.positives, arrays).take(users)
        catalogue = Catalogue(
            seen.popularity, usual_count(seen.popularity), arrays | profiles.arrays
        )
        hidden = seen.nothing.take(users) if self.repeats else profiles.liked
        return Trial(catalogue, profiles, hidden, cut.targets.take(users), self.threads)

    def _learn(
        self, seen: Seen, signals: list[str], settings: StoredSettings, share: float, stage: str
    ) -> Arrays:
        """Fit these signals, which together are a `share` of the progress bar's steps."""
        arrays: Arrays = {}
        for name in signals:

            def tick(done: float, note: str = f"{stage}: {name}") -> None:
                step = min(self.left, round(done * share / len(signals)))
                self.left -= step
                self.advance(step, note)

            tick(0)
            started = time.perf_counter()
            arrays |= LEARNERS[name](seen, settings[name], self.threads, tick)
            self.seconds[name] += time.perf_counter() - started
        if self.features is not None:
            self.advance(0, f"{stage}: content")
            started, factors = time.perf_counter(), arrays["als.items"]
            arrays |= content_arrays(self.features, seen.popularity, factors, self.threads)
            self.seconds["content"] += time.perf_counter() - started
        return arrays
