"""Made-up ratings with the shape of real ones."""

import numpy as np

from fastlrann.data.events import Events
from fastlrann.data.ids import Ids
from fastlrann.data.interactions import Interactions
from fastlrann.data.meaning import Meaning
from fastlrann.data.pairs import starts_of
from fastlrann.runtime.checks import as_seed, whole
from fastlrann.runtime.limits import check_size, require_memory
from fastlrann.runtime.threads import parallel_map, slices, thread_count

_TOPICS = 16
_TAIL = 3  # an item's popularity falls with its rank to the power 1 / _TAIL - 1
_USERS_AT_ONCE = 2048


def synthetic(
    users: int = 600, items: int = 9000, interactions: int = 100_000, seed: int | None = 0
) -> Interactions:
    """Make star ratings, 1 to 5, of exactly this size.

    Each item belongs to one of 16 topics and each user has a mixture of them, so both the choices
    and the ratings are of low rank. Activity is log-normal and popularity follows a power law.

    Parameters
    ----------
    users, items, interactions : int
        The size of the data.
    seed : int
        The same seed gives the same result.

    Examples
    --------
    >>> fl.datasets.synthetic(50, 40, 500)
    <Interactions (synthetic): 50 users, 40 items, 500 ratings>
    """
    users, items = whole("users", users), whole("items", items)
    interactions = whole("interactions", interactions, 1, users * items)
    check_size(users, items, interactions)
    require_memory(12 * interactions + 64 * (users + items), "This data set", "Make a smaller one")
    rng = np.random.default_rng(as_seed(seed))

    least = int(interactions >= users)
    activity = rng.lognormal(0, 1, (1, users))
    counts = (
        least
        + _share_out(rng, np.array([interactions - least * users]), activity, items - least)[0]
    )
    starts = starts_of(counts)

    topics = min(_TOPICS, items)
    topic_sizes = (items - np.arange(topics) + topics - 1) // topics
    appeal = 0.3 * rng.lognormal(0, 0.5, topics)
    item_at = rng.permutation(items).astype(np.int32)  # indexed by rank * topics + topic
    quality = rng.normal(0, 0.5, items).astype(np.float32)
    rows, cols = np.empty((2, interactions), np.int32)
    ratings = np.empty(interactions, np.float32)

    def fill(task: tuple[slice, np.random.Generator]) -> None:
        part, rng = task
        out = slice(starts[part.start], starts[part.stop])
        taste = rng.dirichlet(appeal, part.stop - part.start) + 0.01
        picks = _share_out(rng, counts[part], taste, topic_sizes)
        spare = (topic_sizes - picks + 1).ravel()
        picks = picks.ravel()
        cell = np.repeat(np.arange(len(picks)), picks)
        nth = np.arange(len(cell)) - starts_of(picks)[cell]
        # Rising quantiles plus a rising offset: a user's ranks in a topic cannot repeat.
        quantile = (nth + rng.random(len(cell), np.float32)) / picks[cell]
        rank = nth + (spare[cell] * quantile**_TAIL).astype(np.int64)
        rows[out] = part.start + cell // topics
        cols[out] = item_at[rank * topics + cell % topics]
        fondness = rng.normal(3.8, 0.3, (len(taste), 1)) + 0.4 * np.log(taste)
        noise = 0.5 * rng.standard_normal(len(cell), np.float32)
        ratings[out] = np.clip(np.rint(fondness.ravel()[cell] + quality[cols[out]] + noise), 1, 5)

    parts = slices(users, _USERS_AT_ONCE)
    parallel_map(fill, list(zip(parts, rng.spawn(len(parts)), strict=True)), thread_count(None))
    ids = Ids.numbered(users, "user"), Ids.numbered(items, "item")
    events = Events(rows, cols, ratings, distinct=True)
    return Interactions(*ids, events, Meaning("rating", "last"), name="synthetic")


def _share_out(
    rng: np.random.Generator, totals: np.ndarray, weights: np.ndarray, most: np.ndarray | int
) -> np.ndarray:
    """Spread each row's total over its columns by weight, with no column above `most`."""
    shares = np.zeros(weights.shape, np.int64)
    while len(unfinished := np.flatnonzero(left := totals - shares.sum(axis=1))):
        room = weights[unfinished] * (shares[unfinished] < most)
        drawn = rng.multinomial(left[unfinished], room / room.sum(axis=1, keepdims=True))
        shares[unfinished] = np.minimum(shares[unfinished] + drawn, most)
    return shares
