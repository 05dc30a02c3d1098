"""Measure a model on held-out data."""

from collections.abc import Sequence

from fastlrann.data.interactions import InteractionsLike
from fastlrann.evaluation.held_out import HeldOut
from fastlrann.evaluation.report import Report
from fastlrann.ranking.item_sets import ItemSets
from fastlrann.ranking.protocols import Recommender
from fastlrann.runtime.checks import whole
from fastlrann.runtime.threads import thread_count


def evaluate(
    model: Recommender,
    test: InteractionsLike,
    k: int = 10,
    *,
    metrics: str | Sequence[str] | None = None,
    exclude_seen: bool | None = None,
    candidates: ItemSets | None = None,
    threads: int | None = None,
) -> Report:
    """Rank all items for each user who has test positives, and average the metrics over them.

    Parameters
    ----------
    model : fitted model
    test : Interactions, frame or matrix
        Matched with the model by id. A value above 0 is a positive.
    k : int
    metrics : names, optional
        By default precision, recall, hit, ndcg, map, mrr and coverage, all at `k`. On request auc,
        mean_rr and rmse. docs/metrics.md defines each.
    exclude_seen : bool
        Leave out what `recommend` does: the training data, including what `liked()` dropped.
        That is the default, unless the model was fitted with `exclude_seen=False`.
    candidates : optional
        The items to rank beside each user's test items, in any form that `recommend` takes.
    threads : int, optional

    Examples
    --------
    >>> train, test = fl.datasets.synthetic(50, 40, 800).split(0.2, by="user")
    >>> 0 < fl.evaluate(fl.fit_bpr(train), test, k=5)["ndcg"] < 1
    True
    """
    if not isinstance(model, Recommender):
        raise TypeError(
            f"evaluate takes a fitted model, not {type(model).__name__}; wrap another library's "
            "factors in Factorization"
        )
    test = model.seen.match(test, model.read)
    exclude_seen = model.excludes_seen if exclude_seen is None else exclude_seen
    held_out = HeldOut(model.seen, test, metrics, exclude_seen, candidates)
    held_out.warn()
    return held_out.measure(model, whole("k", k), thread_count(threads))
