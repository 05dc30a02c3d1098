"""How well covariances explain a model's factors, which is evidence for why they work."""

import numpy as np
import pandas as pd
from scipy import sparse

from fastlrann.data.batches import matched
from fastlrann.data.interactions import Interactions, InteractionsLike
from fastlrann.data.pairs import Pairs
from fastlrann.ranking.protocols import HasFactors
from fastlrann.runtime.checks import as_seed


def covariance_correlations(
    model: HasFactors, data: InteractionsLike, *, seed: int | None = 0
) -> pd.DataFrame:
    """Correlate each user's and item's factors with the covariances that should explain them.

    A user's list is their items, labelled with the data's values, plus as many uniformly drawn
    items labelled 0. Each dimension gives the centred covariance of label and item factor over
    that list. The result is the Pearson correlation of those p covariances with the user's own
    factors. Items mirror this.

    Parameters
    ----------
    model : fitted model
        Any model that has factors.
    data : Interactions, frame or matrix
        `liked()` for the implicit analysis, `binarize()` for the explicit one. Matched by id.
    seed : int
        For the drawn items.

    Returns
    -------
    DataFrame
        `side` ("user" or "item"), `id`, `interactions` and `correlation`, for each user and item
        with at least two interactions. A correlation that is undefined is NaN.

    Examples
    --------
    >>> liked = fl.datasets.synthetic(50, 40, 500).liked()
    >>> list(fl.covariance_correlations(fl.fit_bpr(liked), liked))
    ['side', 'id', 'interactions', 'correlation']
    """
    if not isinstance(model, HasFactors):
        raise TypeError(f"this analysis needs a model with factors, not {type(model).__name__}")
    seen = model.seen
    data = data if isinstance(data, Interactions) else matched(data, seen)
    seen.users.rows(data.user_ids[np.bincount(data.merged.users, minlength=data.shape[0]) > 0])
    seen.items.rows(data.item_ids[np.bincount(data.merged.items, minlength=data.shape[1]) > 0])
    pairs = data.aligned(seen.users, seen.items).pairs()
    rng = np.random.default_rng(as_seed(seed))
    frames = []
    for ids, lists, own, other in (
        (seen.users, pairs, model.user_factors, model.item_factors),
        (seen.items, pairs.transposed(), model.item_factors, model.user_factors),
    ):
        rows = np.flatnonzero(lists.counts() >= 2)
        lists = lists.take(rows)
        figures = _pearson(_covariances(lists, other, rng), own[rows].astype(float))
        columns = {"id": ids.values[rows], "interactions": lists.counts(), "correlation": figures}
        frames.append(pd.DataFrame({"side": ids.side, **columns}))
    if seen.users.values.dtype != seen.items.values.dtype:  # or large ids would merge as floats
        frames = [frame.astype({"id": object}) for frame in frames]
    return pd.concat(frames, ignore_index=True)


def _covariances(lists: Pairs, factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The sum of (label - mean label) * factor over each list, which needs no mean factor."""
    counts = lists.counts()
    labels = lists.filled_values().astype(float)
    means = np.repeat(np.bincount(lists.users(), labels, len(counts)) / (2 * counts), counts)
    drawn = rng.integers(len(factors), size=len(lists))
    factors = factors - factors[0].astype(float)  # equal factors then give exact zeros
    own = sparse.csr_array((labels - means, lists.items, lists.starts), shape=lists.shape)
    return (
        own @ factors - sparse.csr_array((means, drawn, lists.starts), shape=lists.shape) @ factors
    )


def _pearson(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    varied = (np.ptp(a, axis=1) > 0) & (np.ptp(b, axis=1) > 0)
    a, b = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
    scale = np.sqrt(np.einsum("nk,nk->n", a, a) * np.einsum("nk,nk->n", b, b))
    return np.clip(
        np.einsum("nk,nk->n", a, b) / np.where(varied & (scale > 0), scale, np.nan), -1, 1
    )
