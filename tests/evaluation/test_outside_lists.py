"""`evaluate` on another system's lists and scores."""

import numpy as np
import pandas as pd
import pytest
from zoo import all_scores, pairs

import fastlrann as fl

pytestmark = pytest.mark.filterwarnings("ignore:.*no training pair")


def test_lists_and_functions_get_the_figures_of_the_model_behind_them(ratings):
    train, test = ratings.liked().split(0.3)
    model = fl.fit_bpr(train, l2=0.05)
    expected, scores = fl.evaluate(model, test, 5), pd.DataFrame(all_scores(model), train.user_ids)
    top = model.recommend(k=80, exclude_seen=False)
    frame = top.to_frame().sample(frac=1, random_state=0)
    ranked = frame.assign(Rank=frame.groupby("user")["score"].rank(ascending=False))
    for source in (top, frame, ranked.drop(columns="score"), lambda users: scores.loc[users]):
        assert dict(fl.evaluate(source, test, 5, seen=train)) == pytest.approx(dict(expected))
    auc = fl.evaluate(lambda users: scores.loc[users], test, metrics="auc", seen=train)["auc"]
    assert auc == fl.evaluate(model, test, metrics="auc")["auc"]


def test_unknown_items_keep_their_place_and_a_missing_list_scores_zero():
    seen, test = pairs((1, "a"), (2, "b"), (2, "c")), pairs((1, "b"), (1, "c"), (2, "a"))
    lists = pd.DataFrame({"user": 1, "item": ["a", "new", "new", "b"], "rank": [1, 2, 3, 4]})
    with pytest.warns(UserWarning, match="1 of the 2 evaluated users have no list"):
        report = fl.evaluate(lists, test, 3, seen=seen)
    assert report.per_user["mrr"].tolist() == [0.5, 0]
    assert report.per_user["ndcg"][1] == pytest.approx(1 / (1 + np.log2(3)))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (pd.DataFrame({"user": [0], "item": [1]}), {}, "score or rank"),
        (pd.DataFrame({"user": [0], "item": [1], "score": [np.nan]}), {}, "no number"),
        (pd.DataFrame({"user": [0, 1], "item": 1, "rank": 1}), {"metrics": "auc"}, "every item's"),
        (pd.DataFrame({"user": [0], "item": [1], "rank": 1}), {"seen": None}, "pass seen="),
        (lambda users: np.ones((len(users), 3)), {}, r"shape \(2, 3\)"),
        (lambda users: np.full((len(users), 2), np.nan), {}, "NaN"),
        (np.eye(2), {}, "not ndarray"),
    ],
)
def test_bad_sources_are_named(source, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fl.evaluate(source, 1 - np.eye(2), **{"seen": np.eye(2)} | options)
