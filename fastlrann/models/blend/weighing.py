"""Learn the weights of a blend's terms from validation data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.evaluation.metrics import Ranks, ndcg
from fastlrann.models.blend.catalogue import Catalogue, Weights
from fastlrann.models.blend.mixture import Mixture
from fastlrann.models.blend.reader import TermReader
from fastlrann.models.blend.regression import Choices, Estimate
from fastlrann.models.signals.base import Signal
from fastlrann.models.signals.terms import Context
from fastlrann.ranking.query import Query
from fastlrann.ranking.scan import rank
from fastlrann.ranking.scorers import Scorer
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.threads import Crew
from fastlrann.training.loop import VALIDATION_K

type Signals = Sequence[type[Signal]]
_CANDIDATES = 30  # from each ranking
_MOST_ROUNDS, _FEW_STRAYS = 3, 0.1
_LEAST_LEEWAY = 0.4, 0.15, 0.15  # around the prior, for the three parts of a weight
_LEAST_GAIN = 0.002  # that keeps a signal, in log-likelihood for each held-out positive


@dataclass(frozen=True, eq=False)
class Trial:
    """Signals that were fitted without some users' `targets`, and those users."""

    catalogue: Catalogue
    users: Context
    hidden: Pairs
    targets: Pairs
    threads: int

    def ranked(self, scorer: Scorer) -> tuple[Pairs, np.ndarray]:
        """Each user's best items, and their NDCG."""
        rows = np.arange(self.targets.shape[0], dtype=np.int32)
        query = Query(rows, rows, self.hidden, rows)
        found = rank(scorer, query, _CANDIDATES, self.threads, self.targets)
        left = self.targets.width - self.hidden.counts()
        gains = ndcg(Ranks(self.targets.starts, found.counts, left, VALIDATION_K))
        items = found.best["item"]
        listed = (items >= 0) & (self.catalogue.popularity[items] > 0)
        return Pairs.pattern(listed.nonzero()[0], items[listed], self.targets.shape), gains

    def under(self, weights: Weights) -> tuple[Pairs, np.ndarray]:
        return self.ranked(Mixture(self.catalogue, weights).scorer(self.users))

    def examples(self, offered: Pairs, terms: list[str]) -> tuple[np.ndarray, ...]:
        """What `Choices` takes, for the users whose `offered` items hold a target."""
        hit = self.targets.locate(offered) >= 0
        hits = np.bincount(offered.users()[hit], minlength=offered.shape[0])
        useful = (hits > 0)[offered.users()]
        offered, hit = offered.where(useful), hit[useful]
        rows = offered.users()
        columns = np.empty((len(terms), 3, len(offered)), np.float32)
        item_tilts = self.catalogue.tilts[offered.items]
        user_tilts = self.catalogue.user_tilts(self.users.lengths)[rows]
        dots = [dot.name for dot in self.catalogue.dots]
        columns[:, 0] = TermReader(self.catalogue, terms).read(
            self.users, offered.starts, offered.items
        )
        for term, (base, by_item, by_user) in zip(terms, columns, strict=True):
            # A product of factors cannot carry the sum of a user's weight and an item's.
            by_item[:], by_user[:] = base * item_tilts, 0 if term in dots else base * user_tilts
        # One user's many targets are not as much evidence as one each from many users.
        credit = hit * hits[rows] ** -0.25
        return columns.reshape(3 * len(terms), -1), offered.counts()[hits > 0], credit


@dataclass(frozen=True)
class Verdict:
    """The weights, and for each signal its share of the scores' spread and its NDCG alone."""

    weights: Weights
    shares: dict[str, float]
    alone: dict[str, float]
    ndcg: float | None


def prior_weights(signals: Signals, by_time: bool) -> Weights:
    return {term: (prior[by_time], 0.0, 0.0) for s in signals for term, prior in s.priors.items()}


def weigh(trials: list[Trial], signals: Signals, by_time: bool) -> Verdict:
    prior = prior_weights(signals, by_time)
    tops, gains = _each(trials, prior)
    lists, solos = [[top] for top in tops], {}
    for signal in signals:
        tried = {
            term: _each(trials, _alone(term, signals)) for term in list(signal.priors)[signal.solo]
        }
        term = max(tried, key=lambda term: tried[term][1].mean())
        solos[signal.name] = term, tried[term][1]
        for own, top in zip(lists, tried[term][0], strict=True):
            own.append(top)
    weights, spreads = prior, dict.fromkeys(solos, 1.0)
    pools = [_union(own) for own in lists]
    for _ in range(_MOST_ROUNDS):
        if not (found := _fitted(trials, pools, signals, prior)):
            break
        weights, spreads = found
        # Weights that favour items outside the pool have not been tested on them.
        tops, gains = _each(trials, weights)
        before, pools = sum(map(len, pools)), [_union(own) for own in zip(pools, tops, strict=True)]
        if sum(map(len, pools)) - before < _FEW_STRAYS * sum(map(len, tops)):
            break
    # The softmax is only a stand-in for NDCG, so a signal that is clearly better alone goes alone.
    best = max(solos, key=lambda signal: _sure_mean(solos[signal][1] - gains))
    if _sure_mean(solos[best][1] - gains) > 0:
        weights, gains, spreads = _alone(solos[best][0], signals), solos[best][1], {best: 1.0}
    total = sum(spreads.values()) or 1
    return Verdict(
        weights,
        {signal: spreads.get(signal, 0) / total for signal in solos},
        {signal: float(own.mean()) for signal, (_, own) in solos.items()},
        float(gains.mean()),
    )


def weigh_quickly(trials: list[Trial], signals: Signals, by_time: bool) -> Weights:
    """The weights without a trial of each signal alone."""
    weights = prior = prior_weights(signals, by_time)
    pools: list[tuple[Pairs, ...]] = []
    for _ in range(2):
        pools.append(_each(trials, weights)[0])
        found = _fitted(trials, [_union(own) for own in zip(*pools, strict=True)], signals, prior)
        weights = found[0] if found else weights
    return weights


def _fitted(
    trials: list[Trial], pools: list[Pairs], signals: Signals, prior: Weights
) -> tuple[Weights, dict[str, float]] | None:
    """What `_learnt` gives, if any pool holds a target."""
    found = [trial.examples(pool, list(prior)) for trial, pool in zip(trials, pools, strict=True)]
    columns, lengths, credit = (np.concatenate(part, -1) for part in zip(*found, strict=True))
    with serial_blas(), Crew(trials[0].threads) as crew:
        return (
            _learnt(Choices(columns, lengths, credit, crew), prior, signals)
            if len(lengths)
            else None
        )


def _union(lists: Sequence[Pairs]) -> Pairs:
    users, items = zip(*((pairs.users(), pairs.items) for pairs in lists), strict=True)
    return Pairs.pattern(np.concatenate(users), np.concatenate(items), lists[0].shape)


def _alone(term: str, signals: Signals) -> Weights:
    ties = {next(iter(signal.priors)): (1e-4, 0.0, 0.0) for signal in signals if signal.essential}
    return ties | {term: (1.0, 0.0, 0.0)}


def _each(trials: list[Trial], weights: Weights) -> tuple[tuple[Pairs, ...], np.ndarray]:
    tops, gains = zip(*(trial.under(weights) for trial in trials), strict=True)
    return tops, np.concatenate(gains)


def _sure_mean(gains: np.ndarray) -> float:
    """The mean, less one standard error."""
    return float(gains.mean() - gains.std() / np.sqrt(len(gains))) if len(gains) >= 30 else 0.0


def _learnt(choices: Choices, prior: Weights, signals: Signals) -> tuple[Weights, dict[str, float]]:
    """The weights of the signals that help, and how far each of those moves the scores."""
    owners = np.repeat([signal.name for signal in signals for _ in signal.priors], 3)
    places = {signal: np.flatnonzero(owners == signal.name) for signal in signals}
    sizes = [max(both) for signal in signals for both in signal.priors.values()]
    leeway = np.ravel([np.maximum(_LEAST_LEEWAY, 0.7 * size) for size in sizes])
    estimate, kept = choices.best(np.ravel(list(prior.values())), leeway), list(signals)

    def worth(signal: type[Signal], estimate: Estimate) -> float:
        # Each weight gains about half a unit by chance, once the evidence outweighs the prior.
        chance = len(places[signal]) / 2 * choices.evidence / (choices.evidence + 300)
        return estimate.without(places[signal])[0] - chance - _LEAST_GAIN * choices.evidence

    while worths := {signal: worth(signal, estimate) for signal in kept if not signal.essential}:
        weakest = min(worths, key=worths.__getitem__)
        if worths[weakest] > 0:
            break
        estimate = estimate.without(places[weakest])[1]
        kept.remove(weakest)
    table = dict(zip(prior, estimate.weights.reshape(-1, 3).tolist(), strict=True))
    spreads = {
        signal.name: float((estimate.weights[own].astype("f") @ choices.columns[own]).std())
        for signal, own in places.items()
        if signal in kept
    }
    return {term: table[term] for signal in kept for term in signal.priors}, spreads
