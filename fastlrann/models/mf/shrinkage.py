"""On thin data, factors learn mostly noise. The default fit then leans towards popularity."""

import numpy as np

from fastlrann.data.events import Events, ones
from fastlrann.data.interactions import Interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.evaluation.held_out import HeldOut
from fastlrann.models.mf.factorization import Factorization
from fastlrann.models.mf.trainer import FactorTrainer, shrunk
from fastlrann.runtime.threads import Crew
from fastlrann.training.loop import train
from fastlrann.training.recipe import Recipe

# The first share is lost in float32's rounding, so it ranks exactly as popularity does.
SHARES = (1e-12, 0.01, 0.1, 0.2, 0.35, 0.5, 0.7, 1.0)
_FOLDS, _LIST_LENGTH = 5, 20
_ENOUGH_USERS = 3000  # to tell the shares apart
_FEWEST_SCORES = 50


def is_thin(liked: Pairs) -> bool:
    """Whether there are few positives in all, or for each user or item, or few users or items."""
    users, items = liked.active_shape()
    return len(liked) < max(30_000, 5 * max(users, items)) or min(users, items) < 200


def factor_share(seen: Seen, examples: Pairs, recipe: Recipe, crew: Crew) -> float:
    """The share of the score that the factors earn on held-out positives."""
    if not is_thin(seen.positives):
        return 1.0
    rng = np.random.default_rng([recipe.seed, 4])
    fold_of = rng.permutation(len(examples)) % _FOLDS
    rounds = int(np.clip(30_000 // len(examples), 1, _FOLDS))
    found = [_scores(seen, examples, fold_of == fold, recipe, crew) for fold in range(rounds)]
    scores = np.concatenate(found, axis=1)
    if scores.shape[1] < _FEWEST_SCORES:  # too few to prove anything, so take the likeliest
        return max(zip(scores[1:].sum(axis=1), SHARES[1:], strict=True))[1]
    # A gain over popularity counts at the lower end of its one-sided 95% interval.
    gains = scores - scores[0]
    sure = gains.mean(axis=1) - 1.645 * gains.std(axis=1, ddof=1) / np.sqrt(gains.shape[1])
    return SHARES[int(sure.argmax())]


def _scores(
    seen: Seen, examples: Pairs, held: np.ndarray, recipe: Recipe, crew: Crew
) -> np.ndarray:
    """Each share's NDCG for each user, after a fit without the `held` examples."""
    kept, targets = examples.where(~held), examples.where(held & (examples.filled_values() > 0))
    earlier = Seen(seen.users, seen.items, kept, seen.dropped)
    users = targets.users()
    step = 1 + np.count_nonzero(targets.counts()) // _ENOUGH_USERS
    asked = np.isin(users, np.flatnonzero(targets.counts())[::step])
    if not len(earlier.positives) or not asked.any():
        return np.empty((len(SHARES), 0))
    events = Events(users, targets.items, ones(len(users)), distinct=True).take(asked)
    test = HeldOut(earlier, Interactions(seen.users, seen.items, events), "ndcg")
    trainer = FactorTrainer(earlier, kept, recipe, None, crew)
    state = train(trainer, recipe.epochs, Factorization.from_state).state
    models = (Factorization.from_state(shrunk(state, share)) for share in SHARES)
    return np.array([test.measure(m, _LIST_LENGTH, crew.threads).per_user["ndcg"] for m in models])
