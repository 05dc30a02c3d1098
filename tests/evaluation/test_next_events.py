"""`evaluate(task="next")` against a plain loop."""

import numpy as np
import pandas as pd
import pytest
from zoo import FITS, walks

import fastlrann as fl


def oracle(model, past, future, k, exclude_seen):
    ranks = []
    for user, own in future.sort_values("time", kind="stable").groupby("user"):
        had, items = set(past["item"][past["user"] == user]), own["item"].tolist()
        for n, item in enumerate(items):
            if not (exclude_seen and item in {*had, *items[:n]}):
                found = model.recommend(user, k, session=items[:n], exclude_seen=exclude_seen)
                ranks.append([*found.items, item].index(item) + 1)
    ranks = np.array(ranks)
    gains = {"hit": 1, "mrr": 1 / ranks, "ndcg": 1 / np.log2(ranks + 1)}
    return {name: np.mean((ranks <= k) * gain) for name, gain in gains.items()}


@pytest.mark.parametrize("exclude_seen", [True, False])
@pytest.mark.parametrize("name", ["als", "sequence", "auto", "next"])
def test_each_event_is_asked_for_with_only_those_before_it(name, exclude_seen):
    frame = walks(users=120).assign(time=lambda rows: rows["time"] // 120 * 120)  # with ties
    later = (frame["user"] < 20) & (frame.groupby("user").cumcount() >= 8)
    past, future = frame[~later], frame[later].sort_values("time", ascending=False, kind="stable")
    model = FITS["auto"](past, task="next") if name == "next" else FITS[name](past)
    wanted = oracle(model, past, future, 5, exclude_seen)
    for rules in ({}, {"novelty": 1e-9}):
        report = fl.evaluate(model, future, 5, task="next", exclude_seen=exclude_seen, **rules)
        assert dict(report) == pytest.approx(wanted) and len(report.per_user) == 20


def test_new_users_count_and_unknown_items_do_not():
    model = fl.fit_sequence(walks(), p=16, epochs=15)
    future = pd.DataFrame({"user": 900, "item": [3, 10, 555, 17]})
    with pytest.warns(UserWarning, match="1 have items that the model lacks"):
        report = fl.evaluate(model, future, 1, task="next")
    assert (report["hit"], report.unknown, report.cold) == (pytest.approx(2 / 3), 1, 1)


def test_a_model_that_knows_the_future_is_refused():
    past, future = fl.Interactions.from_frame(walks()).split(0.2)
    with pytest.raises(ValueError, match="earlier than something that the model knows"):
        fl.evaluate(fl.fit_popular(past), future, task="next")
