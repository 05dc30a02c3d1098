"""Ask for each held-out event in turn, given only the events before it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from fastlrann.data.batches import under_rule
from fastlrann.data.clock import in_unit_of
from fastlrann.data.events import Events
from fastlrann.data.interactions import Interactions
from fastlrann.data.pairs import Pairs, pair_keys
from fastlrann.data.seen import ExcludeSeen, Seen, leaves_out
from fastlrann.data.trails import Trails
from fastlrann.evaluation.metrics import AT_K, WHOLE_LIST, Ranks
from fastlrann.evaluation.report import Report
from fastlrann.ranking.baskets import Visits
from fastlrann.ranking.item_sets import ItemSets
from fastlrann.ranking.lists import best_items
from fastlrann.ranking.protocols import Recommender
from fastlrann.ranking.query import Query
from fastlrann.ranking.rules import Rules
from fastlrann.ranking.scan import rank
from fastlrann.runtime.checks import one_of
from fastlrann.runtime.threads import even_slices

TASKS = ("lists", "next")
_FORMULAS = AT_K | WHOLE_LIST
_AT_ONCE = 2**20  # items in the histories and sessions of one batch of questions


@dataclass(frozen=True, eq=False)
class Questions:
    """The held-out `trails`, each one's row in the history or -1, and the events to be found."""

    seen: Seen
    trails: Trails
    rows: np.ndarray
    exclude_seen: ExcludeSeen
    places: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, seen: Seen, events: Events, rows: np.ndarray, exclude_seen: ExcludeSeen) -> Self:
        """Ask for all of these events that a list could hold."""
        trails = Trails.of(events.users, events.items, events.times, len(rows))
        places, owners = np.arange(len(trails)), trails.owners()
        if leaves_out(exclude_seen):
            places = np.sort(np.unique(pair_keys(owners, trails.items), return_index=True)[1])
            own = rows[owners[places]]
            had = seen.left_out(exclude_seen).holds(own.clip(0), trails.items[places])
            places = places[~had | (own < 0)]
        return cls(seen, trails, rows, exclude_seen, places, owners[places])

    def __len__(self) -> int:
        return len(self.places)

    def take(self, which: np.ndarray | slice) -> Self:
        return replace(self, places=self.places[which], owners=self.owners[which])

    def lengths(self) -> np.ndarray:
        """How many positives and held-out events come before each."""
        known = np.append(self.seen.positives.counts(), 0)[self.rows[self.owners]]
        return known + self.places - self.trails.starts[self.owners]

    def asked(self) -> tuple[Visits, Pairs, Pairs]:
        """What came before each event, what its list leaves out, and the event's item."""
        sessions = self.trails.between(self.trails.starts[self.owners], self.places)
        visits = Visits(self.seen, sessions, rows := self.rows[self.owners])
        hidden = self.seen.left_out(self.exclude_seen).take(rows)
        if self.exclude_seen:
            hidden = hidden.union(visits.baskets.with_values(None))
        return visits, hidden, Pairs.singles(self.trails.items[self.places], hidden.width)


def measure_next(
    model: Recommender,
    test: Interactions,
    k: int,
    metrics: str | Sequence[str] | None,
    exclude_seen: ExcludeSeen,
    candidates: ItemSets | None,
    rules: Rules | None,
    threads: int,
) -> Report:
    names = [metrics] if isinstance(metrics, str) else metrics or ("hit", "mrr", "ndcg")
    names = [one_of("a metric", name, list(AT_K if rules else _FORMULAS)) for name in names]
    seen, liked = model.seen, Seen.of(under_rule(test)).positives_in(test.unjudged.events)
    events = liked.renumbered(
        np.arange(len(test.users), dtype=np.int32), seen.items.find(test.item_ids)
    )
    questions = Questions.of(seen, events, seen.users.find(test.user_ids), exclude_seen)
    unknown, repeats = len(liked) - len(events), len(events) - len(questions)
    left_out = f"{unknown:,} have items that the model lacks and {repeats:,} are repeats"
    if not len(questions):
        raise ValueError(f"nothing to evaluate: of {len(liked):,} held-out positives, {left_out}")
    if unknown or repeats:
        warnings.warn(f"of the held-out events, {left_out}; those are left out", stacklevel=3)
    _refuse_earlier_events(seen, test, events, questions.rows)

    counts, ranked = np.empty((len(questions), 2), np.int64), np.empty(len(questions), np.int64)
    for part in even_slices(50 + questions.lengths(), _AT_ONCE):
        visits, hidden, targets = (own := questions.take(part)).asked()
        rows, places = own.rows[own.owners], np.arange(len(own), dtype=np.int32)
        query = Query(test.user_ids[own.owners], rows, hidden, places)
        query = query.narrowed(seen, candidates, unknown_items="ignore").including(targets)
        lists, audiences = query.candidates, model.audiences(rows, replace(visits, rows=None))
        ranked[part] = (
            lists.counts() if isinstance(lists, Pairs) else hidden.width - hidden.counts()
        )
        if rules is not None:
            hits = (
                best_items(audiences, query, rules, k, threads, visits)["item"]
                == targets.items[:, None]
            )
            counts[part] = 1
            counts[part, 0] = np.where(hits.any(axis=1), hits.argmax(axis=1), hidden.width)
            continue
        for each in audiences:
            wanted, deep = targets.take(each.places), not WHOLE_LIST.keys().isdisjoint(names)
            found = rank(each.scorer, each.part_of(query), k, threads, wanted, deep)
            counts[part][each.places] = found.counts
    ranks = Ranks(np.arange(len(questions) + 1), counts, ranked, k)
    table = pd.DataFrame({name: _FORMULAS[name](ranks) for name in names})
    per_user = table.groupby(test.user_ids[questions.owners], sort=False).mean().rename_axis("user")
    cold = test.user_ids[questions.owners[questions.lengths() == 0]]
    means = {name: float(table[name].mean()) for name in names}
    return Report(means, per_user, k, unknown, repeats, cold)


def _refuse_earlier_events(
    seen: Seen, test: Interactions, events: Events, rows: np.ndarray
) -> None:
    """A history that runs past a user's held-out event would give the event away."""
    if events.times is None or (times := seen.records.times) is None:
        return
    latest = np.full(len(seen.users) + 1, -np.inf)
    np.maximum.at(latest, seen.records.pairs.users(), np.minimum(times, seen.now or np.inf))
    own = in_unit_of(events, test.meaning.ticks, seen.meaning.ticks).closing_times
    if (early := np.count_nonzero(own < latest[rows[events.users]])) > len(events) / 100:
        raise ValueError(
            f"{early:,} held-out events are earlier than something that the model knows of their "
            "user; for task='next', split with by='time' or by='last'"
        )
