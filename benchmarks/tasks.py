"""The ranking tasks on real data. Every side gets only the user, the item and the time."""

from dataclasses import dataclass
from functools import cache

import real_data

import fastlrann as fl

FILES = {
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "anime": "anime/anime_history.dat.gz",
    "online-retail": "online-retail/orders.csv.gz",
    "amazon-beauty": "amazon-beauty/reviews.csv.gz",
    "MovieTweetings": "movietweetings-100k/ratings.dat",
}
RANDOM = ("ml-latest-small", "anime", "online-retail", "amazon-beauty")
BY_TIME = ("ml-latest-small", "MovieTweetings", "online-retail")
TASKS = (
    *(f"{name}, random" for name in RANDOM),
    *(f"{name}, time" for name in BY_TIME),
    "online-retail, time with repeats",
)


@dataclass(frozen=True, eq=False)
class Task:
    train: fl.Interactions
    test: fl.Interactions
    exclude_seen: bool = True

    def ndcg(self, model):
        return fl.evaluate(model, self.test, metrics="ndcg", exclude_seen=self.exclude_seen)["ndcg"]


def split_task(data, how):
    """Hold out a random fifth of the pairs, or the last tenth of the events.

    A split by time scores the users and the items that the training data has.
    """
    if how == "random":
        return Task(*data.split(0.2))
    train, test = data.split(0.1, by="time")
    return Task(train.filter(), test, exclude_seen=how == "time")


@cache
def task(title):
    name, how = title.split(", ")
    return split_task(fl.read(real_data.path_of(FILES[name]), value=False), how)
