"""Rules on a list as a whole: caps on a column's values, and a leaning towards rare items."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from fastlrann.data.item_columns import tags_of
from fastlrann.data.item_table import ItemTable
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.runtime.checks import positive, whole
from fastlrann.runtime.dispatch import kernels

type MaxPer = Mapping[str, int]
MOST_NOVELTY = 100
_LEADING_ITEMS = 50  # whose scores give a user's scale


@dataclass(frozen=True, eq=False)
class Rules:
    caps: kernels.Caps
    book: RuleBook
    novelty: float

    def fill(self, scores: np.ndarray, hidden: Pairs, rows: np.ndarray, best: np.ndarray) -> None:
        """Write the best lists that the rules allow. `rows` places these users in `hidden`."""
        if self.novelty:
            leading = np.empty((len(scores), _LEADING_ITEMS), kernels.ENTRY)
            self.book.no_caps.best(scores, hidden.starts, hidden.items, rows, leading)
            counted = (leading["item"] >= 0) & self.book.has_evidence[leading["item"]]
            top = np.where(counted[:, 0], leading["score"][:, 0], 0)
            spread = top - np.where(counted, leading["score"], top[:, None]).min(axis=1)
            scores -= np.outer(np.float32(self.novelty) * spread, self.book.commonness)
        self.caps.best(scores, hidden.starts, hidden.items, rows, best)


class RuleBook:
    """Reads the rules for one model, and keeps what it has worked out for the next call."""

    def __init__(self, seen: Seen, table: ItemTable | None, has_evidence: np.ndarray) -> None:
        self.seen, self.table, self.has_evidence = seen, table, has_evidence
        self._caps = lru_cache(16)(self._new_caps)

    def rules(self, max_per: MaxPer | None, novelty: float) -> Rules | None:
        if max_per is None and novelty == 0:
            return None
        if positive("novelty", novelty, or_zero=True) > MOST_NOVELTY:
            raise ValueError(f"novelty must be at most {MOST_NOVELTY}, not {novelty}")
        if novelty and not len(self.seen.positives):
            raise ValueError("novelty needs to know what is popular; wrap the factors with seen=")
        if not isinstance(max_per, Mapping | None):
            raise TypeError(f"max_per must be a dict such as {{'category': 2}}, not {max_per!r}")
        if not max_per and not novelty:
            return None
        caps = ((name, whole(f"max_per[{name!r}]", most)) for name, most in (max_per or {}).items())
        return Rules(self._caps(tuple(caps)), self, float(novelty))

    @property
    def no_caps(self) -> kernels.Caps:
        return self._caps(())

    @cached_property
    def commonness(self) -> np.ndarray:
        """It is 1 more for 16 times the users. An item that nothing is known of gains nothing."""
        steps = np.log2(self.seen.popularity + 4, dtype=np.float32) / 4
        return np.where(self.has_evidence, steps, steps.max()) - steps.min()

    def _new_caps(self, caps: tuple[tuple[str, int], ...]) -> kernels.Caps:
        items, groups, most = ([np.empty(0, np.int32)] for _ in range(3))
        for name, cap in caps:
            if self.table is None:
                raise ValueError(
                    f"max_per names the column {name!r}, but the model has no item table; "
                    "give one to the fit, or to fold_in, with items="
                )
            tags = tags_of(name, self.table.cells_of(name, self.seen.items.values))
            numbers, distinct = pd.factorize(tags)
            items.append(tags.index.to_numpy(np.int32))
            groups.append(numbers.astype(np.int32) + sum(map(len, most)))
            most.append(np.full(len(distinct), min(cap, len(self.seen.items)), np.int32))
        limits = np.concatenate(most)
        shape = len(self.seen.items), len(limits)
        own = Pairs.pattern(np.concatenate(items), np.concatenate(groups), shape)
        members = own.transposed()
        return kernels.Caps(own.starts, own.items, members.starts, members.items, limits)
