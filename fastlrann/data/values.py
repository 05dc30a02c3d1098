"""Turn a column of numbers, as people type and export it, into values."""

import re

import numpy as np
import pandas as pd

from fastlrann.data.cells import Coded, Column, as_text, coded_text, matching
from fastlrann.runtime.errors import BadRowError

NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
NO_NUMBER = re.compile(r"(?i)n/?a|nan|null|none|unknown|[-?]|#[a-z/0]+[!?]?")  # marks for "empty"

_SIGN = (
    r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK|kr\.?|zł|Kč|元|円)"
)
_CURRENCY = re.compile(rf"^{_SIGN}\s*|\s*{_SIGN}$")


def without_currency(cell: str) -> str:
    return _CURRENCY.sub("", cell)


def as_values(column: Column, decimal: str | None = None, separator: str = ",") -> np.ndarray:
    """Finite numbers, in float32 where that loses nothing."""
    if isinstance(column, np.ndarray):
        return narrowed(finite(column, "value"))
    if isinstance(column, pd.Series):
        if pd.api.types.is_numeric_dtype(column.dtype):
            return as_values(column.to_numpy(np.float64, na_value=np.nan, copy=True))
        column = coded_text(as_text(column))
    cells = column.cells
    decimal = decimal or _decimal_mark(column, separator)
    group = "[" + (",", ".")[decimal == ","] + "' \u00a0\u202f]"
    grouped = matching(cells, rf"[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d*)?")
    bare = cells.mask(grouped, cells.str.replace(group, "", regex=True))
    bare = bare.str.lower().replace({"true": "1", "false": "0"}).str.replace("\u2212", "-")
    readable = matching(bare, NUMBER.pattern) & ~matching(bare, f".*{group}.*")
    column.refuse(~readable, "value", "is not a finite number")
    numbers = bare.str.replace(",", ".").astype("float64[pyarrow]").to_numpy(np.float64)
    column.refuse(~np.isfinite(numbers), "value", "is not a finite number")
    return narrowed(numbers)[column.rows]


def finite(numbers: np.ndarray, name: str) -> np.ndarray:
    if numbers.dtype.kind == "f" and not (good := np.isfinite(numbers)).all():
        row = int(good.argmin())
        raise BadRowError(row, f"the {name} is {numbers[row]}, not a finite number")
    return numbers


def narrowed(numbers: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    return narrow if np.array_equal(narrow, numbers) else numbers


def _decimal_mark(column: Coded, separator: str) -> str:
    """The mark that some cell proves to be decimal. 1,234 alone proves nothing."""
    unclear = matching(column.cells, r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
    clear = column.cells[~unclear]
    for mark, other in (".,", ",."):
        if matching(clear, rf"[^{mark}]*[{mark}][^.,]*|.*[{other}].*[{other}].*").any():
            return mark
    suspect = unclear & (matching(column.cells, ".*,.*") | (separator == ";"))
    problem = "may hold a decimal mark or a thousands separator; say decimal=',' or decimal='.'"
    column.refuse(suspect, "value", problem)
    return "."
