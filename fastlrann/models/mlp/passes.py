"""The network's forward and backward passes, written to be read against the maths.

With h_0 the input, hidden layer l computes h_l = f(h_{l-1} W_l + b_l), and the score is
h_L W_out + b_out. Given d = dloss/dz at a layer's output z = h W + b:

    dloss/dW = h^T d        dloss/db = the sum of d over the batch        dloss/dh = d W^T
"""

import numpy as np

from fastlrann.models.mlp.architecture import ACTIVATIONS, Architecture, Layer


def forward(
    net: Architecture, layers: list[Layer], users: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The scores of pairs of embeddings, and each layer's input."""
    hidden = [np.concatenate([users, items], axis=1) if net.inputs == "concat" else users * items]
    for weights, bias in layers[:-1]:
        z = hidden[-1] @ weights
        z += bias
        hidden.append(ACTIVATIONS[net.activation].value(z))
    weights, bias = layers[-1]
    return hidden[-1] @ weights[:, 0] + bias, hidden


def backward(
    net: Architecture,
    layers: list[Layer],
    users: np.ndarray,
    items: np.ndarray,
    hidden: list[np.ndarray],
    d_scores: np.ndarray,
    gradients: list[Layer],
) -> tuple[np.ndarray, np.ndarray]:
    """Write each layer's gradient into `gradients`, and return those of the two embeddings."""
    d = d_scores[:, None]
    ones = np.ones_like(d_scores)
    for depth in reversed(range(len(layers))):
        d_weights, d_bias = gradients[depth]
        np.dot(hidden[depth].T, d, out=d_weights)
        np.dot(ones, d, out=d_bias)
        d = np.dot(d, layers[depth][0].T)
        if depth:
            d *= ACTIVATIONS[net.activation].slope(hidden[depth])
    if net.inputs == "concat":
        return d[:, : net.p].copy(), d[:, net.p :].copy()
    return d * items, d * users


def loss_and_slopes(loss: str, scores: np.ndarray, values: np.ndarray) -> tuple[float, np.ndarray]:
    """The batch's summed loss, and the derivative of its mean by each score.

    `values` are weights, signed by label. For BPR, the scores are the positives' and then the
    negatives'.
    """
    size = len(values)
    margin = scores * np.sign(values) if loss == "bce" else scores[:size] - scores[size:]
    wrong = np.exp(-np.logaddexp(0, margin))  # sigmoid(-margin)
    if loss == "sigmoid":
        losses, slopes = wrong, wrong * (1 - wrong)
    else:
        losses, slopes = np.logaddexp(0, -margin), wrong
    slopes = slopes * values / -size
    if loss != "bce":
        slopes = np.concatenate([slopes, -slopes])
    return float(losses @ np.abs(values)), slopes
