"""The lists that a shop could make without a model, from a model's own history."""

from functools import cached_property

import numpy as np

from fastlrann.data.decay import lately
from fastlrann.data.pairs import Pairs
from fastlrann.evaluation.validation import LATEST_SHARE
from fastlrann.models.base import Model
from fastlrann.models.popular import Popular
from fastlrann.ranking.baskets import Visits
from fastlrann.ranking.scorers import Scorer, SumScorer
from fastlrann.training.settings import State


class _BuyAgain(Popular):
    """A user's own items by how often they were chosen, and then everybody's."""

    def _counted(self, own: Pairs) -> Scorer:
        scores = self.state.arrays["scores"]
        itself = Pairs.singles(np.arange(len(scores)), len(scores))
        return SumScorer(own, itself, scores / (2 * scores.max()))

    @cached_property
    def _counts(self) -> Pairs:
        seen = self.seen
        counts = seen.records.counts if seen.records.times is not None else seen.records.values
        return seen.positives.with_values(counts[seen.is_positive].clip(1).astype(np.float32))

    @cached_property
    def scorer(self) -> Scorer:
        return self._counted(self._counts)

    def visit_scorer(self, visits: Visits) -> Scorer:
        own = visits.liked
        return self._counted(
            own if visits.rows is None else own.union(self._counts.take(visits.rows))
        )


def baselines(model: Model, repeats: bool) -> dict[str, Model]:
    """They obey the model's stored rules."""
    seen, settings = model.seen, {"half_life": None, "rules": model.state.settings.get("rules", {})}

    def ranking_by(scores: np.ndarray, kind: type[Popular] = Popular) -> Model:
        return kind.from_state(State(seen, {"scores": scores}, settings, table=model.state.table))

    found = {"best sellers": ranking_by(scores := seen.popularity.astype(float))}
    if (left := lately(seen, LATEST_SHARE, 0.5)) is not None:
        scores = np.bincount(seen.positives.items, left, len(scores))
        found["trending"] = ranking_by(scores)
    return found | ({"buy again": ranking_by(scores, _BuyAgain)} if repeats else {})
