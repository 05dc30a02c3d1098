"""What a column holds, judged from its first cells, whatever its source."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import pandas as pd

from fastlrann.data.names import EVENT_WORDS, plain
from fastlrann.data.times import DateOrder, as_times
from fastlrann.data.values import NO_NUMBER, NUMBER, without_currency

SAMPLE_ROWS = 200
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}[./-]\d{{1,2}}[./-]\d{{2,4}}([ T,].*)?|\d+-{_MONTH}-\d\d"
    rf"|(?=.*\d{{4}})(\w+,? )?(\d+[ -])?{_MONTH}[ -]\d.*"
)
_THOUSANDS_MARK = re.compile(r"[,.' ](?=\d{3}\b)")


def is_figure(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def _is_number(cell: str) -> bool:
    bare = _THOUSANDS_MARK.sub("", cell).lower()
    return bool(NUMBER.fullmatch(bare)) or bare in ("true", "false")


@dataclass(frozen=True, eq=False)
class Profile:
    """A column's name and place, and its first cells as text, which are read on demand."""

    name: Hashable
    place: int
    sample: Callable[[int], Sequence[str]]

    @classmethod
    def of(cls, column: pd.Series, place: int = 0) -> Self:
        return cls(column.name, place, lambda _: as_cells(column))

    @cached_property
    def cells(self) -> Sequence[str]:
        return self.sample(self.place)

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell and not NO_NUMBER.fullmatch(cell)]

    def _mostly(self, test: Callable[[str], object]) -> bool:
        passing = {cell for cell in set(self.filled) if test(cell)}
        return 2 * sum(cell in passing for cell in self.filled) >= len(self.filled) > 0

    @cached_property
    def looks_like_dates(self) -> bool:
        return self._mostly(_DATE.fullmatch)

    @cached_property
    def holds_dates(self) -> bool:
        """Whether they also are dates, and not codes such as 12-34-56."""
        some = pd.Series([cell for cell in self.filled if _DATE.fullmatch(cell)][:20], dtype=str)
        try:
            return self.looks_like_dates and len(as_times(some, DateOrder(usual=True))) > 0
        except ValueError:
            return False

    @cached_property
    def holds_numbers(self) -> bool:
        return not self.looks_like_dates and self._mostly(_is_number)

    @cached_property
    def holds_prices(self) -> bool:
        return not self.holds_numbers and self._mostly(lambda c: _is_number(without_currency(c)))

    @cached_property
    def holds_large_numbers(self) -> bool:
        """Whether they are as large as epoch times are."""
        return self._mostly(lambda c: NUMBER.fullmatch(c) and float(c.replace(",", ".")) >= 1e7)

    @property
    def holds_numbered_days(self) -> bool:
        """Whether they could be a spreadsheet's dates of this century."""
        return self._mostly(re.compile(r"[345]\d{4}([.,]\d+)?").fullmatch)

    @cached_property
    def holds_events(self) -> bool:
        return self._mostly(lambda cell: plain(cell) in EVENT_WORDS)

    @property
    def holds_categories(self) -> bool:
        return 1 < len(set(self.filled)) <= 12 and not self.holds_numbers

    @cached_property
    def _steps(self) -> list[tuple[int, int]]:
        cells = [cell.removesuffix(".0") for cell in self.cells]
        whole = len(cells) > 2 and all(cell.isdecimal() and len(cell) < 19 for cell in cells)
        return list(pairwise(map(int, cells))) if whole else []

    @property
    def counts_rows(self) -> bool:
        return bool(self._steps) and all(b == a + 1 for a, b in self._steps)

    @property
    def counts_lines(self) -> bool:
        """Whether it counts in even steps, and perhaps starts again, as an order's lines do."""
        rises = {b - a for a, b in self._steps if b > a}
        return len(rises) == 1 and len({b for a, b in self._steps if b <= a}) <= 1

    def follows(self, key: Profile) -> bool:
        """Whether rows with the same `key` have the same cell here, or none."""
        found: dict[str, str] = {}
        pairs = zip(key.cells, self.cells, strict=True)
        return all(found.setdefault(own, cell) == cell for own, cell in pairs if own and cell)

    @property
    def repeated_cells(self) -> int:
        return len(self.filled) - len(set(self.filled))


def as_cells(column: pd.Series) -> list[str]:
    head = column.iloc[:SAMPLE_ROWS]
    cells = zip(head.tolist(), head.isna().tolist(), strict=True)
    return ["" if missing else str(cell)[:100].strip() for cell, missing in cells]
