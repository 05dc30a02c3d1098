"""Which pairs a loss learns from, with what label and weight."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.ranking.protocols import HasFactors
from fastlrann.training.recipe import GradientSettings, Recipe
from fastlrann.training.start import continued

type Weights = bool | str | Sequence[float] | np.ndarray | None


def named_weights(weights: Weights) -> bool | str | None:
    """The setting for `weights`. An array is used as it is, as the values are under "linear"."""
    return weights if isinstance(weights, bool | str | None) else "linear"


def _history(
    data: Interactions, labelled: bool, sampled: bool, weights: Weights, threads: int
) -> Seen:
    """A trained pair's value has the sign of its label, and the size that its weight comes from."""
    values, weighted = data.values, named_weights(weights) not in (None, False, "none")
    labelled &= not (sampled and data.meaning.has_returns)  # a return is no label
    if labelled:
        stray = (values != -1) & (values != 0) & ((values < 0) if sampled else (values != 1))
        if stray.any():
            raise ValueError(
                f"BCE needs labels (+1, and -1 or 0), but the data holds {values[stray][0]:g}. Use "
                "data.binarize() for ratings, or negatives=8 to treat every interaction as positive"
            )
    form = [["positives", "counts"], ["labels", "weighted labels"]][labelled][weighted]
    seen = Seen.of(data, form, threads)
    if weights is None or isinstance(weights, str | bool):
        return seen
    sizes = np.asarray(weights, np.float64)
    if sizes.shape != values.shape or not np.all(np.isfinite(sizes) & (sizes > 0)):
        raise ValueError(
            f"weights must be True, or a positive number for each of the {len(data):,} "
            "interactions, in the order of data.to_frame()"
        )
    # The weights take the place of the values, and so are all that a later batch merges with.
    signed = np.where(values > 0, sizes, -sizes)
    trained = data.pairs(None if labelled else values > 0, values=signed)
    return replace(seen, trained=trained, form=form, recall=None)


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
    if trained.values is None or not len(trained):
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
    seen = _history(as_interactions(data), loss == "bce", sampled, weights, threads)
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


def examples_after(change: Change, recipe: Recipe) -> Pairs:
    """What a gradient model trains on when a batch is folded in. There may be nothing."""
    examples = weighted(change.after.trained, recipe.weights)
    # A new item finds its level only as other users' negative, so it needs everyone's examples.
    if change.items.any() and recipe.negatives:
        return examples
    return examples.where(np.repeat(change.users, examples.counts()))
