"""The next event: the sequence factors against torch, and the blend against SASRec."""

import time
from functools import cache, partial
from itertools import count

import numpy as np
import pandas as pd
import pytest
import real_data

import fastlrann as fl
from benchmarks import OURS
from benchmarks.peers import seconds
from fastlrann.training.parameters import rising_and_falling

pytestmark = [pytest.mark.large, pytest.mark.filterwarnings("ignore::UserWarning")]
SETS = {"amazon-beauty": (10, True), "diginetica": (20, False)}  # k, and whether seen items go
EPOCHS, PATIENCE = 2, 20


@cache
def published(data):
    """The training events, and the test's prefixes and next items."""
    if data == "diginetica":
        train, test = (
            pd.read_csv(real_data.path_of(f"{data}/{n}.csv.gz")) for n in ("train", "test")
        )
        prefixes = [list(map(int, prefix.split())) for prefix in test["prefix"]]
        return train.rename(columns={"session": "user"}), prefixes, test["next"].to_numpy()
    events = pd.read_csv(real_data.path_of(f"{data}/reviews.csv.gz"))
    last = events.groupby("user").cumcount(ascending=False) == 0
    prefixes = events[~last].groupby("user", sort=False)["item"].agg(list).tolist()
    return events[~last], prefixes, events["item"][last].to_numpy()


def figures(data, lists):
    """The hit rate, MRR and NDCG of a list for each prefix."""
    hits = lists == published(data)[2][:, None]
    places = np.arange(1, hits.shape[1] + 1)
    return [float((hits * gain).sum(1).mean()) for gain in (1, 1 / places, 1 / np.log2(1 + places))]


def served(data, model):
    k, exclude_seen = SETS[data]
    top = model.recommend_for(dict(enumerate(published(data)[1])), k, exclude_seen=exclude_seen)
    return figures(data, top.items.reshape(-1, k))


@cache
def blend(data):
    started = time.perf_counter()
    model = fl.fit(published(data)[0], task="next", exclude_seen=SETS[data][1])
    return model, time.perf_counter() - started


@pytest.mark.parametrize("data", SETS)
@pytest.mark.once
def test_next_item(timed, data):
    model = timed(data, OURS, lambda: blend(data)[0], rounds=1, table="next")
    timed.notes["figures"] = served(data, model)
    assert timed.notes["figures"][0] > 0.1


class TimeIsUp(Exception):
    pass


@pytest.mark.peer
@pytest.mark.parametrize("data", SETS)
@pytest.mark.once
def test_next_item_in_sasrec(timed, data):
    """It trains until its time is up. Its histories are cut to 20, which few exceed, for speed."""
    from cornac.data import SequentialDataset
    from cornac.models import SASRec
    from torch.optim.optimizer import register_optimizer_step_post_hook

    (events, prefixes, _), (k, exclude_seen) = published(data), SETS[data]
    rows = SequentialDataset.from_sit(list(zip(events["user"], events["item"], count())))
    model = SASRec(embedding_dim=64, max_len=20, n_epochs=10**4, learning_rate=0.003, seed=0)
    deadline = PATIENCE * blend(data)[1] + time.perf_counter()

    def stop(*_):
        if time.perf_counter() > deadline:
            raise TimeIsUp

    def train():
        with register_optimizer_step_post_hook(stop), pytest.raises(TimeIsUp):
            model.fit(rows)

    timed(data, "Cornac's SASRec", train, rounds=1, table="next")
    histories, lists = [[rows.iid_map[item] for item in own] for own in prefixes], []
    for first in range(0, len(histories), 1000):
        scores = model.score_batch([0] * len(part := histories[first : first + 1000]), part)
        for row, own in zip(scores, part, strict=True):
            row[own * exclude_seen] = -np.inf
        best = np.argpartition(-scores, k)[:, :k]
        lists.append(np.take_along_axis(best, np.take_along_axis(-scores, best, 1).argsort(), 1))
    timed.notes["figures"] = figures(data, np.array(list(rows.iid_map))[np.concatenate(lists)])
    assert timed.notes["figures"][0] > 0.03


def training_contest(data):
    return f"{EPOCHS} epochs on {data}"


@pytest.mark.parametrize("data", SETS)
def test_training(timed, data):
    call = partial(fl.fit_sequence, published(data)[0], epochs=EPOCHS)
    notes = {"table": "sequence", "quality": lambda model: model.history["loss"].iloc[-1]}
    model = timed(training_contest(data), OURS, call, rounds=2, **notes)
    events, square = published(data)[0], np.ones((2048, 2048), np.float32)
    products = 256 * 128 + 128 * 64 + 64 * model.settings["negatives"]
    timed.notes["work"] = 6 * products * EPOCHS * (len(events) - events["user"].nunique())
    timed.notes["limit"] = 2 * 2048**3 / min(seconds(lambda: square @ square) for _ in range(5))
    assert model.history["loss"].is_monotonic_decreasing


@pytest.mark.peer
@pytest.mark.parametrize("data", SETS)
def test_training_in_torch(timed, data):
    """The same model and batches, with trails of like length padded together, and fused Adam."""
    import torch
    from torch_models import SequenceNetwork

    events = published(data)[0]
    plan = fl.fit_sequence(events, epochs=1).settings
    items = pd.Series(pd.factorize(events["item"])[0], events["user"])
    trails = sorted((own[-128:] for own in items.groupby(level=0).agg(list)), key=len)
    ends, batches = np.cumsum([len(own) - 1 for own in trails]) // 2048, []
    for number in np.unique(ends):
        own = [torch.tensor(trails[n]) for n in np.flatnonzero(ends == number)]
        padded, lengths = torch.nn.utils.rnn.pad_sequence(own, True), torch.tensor([*map(len, own)])
        batches.append((padded, torch.arange(padded.shape[1]) < lengths[:, None] - 1))
    roots = torch.tensor(np.bincount(items) ** 0.5, dtype=torch.float32)

    def train():
        net = SequenceNetwork(len(roots), temperature=plan["temperature"])
        net.bias.data, steps = roots.log(), EPOCHS * len(batches)
        adam = torch.optim.Adam(net.parameters(), plan["lr"], fused=True)
        rate = torch.optim.lr_scheduler.LambdaLR(adam, partial(rising_and_falling, steps=steps))
        for _ in range(EPOCHS):
            losses = []
            for padded, asking in (batches[n] for n in torch.randperm(len(batches))):
                drawn = torch.multinomial(roots, plan["negatives"], replacement=True)
                kept = torch.nn.functional.dropout(torch.ones(*padded.shape, 64), plan["dropout"])
                (loss := net.loss(padded, asking, drawn, -roots.log(), kept)).backward()
                adam.step(), rate.step(), adam.zero_grad(), losses.append(loss.item())
        return np.mean(losses)

    assert (
        timed(training_contest(data), "torch", train, rounds=1, quality=float, table="sequence") < 7
    )
