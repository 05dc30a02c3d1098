"""`fastlrann.fit`."""

import time
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np

from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.meaning import Meaning
from fastlrann.data.seen import Seen
from fastlrann.evaluation.validation import LATEST_SHARE, Cut, telling_times, validation_cuts
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.blend.blend import Blend, state_of
from fastlrann.models.blend.catalogue import SIGNALS, Balance, Catalogue, has_weight
from fastlrann.models.blend.weighing import Signals, Trial, Verdict, prior_weights, weigh
from fastlrann.models.signals.base import Clock, Scene, Signal, Training
from fastlrann.models.signals.terms import Context
from fastlrann.runtime.checks import as_seed, flag, positive
from fastlrann.runtime.display import progress_bar
from fastlrann.runtime.limits import RAW_IDS_REMEDY, require_memory
from fastlrann.runtime.threads import thread_count
from fastlrann.training.examples import require_positives
from fastlrann.training.settings import Settings, option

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
    BlendSettings(exclude_seen=exclude_seen, effort=effort)
    seed = as_seed(seed)
    threads, data = thread_count(threads), as_interactions(data)
    if data.kind == "rating":
        count, data = len(data), data.liked()
        warnings.warn(
            f"the positives are the {len(data):,} of {count:,} ratings at or above each user's "
            "mean; pass data.liked() or data.liked(threshold) to choose them yourself",
            stacklevel=2,
        )
    if (table := item_table(items, data.items)) is not None:
        data = data.aligned(data.users, data.items.extended(table.ids))
    counted = not exclude_seen and data.events.times is None and data.kind == "count"
    seen = require_positives(Seen.of(data, "counts" if counted else "positives", threads))
    training = Training(data.unjudged.events, seen.positives, float(effort), seed)
    width = training.p * (max(1, round(effort**1.5)) + 2)
    require_memory(
        (20 * width + 300) * sum(seen.shape) + 80 * len(data.events),
        f"Fitting {len(seen.users):,} users and {len(seen.items):,} items at effort={effort:g}",
        f"Lower effort. {RAW_IDS_REMEDY}",
    )
    log = _positive_events(data)
    scene = Scene(seen, _clock(log, seen), table, bool(exclude_seen), threads)
    with progress_bar(progress, _STEPS, "Fitting", **_BAR) as advance:
        return _Fitting(scene, training, advance).blend(log)


def _positive_events(data: Interactions) -> Interactions:
    """The events that make up the positives, as counts. Where there are times, each counts once."""
    events = data.events
    if events.values.min(initial=1) <= 0:
        events = data.events_of(data.values > 0)
        events = events.take(events.values > 0)
    if events.times is not None or data.kind != "count":
        events = events.as_ones()
    meaning = Meaning(ticks=data.meaning.ticks)
    return Interactions(data.users, data.items, events, meaning, withheld=data.withheld)


def _clock(log: Interactions, seen: Seen) -> Clock | None:
    if (times := telling_times(log)) is None or (now := seen.now) is None:
        return None
    start, end = np.quantile(
        times := np.minimum(times, now), [1 - LATEST_SHARE, 0.999], method="lower"
    )
    if start == end:
        if len(distinct := np.unique(times)) < 2:
            return None
        place = max(1, int(np.searchsorted(distinct, end)))
        start, end = distinct[place - 1 : place + 1]
    return Clock(now, float(end - start))


class _Fitting:
    """One call's validation and final fit."""

    def __init__(
        self, scene: Scene, training: Training, advance: Callable[[float, str], None]
    ) -> None:
        self.scene, self.training, self.advance = scene, training, advance
        self.seconds, self.left = {kind.name: 0.0 for kind in SIGNALS}, _STEPS

    def blend(self, log: Interactions) -> Blend:
        verdict, scene = self._validate(log)
        weights = {term: list(weight) for term, weight in verdict.weights.items()}
        offered = self._offered(scene)
        kept = [k for k in offered if has_weight(k, weights) or k.reads_item_table or k.essential]
        kept = [k for k in offered if k in kept or any(k in other.needs for other in kept)]
        by_time = scene.clock is not None
        self._learn(scene, self.training, kept, self.left, "final")
        self.advance(self.left, "")
        parts = [
            {"signal": name, "ndcg": verdict.alone.get(name), "weight": share}
            | {"seconds": round(self.seconds[name], 3)}
            for name, share in verdict.shares.items()
        ]
        settings = {
            "exclude_seen": scene.exclude_seen,
            "effort": self.training.effort,
            "seed": self.training.seed,
            "validation": None if verdict.ndcg is None else "time" if by_time else "random",
            "validation_ndcg": verdict.ndcg,
            "weights": weights,
            "parts": parts,
            "balance": asdict(Balance.of(scene.seen.popularity)),
        }
        return Blend.from_state(state_of(scene, settings))

    def _offered(self, scene: Scene) -> Signals:
        return [kind for kind in SIGNALS if kind.applies(scene, self.training)]

    def _validate(self, log: Interactions) -> tuple[Verdict, Scene]:
        """The scene keeps its clock only if it was validated over time."""
        most, scene, trials = round(_VALIDATION_USERS * self.training.effort**0.5), self.scene, []
        for cut in validation_cuts(log, scene.exclude_seen, self.training.seed, most, _FOLDS):
            scene = scene if cut.by_time else replace(scene, clock=None)
            trials.append(self._trial(scene, cut))
            del cut
        signals, by_time = self._offered(scene), scene.clock is not None
        if not trials:
            shares = {signal.name: 1 / len(signals) for signal in signals}
            return Verdict(prior_weights(signals, by_time), shares, {}, None), scene
        self.advance(0, "weights")
        return weigh(trials, signals, by_time), scene

    def _trial(self, whole: Scene, cut: Cut) -> Trial:
        seen, clock = Seen.of(cut.train, whole.seen.form, whole.threads), whole.clock
        if clock and seen.now is not None:
            clock = Clock(min(clock.now, seen.now), clock.horizon)
        scene = replace(whole, seen=seen, clock=clock, signals={})
        training = replace(self.training, events=cut.train.events, rehearsal=True)
        self._learn(scene, training, self._offered(scene), 0.4 * self.left, "validation")
        users = Context.known(seen, cut.users)
        hidden = users.liked if scene.exclude_seen else seen.nothing.take(cut.users)
        catalogue = Catalogue(scene, Balance.of(seen.popularity))
        return Trial(catalogue, users, hidden, cut.targets.take(cut.users), scene.threads)

    def _learn(
        self, scene: Scene, training: Training, kinds: Signals, steps: float, stage: str
    ) -> None:
        """Fit these signals into the scene. Together they are so many steps of the progress bar."""
        for kind in kinds:

            def tick(done: float, kind: type[Signal] = kind) -> None:
                share = kind.cost / max(1, sum(each.cost for each in kinds))
                self.left -= (step := min(self.left, round(done * share * steps)))
                self.advance(step, f"{stage}: {kind.name}")

            tick(0)
            started = time.perf_counter()
            scene.signals[kind.name] = kind.fit(scene, replace(training, tick=tick))
            self.seconds[kind.name] += time.perf_counter() - started
