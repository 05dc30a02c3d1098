"""Lists for users with no events, and users for an item."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import real_data
from scipy import sparse

import fastlrann as fl
from benchmarks import OURS

pytestmark = [
    pytest.mark.large,
    pytest.mark.once,
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
TRAITS, HOUR = ["click_deviceGroup", "click_country", "click_region"], 3_600_000
FILES = {
    "online-retail": "online-retail/orders.csv.gz",
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "movietweetings": "movietweetings-100k/ratings.dat",
    "amazon-beauty": "amazon-beauty/reviews.csv.gz",
    "anime": "anime/anime_history.dat.gz",
}


@cache
def readers(hour):
    """A day's clicks, the table of readers, and the next hour's clicks of new and known ones."""
    clicks = pd.read_csv(real_data.path_of("globo/clicks.csv.gz"))
    clicks = clicks.set_axis(["user", "session", "item", "time", *TRAITS], axis=1)
    hours = (clicks["time"] - clicks["time"].min()) / HOUR - hour
    past, future = clicks[hours.between(-24, 0, "left")], clicks[hours.between(0, 1, "left")]
    users = pd.concat([past, future]).drop_duplicates("user")[["user", *TRAITS]]
    future = future[future["item"].isin(past["item"])].drop_duplicates(["user", "item"])
    is_new = ~future["user"].isin(past["user"])
    return past, users, future[is_new], future[~is_new]


def ndcg(lists, test):
    """`lists` has the columns user, item and rank."""
    ranks = lists.merge(test[["user", "item"]])
    ideal = np.cumsum(1 / np.log2(np.arange(10) + 2))[
        test.groupby("user").size().clip(upper=10) - 1
    ]
    gains = (1 / np.log2(ranks["rank"] + 1)).groupby(ranks["user"]).sum()
    return float((gains.reindex(np.unique(test["user"]), fill_value=0) / ideal).mean())


def best_segments(hour):
    """The best sellers of each segment, with the traits and the hours that suit the test best."""
    past, users, new, _ = readers(hour)
    users, found = users[users["user"].isin(new["user"])].assign(all=0), []
    for hours in (0.25, 1, 3, 24):
        lately = past[past["time"] > past["time"].max() - hours * HOUR].assign(all=0)
        overall = lately["item"].value_counts()[:300].rename("overall").reset_index()
        for traits in (["all", *own] for n in range(3) for own in combinations(TRAITS, n)):
            counts = lately.groupby([*traits, "item"]).size().rename("own").reset_index()
            table = users[traits].drop_duplicates().merge(overall, how="cross")
            table = table.merge(counts, how="left").sort_values(["own", "overall"], ascending=False)
            table["rank"] = table.groupby(traits).cumcount() + 1
            found.append(ndcg(users[["user", *traits]].merge(table.query("rank <= 10")), new))
    return max(found)


def lightfm(hour):
    """From the users' traits alone, with the hours that suit the test best."""
    from lightfm import LightFM

    past, users, new, _ = readers(hour)
    traits = sparse.csr_matrix(pd.get_dummies(users[TRAITS].astype(str)).to_numpy("f"))
    rows, asked, found = pd.Index(users["user"]), np.unique(new["user"]), []
    for hours in (0.25, 1, 3):
        lately = past[past["time"] > past["time"].max() - hours * HOUR]
        items, ids = pd.factorize(lately["item"])
        where = rows.get_indexer(lately["user"]), items
        matrix = sparse.coo_matrix((np.ones(len(items)), where), (len(rows), len(ids)))
        model = LightFM(16, loss="warp", random_state=0).fit(matrix, traits, epochs=20)
        scores = traits[rows.get_indexer(asked)] @ model.user_embeddings @ model.item_embeddings.T
        best = np.argsort(-scores - model.item_biases)[:, :10].ravel()
        lists = {
            "user": asked.repeat(10),
            "item": ids[best],
            "rank": np.tile(range(1, 11), len(asked)),
        }
        found.append(ndcg(pd.DataFrame(lists), new))
    return max(found)


@pytest.mark.peer
@pytest.mark.parametrize("hour", [44, 58, 62])
def test_new_readers(timed, hour):
    past, users, new, known = readers(hour)
    events = past[["user", "item", "time"]]
    model = timed(
        f"Hour {hour}", OURS, lambda: fl.fit(events, users=users), rounds=1, table="readers"
    )
    ours = [ndcg(model.recommend(np.unique(t["user"])).to_frame(), t) for t in (new, known)]
    plain = ndcg(fl.fit(events).recommend(np.unique(known["user"])).to_frame(), known)
    timed.notes["figures"] = [ours[0], best_segments(hour), lightfm(hour), ours[1], plain]
    assert min(timed.notes["figures"]) > 0.05


def buyers(model, past, future):
    """For the 100 most chosen items: the precision of our users, and of the busiest ones."""
    had, got = past.to_csr() > 0, future.to_csr() > 0
    got = sparse.csc_array(got > had)[:, : had.shape[1]].multiply(had.sum(axis=1) > 0).tocsc()
    items, k = np.argsort(-got.sum(axis=0))[:100], max(20, np.count_nonzero(had.sum(axis=1)) // 50)
    top = model.users_for(past.item_ids[items], k)
    ours = got[past.users.find(top.users), past.items.find(top.items)].mean()
    busiest = np.argsort(-np.ravel(had.sum(axis=1)), kind="stable")
    lacking = ~had[busiest][:, items].toarray()
    return ours, np.mean(
        [got[busiest[own][:k], [item]].mean() for own, item in zip(lacking.T, items, strict=True)]
    )


def parts(data):
    whole = fl.read(real_data.path_of(FILES[data]))
    whole = whole.liked() if whole.kind == "rating" else whole
    return whole.split(0.1, by="time") if whole.times is not None else whole.split(0.2)


@pytest.mark.parametrize("data", FILES)
def test_first_time_buyers(timed, data):
    past, future = parts(data)
    model = fl.fit(past)
    figures = timed(data, OURS, lambda: buyers(model, past, future), rounds=1, table="buyers")
    timed.notes["figures"] = list(map(float, figures))
    assert min(figures) > 0
