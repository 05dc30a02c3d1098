"""A blend's rehearsal on part of the data, what it concludes, and the final fit."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from fastlrann.data.interactions import Interactions
from fastlrann.data.seen import Seen
from fastlrann.data.trails import Trails
from fastlrann.evaluation.validation import Cut, validation_cuts
from fastlrann.models.arrays import stored_fields
from fastlrann.models.blend.basket_trials import LONGEST_BASKET, basket_trials
from fastlrann.models.blend.blend import WEIGHTS_OF, Blend, state_of
from fastlrann.models.blend.catalogue import SIGNALS, Balance, Catalogue, Weights, has_weight
from fastlrann.models.blend.mixture import Mixture
from fastlrann.models.blend.next_fit import MOST_QUESTIONS, NextTrials, held_out
from fastlrann.models.blend.reranking import Reranker
from fastlrann.models.blend.weighing import (
    Signals,
    Trial,
    Verdict,
    prior_weights,
    weigh,
    weigh_quickly,
)
from fastlrann.models.signals.base import Clock, Scene, Signal, Training
from fastlrann.models.signals.terms import Context

STEPS = 10**6  # of the progress bar
_VALIDATION_USERS, _FOLDS = 6000, 5


@dataclass
class Fitting:
    """One call's work. The scene keeps its clock only if it is validated over time."""

    scene: Scene
    training: Training
    advance: Callable[[float, str], None]
    seconds: dict[str, float] = field(default_factory=dict)
    left: int = STEPS
    other_weights: dict[str, Weights] = field(default_factory=dict)
    reranker: Reranker | None = None

    def blend(self, log: Interactions) -> Blend:
        verdict = (self._validate_next if self.scene.task == "next" else self._validate)(log)
        scene, every = self.scene, {self.scene.task: verdict.weights} | self.other_weights
        offered, terms = (
            self._offered(scene, *every),
            {t: w for own in every.values() for t, w in own.items()},
        )
        kept = [k for k in offered if has_weight(k, terms) or k.reads_table or k.essential]
        kept = [k for k in offered if k in kept or any(k in other.needs for other in kept)]
        self._learn(scene, self.training, kept, self.left, "final")
        self.advance(self.left, "")
        parts = [
            {"signal": name, "ndcg": verdict.alone.get(name), "weight": share}
            | {"seconds": round(self.seconds.get(name, 0), 3)}
            for name, share in verdict.shares.items()
        ]
        settings = {
            "task": scene.task,
            "exclude_seen": scene.exclude_seen,
            "effort": self.training.effort,
            "seed": self.training.seed,
            "validation": None if verdict.ndcg is None else "time" if scene.clock else "random",
            "validation_ndcg": verdict.ndcg,
            "parts": parts,
            "balance": asdict(Balance.of(scene.seen.popularity)),
        }
        for task, weights in every.items():
            settings[WEIGHTS_OF[task]] = {term: list(weight) for term, weight in weights.items()}
        if "baskets" in every:
            settings["longest_basket"] = LONGEST_BASKET["visits" in every]
        if self.reranker is None:
            return Blend.from_state(state_of(scene, settings))
        arrays, constants = stored_fields("reranker", self.reranker)
        more = {"reranker": constants, "reranked_terms": list(verdict.weights)}
        return Blend.from_state(state_of(scene, settings | more, arrays))

    def _offered(self, scene: Scene, *tasks: str) -> Signals:
        wanted = (kind for kind in SIGNALS if any(task in kind.tasks for task in tasks))
        return [kind for kind in wanted if kind.applies(scene, self.training)]

    def _weighed(self, trials: list[Trial]) -> Verdict:
        signals, by_time = self._offered(self.scene, self.scene.task), self.scene.clock is not None
        if not trials:
            shares = {signal.name: 1 / len(signals) for signal in signals}
            return Verdict(prior_weights(signals, by_time), shares, {}, None)
        self.advance(0, "weights")
        return weigh(trials, signals, by_time)

    def _validate(self, log: Interactions) -> Verdict:
        most, seed = round(_VALIDATION_USERS * self.training.effort**0.5), self.training.seed
        trials: dict[str, list[Trial]] = {"lists": [], "baskets": [], "visits": []}
        for cut in validation_cuts(log, self.scene.exclude_seen, seed, most, _FOLDS):
            self.scene = self.scene if cut.by_time else replace(self.scene, clock=None)
            own = self._trial(cut)
            more = basket_trials(own.catalogue, cut, most // 5, np.random.default_rng([seed, 6]))
            for task, trial in ({"lists": own} | more).items():
                trials[task].append(trial)
            del cut
        verdict = self._weighed(trials.pop("lists"))
        for task in filter(trials.__getitem__, trials):
            # A costly signal that lists can do without is not fitted again for baskets alone.
            offered = self._offered(self.scene, task)
            signals = [k for k in offered if has_weight(k, verdict.weights) or k.cost < 1]
            self.other_weights[task] = weigh_quickly(trials[task], signals, bool(self.scene.clock))
        return verdict

    def _rehearsal_scene(self, train: Interactions) -> Scene:
        seen, clock = Seen.of(train, self.scene.seen.form, self.scene.threads), self.scene.clock
        if clock and seen.now is not None:
            clock = Clock(min(clock.now, seen.now), clock.horizon)
        return replace(self.scene, seen=seen, clock=clock, signals={})

    def _trial(self, cut: Cut) -> Trial:
        seen = (scene := self._rehearsal_scene(cut.train)).seen
        training = replace(self.training, events=cut.train.events, rehearsal=True)
        offered = self._offered(scene, "lists", "baskets")
        self._learn(scene, training, offered, 0.4 * self.left, "validation")
        users = Context.known(seen, cut.users)
        catalogue = Catalogue(scene, Balance.of(seen.popularity))
        hidden = catalogue.left_out(users)
        return Trial(catalogue, users, hidden, cut.targets.take(cut.users), scene.threads)

    def _validate_next(self, log: Interactions) -> Verdict:
        rng = np.random.default_rng([self.training.seed, 7])
        most = round(MOST_QUESTIONS * self.training.effort**0.5)
        held = held_out(log, self.scene.clock is not None, most, rng)
        scene = self._rehearsal_scene(replace(log, events=(events := log.events.take(~held))))
        scene = replace(scene, seen=scene.seen.with_trails(events))
        trials = NextTrials.of(scene, log.events.take(held), most, rng)
        if not len(trials.questions):
            return self._weighed([])
        trails = Trails.of(events.users, events.items, events.times, len(log.users))
        training = replace(
            self.training, events=events, rehearsal=True, trails=trails, judge=trials.judge
        )
        self._learn(scene, training, self._offered(scene, "next"), 0.7 * self.left, "validation")
        verdict = self._weighed([trial := trials.trial(scene)])
        mixture = Mixture(trial.catalogue, verdict.weights)
        self.reranker = trials.reranker(mixture, list(verdict.weights), training.seed)
        return verdict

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
            self.seconds[kind.name] = self.seconds.get(kind.name, 0) + time.perf_counter() - started
