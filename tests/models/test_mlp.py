import numpy as np
import pytest
import torch
from torch_models import TorchMLP, batches, losses
from zoo import all_scores

import fastlrann as fl
from fastlrann.models.mlp import passes
from fastlrann.models.mlp.architecture import architecture
from fastlrann.models.mlp.trainer import NetworkTrainer

NETWORKS = [(0, "relu")] + [(n, f) for n in (1, 2, 3) for f in ("relu", "elu", "tanh", "sigmoid")]
every_network = pytest.mark.parametrize(
    ("inputs", "layers", "activation"),
    [(i, *network) for i in ("concat", "hadamard") for network in NETWORKS],
)
every_loss = pytest.mark.parametrize("loss", ["sigmoid", "log-sigmoid", "bce"])


@every_network
@every_loss
def test_scores_and_gradients_agree_with_autograd(inputs, layers, activation, loss):
    rng = np.random.default_rng(0)
    net = architecture(6, inputs, layers, activation)
    flat = rng.normal(0, 0.4, net.size).astype(np.float32)
    users, items = rng.normal(size=(2, 20, 6)).astype(np.float32)
    values = rng.uniform(0.5, 2, 20).astype(np.float32)
    values = values * np.float32([1, -1] * 10) if loss == "bce" else values[:10]
    users[10:] = users[10:] if loss == "bce" else users[:10]

    gradients = net.layers(np.empty_like(flat))
    scores, hidden = passes.forward(net, net.layers(flat), users, items)
    total, slopes = passes.loss_and_slopes(loss, scores, values)
    d_users, d_items = passes.backward(
        net, net.layers(flat), users, items, hidden, slopes, gradients
    )

    model, rows = TorchMLP(users, items, net.layers(flat), inputs, activation), torch.arange(20)
    some = rows[: len(values)]
    each = losses(model, loss, some, some, rows[10:], torch.tensor(values))
    each.mean().backward()
    if loss != "bce":
        d_users = np.pad(d_users[:10] + d_users[10:], ((0, 10), (0, 0)))
    compared = [(scores, model(rows, rows).detach()), (total, each.sum().item())]
    compared += [(d_users, model.users.weight.grad), (d_items, model.items.weight.grad)]
    for (weights, bias), linear in zip(gradients, model.linears, strict=True):
        compared += [(weights.T, linear.weight.grad), (bias, linear.bias.grad)]
    assert scores.dtype == d_items.dtype == np.float32
    for ours, theirs in compared:
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-6)


@every_network
@pytest.mark.parametrize(("loss", "l2"), [("sigmoid", 0), ("bce", 0.001)])
def test_a_hundred_adam_steps_agree_in_float64(
    monkeypatch, ratings, inputs, layers, activation, loss, l2
):
    start, steps, step = [], [], NetworkTrainer.step

    def recording(trainer, *batch):
        if not start:
            start.append(
                TorchMLP(trainer.users.rows, trainer.items.rows, trainer.layers, inputs, activation)
            )
        steps.extend(batches(batch, 12))
        return step(trainer, *batch)

    monkeypatch.setattr(NetworkTrainer, "step", recording)
    ours = fl.fit_mlp(
        ratings.binarize() if loss == "bce" else ratings, 5,
        inputs=inputs, layers=layers, activation=activation,
        recipe="paper", loss=loss, l2=l2, epochs=1, batch_size=12, dtype="float64",
    )  # fmt: skip
    [model] = start
    optimiser = torch.optim.Adam(model.parameters(), lr=0.003, weight_decay=l2)
    for batch in steps:
        optimiser.zero_grad()
        losses(model, loss, *batch).mean().backward()
        optimiser.step()
    assert len(steps) == 100
    mine = [
        ours.user_factors,
        ours.item_factors,
        *(part.T for layer in ours.layers for part in layer),
    ]
    for array, parameter in zip(mine, model.parameters(), strict=True):
        np.testing.assert_allclose(array, parameter.detach(), rtol=0, atol=1e-6)


def assert_fast_scores_are_right(model, inputs, activation):
    reference = TorchMLP(model.user_factors, model.item_factors, model.layers, inputs, activation)
    top = model.recommend(k=10**6, exclude_seen=False)
    expected = reference(torch.tensor(top.users), torch.tensor(top.items)).detach()
    assert len(top) == len(model.user_ids) * len(model.item_ids)
    np.testing.assert_allclose(top.scores, expected, rtol=1e-4, atol=2e-5)
    np.testing.assert_allclose(model.predict(top.users, top.items), expected, rtol=1e-4, atol=2e-5)


@every_network
def test_fast_scoring_equals_the_forward_pass(variant, inputs, layers, activation):
    data = fl.datasets.synthetic(37, 300, 2000)
    options = {"inputs": inputs, "layers": layers, "activation": activation}
    model = fl.fit_mlp(data, 7, recipe="paper", lr=0.05, epochs=2, **options)
    assert_fast_scores_are_right(model, inputs, activation)


@pytest.mark.parametrize("inputs", ["concat", "hadamard"])
@pytest.mark.parametrize("layers", [[1], [300, 1, 5], [3, 17]])
def test_any_widths_score_right(variant, inputs, layers):
    data = fl.datasets.synthetic(3, 2000, 500)
    model = fl.fit_mlp(
        data, 3, inputs=inputs, layers=layers, activation="elu", recipe="paper", epochs=2
    )
    assert [len(bias) for _, bias in model.layers] == [*layers, 1]
    assert_fast_scores_are_right(model, inputs, "elu")


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_frozen_embeddings_keep_their_bits(ratings, recipe):
    init = fl.fit_bpr(ratings.liked(5), 6)  # with rows that it knows nothing about
    reordered = fl.Interactions.from_frame(ratings.to_frame()[::-1])
    short, long = (
        fl.fit_mlp(reordered, init=init, freeze=True, recipe=recipe, l2=0.01, epochs=n)
        for n in (1, 3)
    )
    for side in ("user", "item"):
        ours, theirs = (np.argsort(getattr(m, f"{side}_ids")) for m in (long, init))
        np.testing.assert_array_equal(
            getattr(long, f"{side}_factors")[ours], getattr(init, f"{side}_factors")[theirs]
        )
    assert not np.allclose(all_scores(short), all_scores(long))


def test_freezing_needs_every_embedding(ratings):
    with pytest.raises(ValueError, match="init="):
        fl.fit_mlp(ratings, freeze=True)
    with pytest.raises(fl.UnknownIdError, match="no embedding to freeze"):
        fl.fit_mlp(ratings, init=fl.fit_bpr(ratings.to_frame()[:30]), freeze=True)


def test_defaults_clearly_beat_popularity(study_split):
    train, test = study_split
    popular = fl.Factorization(np.ones((610, 1)), train.to_csr().getnnz(axis=0)[:, None], train)
    assert fl.evaluate(fl.fit_mlp(train), test)["ndcg"] > 1.2 * fl.evaluate(popular, test)["ndcg"]


@pytest.fixture
def recorded(monkeypatch):
    """The start of a fit, and each step's batch and learning rate, with the chosen negatives."""
    found, step, hardest = {"steps": []}, NetworkTrainer.step, vars(NetworkTrainer)["_hardest"]

    def recording(trainer, users, items, others, values):
        if not found["steps"]:
            tables = trainer.users.rows, trainer.items.rows
            found["start"] = TorchMLP(*tables, trainer.layers, trainer.net.inputs, "tanh")
        batch = [np.array(column) for column in (users, items, others, values)]
        found["steps"].append(batch)
        return step(trainer, users, items, others, values)

    def choosing(trainer, users, others):
        found["steps"][-1][2] = hardest(trainer, users, others)
        return found["steps"][-1][2]

    monkeypatch.setattr(NetworkTrainer, "step", recording)
    monkeypatch.setattr(NetworkTrainer, "_hardest", choosing)
    return found


@pytest.mark.parametrize(("inputs", "layer_share"), [("hadamard", 0.005), ("concat", 0.3)])
def test_the_default_recipe_agrees_with_torch(recorded, ratings, inputs, layer_share):
    options = {"lr": 0.01, "l2": 0.05, "batch_size": 40, "epochs": 2, "dtype": "float64"}
    ours = fl.fit_mlp(ratings, 5, inputs=inputs, activation="tanh", weights=True, **options)
    model, bias = recorded["start"], torch.zeros(80, dtype=torch.float64, requires_grad=True)
    tables = [model.users.weight, model.items.weight, bias]
    optimiser = torch.optim.Adam(
        [
            {"params": tables},
            {"params": [part for layer in model.linears for part in layer.parameters()]},
        ]
    )
    history = np.zeros((2, 2))
    for number, batch in enumerate(recorded["steps"]):
        epoch = 2 * number // len(recorded["steps"])
        for group, share in zip(optimiser.param_groups, (1, layer_share), strict=True):
            group["lr"] = 0.01 * share * (1 - epoch / 2)
        u, i, j = (torch.tensor(column, dtype=torch.long) for column in batch[:3])
        gaps = model(u, i) + bias[i] - model(u, j) - bias[j]
        each = -torch.nn.functional.logsigmoid(gaps) * torch.tensor(batch[3])
        parts = [tables[0][u], tables[0][u], tables[1][i], tables[1][j], bias[i], bias[j]]
        optimiser.zero_grad()
        ((each.sum() + 0.05 / 2 * sum(part.square().sum() for part in parts)) / len(u)).backward()
        optimiser.step()
        history[epoch] += each.sum().item(), batch[3].sum()
    mine = [ours.user_factors, ours.item_factors, ours.item_bias, ours.layers[0][0].T]
    for array, parameter in zip(mine, [*tables, model.linears[0].weight], strict=True):
        np.testing.assert_allclose(array, parameter.detach(), rtol=0, atol=1e-6)
    np.testing.assert_allclose(ours.history["loss"], history[:, 0] / history[:, 1], rtol=1e-6)


def test_a_networks_hard_negatives_follow_the_softmax_and_are_no_positives(recorded):
    bias, matrix = np.repeat([0, 0.3], 10), np.tile(np.eye(20), (50, 1))
    init = fl.Factorization(np.full((1000, 4), 1e-6), np.full((20, 4), 1e-6), item_bias=bias)
    fl.fit_mlp(matrix, init=init, activation="tanh", negatives=60, lr=1e-12, epochs=10)
    users, _, others, _ = map(np.concatenate, zip(*recorded["steps"], strict=True))
    assert not matrix[users, others].any()
    assert np.mean(others >= 10) == pytest.approx(np.e / (1 + np.e), abs=0.02)


def test_a_network_takes_every_positive_in_a_new_order_and_never_as_a_negative(recorded):
    matrix = 1 - np.tile(np.eye(30)[:10], (3, 1))  # so that many draws find no negative at all
    fl.fit_mlp(matrix, 2, activation="tanh", epochs=2)
    users, items, others, _ = map(np.concatenate, zip(*recorded["steps"], strict=True))
    assert not matrix[users, others].any()
    assert np.mean(np.diff(users * 30 + items) > 0) == pytest.approx(0.5, abs=0.1)
