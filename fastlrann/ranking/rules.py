"""A shop's rules: which items a list may hold, how many of a kind, and which it leans towards."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fastlrann.data.ids import IdsLike, id_array
from fastlrann.data.item_columns import tags_of
from fastlrann.data.item_table import ItemTable
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.ranking.conditions import Column, Condition, Value, stored_condition, stored_value
from fastlrann.ranking.query import Query
from fastlrann.runtime.checks import number, positive, whole
from fastlrann.runtime.dispatch import kernels

type MaxPer = Mapping[str, int]
type Where = Mapping[str, Condition]
type Boost = Mapping[str, Mapping[Value, float]]
MOST_NOVELTY = MOST_BOOST = 100
_LEADING = 50  # items whose scores give a user's unit, and which novelty may favour
_SAMPLED_USERS = 500
_FEWEST_USERS = 8  # an item with fewer counts as no rarer, since its scores are mostly noise


@dataclass(frozen=True)
class Policy:
    """Rules as a caller gave them, in the plain form in which they are stored."""

    where: dict[str, Condition] = field(default_factory=dict)
    block: list[int | str] = field(default_factory=list)
    boost: dict[str, dict[str, float]] = field(default_factory=dict)
    max_per: dict[str, int] = field(default_factory=dict)
    max_repeats: int | None = None

    @classmethod
    def of(
        cls,
        where: Where | None = None,
        block: IdsLike | None = None,
        boost: Boost | None = None,
        max_per: MaxPer | None = None,
        max_repeats: int | None = None,
    ) -> Self:
        conditions = _dict("where", where, "'in_stock': True").items()
        boosts = _dict("boost", boost, "'brand': {'Acme': 0.3}").items()
        caps = _dict("max_per", max_per, "'category': 2").items()
        return cls(
            {name: stored_condition(name, condition) for name, condition in conditions},
            [] if block is None else id_array(block, "item").tolist(),
            {name: _boosts(name, sizes) for name, sizes in boosts},
            {name: whole(f"max_per[{name!r}]", most) for name, most in caps},
            None if max_repeats is None else whole("max_repeats", max_repeats, 0),
        )


def _dict[K, V](name: str, given: Mapping[K, V] | None, example: str) -> Mapping[K, V]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{name} must be a dict such as {{{example}}}, not {given!r}")
    return given or {}


def _boosts(name: str, sizes: Mapping[Value, float]) -> dict[str, float]:
    given = _dict(f"boost[{name!r}]", sizes, "'Acme': 0.3").items()
    found = {str(stored_value(value)): number("a boost", size) for value, size in given}
    if not all(abs(size) <= MOST_BOOST for size in found.values()):
        raise ValueError(f"a boost must be between -{MOST_BOOST} and {MOST_BOOST}")
    return found


@dataclass(frozen=True, eq=False)
class Rules:
    """A policy, worked out for a model's items. Scores at or below the `floor` are never listed."""

    book: RuleBook
    allowed: np.ndarray | None
    boosts: np.ndarray | None
    max_per: tuple[tuple[str, int], ...]
    max_repeats: int | None
    novelty: float
    floor: float = -np.inf

    @cached_property
    def reorders(self) -> bool:
        """Whether it takes more than leaving some items out."""
        moves = self.boosts is not None or bool(self.novelty)
        return moves or bool(self.max_per) or self.max_repeats is not None

    def fill(self, scores: np.ndarray, query: Query, part: slice, best: np.ndarray) -> None:
        """Write the best lists that the rules allow for this part of the query's users."""
        hidden = query.hidden.starts, query.hidden.items, query.hidden_rows[part]
        if self.floor > -np.inf:
            scores[scores <= self.floor] = -np.inf
        if self.novelty or self.boosts is not None:
            self.book.caps(()).best(
                scores, *hidden, leading := np.empty((len(scores), _LEADING), kernels.ENTRY)
            )
            self._move(scores, leading)
        caps = self.book.caps(self.max_per)
        if self.max_repeats is None or query.had is None:
            caps.best(scores, *hidden, best)
        else:
            had = query.had.starts[part.start : part.stop + 1], query.had.items
            caps.best(scores, *hidden, best, *had, self.max_repeats)

    def _move(self, scores: np.ndarray, leading: np.ndarray) -> None:
        counted = (leading["item"] >= 0) & self.book.has_evidence[leading["item"]]
        top = np.where(counted[:, 0], leading["score"][:, 0], 0)
        gaps = top - np.where(counted, leading["score"], top[:, None]).min(axis=1)
        if self.novelty:
            rows, items = counted.nonzero()[0], leading["item"][counted]
            scores[rows, items] += np.float32(self.novelty) * gaps[rows] * self.book.rarity[items]
        if self.boosts is not None:
            scores += np.outer(np.where(gaps > 0, gaps, 1), self.boosts)


class RuleBook:
    """Reads the rules for one model, and keeps what it has worked out for the next call."""

    def __init__(
        self,
        seen: Seen,
        table: ItemTable | None,
        has_evidence: np.ndarray,
        stored: Policy,
        best_of: Callable[[Query, int], np.ndarray],
    ) -> None:
        self.seen, self.table, self.has_evidence = seen, table, has_evidence
        self._best_of = best_of
        self.caps, self._columns = lru_cache(16)(self._new_caps), lru_cache(32)(self._new_column)
        self._of_call, self.usual = (
            lru_cache(16)(self._with_call),
            self._worked_out(stored, None, 0),
        )

    def rules(
        self,
        max_per: MaxPer | None = None,
        novelty: float = 0,
        where: Where | None = None,
        boost: Boost | None = None,
    ) -> Rules | None:
        """The stored rules, and with them those of a call."""
        if max_per is None and where is None and boost is None and novelty == 0:
            return self.usual
        if positive("novelty", novelty, or_zero=True) > MOST_NOVELTY:
            raise ValueError(f"novelty must be at most {MOST_NOVELTY}, not {novelty}")
        if novelty and not len(self.seen.positives):
            raise ValueError("novelty needs to know what is popular; wrap the factors with seen=")
        return self._of_call(
            json.dumps(vars(Policy.of(where, None, boost, max_per))), float(novelty)
        )

    def _with_call(self, policy: str, novelty: float) -> Rules | None:
        return self._worked_out(Policy(**json.loads(policy)), self.usual, novelty)

    def _worked_out(self, policy: Policy, earlier: Rules | None, novelty: float) -> Rules | None:
        if policy == Policy() and not novelty:
            return earlier
        earlier = earlier or Rules(self, None, None, (), policy.max_repeats, 0)
        masks = [self._columns(name).meets(wanted) for name, wanted in policy.where.items()]
        if policy.block:
            masks.append(
                ~np.isin(np.arange(len(self.seen.items)), self.seen.items.find(policy.block))
            )
        masks += [] if earlier.allowed is None else [earlier.allowed]
        boosts = [
            np.float32(size) * self._columns(name).meets(value)
            for name, sizes in policy.boost.items()
            for value, size in sizes.items()
        ]
        boosts += [] if earlier.boosts is None else [earlier.boosts]
        self.caps(
            max_per := (*earlier.max_per, *policy.max_per.items())
        )  # which checks the columns
        allowed = np.all(masks, axis=0) if masks else None
        total = sum(boosts[1:], boosts[0]) if boosts else None
        return Rules(self, allowed, total, max_per, earlier.max_repeats, novelty)

    @cached_property
    def rarity(self) -> np.ndarray:
        """It is 0 for the commonest item, and 1 more for a sixteenth of the users.

        A rare item that leads for many users is no novelty, so it counts as that common.
        """
        seen = self.seen
        users = np.flatnonzero(seen.positives.counts())
        some = seen.users.values[users[:: 1 + len(users) // _SAMPLED_USERS]]
        best = self._best_of(Query.of(seen, some, "positives"), _LEADING)
        shown = np.bincount(best["item"].ravel() + 1, None, len(seen.items) + 1)[1:]
        counts = np.maximum(seen.popularity, shown * len(seen.positives) / max(1, int(shown.sum())))
        steps = np.log2(counts.clip(_FEWEST_USERS) + 4, dtype=np.float32) / 4
        return steps.max() - steps

    def _cells(self, name: str) -> pa.ChunkedArray:
        if self.table is None:
            raise ValueError(
                f"a rule names the column {name!r}, but the model has no item table; "
                "give one to the fit, or to fold_in, with items="
            )
        return self.table.cells_of(name, self.seen.items.values)

    def _new_column(self, name: str) -> Column:
        return Column(name, self._cells(name))

    def _new_caps(self, caps: tuple[tuple[str, int], ...]) -> kernels.Caps:
        items, groups, most = ([np.empty(0, np.int32)] for _ in range(3))
        for name, cap in caps:
            tags = tags_of(name, self._cells(name))
            numbers, distinct = pd.factorize(tags)
            items.append(tags.index.to_numpy(np.int32))
            groups.append(numbers.astype(np.int32) + sum(map(len, most)))
            most.append(np.full(len(distinct), min(cap, len(self.seen.items)), np.int32))
        limits = np.concatenate(most)
        shape = len(self.seen.items), len(limits)
        own = Pairs.pattern(np.concatenate(items), np.concatenate(groups), shape)
        members = own.transposed()
        return kernels.Caps(own.starts, own.items, members.starts, members.items, limits)
