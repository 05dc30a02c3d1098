"""`fit_als`, and the factorization that it returns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.evaluation.held_out import validation_set
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.als.defaults import (
    MOST_ALPHA,
    MOST_L2,
    default_alpha,
    default_l2,
    extra_confidence,
)
from fastlrann.models.als.solver import UserSolver, folded_rows
from fastlrann.models.als.trainer import AlsTrainer, als_arrays
from fastlrann.models.factors import FactorModel
from fastlrann.models.mf.factorization import Factorization
from fastlrann.ranking.scorers import Scorer
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.checks import as_seed, positive, whole
from fastlrann.runtime.limits import MAX_P
from fastlrann.runtime.threads import Crew, thread_count
from fastlrann.training.examples import require_positives
from fastlrann.training.loop import Callback, Watch, train
from fastlrann.training.settings import (
    Choice,
    Settings,
    State,
    StoredSettings,
    multiples,
    option,
    rounded,
)
from fastlrann.training.start import continued, resolve_p

DEFAULT_ALS_P = 64


@dataclass(frozen=True, kw_only=True)
class AlsSettings(Settings):
    p: int | None = option(None, int, "number of factors")
    alpha: float | None = option(None, float, "how much more a positive weighs than any other pair")
    l2: float | None = option(None, float, "strength of the L2 penalty")
    epochs: int = option(15, int, "passes over the data")

    def __post_init__(self) -> None:
        whole("p", 1 if self.p is None else self.p, 1, MAX_P)
        whole("epochs", self.epochs)
        for name, most in (("alpha", MOST_ALPHA), ("l2", MOST_L2)):
            value = getattr(self, name)
            if value is not None and positive(name, value, or_zero=True) > most:
                raise ValueError(f"{name} must be at most {most:g}, not {value}")

    @classmethod
    def search(cls, usual: StoredSettings, data: Interactions) -> list[Choice]:
        return [
            {"p": p, "alpha": rounded(usual["alpha"] * times), "l2": l2}
            for p in (32, 128)
            for times in (0.25, 1, 4)
            # The ridge that suits the data grows with the confidence.
            for l2 in multiples(
                usual["l2"] * (1 + usual["alpha"] * times) / (1 + usual["alpha"]), 0.65, 1, 1.5
            )
        ]


class AlsFactorization(Factorization):
    """A `Factorization` from `fit_als`, which folds users and items in by the same exact solve."""

    kind = "als"

    def check_settings(self) -> None:
        settings = self.state.settings
        AlsSettings(alpha=float(settings["alpha"]), l2=float(settings["l2"]))
        if self.seen.trained.filled_values().min(initial=1) <= 0:
            raise ValueError("its counts must be above 0")

    @cached_property
    def _solver(self) -> UserSolver:
        return UserSolver(self.item_factors, self.state.settings["l2"])

    @cached_property
    def _usual_extra(self) -> np.ndarray:
        """A basket has no counts, so each item gets the confidence of a usual positive."""
        some = (
            np.ones(1)
            if (counts := self.seen.trained.values) is None
            else counts[:: 1 + len(counts) // 10**4]
        )
        usual = np.log2(1 + some).sum() / max(1, len(some))
        return np.array([self.state.settings["alpha"] * usual], np.float32)

    def basket_scorer(self, baskets: Pairs) -> Scorer:
        extra = self._usual_extra.repeat(len(baskets))
        return self.scorer_of(self._solver.solve(baskets.with_values(extra)))

    def contributions(self, user: int, item: int) -> np.ndarray:
        own = extra_confidence(
            self.seen.trained.take(np.array([user])), self.state.settings["alpha"]
        )
        return self._solver.contributions(own, self.item_factors[item])

    def folded(self, change: Change, threads: int) -> State:
        settings, rows = self.state.settings, (self.user_factors, self.item_factors)
        liked, free = (
            extra_confidence(change.after.trained, settings["alpha"]),
            (change.users, change.items),
        )
        with serial_blas(), Crew(threads) as crew:
            users, items = folded_rows(rows, liked, free, settings["l2"], crew)
        return replace(self.state, seen=change.after, arrays=als_arrays(users, items))


def fit_als(
    data: InteractionsLike,
    p: int | None = None,
    *,
    alpha: float | None = None,
    l2: float | None = None,
    epochs: int = 15,
    init: FactorModel | None = None,
    items: ItemsLike | None = None,
    validation: InteractionsLike | None = None,
    patience: int | None = None,
    callback: Callback[AlsFactorization] | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> AlsFactorization:
    """Fit a matrix factorization by implicit alternating least squares (Hu et al., 2008).

    With r_ui = 1 for a positive and 0 for any other pair, it minimises

        (sum over all pairs of c_ui * (r_ui - x_u . y_i)^2) + l2 * (|X|^2 + |Y|^2).

    The confidence c_ui is 1 + alpha * log2(1 + value) for a positive, so 1 + alpha for a count of
    one, and 1 for any other pair.

    Parameters
    ----------
    data : Interactions, long frame, sparse matrix or 2-D array
        Users as rows. A value above 0 is a positive.
    p : int
        The number of factors: 64, or that of `init`.
    alpha, l2 : float
        By default they follow the data; see `model.settings`.
    epochs : int
        Each one updates all items, and then all users. The last solves the users exactly.

    The other parameters are those of `fit_bpr`.

    Examples
    --------
    >>> fl.fit_als(fl.datasets.synthetic(50, 40, 500).liked(), p=8)
    <AlsFactorization: 50 users, 40 items, p=8>
    """
    settings, threads = AlsSettings(p=p, alpha=alpha, l2=l2, epochs=epochs), thread_count(threads)
    watch = Watch(validation, patience, callback, progress)
    p = DEFAULT_ALS_P if p is None and init is None else resolve_p(p, init)
    seen = require_positives(Seen.of(as_interactions(data), "counts", threads))
    if init is not None:
        earlier = init.seen.trained
        seen = continued(seen, init, earlier.where(earlier.filled_values() > 0))
    alpha = default_alpha(seen.trained) if settings.alpha is None else float(settings.alpha)
    liked = extra_confidence(seen.trained, alpha)
    l2 = default_l2(liked) if settings.l2 is None else float(settings.l2)
    stored = {"p": p, "alpha": alpha, "l2": l2, "epochs": int(epochs), "seed": as_seed(seed)}
    table = item_table(items, seen.items)
    held_out = validation_set(AlsFactorization, seen, watch.validation, "ndcg")
    with serial_blas(), Crew(threads) as crew:
        trainer = AlsTrainer(seen, liked, stored, init, crew)
        model = train(trainer, int(epochs), AlsFactorization.from_state, watch, held_out, threads)
    return model.with_table(table, threads)
