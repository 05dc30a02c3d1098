"""`fit_bpr` and `fit_bce`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from fastlrann.data.interactions import InteractionsLike
from fastlrann.data.seen import Seen
from fastlrann.evaluation.held_out import validation_set
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.factors import FactorModel
from fastlrann.models.mf.defaults import default_settings
from fastlrann.models.mf.factorization import Factorization
from fastlrann.models.mf.members import MAX_MEMBERS, Members, member_recipes, parted
from fastlrann.models.mf.shrinkage import factor_share
from fastlrann.models.mf.trainer import FactorTrainer
from fastlrann.runtime.checks import as_seed, one_of, whole
from fastlrann.runtime.limits import RAW_IDS_REMEDY, require_memory
from fastlrann.runtime.threads import Crew, thread_count
from fastlrann.training.examples import (
    Weights,
    gradient_examples,
    named_weights,
    weighted,
)
from fastlrann.training.loop import Callback, Watch, train
from fastlrann.training.own_loss import LossFunction, compiled_loss
from fastlrann.training.recipe import DEFAULT_P, GradientSettings, named_loss
from fastlrann.training.settings import option
from fastlrann.training.start import resolve_p


@dataclass(frozen=True, kw_only=True)
class BprSettings(GradientSettings):
    loss: str | LossFunction | None = None
    members: int = option(1, int, "independent fits to average, which share the p factors")

    def __post_init__(self) -> None:
        super().__post_init__()
        if whole("members", self.members, 1, MAX_MEMBERS) > 1 and (self.p or 0) % self.members:
            raise ValueError(f"p={self.p} cannot be shared equally by {self.members} members")

    @property
    def objective(self) -> str:
        name = None if callable(self.loss) else self.loss
        return named_loss(name, self.method, ("log-sigmoid", "sigmoid"))


@dataclass(frozen=True, kw_only=True)
class BceSettings(GradientSettings):
    loss: str | LossFunction | None = None

    @property
    def objective(self) -> str:
        return one_of(
            "loss", "bce" if self.loss is None or callable(self.loss) else self.loss, ["bce"]
        )


def fit_bpr(
    data: InteractionsLike,
    p: int | None = None,
    *,
    recipe: str = "default",
    epochs: int | None = None,
    lr: float | None = None,
    l2: float | None = None,
    negatives: int | None = None,
    batch_size: int | None = None,
    loss: str | LossFunction | None = None,
    members: int = 1,
    weights: Weights = None,
    init: FactorModel | None = None,
    items: ItemsLike | None = None,
    validation: InteractionsLike | None = None,
    patience: int | None = None,
    callback: Callback[Factorization] | None = None,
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

    Settings left at None follow the recipe and the data; see `model.settings`. On thin data, a fit
    that sets none but `p` and `epochs` mixes its scores with popularity, as held-out pairs suggest.

    Parameters
    ----------
    data : Interactions, long frame, sparse matrix or 2-D array
        Users as rows. A value above 0 is a positive.
    p : int
        The number of factors: 32 for each member, or that of `init`.
    recipe : {"default", "paper"}
        "paper" is the study's: dense Adam on the batch mean of 1 - sigmoid(s_ui - s_uj), negatives
        that are not checked against the positives, and `l2` as Adam's weight decay on all
        parameters. It runs on one thread. Other arguments override either recipe.
    epochs : int
        The number of passes over the data.
    lr : float
        The first epoch's learning rate, which falls linearly to 0. Constant in the paper's recipe.
    l2 : float
        The strength of the penalty on large factors. It is the first setting to tune.
    negatives : int
        j is one of this many uniform candidates that the user lacks, drawn from the softmax of
        their scores over 0.3 / sqrt(c), so mostly the highest. 1 is plain BPR.
    batch_size : int
        Samples whose losses are differentiated at the same point. Under SGD each then takes its
        own step, and Adam takes one step on their mean.
    loss : {"log-sigmoid", "sigmoid"} or function
        The default recipe's loss, the paper's, or your own. A function takes the margin
        s_ui - s_uj, and returns the loss and its slope. It needs the numba extra.
    members : int
        Average this many independent fits of `p / members` factors each. On large sparse data that
        ranks better than one wide fit.
    weights : True, "linear" or array
        Weigh each sample's loss by log(1 + value), by its value, or by one number an interaction.
        Weights are scaled to a mean of 1.
    init : fitted model
        Start from its factors, matched by id. It is not changed.
    items : frame or file, optional
        An item table, which the model keeps for titles and rules.
    validation : held-out data
        Its NDCG@10 goes into `history` after each epoch.
    patience : int
        Stop after this many epochs without a better validation score, and return the best epoch.
    callback : function of (epoch, model)
        Called after each epoch, counted from 1. Return True to stop.
    seed : int or None
        The same seed gives the same bits on any number of threads. None draws a fresh one.
    threads : int
        By default, all usable cores.
    progress : bool
        By default, a bar shows on a terminal or in a notebook.

    Examples
    --------
    >>> fl.fit_bpr(fl.datasets.synthetic(50, 40, 500).liked(), p=8)
    <Factorization: 50 users, 40 items, p=8>
    """
    settings = BprSettings(
        recipe=recipe, p=p, epochs=epochs, lr=lr, l2=l2, negatives=negatives,
        batch_size=batch_size, weights=named_weights(weights), loss=loss, members=members,
    )  # fmt: skip
    watch = Watch(validation, patience, callback, progress)
    return _fit(data, settings, weights, init, items, watch, as_seed(seed), thread_count(threads))


def fit_bce(
    data: InteractionsLike,
    p: int | None = None,
    *,
    recipe: str = "default",
    epochs: int | None = None,
    lr: float | None = None,
    l2: float | None = None,
    negatives: int | None = None,
    batch_size: int | None = None,
    loss: LossFunction | None = None,
    weights: Weights = None,
    init: FactorModel | None = None,
    items: ItemsLike | None = None,
    validation: InteractionsLike | None = None,
    patience: int | None = None,
    callback: Callback[Factorization] | None = None,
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
        for, as -1. The default recipe draws 8, without which the lists would be poor. 0 fits the
        labels alone. Once it is given, any value above 0 is a positive.
    loss : function, optional
        Your own loss. It takes the margin r * s_ui, and returns the loss and its slope. It needs
        the numba extra.

    The other parameters are those of `fit_bpr`.

    Examples
    --------
    >>> fl.fit_bce(fl.datasets.synthetic(50, 40, 500).binarize(), p=8)
    <Factorization: 50 users, 40 items, p=8>
    """
    settings = BceSettings(
        recipe=recipe, p=p, epochs=epochs, lr=lr, l2=l2, negatives=negatives,
        batch_size=batch_size, weights=named_weights(weights), loss=loss,
    )  # fmt: skip
    watch = Watch(validation, patience, callback, progress)
    return _fit(data, settings, weights, init, items, watch, as_seed(seed), thread_count(threads))


def _fit(
    data: InteractionsLike,
    settings: BprSettings | BceSettings,
    weights: Weights,
    init: FactorModel | None,
    items: ItemsLike | None,
    watch: Watch[Factorization],
    seed: int,
    threads: int,
) -> Factorization:
    resolve_p(settings.p, init)  # checks `init` before it is read
    seen = gradient_examples(data, settings, weights, init, threads)
    untouched = init is None and settings.chosen() <= {"p", "epochs", "members"}
    table = item_table(items, seen.items)
    model = fit_factors(seen, settings, init, watch, seed, threads, shrinks=untouched)
    return model.with_table(table, threads)


def fit_factors(
    seen: Seen,
    settings: BprSettings | BceSettings,
    init: FactorModel | None,
    watch: Watch[Factorization],
    seed: int,
    threads: int,
    *,
    shrinks: bool = False,
) -> Factorization:
    """With `shrinks`, a fit of thin data mixes its scores with popularity."""
    members = int(settings.members) if isinstance(settings, BprSettings) else 1
    p = resolve_p(DEFAULT_P * members if settings.p is None and init is None else settings.p, init)
    replace(settings, p=p)  # checks that the members can share it
    p, loss = p // members, settings.objective
    own = compiled_loss(settings.loss) if callable(settings.loss) else None
    if fixed := settings.method.fixed_defaults:
        defaults = fixed(loss, False)
    else:
        epochs = settings.epochs if init is None else None  # a warm start has no ground to make up
        defaults = default_settings(loss != "bce", seen.trained, settings.negatives, epochs, own)
    recipe = settings.filled(defaults, p, seed, own)
    held_out = validation_set(Factorization, seen, watch.validation, "ndcg")
    examples = weighted(seen.trained, recipe.weights)
    starts: Sequence[FactorModel | None] = [init] * members
    if members > 1:
        require_memory(
            members * (20 * (p + 16) * sum(seen.shape) + 16 * len(examples)),
            f"Fitting {members} members at p={p * members}",
            f"Lower p or members. {RAW_IDS_REMEDY}",
        )
        if init is not None:
            starts = [Factorization.from_state(state) for state in parted(init, members)]
    with ExitStack() as stack:
        # A helper lingers with its own member between epochs, so each member needs its own.
        crews = [stack.enter_context(Crew(threads)) for _ in range(members)]
        share = factor_share(seen, examples, recipe, crews[0]) if shrinks else 1.0
        recipes = member_recipes(recipe, members)
        trainer = Members([
            FactorTrainer(seen, examples, each, start, crew, share=share)
            for each, start, crew in zip(recipes, starts, crews, strict=True)
        ])  # fmt: skip
        return train(trainer, recipe.epochs, Factorization.from_state, watch, held_out, threads)
