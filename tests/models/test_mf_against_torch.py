"""Replay the kernels' own batches through torch, and compare the parameters."""

import numpy as np
import pytest
import torch
from torch_models import TorchMF, batches, losses
from zoo import hinge, squared

import fastlrann as fl
from fastlrann.models.mf import trainer as factor_trainer
from fastlrann.models.mf.trainer import FactorTrainer
from fastlrann.runtime.threads import Crew
from fastlrann.training.recipe import Recipe
from fastlrann.training.sampling import make_sampler, make_schedule


@pytest.fixture
def tape(monkeypatch):
    """Make a fit stop after each run of samples, and keep its start and its runs."""
    tape = {"runs": []}

    def epoch(trainer, number):
        if number == 1:
            tape["start"] = [
                t.rows[:, : trainer.recipe.p].copy() for t in (trainer.users, trainer.items)
            ]
        trainer.begin(number)
        learner, sampler = trainer.learners[0], trainer.learners[0].sampler
        pool = np.asarray(trainer.schedule.pool)
        while learner.run(1):
            columns = sampler.users, pool[sampler.items], pool[sampler.others], sampler.values
            tape["runs"].append((number, [np.array(column[: sampler.size]) for column in columns]))
        return trainer.end()

    monkeypatch.setattr(FactorTrainer, "epoch", epoch)
    return tape


def replay(tape, loss, adam, lr, l2, epochs, batch_size):
    """By torch's own optimisers. Its SGD is the default recipe's only for batches of one."""
    model = TorchMF(*tape["start"])
    if adam:
        optimiser = torch.optim.Adam(model.parameters(), lr=lr, weight_decay=l2)
    else:
        optimiser = torch.optim.SGD(model.parameters(), lr=lr)
    steps, history = 0, {}
    for epoch, run in tape["runs"]:
        if not adam:
            optimiser.param_groups[0]["lr"] = lr * (epochs - epoch + 1) / epochs
        for users, items, others, values in batches(run, batch_size):
            each = losses(model, loss, users, items, others, values)
            history.setdefault(epoch, []).append(each.detach())
            touched = items if loss.startswith("bce") else torch.cat([items, others])
            biases = model.item_bias[touched].square().sum() + model.user_bias[users].square().sum()
            squares = model.users[users].square().sum() + model.items[touched].square().sum()
            optimiser.zero_grad()
            (each.mean() if adam else each.sum() + l2 / 2 * (squares + biases)).backward()
            if not loss.startswith("bce"):  # exactly 0, but Adam would blow its rounding noise up
                model.user_bias.grad.zero_()
            optimiser.step()
            steps += 1
    assert steps >= 300
    return model, [torch.cat(parts).mean().item() for parts in history.values()]


def replay_in_turns(tape, loss, lr, l2, epochs, batch_size, hard=False):
    """The default recipe: autograd gives a batch's slopes, and then each sample takes its step."""
    model, history = TorchMF(*tape["start"]), {}
    users, items, user_bias, item_bias = (part.detach().numpy() for part in model.parameters())
    for epoch, run in tape["runs"]:
        rate = lr * (epochs - epoch + 1) / epochs
        if hard and epoch not in history:
            items *= np.exp(-rate * 12 * l2)
        keep, keep_liked, keep_other = 1 - rate * l2 * np.array([1, 0.5, 1.6] if hard else [1] * 3)
        for batch in batches(run, batch_size):
            nudge = torch.zeros(len(batch[0]), requires_grad=True)

            def nudged(u, i, nudge=nudge, liked=batch[1]):
                return model(u, i).detach() + (
                    nudge - 2.4 * hard * (loss == "log-sigmoid") if i is liked else 0
                )

            each = losses(nudged, loss, *batch)
            each.sum().backward()
            history.setdefault(epoch, []).append(each.detach())
            before, columns = items.copy() if hard else items, (*batch[:3], -rate * nudge.grad)
            for u, i, j, step in zip(*(column.tolist() for column in columns), strict=True):
                user, pull = (
                    users[u].copy(),
                    items[i] - (0 if loss.startswith("bce") else before[j]),
                )
                users[u] = keep * user + step * pull
                items[i] = keep_liked * items[i] + step * user
                item_bias[i] = keep * item_bias[i] + step
                if loss.startswith("bce"):
                    user_bias[u] = keep * user_bias[u] + step
                else:
                    items[j] = keep_other * items[j] - step * user
                    item_bias[j] = keep * item_bias[j] - step
    return model, [torch.cat(parts).mean().item() for parts in history.values()]


def assert_close(ours, theirs, atol):
    pairs = {
        "user_factors": "users",
        "item_factors": "items",
        "user_bias": "user_bias",
        "item_bias": "item_bias",
    }
    for mine, other in pairs.items():
        np.testing.assert_allclose(
            getattr(ours, mine), getattr(theirs, other).detach(), rtol=1e-4, atol=atol
        )


@pytest.mark.parametrize(("p", "l2"), [(1, 0), (7, 0.01), (32, 0), (64, 0.01), (100, 0.01)])
@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("loss", ["log-sigmoid", "sigmoid", "bce"])
def test_parameters_agree(variant, tape, ratings, loss, recipe, l2, p):
    lr = 0.003 if recipe == "paper" else 0.05
    # From a tiny start all slopes are equal, and Adam magnifies the rounding left when two cancel.
    start = np.random.default_rng(1).normal(0, p**-0.25, (140, p))
    init = fl.Factorization(start[:60], start[60:], ratings)
    options = {"recipe": recipe, "lr": lr, "l2": l2, "epochs": 6, "batch_size": 19, "threads": 1}
    if loss == "bce":
        ours = fl.fit_bce(ratings.binarize(), init=init, **options)
    else:
        ours = fl.fit_bpr(ratings, init=init, loss=loss, negatives=1, **options)
    if recipe == "paper":
        theirs, history = replay(tape, loss, True, lr, l2, 6, 19)
    else:
        theirs, history = replay_in_turns(tape, loss, lr, l2, 6, 19)
    assert_close(ours, theirs, 2e-5)
    np.testing.assert_allclose(ours.history["loss"], history, rtol=1e-4)


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("log-sigmoid", {"negatives": 1, "weights": True}),
        ("bce", {"negatives": 2}),
    ],
)
def test_blocks_sampled_labels_and_weights_agree(variant, tape, loss, options):
    data = fl.datasets.synthetic(200, 400, 6000)
    fit = fl.fit_bce if loss == "bce" else fl.fit_bpr
    ours = fit(data, 20, lr=0.05, l2=0.02, epochs=2, batch_size=16, threads=1, **options)
    assert len(tape["runs"]) > 2 * np.ceil(6000 / 512)  # several blocks
    assert_close(ours, replay_in_turns(tape, loss, 0.05, 0.02, 2, 16)[0], 2e-5)


@pytest.mark.parametrize("loss", [hinge, squared])
@pytest.mark.parametrize("form", ["plain", "hard", "labels", "paper"])
def test_a_loss_of_your_own_agrees(variant, tape, ratings, loss, form):
    start = np.random.default_rng(2).normal(0, 0.4, (140, 20))
    init, name = fl.Factorization(start[:60], start[60:], ratings), loss.__name__
    options = {"lr": 0.01, "l2": 0.01, "epochs": 6, "batch_size": 19, "threads": 1, "init": init}
    if form == "labels":
        ours, name = fl.fit_bce(ratings.binarize(), loss=loss, **options), f"bce-{name}"
    else:
        options |= {"recipe": "paper"} if form == "paper" else {}
        ours = fl.fit_bpr(ratings, loss=loss, negatives=5 if form == "hard" else 1, **options)
    if form == "paper":
        theirs, history = replay(tape, name, True, 0.01, 0.01, 6, 19)
    else:
        theirs, history = replay_in_turns(tape, name, 0.01, 0.01, 6, 19, hard=form == "hard")
    assert_close(ours, theirs, 1e-4 if form == "paper" else 2e-5)
    np.testing.assert_allclose(ours.history["loss"], history, rtol=1e-4)


def test_hard_negatives_follow_the_documented_objective(variant, tape, ratings):
    ours = fl.fit_bpr(ratings, 20, negatives=5, lr=0.05, l2=0.02, epochs=4)
    assert_close(ours, replay_in_turns(tape, "log-sigmoid", 0.05, 0.02, 4, 16, hard=True)[0], 2e-5)


@pytest.mark.parametrize("loss", ["log-sigmoid", "bce"])
def test_batches_of_one_are_torchs_own_sgd(tape, ratings, loss):
    fit, data = (fl.fit_bce, ratings.binarize()) if loss == "bce" else (fl.fit_bpr, ratings)
    ours = fit(data, 20, negatives=1, lr=0.05, l2=0.02, epochs=1, batch_size=1, threads=1)
    assert_close(ours, replay(tape, loss, False, 0.05, 0.02, 1, 1)[0], 2e-5)


@pytest.mark.parametrize("negatives", [1, 2, 16])
@pytest.mark.parametrize("shape", [(3000, 4, 6000), (4, 3000, 6000), (15_000, 20_000, 400_000)])
def test_rows_that_a_batch_repeats_do_not_run_away(shape, negatives):
    model = fl.fit_bpr(fl.datasets.synthetic(*shape), 64, epochs=10, negatives=negatives)
    assert max(np.abs(model.user_factors).max(), np.abs(model.item_factors).max()) < 5


def test_rows_that_coast_for_long_agree_with_dense_adam(tape):
    data = fl.datasets.synthetic(300, 2000, 4000)
    ours = fl.fit_bpr(data, 8, recipe="paper", epochs=3, batch_size=8)
    assert_close(ours, replay(tape, "sigmoid", True, 0.003, 0, 3, 8)[0], 2e-5)


def test_each_epoch_takes_every_positive_once_in_a_new_order(tape):
    data = fl.datasets.synthetic(200, 400, 6000)
    fl.fit_bpr(data, 4, negatives=3, epochs=3, threads=1)
    orders = [
        np.concatenate([run[0] * 400 + run[1] for number, run in tape["runs"] if number == epoch])
        for epoch in (1, 2, 3)
    ]
    for order in orders:
        np.testing.assert_array_equal(np.sort(order), np.flatnonzero(data.to_csr().toarray()))
    assert np.mean(orders[0] == orders[1]) < 0.01


@pytest.mark.parametrize("negatives", [1, 4])
def test_only_the_missing_item_is_ever_a_negative(tape, negatives):
    matrix = np.array([[1] * 9 + [0], [0] * 9 + [1]])
    fl.fit_bpr(matrix, 4, negatives=negatives, epochs=30)
    assert {other for _, run in tape["runs"] for other in run[2][run[0] == 0]} == {9}
    tape["runs"].clear()
    fl.fit_bce(matrix, 4, negatives=negatives, epochs=30)
    assert {item for _, run in tape["runs"] for item in run[1][(run[0] == 0) & (run[3] < 0)]} == {9}


def test_the_papers_negatives_are_uniform_and_unchecked(tape):
    fl.fit_bpr(np.array([[1] * 5 + [0] * 5] * 100), 4, recipe="paper", epochs=20)
    shares = np.bincount(np.concatenate([run[2] for _, run in tape["runs"]])) / 10_000
    np.testing.assert_allclose(shares, 0.1, atol=0.012)


def test_hard_negatives_are_the_highest_scoring(variant, tape):
    rng = np.random.default_rng(0)
    matrix = np.eye(40, 12) + np.eye(40, 12, -12) + np.eye(40, 12, -24) + np.eye(40, 12, -36)
    init = fl.Factorization(
        rng.normal(0, 9, (40, 21)), rng.normal(0, 9, (12, 21)), item_bias=rng.normal(0, 300, 12)
    )
    fl.fit_bpr(matrix, init=init, negatives=301, lr=1e-12, epochs=1)
    scores = np.where(matrix > 0, -np.inf, init.user_factors @ init.item_factors.T + init.item_bias)
    [(_, (users, _, others, _))] = tape["runs"]
    assert np.mean(others == scores.argmax(axis=1)[users]) > 0.9  # the filter strikes out a few


@pytest.mark.parametrize("negatives", [3, 32, 70])
def test_a_hard_negative_is_never_a_positive(variant, tape, negatives):
    matrix = np.random.default_rng(0).random((90, 300)) < 0.5
    fl.fit_bpr(matrix, 4, negatives=negatives, epochs=3, threads=1)
    assert not any(matrix[users, others].any() for _, (users, _, others, _) in tape["runs"])


@pytest.mark.parametrize("negatives", [5, 40])
def test_among_equal_scores_every_item_is_as_likely_a_hard_negative(tape, negatives):
    matrix = np.tile(np.eye(50), (20, 1))
    init = fl.Factorization(np.full((1000, 4), 1e-6), np.full((50, 4), 1e-6))
    fl.fit_bpr(matrix, init=init, negatives=negatives, lr=1e-12, epochs=100)
    shares = np.bincount(np.concatenate([run[2] for _, run in tape["runs"]])) / 100_000
    np.testing.assert_allclose(shares, 0.02, atol=0.004)


def test_hard_negatives_under_adam_agree(variant, tape, ratings):
    start = np.random.default_rng(0).normal(0, 0.5, (140, 8))
    init = fl.Factorization(start[:60], start[60:], ratings)
    ours = fl.fit_bpr(ratings, init=init, recipe="paper", negatives=35, epochs=6, batch_size=19)
    assert_close(ours, replay(tape, "sigmoid", True, 0.003, 0, 6, 19)[0], 2e-5)


def test_every_sample_is_as_likely_at_every_place_of_an_epoch(tape):
    """The first and the second place of two neighbouring epochs must be unrelated too."""
    fl.fit_bpr(np.eye(4), 2, recipe="paper", epochs=4000)
    orders = np.array([run[0] for _, run in tape["runs"]])
    moves = np.argsort(orders[:-1], axis=1)[np.arange(3999)[:, None], orders[1:]]
    shares = np.unique(moves, axis=0, return_counts=True)[1] / 3999
    np.testing.assert_allclose(shares, np.full(24, 1 / 24), atol=0.012)


def test_negatives_reach_every_item_evenly_across_blocks(tape):
    matrix = np.tile(np.eye(400), (25, 1))  # large enough for several blocks
    fl.fit_bpr(matrix, 2, negatives=1, epochs=200, threads=1)
    gaps = np.concatenate([(run[2] - run[1]) % 400 for _, run in tape["runs"]])
    others = np.concatenate([run[2] for _, run in tape["runs"]])
    for counts in (np.bincount(gaps, minlength=400)[1:], np.bincount(others, minlength=400)):
        np.testing.assert_allclose(counts, counts.mean(), rtol=0.25)


def test_each_positive_label_brings_its_own_negatives_and_a_dislike_none(tape):
    matrix = np.tile(np.eye(200) - np.eye(200, k=1) - np.eye(200, k=-199), (2, 1))
    fl.fit_bce(matrix, 2, negatives=3, epochs=1, threads=1)
    users, items, _, values = map(np.concatenate, zip(*(r for _, r in tape["runs"]), strict=True))
    drawn = matrix[users, items] == 0
    assert np.all(values == np.where(drawn, -1, matrix[users, items]))
    assert np.bincount(users[drawn]).tolist() == [3] * 400
    assert len(set(zip(users[drawn], items[drawn], strict=True))) > 1150


@pytest.mark.parametrize("negatives", [20, 64])
def test_hard_negatives_follow_the_documented_softmax(variant, tape, negatives):
    """With as many candidates as items, each negative is drawn from the softmax over all."""
    bias = np.repeat([0, 0.3], 10)
    matrix = np.tile(np.eye(20), (50, 1))
    init = fl.Factorization(np.full((1000, 4), 1e-6), np.full((20, 4), 1e-6), item_bias=bias)
    fl.fit_bpr(matrix, init=init, negatives=negatives, lr=1e-12, epochs=40)
    high = np.mean(np.concatenate([run[2] for _, run in tape["runs"]]) >= 10)
    odds = np.exp(max(1, negatives / 32) ** 0.5)
    assert high == pytest.approx(odds / (1 + odds), abs=0.02)


def test_no_unknown_pair_is_shut_out_for_good(tape):
    """The filter of known pairs has false hits, which must change from epoch to epoch."""
    matrix = np.tile(np.eye(120), (4, 1))
    fl.fit_bce(matrix, 1, negatives=500, epochs=6, threads=1)
    drawn = np.zeros(matrix.shape, bool)
    for _, (users, items, _, _) in tape["runs"]:
        drawn[users, items] = True
    assert drawn.all()


def test_each_block_has_its_own_random_stream():
    positives = fl.Interactions.from_matrix(np.tile(np.eye(1024), (2, 1))).positives()
    schedule = make_schedule(positives, np.arange(1024), 4, Crew(1))
    sampler = make_sampler(schedule, Recipe("paper", "sigmoid", 1, 1, 1, 0, 1, 512))
    schedule.begin(7, 1, False, True)
    starts = []
    while sampler.next_run():
        starts.append(tuple(np.asarray(sampler.others[:8]) % 256))
    assert len(set(starts)) == len(starts) == 16


def test_the_papers_hard_candidates_cover_the_catalogue(tape):
    init = fl.Factorization(np.full((200, 2), 1e-6), np.ones((20, 2)), item_bias=np.arange(20))
    matrix = np.tile(np.eye(20), (10, 1))
    fl.fit_bpr(matrix, init=init, recipe="paper", negatives=2, lr=1e-12, epochs=400)
    shares = np.bincount(np.concatenate([run[2] for _, run in tape["runs"]])) / 80_000
    np.testing.assert_allclose(shares, (2 * np.arange(20) + 1) / 400, atol=0.012)  # the best of 2


def test_adam_coasts_rightly_on_gradients_as_small_as_its_epsilon(variant):
    rows = np.zeros((400, 1), np.float32)
    ours = factor_trainer.kernels.Adam(rows, None, 0.01, 0)
    theirs = torch.zeros(400, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.Adam([theirs], lr=0.01)
    for step in range(400):  # each row gets one gradient, and then coasts
        ours.refresh(row := np.array([step], np.int32))
        ours.step(row, np.full((1, 1), 1e-8, np.float32))
        theirs.grad = 1e-8 * torch.eye(400, dtype=torch.float64)[step]
        optimiser.step()
    ours.settle()
    np.testing.assert_allclose(rows[:, 0], theirs.detach(), rtol=3e-5)
