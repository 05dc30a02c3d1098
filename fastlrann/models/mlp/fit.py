"""`fit_mlp`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from fastlrann.data.interactions import Interactions, InteractionsLike
from fastlrann.data.pairs import Pairs
from fastlrann.evaluation.held_out import validation_set
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.factors import FactorModel
from fastlrann.models.mlp.architecture import Architecture, architecture
from fastlrann.models.mlp.network import Network
from fastlrann.models.mlp.trainer import Free, NetworkTrainer
from fastlrann.runtime.checks import as_seed, flag, one_of
from fastlrann.runtime.limits import require_memory
from fastlrann.runtime.threads import thread_count
from fastlrann.training.examples import (
    Weights,
    gradient_examples,
    named_weights,
    weighted,
)
from fastlrann.training.loop import Callback, Watch, train
from fastlrann.training.recipe import (
    BCE_NEGATIVES,
    DEFAULT_P,
    LOSSES,
    Defaults,
    GradientSettings,
    Recipe,
    named_loss,
    scaled_l2,
)
from fastlrann.training.settings import Choice, StoredSettings, crossed, multiples
from fastlrann.training.start import resolve_p, starting_tables

START_DEVIATIONS = 0.1, 0.1


@dataclass(frozen=True, kw_only=True)
class MlpSettings(GradientSettings):
    loss: str = "bpr"
    inputs: str = "hadamard"
    layers: int | Sequence[int] = 1
    activation: str = "relu"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.architecture(self.p or DEFAULT_P)

    @property
    def objective(self) -> str:
        return named_loss(self.loss, self.method, LOSSES)

    @classmethod
    def search(cls, usual: StoredSettings, data: Interactions) -> list[Choice]:
        return crossed(lr=multiples(usual["lr"], 0.5, 1, 2), l2=multiples(usual["l2"], 0.3, 1, 3))

    def architecture(self, p: int) -> Architecture:
        return architecture(p, self.inputs, self.layers, self.activation)


def fit_mlp(
    data: InteractionsLike,
    p: int | None = None,
    *,
    inputs: str = "hadamard",
    layers: int | Sequence[int] = 1,
    activation: str = "relu",
    init: FactorModel | None = None,
    freeze: bool = False,
    recipe: str = "default",
    loss: str = "bpr",
    epochs: int | None = None,
    lr: float | None = None,
    l2: float | None = None,
    negatives: int | None = None,
    batch_size: int | None = None,
    weights: Weights = None,
    items: ItemsLike | None = None,
    validation: InteractionsLike | None = None,
    patience: int | None = None,
    callback: Callback[Network] | None = None,
    dtype: DTypeLike = "float32",
    seed: int | None = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Network:
    """Fit a perceptron that scores a user's and an item's embeddings.

    Adam minimises the batch mean of the loss of `fit_bpr` or `fit_bce`, with the network's output
    as the score and without BPR's offset. The default recipe adds an item bias to the score and
    `l2 / 2 * (|x_u|^2 + |y_i|^2 + b_i^2)` for each scored pair, and its learning rate falls
    linearly to 0. In the paper's, `l2` is weight decay on all parameters.

    Parameters
    ----------
    data, p
        As for `fit_bpr`, or for `fit_bce` with `loss="bce"`.
    inputs : {"hadamard", "concat"}
        Feed the embeddings' elementwise product, or both side by side.
    layers : int or list of int
        A number of hidden layers as wide as the input, or their widths.
    activation : {"relu", "elu", "tanh", "sigmoid"}
        The function that follows each hidden layer.
    init : fitted model
        Start from its factors, matched by id, and from its layers if it is a network of the same
        shape. It is not changed.
    freeze : bool
        Keep the embeddings of `init` fixed.
    loss : {"bpr", "bce", "log-sigmoid", "sigmoid"}
        "bpr" is "log-sigmoid" in the default recipe, and "sigmoid" in the paper's.
    negatives : int
        For BPR, the negative is drawn from a softmax over this many candidates. For BCE, each
        positive brings this many sampled negatives.
    dtype : {"float32", "float64"}
        The precision of training. Ranking is always in float32.
    threads : int
        For validation. Training itself is a chain of small steps, on one thread.

    The other parameters are those of `fit_bpr`.

    Examples
    --------
    >>> fl.fit_mlp(fl.datasets.synthetic(50, 40, 500).liked(), p=8, layers=[16], epochs=2)
    <Network: 50 users, 40 items, p=8>
    """
    settings = MlpSettings(
        recipe=recipe, p=p, epochs=epochs, lr=lr, l2=l2, negatives=negatives,
        batch_size=batch_size, weights=named_weights(weights), loss=loss, inputs=inputs,
        layers=layers, activation=activation,
    )  # fmt: skip
    watch, threads = Watch(validation, patience, callback, progress), thread_count(threads)
    dtype = one_of("dtype", np.dtype(dtype).name, ("float32", "float64"))
    if flag("freeze", freeze) and init is None:
        raise ValueError("freeze=True needs pretrained embeddings; pass init=")
    p = resolve_p(p, init)
    seen = gradient_examples(data, settings, weights, init, threads)
    plan = settings.filled(_default_settings(settings, seen.trained), p, as_seed(seed))
    net = settings.architecture(p)
    table = item_table(items, seen.items)
    held_out = validation_set(Network, seen, validation, "ndcg")
    rows = min(plan.batch_size, len(seen.trained)) * (1 + plan.negatives)
    size = 48 * net.size + 32 * rows * (plan.p + sum(net.widths))
    require_memory(size, "This network", "Lower batch_size or layers")

    tables = starting_tables(
        seen,
        plan,
        init,
        deviations=START_DEVIATIONS,
        width=plan.p,
        copies=(5, 5),
        threads=threads,
        dtype=dtype,
        frozen=freeze,
    )
    if freeze and init is not None:
        fault = "; init lacks it, so it has no embedding to freeze"
        init.seen.users.rows(seen.users.values[tables[0].active], fault)
        init.seen.items.rows(seen.items.values[tables[1].active], fault)
    same_shape = isinstance(init, Network) and init.architecture == net
    flat = init.state.arrays["network"] if init and same_shape else _starting_layers(net, plan)
    stored = plan.settings() | {
        "inputs": inputs,
        "layers": list(net.widths),
        "activation": activation,
        "freeze": bool(freeze),
    }
    examples = weighted(seen.trained, plan.weights)
    free = Free(not freeze, not freeze, item_bias=plan.method.network_item_bias, layers=True)
    trainer = NetworkTrainer(seen, examples, plan, net, tables, flat.astype(dtype), stored, free)
    model = train(trainer, plan.epochs, Network.from_state, watch, held_out, threads)
    return model.with_table(table, threads)


def _default_settings(settings: MlpSettings, trained: Pairs) -> Defaults:
    loss = settings.objective
    if fixed := settings.method.fixed_defaults:
        return fixed(loss, True)
    hard = loss == "log-sigmoid" and settings.negatives != 1
    return Defaults(
        epochs=15,
        lr=0.01,
        l2=scaled_l2(0.06 if hard else 0.03, trained),
        negatives=8 if hard else BCE_NEGATIVES if loss == "bce" else 1,
        batch_size=int(np.clip(len(trained) // 64, 16, 512)),
    )


def _starting_layers(net: Architecture, recipe: Recipe) -> np.ndarray:
    """As torch's `Linear`: weights and biases uniform within 1 / sqrt(inputs)."""
    rng = np.random.default_rng([recipe.seed, 2])
    blocks = [rng.uniform(-1, 1, (fan + 1) * out) / np.sqrt(fan) for fan, out in net.shapes]
    flat = np.concatenate(blocks)
    if net.inputs == "hadamard" and not recipe.method.plain_start:
        # Start near the plain dot product, which a random network takes long to find.
        flat *= 0.3
        for depth, (weights, bias) in enumerate(net.layers(flat)):
            weights += (4 if net.activation == "sigmoid" else 1) / len(weights) if depth else 1
            if net.activation == "relu":
                bias += depth == 0  # so that units start on their slope
            elif net.activation == "sigmoid" and depth:
                bias -= weights.sum(axis=0) / 2
    return flat
