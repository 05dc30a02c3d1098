"""`fit_bpr` and `fit_bce`."""

from typing import Any

from fastlrann._checks import whole
from fastlrann._threads import Crew, thread_count
from fastlrann.data.interactions import as_interactions
from fastlrann.mf.defaults import default_settings
from fastlrann.mf.factorization import Factorization
from fastlrann.mf.trainer import FactorTrainer
from fastlrann.model import Model
from fastlrann.training.examples import examples_of, require_signal, weight_rule, weighted
from fastlrann.training.loop import Callback, Loop, validation_set
from fastlrann.training.recipe import Recipe, paper_settings, resolve_loss
from fastlrann.training.start import resolve_p


def fit_bpr(
    data: Any,
    p: int | None = None,
    *,
    recipe: str = "default",
    epochs: int | None = None,
    lr: float | None = None,
    l2: float | None = None,
    negatives: int | None = None,
    batch_size: int | None = None,
    loss: str | None = None,
    weights: Any = None,
    init: Model | None = None,
    validation: Any = None,
    patience: int | None = None,
    callback: Callback | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Factorization:
    """Fit a matrix factorization that ranks each user's positives above their other items.

    With s_ui = x_u . y_i + b_i, plain BPR (`negatives=1`) takes an SGD step for each positive
    (u, i) and its uniform negative j on

        -log sigmoid(s_ui - s_uj) + l2 / 2 * (|x_u|^2 + |y_i|^2 + |y_j|^2 + b_i^2 + b_j^2).

    With hard negatives, the default, it asks for a wider gap and penalises rare items more:

        -log sigmoid(s_ui - s_uj - 2.4)
            + l2 / 2 * (|x_u|^2 + 0.5 |y_i|^2 + 1.6 |y_j|^2 + b_i^2 + b_j^2),

    plus 12 / c * l2 / 2 * |y|^2 for every item once an epoch, where c = max(1, negatives / 32).
    So `l2` is on the scale of one sample.

    Settings left at None follow the recipe and the data; see `model.settings`.

    Parameters
    ----------
    data : Interactions, long frame, sparse matrix or 2-D array
        Users as rows. A value above 0 is a positive.
    p : int
        The number of factors: 32, or that of `init`.
    recipe : {"default", "paper"}
        "paper" is the study's: dense Adam on the batch mean of 1 - sigmoid(s_ui - s_uj), negatives
        that are not checked against the positives, and `l2` as Adam's weight decay on all
        parameters. It runs on one thread. Other arguments override either recipe.
    epochs : int
    lr : float
        The first epoch's learning rate, which falls linearly to 0. Constant in the paper's recipe.
    l2 : float
    negatives : int
        j is one of this many uniform candidates that the user lacks, drawn from the softmax of
        their scores over 0.3 / sqrt(c), so mostly the highest. 1 is plain BPR.
    batch_size : int
        Samples whose gradients are taken at the same point. SGD sums them, and Adam averages them.
    loss : {"log-sigmoid", "sigmoid"}
        The default recipe's loss or the paper's.
    weights : True, "linear" or array
        Weigh each sample's loss by log(1 + value), by its value, or by one number an interaction.
        Weights are scaled to a mean of 1.
    init : fitted model
        Start from its factors, matched by id. It is not changed.
    validation : held-out data
        Its NDCG@10 goes into `history` after each epoch.
    patience : int
        Stop after this many epochs without a better validation score, and return the best epoch.
    callback : function of (epoch, model)
        Called after each epoch, counted from 1. Return True to stop.
    seed : int
        The same seed gives the same bits on any number of threads.
    threads : int
        By default, all usable cores.
    progress : bool
        By default, a bar shows on a terminal or in a notebook.
    """
    loss = resolve_loss(loss, recipe, ("log-sigmoid", "sigmoid"))
    return _fit(**locals())


def fit_bce(
    data: Any,
    p: int | None = None,
    *,
    recipe: str = "default",
    epochs: int | None = None,
    lr: float | None = None,
    l2: float | None = None,
    negatives: int | None = None,
    batch_size: int | None = None,
    weights: Any = None,
    init: Model | None = None,
    validation: Any = None,
    patience: int | None = None,
    callback: Callback | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Factorization:
    """Fit a matrix factorization whose scores are the log-odds of a positive label.

    For each pair (u, i) with label r = +1 or -1, the default recipe takes an SGD step on

        -log sigmoid(r * s_ui) + l2 / 2 * (|x_u|^2 + |y_i|^2 + a_u^2 + b_i^2),

    where s_ui = x_u . y_i + a_u + b_i. The paper's recipe runs dense Adam on the batch mean of the
    first term, with `l2` as weight decay on all parameters.

    Parameters
    ----------
    data : Interactions, long frame, sparse matrix or 2-D array
        Labels: +1, and -1 or a stored 0. `data.binarize()` makes them from ratings.
    negatives : int
        For each positive, also train on this many uniformly drawn items that the user has no label
        for, as -1. Data with positives alone needs it; any value above 0 is then a positive.

    The other parameters are those of `fit_bpr`.
    """
    return _fit(loss="bce", **locals())


def _fit(
    data: Any,
    p: int | None,
    recipe: str,
    loss: str,
    negatives: int | None,
    weights: Any,
    init: Model | None,
    validation: Any,
    patience: int | None,
    callback: Callback | None,
    threads: int | None,
    progress: bool | None,
    **given: Any,
) -> Factorization:
    threads, p = thread_count(threads), resolve_p(p, init)
    sampled = negatives is not None and whole("negatives", negatives, 0) > 0
    seen = examples_of(as_interactions(data), loss, sampled, weights, threads)
    require_signal(seen, loss, sampled)
    if recipe == "paper":
        defaults = paper_settings(loss)
    else:
        epochs = given["epochs"] if init is None else None  # a warm start has no ground to make up
        defaults = default_settings(loss, p, seen.trained, negatives, epochs)
    plan = Recipe.filled(
        recipe, defaults, loss=loss, p=p, negatives=negatives, weights=weight_rule(weights), **given
    )
    held_out = validation_set(Factorization, seen, validation, "ndcg")
    loop = Loop(Factorization, held_out, patience, callback, progress, threads)
    with Crew(threads) as crew:
        trainer = FactorTrainer(seen, weighted(seen.trained, plan.weights), plan, init, crew)
        return loop.run(trainer, plan.epochs)
