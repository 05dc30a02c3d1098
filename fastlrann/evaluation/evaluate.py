"""Measure a model, or anyone's lists, on held-out data."""

from collections.abc import Sequence

from fastlrann.data.batches import matched
from fastlrann.data.frames import Frame
from fastlrann.data.interactions import InteractionsLike, as_interactions
from fastlrann.data.seen import ExcludeSeen, Seen
from fastlrann.evaluation.held_out import HeldOut
from fastlrann.evaluation.next_events import TASKS, measure_next
from fastlrann.evaluation.outside import (
    ScoreFunction,
    checked_source,
    measure_outside,
)
from fastlrann.evaluation.report import Report
from fastlrann.ranking.item_sets import ItemSets
from fastlrann.ranking.lists import Recommendations, best_items
from fastlrann.ranking.protocols import Recommender
from fastlrann.ranking.rules import MaxPer
from fastlrann.runtime.checks import one_of, whole
from fastlrann.runtime.threads import thread_count


def evaluate(
    model: Recommender | Recommendations | Frame | ScoreFunction,
    test: InteractionsLike,
    k: int = 10,
    *,
    task: str = "lists",
    metrics: str | Sequence[str] | None = None,
    exclude_seen: ExcludeSeen | None = None,
    candidates: ItemSets | None = None,
    max_per: MaxPer | None = None,
    novelty: float = 0,
    seen: InteractionsLike | None = None,
    threads: int | None = None,
) -> Report:
    """Rank all items for each user who has test positives, and average the metrics over them.

    Parameters
    ----------
    model : fitted model, lists or function
        Lists are a frame of user, item and score or rank. A function takes an array of user ids,
        and returns their scores with a column for each of `seen.item_ids`.
    test : Interactions, frame or matrix
        Matched with the model by id. Its positives are those that the model's own rule takes.
    k : int
        The length of each list.
    task : {"lists", "next"}
        "next" asks a model for each test event in turn, given the user's events before it. It
        averages over the events, and its default metrics are hit, mrr and ndcg.
    metrics : names, optional
        By default precision, recall, hit, ndcg, map, mrr, coverage and novelty, all at `k`. On
        request auc, mean_rr and rmse. docs/metrics.md defines each.
    exclude_seen : bool or "positives"
        Leave out what `recommend` does: the training data, including what `liked()` dropped.
        That is the default, unless the model was fitted with `exclude_seen=False`.
    candidates : optional
        The items to rank beside each user's test items, in any form that `recommend` takes.
    max_per, novelty : optional
        Measure a model's lists under these rules of `recommend`, besides any stored ones.
    seen : Interactions, frame or matrix
        The training data behind lists or a function.
    threads : int, optional
        By default, all usable cores.

    Examples
    --------
    >>> train, test = fl.datasets.synthetic(50, 40, 800).split(0.2, by="user")
    >>> 0 < fl.evaluate(fl.fit_bpr(train), test, k=5)["ndcg"] < 1
    True
    """
    k, threads = whole("k", k), thread_count(threads)
    one_of("task", task, TASKS)
    if isinstance(model, Recommender):
        if seen is not None:
            raise TypeError("seen= is for lists and functions; a model knows its training data")
        rules, test = model.rule_book.rules(max_per, novelty), matched(test, model.seen, model.read)
        exclude_seen = model.excludes_seen if exclude_seen is None else exclude_seen
        if task == "next":
            return measure_next(model, test, k, metrics, exclude_seen, candidates, rules, threads)
        held_out = HeldOut(model.seen, test, metrics, exclude_seen, candidates)
        held_out.warn(model.predicts_from)
        if rules is None or not held_out.ranking:
            return held_out.measure(model, k, threads)
        query = held_out.query
        best = best_items(model.audiences(query.rows), query, rules, k, threads)
        return held_out.measure_lists(best["item"], k)

    source = checked_source(model)
    if task == "next":
        raise TypeError("task='next' needs a fitted model, which can be told of each event")
    if seen is None:
        raise TypeError("lists and functions need the data that they were made from; pass seen=")
    if max_per or novelty:
        raise TypeError("max_per and novelty apply to a fitted model, not to lists or a function")
    known = Seen.of(as_interactions(seen), threads=threads)
    exclude_seen = True if exclude_seen is None else exclude_seen
    held_out = HeldOut(known, matched(test, known), metrics, exclude_seen, candidates)
    held_out.warn()
    return measure_outside(source, held_out, k)
