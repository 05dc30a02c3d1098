"""The sequence factors, against torch."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_models import SequenceNetwork
from zoo import assert_same_model, walks

import fastlrann as fl
from fastlrann.models.sequence.passes import Negatives, Stretches, passes


def as_array(tensor):
    return np.ascontiguousarray(tensor.detach().numpy())


@pytest.mark.usefixtures("variant")
@pytest.mark.parametrize("p", [5, 64])
def test_the_loss_and_every_gradient_agree_with_torch(p):
    torch.manual_seed(0)
    net, items = SequenceNetwork(40, p, 9), torch.randint(40, (6, 10))
    with torch.no_grad():
        net.gates.normal_(), net.bias.normal_()
    negatives, corrections = torch.randint(40, (64,)), torch.randn(40)
    asking, kept = torch.rand(6, 10) < 0.7, (torch.rand(6, 10, p) > 0.3) / 0.7
    asking[:, -1] = False
    (loss := net.loss(items, asking, negatives, corrections, kept)).backward()

    own = [net.gates, net.inner.weight, net.inner.bias, net.outer.weight]
    network = [as_array(net.gates).ravel(), *map(as_array, own[1:])]
    table, offsets = as_array(net.table), as_array(net.bias + corrections)
    flat, drawn = as_array(items).ravel().astype("i"), as_array(negatives).astype("i")
    units = as_array(net.rows(negatives))
    gradients = [np.full_like(a, np.nan) for a in (*network, units, offsets[drawn])]
    count, asked = int(asking.sum()), as_array(asking).ravel()
    found = passes(
        network, table, offsets[flat[1:][asked[:-1]]], Stretches(np.arange(7) * 10, flat, asked),
        Negatives(drawn, units * 10, offsets[drawn], 0.1), as_array(kept).reshape(60, p),
        1 / count, gradients,
    )  # fmt: skip
    assert found.loss / count == pytest.approx(loss.item(), rel=1e-5)
    by_table, by_bias = np.zeros_like(table), np.zeros_like(offsets)
    across = gradients[4] - units * (gradients[4] * units).sum(1, keepdims=True)
    np.add.at(by_table, drawn, 10 * across / np.linalg.norm(table[drawn], axis=1, keepdims=True))
    np.add.at(by_table, flat, found.rows)
    np.add.at(by_bias, np.append(found.targets, drawn), np.append(found.biases, gradients[5]))
    pairs = zip([*gradients[:4], by_table, by_bias], [*own, net.table, net.bias], strict=True)
    for ours, theirs in pairs:
        wanted = as_array(theirs.grad).reshape(ours.shape)
        np.testing.assert_allclose(ours, wanted, atol=1e-4 * abs(wanted).max())


def test_served_scores_are_those_of_torch():
    model, net = fl.fit_sequence(walks(), p=8, epochs=3), SequenceNetwork(60, 8)
    names = {"table": "items", "bias": "bias", "gates": "gates", "inner.weight": "inner"}
    names |= {"inner.bias": "inner_bias", "outer.weight": "outer"}
    net.temperature = model.settings["temperature"]
    for name, parameter in net.named_parameters():
        stored = model.state.arrays[f"sequence.{names[name]}"]
        parameter.data = torch.tensor(stored).reshape(parameter.shape)
    trail = pd.Index(model.item_ids).get_indexer(walks().query("user == 4")["item"])
    state = net.states(torch.tensor(trail)[None], torch.arange(12)[None] == 11)[0]
    wanted = as_array(net.table @ state + net.bias)
    np.testing.assert_allclose(model.predict(4, model.item_ids), wanted, atol=1e-4)


def test_it_learns_the_direction_with_the_same_bits_on_any_threads():
    data = walks(users=1000, timed=False)
    one, three = (fl.fit_sequence(data, p=16, epochs=6, threads=n) for n in (1, 3))
    assert_same_model(one, three)
    found = one.recommend_for({n: [(n - 7) % 60, n] for n in range(60)}, k=1).items
    assert found.tolist() == [(n + 7) % 60 for n in range(60)]
    assert one.history["loss"].is_monotonic_decreasing


@pytest.mark.parametrize("fit", [fl.fit_sequence, lambda data: fl.fit(data, task="next")])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.ones((3, 4)), "it is a matrix"),
        (walks().groupby("user").head(1), "no user has two events"),
        (walks(timed=False).drop_duplicates().sort_values(["user", "item"]), "sorted by item"),
    ],
)
def test_data_without_an_order_is_refused(fit, data, cause):
    with pytest.raises(ValueError, match=f"no order to learn from.*{cause}"):
        fit(data)
