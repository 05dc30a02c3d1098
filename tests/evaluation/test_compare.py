import numpy as np
import pandas as pd
import pytest
from scipy import stats
from zoo import shop

import fastlrann as fl


def plain_ndcg(lists, wanted):
    gains = 1 / np.log2(np.arange(10) + 2)
    return np.array(
        [
            gains[: len(lists[user])] @ np.isin(lists[user], list(own)) / gains[: len(own)].sum()
            for user, own in wanted.items()
        ]
    )


def test_every_figure_is_that_of_a_plain_paired_test_over_all_users():
    events = shop().to_frame(events=True)[["user", "item", "time"]]
    late = events["time"] > events["time"].quantile(0.85)
    past = events[~late & (events["user"] >= 30) & (events.index % 30 >= events["user"] % 30)]
    future = events[late & events["item"].isin(past["item"])]
    models = {"blend": fl.fit(past, exclude_seen=False, effort=0.25), "als": fl.fit_als(past)}
    table = fl.compare(models, future).set_index(["history", "model"])
    assert table.loc["all"].index.tolist() == [*models, "best sellers", "trending", "buy again"]

    wanted = future.groupby("user")["item"].agg(set)
    lengths = past.groupby("user")["item"].nunique().reindex(wanted.index, fill_value=0)
    options = {"unknown": "popular", "exclude_seen": False}
    figures = {
        name: plain_ndcg(
            {user: model.recommend(user, **options).items for user in wanted.index}, wanted
        )
        for name, model in (models | {"best sellers": fl.fit_popular(past)}).items()
    }
    groups = {"all": lengths >= 0, "new": lengths == 0, "5-19": lengths.between(5, 19)}
    for history, users in groups.items():
        for name in ("als", "best sellers"):
            row, own = table.loc[history, name], figures[name][users]
            test = stats.ttest_rel(figures["blend"][users], own)
            found = row[["users", "ndcg", "lead_low", "lead_high", "p_value"]].tolist()
            assert found == pytest.approx(
                [users.sum(), own.mean(), *test.confidence_interval(), test.pvalue]
            )
    ndcg = table.loc["all", "ndcg"]
    assert ndcg["buy again"] > ndcg["best sellers"] < ndcg["trending"]


def test_simple_lists_appear_only_where_they_make_sense():
    data = pd.DataFrame({"user": [1, 1, 2, 2, 3], "item": [1, 2, 1, 3, 2]})
    table = fl.compare(fl.fit_neighbors(data), pd.DataFrame({"user": [3], "item": [1]}))
    assert table["model"].unique().tolist() == ["model", "best sellers"]
    with pytest.raises(TypeError, match="fitted model"):
        fl.compare({"lists": data}, data)
