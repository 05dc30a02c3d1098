"""`fastlrann.fit`."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.meaning import Meaning
from fastlrann.data.seen import Seen
from fastlrann.evaluation.next_events import TASKS
from fastlrann.evaluation.validation import LATEST_SHARE, telling_times
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.blend.blend import Blend
from fastlrann.models.blend.fitting import STEPS, Fitting
from fastlrann.models.sequence.order import ordered_data, ordered_positives
from fastlrann.models.signals.base import Clock, Scene, Training
from fastlrann.runtime.checks import as_seed, flag, one_of, positive
from fastlrann.runtime.display import progress_bar
from fastlrann.runtime.limits import RAW_IDS_REMEDY, require_memory
from fastlrann.runtime.threads import thread_count
from fastlrann.training.examples import require_positives
from fastlrann.training.settings import Settings, option

MOST_EFFORT = 16
_BAR = {"bar_format": "{l_bar}{bar}| {elapsed}{postfix}"}


@dataclass(frozen=True, kw_only=True)
class BlendSettings(Settings):
    task: str = option("lists", str, "lists, or next for what a user chooses next")
    exclude_seen: bool = True
    effort: float = option(1.0, float, "scales the work: 0.25 for a quick look, 4 for records")

    def __post_init__(self) -> None:
        one_of("task", self.task, TASKS)
        flag("exclude_seen", self.exclude_seen)
        if positive("effort", self.effort) > MOST_EFFORT:
            raise ValueError(f"effort must be at most {MOST_EFFORT}, not {self.effort}")


def fit(
    data: InteractionsLike,
    *,
    task: str = "lists",
    items: ItemsLike | None = None,
    users: ItemsLike | None = None,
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
    task : {"lists", "next"}
        "lists" are of what a user will want in the time to come, or with a basket. "next" is for
        the very next event, and learns from the order of each user's events.
    items : frame or file, optional
        One row for each item. The blend keeps it for titles and rules. It also learns from its
        categories, tags, text, numbers and vectors, and so can recommend items with no events.
    users : frame or file, optional
        One row for each user, such as their region or device. The blend learns what each group
        favours, and so can make a list for a user with no events.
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
    BlendSettings(task=task, exclude_seen=exclude_seen, effort=effort)
    seed = as_seed(seed)
    threads, data = (
        thread_count(threads),
        (ordered_data if task == "next" else as_interactions)(data),
    )
    if data.kind == "rating":
        count, data = len(data), data.liked()
        warnings.warn(
            f"the positives are the {len(data):,} of {count:,} ratings at or above each user's "
            "mean; pass data.liked() or data.liked(threshold) to choose them yourself",
            stacklevel=2,
        )
    if (table := item_table(items, data.items)) is not None:
        data = data.aligned(data.users, data.items.extended(table.ids))
    if (user_table := item_table(users, data.users)) is not None:
        data = data.aligned(data.users.extended(user_table.ids), data.items)
    counted = (
        task == "lists" and not exclude_seen and data.events.times is None and data.kind == "count"
    )
    seen = require_positives(Seen.of(data, "counts" if counted else "positives", threads))
    training = Training(data.unjudged.events, seen.positives, float(effort), seed)
    if task == "next":
        seen = seen.with_trails(data.unjudged.events)
        training = replace(training, trails=ordered_positives(seen, data.unjudged.events))
    width = training.p * (max(1, round(effort**1.5)) + 2)
    require_memory(
        (20 * width + 300) * sum(seen.shape) + 80 * len(data.events),
        f"Fitting {len(seen.users):,} users and {len(seen.items):,} items at effort={effort:g}",
        f"Lower effort. {RAW_IDS_REMEDY}",
    )
    log = _positive_events(data)
    scene = Scene(seen, _clock(log, seen), table, bool(exclude_seen), task, user_table, threads)
    with progress_bar(progress, STEPS, "Fitting", **_BAR) as advance:
        return Fitting(scene, training, advance).blend(log)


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
