"""User-item pairs in the form that the kernels read: by user, then by item."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import parallel_map, slices

_SORTED_AT_ONCE = 2**17


def starts_of(counts: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def spans(firsts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each stretch of these lengths starts among them all, and the places that they cover."""
    starts = starts_of(counts)
    return starts, np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], counts)


def pair_keys(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """One integer for each pair, which sorts by user and then by item."""
    keys = users.astype(np.int64)
    keys <<= 32
    keys |= items
    return keys


def grouped(users: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The places, sorted by their users and otherwise in their given order."""
    return kernels.sorted_keys(pair_keys(users, places), 32) & 0xFFFFFFFF


@dataclass(frozen=True, eq=False)
class Pairs:
    """Compressed rows without repeats. No `values` means that all are 1."""

    starts: np.ndarray
    items: np.ndarray
    values: np.ndarray | None
    width: int

    @classmethod
    def build(
        cls, users: np.ndarray, items: np.ndarray, values: np.ndarray | None, shape: tuple[int, int]
    ) -> Self:
        if values is None:
            return cls.pattern(users, items, shape)
        matrix = sparse.csr_array((values, (users, items)), shape=shape)
        matrix.sum_duplicates()
        starts, columns = matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32)
        return cls(starts, columns, matrix.data, shape[1])

    @classmethod
    def pattern(
        cls, users: np.ndarray, items: np.ndarray, shape: tuple[int, int], threads: int = 1
    ) -> Self:
        """Pairs without values. Cuts the input by range of users, and then sorts each range."""
        parts = slices(len(users), max(_SORTED_AT_ONCE, len(users) // 16)) or [slice(0)]
        ranges = max(1, len(users) // _SORTED_AT_ONCE)
        shift = (shape[0] // ranges).bit_length()  # a range has 2 ** shift users
        cuts = np.append(np.arange(0, max(1, shape[0]), 1 << shift), shape[0])

        def cut(part: slice) -> list[np.ndarray]:
            keys = kernels.sorted_keys(pair_keys(users[part], items[part]), 32 + shift)
            return np.split(keys, np.searchsorted(keys, cuts[1:-1] << 32))

        def sort(n: int) -> np.ndarray:
            keys = kernels.sorted_keys(np.concatenate([piece[n] for piece in pieces]))
            return kernels.compress_keys(keys, cuts[n], counts[cuts[n] : cuts[n + 1]])

        pieces, counts = parallel_map(cut, parts, threads), np.zeros(shape[0], np.int64)
        columns = parallel_map(sort, range(len(cuts) - 1), threads)
        pieces.clear()
        return cls(starts_of(counts), np.concatenate(columns), None, shape[1])

    @classmethod
    def from_csr(cls, matrix: sparse.csr_array) -> Self:
        matrix = matrix.sorted_indices()
        starts, items = matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32)
        return cls(starts, items, matrix.data, matrix.shape[1])

    @classmethod
    def empty(cls, shape: tuple[int, int]) -> Self:
        return cls(np.zeros(shape[0] + 1, np.int64), np.empty(0, np.int32), None, shape[1])

    @classmethod
    def singles(cls, items: np.ndarray, width: int) -> Self:
        """A row for each of these items, which holds it alone."""
        return cls(np.arange(len(items) + 1, dtype=np.int64), items.astype(np.int32), None, width)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    def counts(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    def item_counts(self) -> np.ndarray:
        return self._item_counts

    @cached_property
    def _item_counts(self) -> np.ndarray:
        return kernels.count_items(self.items, self.width)

    def active_shape(self) -> tuple[int, int]:
        """How many users and items have a pair, and at least 1."""
        users, items = (int(np.count_nonzero(c)) for c in (self.counts(), self.item_counts()))
        return max(1, users), max(1, items)

    def users(self) -> np.ndarray:
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), self.counts())

    def filled_values(self) -> np.ndarray:
        return np.ones(len(self), np.float32) if self.values is None else self.values

    def with_values(self, values: np.ndarray | None) -> Pairs:
        return Pairs(self.starts, self.items, values, self.width)

    def where(self, keep: np.ndarray) -> Pairs:
        if np.count_nonzero(keep) == len(keep):
            return self
        if keep.shape != self.items.shape or keep.dtype != bool:
            raise ValueError("the mask does not fit the pairs")
        kept = kernels.kept_pairs(
            self.starts, np.asarray(self.items, np.int32), keep.view(np.uint8)
        )
        return Pairs(*kept, None if self.values is None else self.values[keep], self.width)

    def take(self, rows: np.ndarray) -> Pairs:
        """These rows, in this order; row -1 is empty."""
        counts = np.where(rows < 0, 0, self.starts[rows + 1] - self.starts[rows])
        starts, places = spans(self.starts[rows], counts)
        values = None if self.values is None else self.values[places]
        return Pairs(starts, self.items[places], values, self.width)

    def locate(self, other: Pairs) -> np.ndarray:
        """Where each of the other's pairs is among these, or -1."""
        return self.places_of(other.users(), other.items)

    def places_of(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        users, items = (np.asarray(side, np.int32) for side in (users, items))
        return kernels.find_pairs(self.starts, self.items, users, items, False)

    def holds(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.places_of(users, items) >= 0

    def row(self, user: int) -> np.ndarray:
        return self.items[self.starts[user] : self.starts[user + 1]]

    def without(self, other: Pairs) -> Pairs:
        if not len(other):
            return self
        if len(other) > len(self):  # the smaller side is the one to look up
            return self.where(other.locate(self) < 0)
        kept = np.ones(len(self) + 1, bool)
        kept[self.locate(other)] = False
        return self.where(kept[:-1])

    def insertion_places(self, new: Pairs) -> np.ndarray:
        """Where the new pairs, none of which is among these, would stand in the union."""
        places = kernels.find_pairs(self.starts, self.items, new.users(), new.items, True)
        return places + np.arange(len(new))

    def union(self, other: Pairs) -> Pairs:
        """The pairs of both. Where both have one, the other's value counts."""
        if not len(other):
            return self
        own, values = self.without(other), None
        places = own.insertion_places(other)

        def merged(mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            both = kernels.with_gaps(np.asarray(mine, np.result_type(mine, theirs)), places)
            both[places] = theirs
            return both

        if self.values is not None or other.values is not None:
            values = merged(own.filled_values(), other.filled_values())
        return Pairs(own.starts + other.starts, merged(own.items, other.items), values, self.width)

    def renumbered(self, old_rows: np.ndarray, item_rows: np.ndarray, width: int) -> Pairs:
        """The `old_rows` in this order, with each item under its number in `item_rows`."""
        taken = self.take(old_rows)
        return Pairs.build(
            taken.users(), item_rows[taken.items], taken.values, (len(old_rows), width)
        )

    def strongest(self, count: int) -> Pairs:
        """Each row's largest values."""
        order, places = np.lexsort((-self.filled_values(), self.users())), np.empty(len(self), int)
        places[order] = np.arange(len(self)) - self.starts[self.users()]
        return self.where(places < count)

    def stacked(self, below: Pairs) -> Pairs:
        starts = np.concatenate([self.starts, below.starts[1:] + len(self)])
        values = np.concatenate([self.filled_values(), below.filled_values()])
        return Pairs(starts, np.concatenate([self.items, below.items]), values, self.width)

    def enlarged(self, shape: tuple[int, int]) -> Pairs:
        starts = np.pad(self.starts, (0, shape[0] - self.shape[0]), mode="edge")
        return Pairs(starts, self.items, self.values, shape[1])

    def restricted(self, subset: np.ndarray) -> Pairs:
        """Only the items of a sorted subset, numbered by their place in it."""
        kept = self.where(np.isin(self.items, subset))
        places = np.searchsorted(subset, kept.items).astype(np.int32)
        return Pairs(kept.starts, places, kept.values, len(subset))

    def transposed(self) -> Pairs:
        values = np.ones(len(self), bool) if self.values is None else self.values
        starts = self.starts.astype(np.int32) if len(self) < 2**31 else self.starts
        flipped = sparse.csr_array((values, self.items, starts), shape=self.shape).tocsc()
        starts, users = flipped.indptr.astype(np.int64), np.asarray(flipped.indices, np.int32)
        return Pairs(starts, users, None if self.values is None else flipped.data, self.shape[0])

    def to_csr(self) -> sparse.csr_matrix:
        return sparse.csr_matrix((self.filled_values(), self.items, self.starts), shape=self.shape)
