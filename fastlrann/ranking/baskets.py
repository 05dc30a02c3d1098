"""What visitors have just chosen, as baskets or as the sessions of known users."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastlrann.data.frames import is_frame
from fastlrann.data.ids import Ids, id_array
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.data.trails import Trails

type Basket = Iterable[int | str] | np.ndarray
type Baskets = Basket | Mapping[int, Basket] | Mapping[str, Basket]


@dataclass(frozen=True, eq=False)
class Visits:
    """Some sessions, and their users' `rows` in the model. Visitors have none."""

    seen: Seen
    sessions: Trails
    rows: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.sessions.starts) - 1

    @cached_property
    def baskets(self) -> Pairs:
        """Each session's items. A value counts the items that came after it."""
        return self.sessions.distinct(len(self.seen.items))[0]

    @cached_property
    def liked(self) -> Pairs:
        """The users' positives, with those of their sessions."""
        own = self.baskets.with_values(None)
        return own if self.rows is None else self.seen.positives.take(self.rows).union(own)

    @cached_property
    def trails(self) -> Trails:
        """The latest events, as far as the history knows their order."""
        own = self.sessions.latest()
        if self.rows is None or self.seen.trails is None:
            return own
        return self.seen.latest_positives(self.rows).followed_by(own).latest()

    def take(self, places: np.ndarray) -> Visits:
        if len(self) == len(places) == 1:
            return self
        rows = None if self.rows is None else self.rows[places]
        return Visits(self.seen, self.sessions.take(places), rows)


def read_baskets(given: Baskets, items: Ids) -> tuple[np.ndarray, Trails]:
    """Each basket's label, and its known items."""
    if type(given) is list or not isinstance(given, Mapping):
        return np.zeros(1, np.int64), _as_trails([given], items)
    return _labels(list(given)), _as_trails(given.values(), items)


def read_sessions(given: Baskets, asked: np.ndarray, seen: Seen) -> Trails:
    """A row for each of the `asked` users, with the known items of their session."""
    if not isinstance(given, Mapping):
        if len(asked) != 1:
            raise ValueError(
                "session= is one user's list of items; for several, give a dict of lists"
            )
        return _as_trails([given], seen.items)
    own = dict(zip(id_array(list(given), "user").tolist(), given.values(), strict=True))
    if strays := own.keys() - set(asked.tolist()):
        raise ValueError(f"session= has the user {strays.pop()!r}, who is not asked about")
    return _as_trails((own.get(user, []) for user in asked.tolist()), seen.items)


def _as_trails(baskets: Iterable[object], items: Ids) -> Trails:
    starts, rows = [0], []
    for basket in baskets:
        rows += items.known_rows(_checked(basket))
        starts.append(len(rows))
    return Trails(np.array(starts, np.int64), np.array(rows, np.int32))


def _checked(basket: object) -> Basket:
    if isinstance(basket, list):
        return basket
    if isinstance(basket, str | bytes) or not isinstance(basket, Iterable):
        raise TypeError(
            f"a basket must be a list of item ids, not one {type(basket).__name__}; "
            f"write [{basket!r}]"
        )
    if is_frame(basket):
        raise TypeError("a basket must be a list of item ids, not a frame; pass a dict of lists")
    return basket


def _labels(keys: list[Hashable]) -> np.ndarray:
    if all(isinstance(key, str | int | np.integer) for key in keys):
        with suppress(TypeError):
            return id_array(keys, "basket")
    return np.fromiter(keys, object)
