"""Which pairs a loss learns from, with what label and weight."""

from collections.abc import Sequence

import numpy as np

from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.ranking.protocols import HasFactors
from fastlrann.training.recipe import GradientSettings
from fastlrann.training.start import continued

type Weights = bool | str | Sequence[float] | np.ndarray | None


def named_weights(weights: Weights) -> bool | str | None:
    """The setting for `weights`. An array is used as it is, as the values are under "linear"."""
    return weights if isinstance(weights, bool | str | None) else "linear"


def examples_of(
    data: Interactions, loss: str, sampled: bool, weights: Weights, threads: int = 1
) -> Seen:
    """A trained pair's value has the sign of its label, and the size that its weight comes from."""
    values, unweighted = data.values, named_weights(weights) in (None, False, "none")
    if loss == "bce":
        stray = (values != -1) & (values != 0) & ((values < 0) if sampled else (values != 1))
        if stray.any():
            raise ValueError(
                f"BCE needs labels (+1, and -1 or 0), but the data holds {values[stray][0]:g}. Use "
                "data.binarize() for ratings, or negatives=8 to treat every interaction as positive"
            )
    elif unweighted:
        return Seen.of_positives(data, threads)

    if unweighted:
        if values.min(initial=1) > 0:
            return Seen.of_positives(data, threads)
        return Seen.of(data, data.signs(threads))
    if isinstance(weights, str | bool):
        sizes = np.where(values > 0, values, 1)
    else:
        sizes = np.asarray(weights, np.float64)
        if sizes.shape != values.shape or not np.all(np.isfinite(sizes) & (sizes > 0)):
            raise ValueError(
                f"weights must be True, or a positive number for each of the {len(data):,} "
                "interactions, in the order of data.to_frame()"
            )
    signed = data.with_values(np.where(values > 0, sizes, -sizes))
    return Seen.of(data, signed.pairs(None if loss == "bce" else values > 0))


def require_positives(seen: Seen) -> Seen:
    values = seen.trained.values
    if not len(seen.trained) or (values is not None and not values.max() > 0):
        raise ValueError("the data has no positives (values above 0) to learn from")
    return seen


def require_signal(seen: Seen, loss: str, sampled: bool) -> None:
    require_positives(seen)
    if loss == "bce" and not sampled and seen.trained.filled_values().min() > 0:
        raise ValueError(
            "every label is positive, so BCE has nothing to tell apart. Pass negatives=8 to sample "
            "negatives, or use data.binarize() on ratings"
        )


def weighted(trained: Pairs, rule: str) -> Pairs:
    """The pairs with float32 weights of mean 1, signed by label."""
    if trained.values is None:
        return trained
    if rule == "none":
        return trained.with_values(np.sign(trained.values, dtype=np.float32))
    sizes = np.abs(trained.values, dtype=np.float64)
    sizes = np.log1p(sizes) if rule == "log" else sizes / sizes.max()
    return trained.with_values(np.copysign(sizes / sizes.mean(), trained.values).astype(np.float32))


def gradient_examples(
    data: InteractionsLike,
    settings: GradientSettings,
    weights: Weights,
    init: HasFactors | None,
    threads: int,
) -> Seen:
    """What a gradient fit learns from, checked."""
    loss, sampled = settings.objective, bool(settings.negatives)
    seen = examples_of(as_interactions(data), loss, sampled, weights, threads)
    require_signal(seen, loss, sampled)
    if init is None:
        return seen
    earlier = init.seen.trained
    if loss != "bce" or earlier.values is None:
        earlier = earlier.where(earlier.filled_values() > 0)
        earlier = earlier.with_values(None) if settings.weight_rule == "none" else earlier
    else:
        earlier = earlier.where(earlier.values != 0)
    return continued(seen, init, earlier)
