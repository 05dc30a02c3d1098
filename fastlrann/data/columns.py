"""Which column of a table plays which part, by its name and its profile together."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from fastlrann.data import names
from fastlrann.data.names import ROLES, plain, role_of, words_of
from fastlrann.data.profiles import Profile

type ColumnName = str | int | None  # a name or a position; None finds it, and False ignores it


def choose_columns(
    columns: Sequence[Profile], given: Mapping[str, ColumnName], *, named: bool = True
) -> dict[str, int]:
    """The position of each role's column. Where two readings would differ, the error asks."""
    try:
        chosen = _Choice(columns, given, named).made()
    except ValueError as error:
        nested = [
            column.name for column in columns if column.filled and column.filled[0][:2] == "[{"
        ]
        if not nested or "column" not in str(error):
            raise
        raise ValueError(
            f"the events seem to be nested in {nested[0]!r}. Make a frame with a row for each, "
            f"such as polars.read_ndjson(path).explode({nested[0]!r}).unnest({nested[0]!r}), "
            "and give that to Interactions.from_frame"
        ) from None
    return {role: chosen[role].place for role in ROLES if role in chosen}


@dataclass
class _Choice:
    columns: Sequence[Profile]
    given: Mapping[str, ColumnName]
    named: bool
    chosen: dict[str, Profile] = field(default_factory=dict)

    def made(self) -> dict[str, Profile]:
        stated = {
            r: name for r, name in self.given.items() if name is not None and name is not False
        }
        chosen = self.chosen = {role: self._named(role, name) for role, name in stated.items()}
        if len(set(chosen.values())) < len(chosen):
            raise ValueError(f"one column cannot play two parts: {stated}")
        if "value" in chosen and self._open("event") and chosen["value"].holds_events:
            chosen["event"] = chosen.pop("value")  # so that the caller is asked for weights
        if not self.named and self._open("user") and self._open("item"):
            self._refuse_a_counter_first()
        for role in filter(self._open, ROLES):
            self._settle(role, self._by_name(role) if self.named else self._by_look(role))
        if "user" not in chosen and self.given["session"] is False and self.named:
            self._settle("user", self._by_name("session"))
        if "user" not in chosen and "session" in chosen and not self._may_be_users():
            chosen["user"] = chosen.pop("session")
        for side in ("user", "item"):
            if side not in chosen:
                shown = _names(self.columns[:20])
                raise ValueError(
                    f"none of the columns {shown} looks like the {side}; name it with {side}="
                )
        if self.named:
            self._refuse_line_numbers()
            self._refuse_unnamed_values()
        elif self.given["user"] is None and self.given["item"] is None:
            self._refuse_swapped_sides()
        return chosen

    def _open(self, role: str) -> bool:
        return self.given[role] is None and role not in self.chosen

    @property
    def _free(self) -> list[Profile]:
        return [c for c in self.columns if c not in self.chosen.values() and c.name != ""]

    def _named(self, role: str, wanted: ColumnName) -> Profile:
        found = [column for column in self.columns if column.name == wanted]
        found = found or [c for c in self.columns if plain(c.name) == plain(wanted) != ""]
        if len(found) == 1:
            return found[0]
        if not found and str(wanted).isdecimal() and int(str(wanted)) < len(self.columns):
            return self.columns[int(str(wanted))]
        problem = "more than one" if found else "none"
        raise ValueError(f"{role}={wanted!r} names {problem} of the columns {_names(self.columns)}")

    def _settle(self, role: str, found: list[Profile]) -> None:
        if role == "session" and all(a.follows(b) for a in found for b in found):
            found = found[:1]  # such as an order's id and its number
        if len(found) > 1:
            opt_out = "" if role in ("user", "item") else f", or ignore them with {role}=False"
            raise ValueError(
                f"each of the columns {_names(found)} could be the {role}; "
                f"choose one with {role}={opt_out}"
            )
        self.chosen |= dict.fromkeys([role], found[0]) if found else {}

    def _by_name(self, role: str) -> list[Profile]:
        """The columns with the likeliest names, or else those whose cells give them away."""
        value = self.chosen.get("value")
        if (
            role == "event"
            and value
            and (self.given["value"] is not None or names.weighs_events(value.name))
        ):
            return []
        for likelihood in names.LIKELIHOODS:
            if found := [c for c in self._free if role_of(c.name, likelihood) == role]:
                return found
        tests = {"time": self._is_time, "event": self._is_event, "session": self._heads_orders}
        return list(filter(tests[role], self._free)) if role in tests else []

    def _by_look(self, role: str) -> list[Profile]:
        if role in ("user", "item"):
            filled = [c for c in self.columns if c.name != "" and c.filled][:2]
            first = [c for c in filled[:: 1 if role == "user" else -1] if c in self._free][:1]
            return [column for column in first if not column.looks_like_dates]
        looks = {
            "time": lambda c: c.looks_like_dates or c.holds_large_numbers,
            "value": lambda c: (
                c.holds_numbers and not c.holds_large_numbers and not self._counts(c)
            ),
            "event": lambda c: c.holds_events,
        }
        return list(filter(looks[role], self._free)) if role in looks else []

    def _counts(self, column: Profile) -> bool:
        return column is self.columns[0] and column.counts_rows

    def _is_time(self, column: Profile) -> bool:
        timely = not names.TIME_WORDS.isdisjoint(words_of(column.name))
        timely &= not names.is_id_name(column.name)
        days = names.names_dates(column.name) and column.holds_numbered_days
        return column.holds_dates or (timely and (days or column.holds_large_numbers))

    def _is_event(self, column: Profile) -> bool:
        if column.holds_events or not column.holds_categories:
            return column.holds_events
        words = words_of(column.name) or [""]
        if words[-1] in names.TYPE_WORDS and len(words) > 1:
            return words[-2] in names.ACTION_WORDS
        # A bare "type" is the event's if it is not simply the item's.
        of_items = "item" in self.chosen and column.follows(self.chosen["item"])
        return words[-1] in names.ACTION_WORDS or (words in (["type"], ["kind"]) and not of_items)

    def _heads_orders(self, column: Profile) -> bool:
        """Whether it numbers orders of which only the first line has the user and the time."""
        fields = [self.chosen[role].cells for role in ("user", "time") if role in self.chosen]
        cells = column.cells
        if (
            "user" not in self.chosen
            or all(fields[0])
            or not all(re.search(r"\d", c) for c in cells)
        ):
            return False
        later = [n for n in range(1, len(cells)) if cells[n] == cells[n - 1]]
        runs = len(cells) - len(later) == len(set(cells)) and not column.looks_like_dates
        of_item = self.chosen.get("item", column).follows(column) or "." in cells[0]
        heads = any(fields[0][n - 1] for n in later)
        return runs and heads and not of_item and not any(f[n] for f in fields for n in later)

    def _may_be_users(self) -> bool:
        """Whether a column that we do not know has about one value for each session."""
        session = self.chosen["session"]
        if self.given["session"] is not None or "session" in plain(session.name):
            return False
        enough = len(set(session.filled)) / 2
        return any(c.follows(session) and len(set(c.filled)) > enough for c in self._free)

    def _refuse_a_counter_first(self) -> None:
        first, *others = self.columns
        others = [
            c for c in others if c.filled and not (c.looks_like_dates or c.holds_large_numbers)
        ]
        if first.name != "" and first.counts_rows and len(first.cells) > 3 and len(others) > 1:
            raise ValueError(
                "the first column only numbers the rows; say user=1 and item=2 to leave it out, or "
                "user=0 and item=1 if each row is another user's"
            )

    def _refuse_line_numbers(self) -> None:
        for side in ("user", "item"):
            if self.given[side] is None and (counter := self.chosen[side]).counts_lines:
                for other in self._free:
                    if names.may_name(other.name, side) and not (
                        counter.follows(other) and other.follows(counter)
                    ):
                        raise ValueError(
                            f"the column {counter.name!r} seems only to count the lines, and "
                            f"{other.name!r} could be the {side}; choose one with {side}="
                        )

    def _refuse_unnamed_values(self) -> None:
        if not self._open("value"):
            return
        keys = [self.chosen[role] for role in ("session", "user") if role in self.chosen]
        keys = [key for key in keys if key.repeated_cells >= 20]

        def measures(column: Profile) -> bool:
            if names.is_id_name(column.name) or not names.ATTRIBUTE_WORDS.isdisjoint(
                words_of(column.name)[-1:]
            ):
                return False
            varies = len(set(column.filled)) > 1  # and if only between visits, it describes those
            return column.holds_numbers and not (varies and any(map(column.follows, keys)))

        likeliest_first = sorted(
            self._free, key=lambda c: names.COUNT_NAMES.isdisjoint(words_of(c.name))
        )
        if found := _names(list(filter(measures, likeliest_first))):
            raise ValueError(
                f"the numeric columns {found} may hold the value; choose one with "
                f"value={found[0]!r}, or count each row once with value=False"
            )

    def _refuse_swapped_sides(self) -> None:
        def prefixes(side: str) -> set[str | None]:
            return {role_of(re.split(r"[\d\W_]", cell)[0]) for cell in self.chosen[side].filled}

        if prefixes("user") == {"item"} or prefixes("item") == {"user"}:
            first, second = self.chosen["user"].place, self.chosen["item"].place
            raise ValueError(
                f"the item seems to come before the user; say user={second} and item={first}, or "
                f"user={first} and item={second}"
            )


def _names(columns: Sequence[Profile]) -> list[Hashable]:
    return [column.name for column in columns]


def label_columns(columns: Sequence[Profile]) -> list[Profile]:
    """Those of a table of measurements that say which row it is, and measure nothing."""

    def labels(column: Profile) -> bool:
        name, last = column.name, words_of(column.name)[-1:]
        if role_of(name) in ("user", "time") or (
            names.is_id_name(name) and (name or not column.place)
        ):
            return True
        years = all(re.fullmatch(r"(19|20)\d\d(\.0)?", cell) for cell in column.filled)
        alike = (years and column.repeated_cells) or (column.counts_rows and len(column.cells) > 7)
        described = not names.LABEL_WORDS.isdisjoint(last)
        return bool(column.filled) and (described or bool(alike) or not column.holds_numbers)

    return list(filter(labels, columns))
