"""Turn the chosen columns of a table, from any source, into ids and events."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fastlrann.data.cells import Coded, Column, as_text, coded_text
from fastlrann.data.clock import in_unit, unit_of, warn_of_strays
from fastlrann.data.columns import ColumnName
from fastlrann.data.events import REPEATS, Events, ones
from fastlrann.data.id_columns import as_ids, id_cells, rows_without_id
from fastlrann.data.ids import Ids
from fastlrann.data.matrices import Matrix, matrix_events
from fastlrann.data.meaning import KINDS, Meaning, meaning_of
from fastlrann.data.names import ROLES, names_dates
from fastlrann.data.times import DateOrder, as_times, numbered_days
from fastlrann.data.values import as_values, narrowed
from fastlrann.runtime.checks import number, one_of
from fastlrann.runtime.errors import BadRowError, SkippedRowsWarning
from fastlrann.runtime.limits import check_size

NO_USER, NO_ITEM = "no user id", "no item id"
type EventWeights = Mapping[str, float] | Mapping[int, float]


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """What the caller says about a table. `fastlrann.read` describes each option."""

    user: ColumnName = None
    item: ColumnName = None
    value: ColumnName = None
    time: ColumnName = None
    event: ColumnName = None
    session: ColumnName = None
    event_weights: EventWeights | None = None
    kind: str | None = None
    repeats: str | None = None
    unrated: float | None = None
    id_kinds: tuple[str | None, str | None] = (None, None)
    decimal: str | None = None
    dayfirst: bool | None = None
    like: Meaning | None = None  # of a model's data, which settles what the options leave open

    def __post_init__(self) -> None:
        for name, options in (("kind", KINDS), ("repeats", REPEATS), ("decimal", (".", ","))):
            if getattr(self, name) is not None:
                one_of(name, getattr(self, name), options)
        if self.unrated is not None:
            number("unrated", self.unrated)
        if not isinstance(self.event_weights, Mapping | None):
            raise TypeError("event_weights must be a dict such as {'view': 1, 'purchase': 5}")
        for event, weight in (self.event_weights or {}).items():
            number(f"the weight of {event!r}", weight)

    @property
    def given(self) -> dict[str, ColumnName]:
        return {role: getattr(self, role) for role in ROLES}

    def for_columns(self, names: Sequence[Hashable]) -> dict[str, ColumnName]:
        """What the caller says of each role, or else what held for the model's own data."""
        given = self.given
        for role, name in (self.like.columns if self.like else {}).items():
            free = name is False or (name in names and name not in given.values())
            if free and given.get(role, False) is None:
                given[role] = name
        return given


@dataclass(frozen=True)
class Table:
    """Each role's column, and its name in the source."""

    columns: Mapping[str, Column]
    names: dict[str, Hashable]
    separator: str = ","
    unused: tuple[Hashable, ...] = ()

    @classmethod
    def of(
        cls,
        names: Sequence[Hashable],
        places: dict[str, int],
        columns: Sequence[Column],
        separator: str = ",",
    ) -> Table:
        """`columns` are those at the `places` of the roles, among all these `names`."""
        unused = tuple(name for place, name in enumerate(names) if place not in places.values())
        own = {role: names[place] for role, place in places.items()}
        return cls(dict(zip(places, columns, strict=True)), own, separator, unused)


@dataclass(frozen=True)
class Log:
    """All that a table holds."""

    users: Ids
    items: Ids
    events: Events
    meaning: Meaning
    names: dict[str, Hashable]
    skipped: dict[str, int]
    sessions: Ids | None
    unused: tuple[Hashable, ...]


@dataclass
class _Rows:
    """The rows that are still in. `places` holds their places in the table, once any is out."""

    columns: dict[str, Column]
    places: np.ndarray | None = None
    skipped: dict[str, int] = field(default_factory=dict)

    def skip(self, reason: str, mask: np.ndarray | None) -> None:
        if mask is not None:
            kept = np.flatnonzero(~mask)
            if len(kept) < len(mask):
                self.skipped[reason] = len(mask) - len(kept)
            self.places = kept if self.places is None else self.places[kept]
            for role, column in self.columns.items():
                self.columns[role] = column.take(kept)


def read_table(table: Table, options: TableOptions) -> Log:
    rows, like = _Rows(dict(table.columns)), options.like
    if like and options.event_weights is None and "event" in table.columns:
        options = replace(options, event_weights=like.event_weights)
    if like and options.unrated is None and "value" in table.columns:
        options = replace(options, unrated=like.unrated)
    options = replace(options, decimal=options.decimal or (like.decimal if like else None))
    order, ticks = DateOrder(options.dayfirst, like.dayfirst if like else None), 0
    try:
        for side in ("user", "item"):
            rows.columns[side] = id_cells(rows.columns[side])
        if "session" in rows.columns:
            _fill_from_first_lines(rows.columns)
        for side, reason in (("user", NO_USER), ("item", NO_ITEM)):
            rows.skip(reason, rows_without_id(id_cells(rows.columns[side])))
        values = _values(rows, table, options)
        (users, user_rows), (items, item_rows) = (
            as_ids(id_cells(rows.columns[side]), side, kind)
            for side, kind in zip(("user", "item"), options.id_kinds, strict=True)
        )
        times = as_times(rows.columns["time"], order) if "time" in rows.columns else None
        if times is not None and names_dates(table.names["time"]):
            times = numbered_days(times)
        if times is not None:
            warn_of_strays(times := in_unit(times, ticks := unit_of(times)), ticks)
        sessions, session_rows = _sessions(rows.columns.get("session"))
    except BadRowError as error:
        place = error.row if rows.places is None else rows.places[error.row]
        raise BadRowError(place, error.problem) from None
    shape = len(users), len(items)
    check_size(*shape, len(user_rows))
    events = Events(
        user_rows,
        item_rows,
        ones(len(user_rows)) if values is None else values,
        times,
        sessions=session_rows,
    )
    name = table.names.get("value")
    if values is None:
        meaning = meaning_of(events, shape, name, options.kind or "count", options.repeats)
        meaning = meaning if options.kind else replace(meaning, basis="rows")
    else:
        kind = options.kind or (None if options.event_weights is None else "count")
        meaning = meaning_of(events, shape, name, kind, options.repeats, like)
    columns = {role: name for role, name in table.names.items() if isinstance(name, str | int)}
    weights = options.event_weights
    meaning = replace(
        meaning,
        ticks=ticks,
        columns=columns | {role: False for role, name in options.given.items() if name is False},
        event_weights={_event_key(n): float(w) for n, w in weights.items()} if weights else None,
        unrated=None if options.unrated is None else float(options.unrated),
        decimal=options.decimal,
        dayfirst=order.dayfirst,
    )
    return Log(users, items, events, meaning, table.names, rows.skipped, sessions, table.unused)


def _fill_from_first_lines(columns: dict[str, Column]) -> None:
    """Where only one line of an order has the user or the time, it holds for the whole order."""
    orders = columns["session"] = id_cells(columns["session"])
    for role in ("user", "time"):
        if role in columns and (blank := _blanks(columns[role])) is not None:
            known = np.flatnonzero(~blank & (orders.rows >= 0))
            heads = np.full(len(orders.cells) + 1, -1)
            heads[orders.rows[known]] = known
            heads[np.bincount(orders.rows[known], minlength=len(heads)) > 1] = -1
            lacking = np.flatnonzero(blank & (heads[orders.rows] >= 0))
            if (nameless := rows_without_id(orders)) is not None:
                lacking = lacking[~nameless[lacking]]
            if len(lacking):
                (places := np.arange(len(blank)))[lacking] = heads[orders.rows[lacking]]
                columns[role] = columns[role].take(places)


def _blanks(column: Column) -> np.ndarray | None:
    if isinstance(column, Coded):
        return rows_without_id(replace(column, rows=column.rows.reshape(len(column), -1)[:, 0]))
    return (
        (column.isna() | (column == "")).to_numpy(bool) if isinstance(column, pd.Series) else None
    )


def _sessions(column: Column | None) -> tuple[Ids | None, np.ndarray | None]:
    if column is None:
        return None, None
    cells = id_cells(column)
    if (blank := rows_without_id(cells)) is None:
        return as_ids(cells, "session", None)
    numbers = np.full(len(blank), -1, np.int32)
    ids, numbers[~blank] = as_ids(cells.take(np.flatnonzero(~blank)), "session", None)
    return (ids, numbers) if len(ids) else (None, None)


def read_matrix(matrix: Matrix, options: TableOptions) -> Log:
    """A stored matrix as a table, whose ids are its row and column numbers."""
    shape, events = matrix_events(matrix)
    columns: dict[str, Column] = {
        "user": Coded(pd.Series(np.arange(shape[0])), events.users, as_written=False),
        "item": Coded(pd.Series(np.arange(shape[1])), events.items, as_written=False),
    }
    names: dict[str, Hashable] = {"user": "the rows", "item": "the columns"}
    if options.value is not False:
        columns["value"], names["value"] = events.values, "the cells"
    return read_table(Table(columns, names), options)


def warn_of_skipped_rows(skipped: Mapping[str, int]) -> None:
    """Tell the caller's caller of the rows that they did not ask to leave out."""
    if found := [f"{skipped[why]:,} with {why}" for why in (NO_USER, NO_ITEM) if why in skipped]:
        warnings.warn(f"left out rows: {' and '.join(found)}", SkippedRowsWarning, stacklevel=3)


def _values(rows: _Rows, table: Table, options: TableOptions) -> np.ndarray | None:
    """Each row's value, times its event's weight. Unrated and weightless rows are skipped."""
    if "event" in rows.columns:
        weights = _event_weights(rows.columns.pop("event"), table.names["event"], options)
        if weights is not None:
            rows.columns["weight"] = weights
            rows.skip("an event of weight 0", None if weights.all() else weights == 0)
    elif options.event_weights is not None:
        raise ValueError("event_weights needs the column of event types; name it with event=")
    if "value" in rows.columns:
        values = as_values(rows.columns["value"], options.decimal, table.separator)
        rows.columns["value"] = values
        rows.skip("no rating", None if options.unrated is None else values == options.unrated)
    elif options.unrated is not None:
        raise ValueError("unrated= needs a column of ratings; name it with value=")
    factors = [np.asarray(rows.columns[n]) for n in ("value", "weight") if n in rows.columns]
    if len(factors) == 2:
        return as_values(np.multiply(*factors, dtype=float))
    return factors[0] if factors else None


def _event_weights(column: Column, name: Hashable, options: TableOptions) -> np.ndarray | None:
    if not isinstance(column, Coded):
        column = coded_text(as_text(column))
    types = [_event_key(cell) for cell in column.cells]
    if options.event_weights is None:
        found = column.cells[~pd.Index(types).duplicated()].tolist()  # each type as first spelt
        if len(found) < 2:
            return None
        shown = sorted(found)[:12]
        raise ValueError(
            f"the column {name!r} holds {len(found):,} types of event. Say what each is worth, as "
            f"in event={name!r}, event_weights={dict.fromkeys(shown, 1)}, or count every row alike "
            "with event=False"
        )
    given = {_event_key(event): weight for event, weight in options.event_weights.items()}
    weights = np.array([given.get(event, np.nan) for event in types], float)
    problem = "has no weight; add it to event_weights, where a weight of 0 leaves it out"
    column.refuse(np.isnan(weights), "event type", problem)
    return narrowed(weights)[column.rows]


def _event_key(event: Hashable) -> str:
    return str(event).strip().casefold().removesuffix(".0")
