"""`fit_mlp`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlrann._checks import flag, one_of, whole
from fastlrann._limits import require_memory
from fastlrann._threads import thread_count
from fastlrann.data.interactions import as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.mlp.architecture import Architecture, architecture
from fastlrann.mlp.network import Network
from fastlrann.mlp.trainer import Free, NetworkTrainer
from fastlrann.model import Model
from fastlrann.training.examples import examples_of, require_signal, weight_rule, weighted
from fastlrann.training.loop import Callback, Loop, validation_set
from fastlrann.training.recipe import LOSSES, Recipe, paper_settings, resolve_loss, scaled_l2
from fastlrann.training.start import resolve_p, starting_tables

START_DEVIATIONS = 0.1, 0.1


def fit_mlp(
    data: Any,
    p: int | None = None,
    *,
    inputs: str = "hadamard",
    layers: int | Sequence[int] = 1,
    activation: str = "relu",
    init: Model | None = None,
    freeze: bool = False,
    recipe: str = "default",
    loss: str = "bpr",
    epochs: int | None = None,
    lr: float | None = None,
    l2: float | None = None,
    negatives: int | None = None,
    batch_size: int | None = None,
    weights: Any = None,
    validation: Any = None,
    patience: int | None = None,
    callback: Callback | None = None,
    dtype: Any = "float32",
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
    """
    loss, threads = resolve_loss(loss, recipe, LOSSES), thread_count(threads)
    dtype = one_of("dtype", np.dtype(dtype).name, ("float32", "float64"))
    if flag("freeze", freeze) and init is None:
        raise ValueError("freeze=True needs pretrained embeddings; pass init=")
    sampled = negatives is not None and whole("negatives", negatives, 0) > 0
    seen = examples_of(as_interactions(data), loss, sampled, weights, threads)
    require_signal(seen, loss, sampled)
    plan = Recipe.filled(
        recipe,
        _default_settings(recipe, loss, seen.trained, negatives),
        loss=loss,
        p=resolve_p(p, init),
        epochs=epochs,
        lr=lr,
        l2=l2,
        negatives=negatives,
        batch_size=batch_size,
        weights=weight_rule(weights),
        seed=seed,
    )
    net = architecture(plan.p, inputs, layers, activation)
    held_out = validation_set(Network, seen, validation, "ndcg")
    loop = Loop(Network, held_out, patience, callback, progress, threads)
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
        init._seen.users.rows(seen.users.values[tables[0].active], fault)
        init._seen.items.rows(seen.items.values[tables[1].active], fault)
    same_shape = isinstance(init, Network) and init._net == net
    flat = init._parts.arrays["network"] if init and same_shape else _starting_layers(net, plan)
    settings = plan.settings() | {
        "inputs": inputs,
        "layers": list(net.widths),
        "activation": activation,
        "freeze": bool(freeze),
    }
    examples = weighted(seen.trained, plan.weights)
    free = Free(not freeze, not freeze, item_bias=not plan.paper, layers=True)
    trainer = NetworkTrainer(seen, examples, plan, net, tables, flat.astype(dtype), settings, free)
    return loop.run(trainer, plan.epochs)


def _default_settings(
    recipe: str, loss: str, trained: Pairs, negatives: int | None
) -> dict[str, Any]:
    if recipe == "paper":
        return paper_settings(loss) | {"epochs": 20, "batch_size": 128}
    hard = loss == "log-sigmoid" and negatives != 1
    return {
        "epochs": 15,
        "lr": 0.01,
        "l2": scaled_l2(0.06 if hard else 0.03, trained),
        "negatives": 8 if hard else int(loss != "bce"),
        "batch_size": int(np.clip(len(trained) // 64, 16, 512)),
    }


def _starting_layers(net: Architecture, recipe: Recipe) -> np.ndarray:
    """As torch's `Linear`: weights and biases uniform within 1 / sqrt(inputs)."""
    rng = np.random.default_rng([recipe.seed, 2])
    blocks = [rng.uniform(-1, 1, (fan + 1) * out) / np.sqrt(fan) for fan, out in net.shapes]
    flat = np.concatenate(blocks)
    if net.inputs == "hadamard" and not recipe.paper:
        # Start near the plain dot product, which a random network takes long to find.
        flat *= 0.3
        for depth, (weights, bias) in enumerate(net.layers(flat)):
            weights += (4 if net.activation == "sigmoid" else 1) / len(weights) if depth else 1
            if net.activation == "relu":
                bias += depth == 0  # so that units start on their slope
            elif net.activation == "sigmoid" and depth:
                bias -= weights.sum(axis=0) / 2
    return flat
