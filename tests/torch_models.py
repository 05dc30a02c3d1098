"""The same models in torch, by autograd and torch.optim. Nothing here imports fastlrann."""

import torch
from torch import nn
from torch.nn import functional

torch.set_num_threads(1)
ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}
OWN_LOSSES = {
    "hinge": lambda margin: functional.relu(1 - margin),
    "squared": lambda margin: (1 - margin).square(),
}


class TorchMF(nn.Module):
    def __init__(self, users, items):
        super().__init__()
        self.users, self.items = (
            nn.Parameter(torch.tensor(users)),
            nn.Parameter(torch.tensor(items)),
        )
        self.user_bias = nn.Parameter(torch.zeros(len(users)))
        self.item_bias = nn.Parameter(torch.zeros(len(items)))

    def forward(self, users, items):
        dots = (
            functional.embedding(users, self.users) * functional.embedding(items, self.items)
        ).sum(1)
        return dots + self.user_bias[users] + self.item_bias[items]


class TorchMLP(nn.Module):
    def __init__(self, users, items, layers, inputs, activation, freeze=False):
        super().__init__()
        self.users = nn.Embedding.from_pretrained(torch.tensor(users), freeze=freeze)
        self.items = nn.Embedding.from_pretrained(torch.tensor(items), freeze=freeze)
        self.inputs, self.linears, steps = inputs, [], []
        for weights, bias in layers:
            linear = nn.Linear(*weights.shape)
            linear.weight.data, linear.bias.data = (
                torch.tensor(weights.T.copy()),
                torch.tensor(bias),
            )
            self.linears.append(linear)
            steps += [linear, ACTIVATIONS[activation]()]
        self.stack = nn.Sequential(*steps[:-1])

    def forward(self, users, items):
        return self.score(self.users(users), self.items(items))

    def score(self, users, items):
        if self.inputs == "concat":
            return self.stack(torch.cat(torch.broadcast_tensors(users, items), -1))[..., 0]
        return self.stack(users * items)[..., 0]


def losses(model, loss, users, items, others, values):
    """Each sample's weighted loss. For BCE, the sign of `values` is the label."""
    if loss in OWN_LOSSES:
        return values * OWN_LOSSES[loss](model(users, items) - model(users, others))
    if loss.removeprefix("bce-") in OWN_LOSSES:
        return values.abs() * OWN_LOSSES[loss[4:]](values.sign() * model(users, items))
    if loss == "bce":
        labels = (values > 0).to(values.dtype)
        return functional.binary_cross_entropy_with_logits(
            model(users, items), labels, values.abs(), reduction="none"
        )
    margin = model(users, items) - model(users, others)
    return values * (
        1 - torch.sigmoid(margin) if loss == "sigmoid" else -functional.logsigmoid(margin)
    )


def batches(run, size):
    """Split a recorded run of (users, items, others, values) arrays."""
    columns = [torch.tensor(column).long() for column in run[:3]] + [torch.tensor(run[3])]
    return zip(*(column.split(size) for column in columns), strict=True)


def train_as_the_paper(
    model, loss, users, items, values, item_count, epochs, batch_size, fused=False
):
    optimiser = torch.optim.Adam(
        [p for p in model.parameters() if p.requires_grad], lr=0.003, fused=fused
    )
    users, items, values = (
        torch.tensor(users).long(),
        torch.tensor(items).long(),
        torch.tensor(values),
    )
    for _ in range(epochs):
        order, others = torch.randperm(len(users)), torch.randint(item_count, (len(users),))
        columns = users[order], items[order], others, values[order]
        for batch in zip(*(column.split(batch_size) for column in columns), strict=True):
            optimiser.zero_grad()
            losses(model, loss, *batch).mean().backward()
            optimiser.step()
    return model


class SequenceNetwork(torch.nn.Module):
    """The sequence factors, on padded rows of items."""

    def __init__(self, items, p=64, units=128, temperature=0.1, decays=(0.0, 0.5, 0.8, 0.97)):
        super().__init__()
        self.table = torch.nn.Parameter(0.02 * torch.randn(items, p))
        self.bias = torch.nn.Parameter(torch.zeros(items))
        self.gates = torch.nn.Parameter(torch.full((len(decays), p), 0.5))
        self.inner = torch.nn.Linear(len(decays) * p, units)
        self.outer = torch.nn.Linear(units, p, bias=False)
        self.temperature, self.decays = temperature, torch.tensor(decays)

    def rows(self, items):
        found = torch.nn.functional.embedding(items, self.table)
        return torch.nn.functional.normalize(found, dim=-1)

    def states(self, items, asking, kept=1):
        steps = torch.arange(items.shape[1])
        back = steps[:, None] - steps
        weights = self.decays[:, None, None] ** back.clamp(min=0) * (back >= 0)
        weights = torch.nn.functional.normalize(weights, dim=-1)
        sums = torch.einsum("dts,bsk->btdk", weights, self.rows(items) * kept)[asking]
        states = (sums * self.gates).sum(1) + self.outer(self.inner(sums.flatten(1)).relu())
        return torch.nn.functional.normalize(states, dim=-1) / self.temperature

    def loss(self, items, asking, negatives, corrections, kept=1):
        states, targets = self.states(items, asking, kept), items.roll(-1, 1)[asking]
        own = (states * self.rows(targets)).sum(1) + self.bias[targets] + corrections[targets]
        others = states @ self.rows(negatives).T + (self.bias[negatives] + corrections[negatives])
        others = others.masked_fill(negatives == targets[:, None], -torch.inf)
        return -torch.cat([own[:, None], others], 1).log_softmax(1)[:, 0].mean()
