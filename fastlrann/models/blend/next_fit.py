"""Validate a blend on held-out next events: cut them, and learn its weights and its network."""

from dataclasses import dataclass, replace

import numpy as np

from fastlrann.data.events import Events
from fastlrann.data.interactions import Interactions
from fastlrann.data.trails import in_order
from fastlrann.evaluation.next_events import Questions
from fastlrann.evaluation.validation import LATEST_SHARE
from fastlrann.models.blend.catalogue import Balance, Catalogue
from fastlrann.models.blend.mixture import Mixture
from fastlrann.models.blend.reranker_fit import learnt_reranker
from fastlrann.models.blend.reranking import Reranker, Shortlists
from fastlrann.models.blend.weighing import Trial
from fastlrann.models.signals.base import Scene, Signal
from fastlrann.ranking.scorers import LAST_PLACE
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.threads import Crew, slices

MOST_QUESTIONS = 24_000
_FOR_WEIGHTS, _FOR_JUDGING = 4000, 3000
_FLEETING = 0.3  # of the log-likelihood by which the latest counts beat the counts of all time


def held_out(log: Interactions, by_time: bool, most: int, rng: np.random.Generator) -> np.ndarray:
    """A mask of the events to validate on, which are the last ones of their users.

    With times, they include everybody's latest events, and where items soon go out of date, only
    those. Where users are many, some are held out whole, as later visitors will be unknown too.
    """
    events, held = log.events, np.zeros(len(log.events), bool)
    if by_time and events.times is not None:
        count = min(most, int(LATEST_SHARE * len(held)))
        order = np.argsort(events.times, kind="stable")
        if _is_fleeting(events.items[order], count):
            held[order[len(held) - count :]] = True
            return held
        held[order[len(held) - count // 2 :]] = True
    order, counts = in_order(events.users, events.times), np.bincount(events.users)
    left = np.empty(len(held), np.int64)
    left[order] = np.cumsum(counts).repeat(counts) - np.arange(1, len(held) + 1)
    users = rng.permutation(np.flatnonzero(counts > 1))
    wanted = min(most, int(1.5 * LATEST_SHARE * len(held))) - np.count_nonzero(held)
    depths = np.zeros(len(counts), np.int64)
    if len(users) > 2 * wanted:
        whole = np.searchsorted(np.cumsum(counts[users] - 1), wanted * 0.5)
        depths[users[:whole]] = counts[users[:whole]]
        users, wanted = users[whole:], wanted - int((counts[users[:whole]] - 1).sum())
    users = users[: max(0, wanted)]
    depths[users] = np.clip(wanted // max(1, len(users)), 1, (counts[users] // 4).clip(1))
    return held | (left < depths[events.users])


def _is_fleeting(items: np.ndarray, count: int) -> bool:
    """Whether the latest items are far better foretold by those just before than by all."""
    past, future = np.split(items, [len(items) - count])
    if not count:
        return False
    usual, lately = (
        np.bincount(part, None, items.max() + 1) / len(part) for part in (past, past[-count:])
    )
    known = future[usual[future] > 0]
    gain = np.log(0.1 + 0.9 * lately[known] / usual[known]).sum() / max(1, len(known))
    return bool(gain > _FLEETING)


@dataclass(frozen=True, eq=False)
class NextTrials:
    """Held-out events that a rehearsal could find, in random order."""

    scene: Scene
    questions: Questions

    @classmethod
    def of(cls, scene: Scene, held: Events, most: int, rng: np.random.Generator) -> NextTrials:
        seen, held = scene.seen, held.take(scene.seen.popularity[held.items] > 0)
        rows = np.arange(len(seen.users), dtype=np.int32)
        questions = Questions.of(seen, held, rows, scene.exclude_seen)
        return cls(
            scene, questions.take(rng.permutation(np.flatnonzero(questions.lengths()))[:most])
        )

    def trial(self, scene: Scene, count: int = _FOR_WEIGHTS) -> Trial:
        catalogue = Catalogue(scene, Balance.of(scene.seen.popularity))
        visits, hidden, targets = self.questions.take(slice(count)).asked()
        return Trial(catalogue, catalogue.visiting(visits), hidden, targets, scene.threads)

    def judge(self, signal: Signal, term: str) -> float:
        trial = self.trial(replace(self.scene, signals={signal.name: signal}), _FOR_JUDGING)
        return float(trial.under({term: (1.0, 0.0, 0.0)})[1].mean())

    def reranker(self, mixture: Mixture, terms: list[str], seed: int) -> Reranker | None:
        lists = Shortlists(mixture, terms, Reranker.leading)

        def found(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            visits, _, targets = self.questions.take(part).asked()
            best = lists.best(users := mixture.catalogue.visiting(visits))
            rows, places = np.nonzero(best["item"] == targets.items[:, None])
            inputs = lists.inputs(users, best).reshape(*best.shape, -1)
            return inputs[rows], best["score"][rows].clip(LAST_PLACE), places

        with serial_blas(), Crew(self.scene.threads) as crew:
            parts = crew.map(found, slices(len(self.questions), 192))
            inputs, scores, targets = map(np.concatenate, zip(*parts, strict=True))
            del parts
            return learnt_reranker(inputs, scores, targets, seed, crew)
