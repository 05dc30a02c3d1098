"""Errors and warnings that callers may want to tell apart. The errors are also `ValueError`."""


class SkippedRowsWarning(UserWarning):
    """Rows of a table were left out because they have no user or no item."""


class UnknownIdError(KeyError, ValueError):
    """A user or item that the model or data does not have."""

    __str__ = ValueError.__str__  # KeyError would put the message in quotes


class DivergenceError(FloatingPointError, ValueError):
    """A fit's numbers overflowed. A lower `lr` is the usual cure."""


class NotFiniteError(ValueError):
    """Parameters that would give an infinite or NaN score."""


class BadRowError(ValueError):
    """A fault in one row of a table; `row` counts from 0."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = int(row), problem

    def __str__(self) -> str:
        return f"row {self.row} (counting from 0): {self.problem}"


class NewerFormatError(ValueError):
    """Names what a model's file has that only a later version knows."""
