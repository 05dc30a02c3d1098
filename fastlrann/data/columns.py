"""Which column of a table plays which part."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import islice

from fastlrann.data.names import (
    EVENT_WORDS,
    ROLES,
    is_id_name,
    is_rating_name,
    plain,
    role_of,
)
from fastlrann.data.values import NUMBER

type ColumnName = str | int | None  # a name or a position; None finds it, and False ignores it
type Sample = Callable[[int], Sequence[str]]  # the first cells of the column at a position, as text
SAMPLE_ROWS = 200

_DATE = re.compile(
    r"\d{1,4}[./-]\d{1,2}[./-]\d{2,4}([ T,].*)?|(?=.*\d{4})(\d+[ -])?[A-Z][a-z]{2}[a-z]*[ -]\d.*"
)
_THOUSANDS_MARK = re.compile(r"[,.' ](?=\d{3}\b)")


def is_figure(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def choose_columns(
    names: Sequence[Hashable],
    given: Mapping[str, ColumnName],
    sample: Sample,
    *,
    named: bool = True,
) -> dict[str, int]:
    """The position of each role's column: as given, or else the one whose name or look fits."""
    chosen = {
        role: _position(names, role, wanted)
        for role, wanted in given.items()
        if wanted is not None and wanted is not False
    }
    if len(set(chosen.values())) < len(chosen):
        stated = {role: given[role] for role in chosen}
        raise ValueError(f"one column cannot play two parts: {stated}")
    if "value" in chosen and given["event"] is None and _look(sample(chosen["value"])) == "event":
        chosen["event"] = chosen.pop("value")  # so that the caller is asked for weights

    def free() -> list[int]:
        return [place for place in range(len(names)) if place not in chosen.values()]

    def candidates(role: str) -> list[int]:
        if not named and role in ("user", "item"):
            filled = list(islice((n for n in range(len(names)) if any(sample(n))), 2))
            places = [n for n in filled[:: 1 if role == "user" else -1] if n in free()][:1]
            return [place for place in places if not _DATE.fullmatch(sample(place)[0])]
        for usual in (True, False) if named else ():
            if found := [n for n in free() if role_of(names[n], usual=usual) == role]:
                return found
        by_look = not named or role == "event"
        return [place for place in free() if by_look and _look(sample(place)) == role]

    for role in ROLES:
        if given[role] is not None or role in chosen:
            continue
        if role == "event" and "value" in chosen and _weighs_events(names[chosen["value"]], given):
            continue
        found = candidates(role)
        if len(found) == 1:
            chosen[role] = found[0]
        elif found:
            opt_out = "" if role in ("user", "item") else f", or ignore them with {role}=False"
            raise ValueError(
                f"each of the columns {[names[n] for n in found]} could be the {role}; "
                f"choose one with {role}={opt_out}"
            )
    for side in ("user", "item"):
        if side not in chosen:
            shown = list(names[:20])
            raise ValueError(
                f"none of the columns {shown} looks like the {side}; name it with {side}="
            )
    if named and given["value"] is None and not {"value", "event"} & chosen.keys():
        _refuse_unnamed_values([n for n in free() if not is_id_name(names[n])], names, sample)
    if not named and given["user"] is None and given["item"] is None:
        _refuse_swapped_sides(chosen["user"], chosen["item"], sample)
    return {role: chosen[role] for role in ROLES if role in chosen}


def _position(names: Sequence[Hashable], role: str, wanted: ColumnName) -> int:
    found = [n for n, name in enumerate(names) if name == wanted]
    found = found or [n for n, name in enumerate(names) if plain(name) == plain(wanted) != ""]
    if len(found) == 1:
        return found[0]
    if not found and str(wanted).isdecimal() and int(str(wanted)) < len(names):
        return int(str(wanted))
    problem = "more than one" if found else "none"
    raise ValueError(f"{role}={wanted!r} names {problem} of the columns {list(names)}")


def _look(cells: Sequence[str]) -> str | None:
    """The role that most of a column's filled cells look like."""

    def look(cell: str) -> str | None:
        if _DATE.fullmatch(cell):
            return "time"
        if NUMBER.fullmatch(bare := _THOUSANDS_MARK.sub("", cell)):
            return "time" if float(bare.replace(",", ".")) >= 1e7 and bare == cell else "value"
        return "event" if plain(cell) in EVENT_WORDS else None

    votes: Counter[str | None] = Counter()
    for cell, count in Counter(filter(None, cells)).items():
        votes[look(cell)] += count
    return max(votes, key=lambda role: (votes[role], role is not None), default=None)


def _weighs_events(name: Hashable, given: Mapping[str, ColumnName]) -> bool:
    """Whether the value column already says what each event is worth."""
    return given["value"] is not None or is_rating_name(name) or plain(name) == "weight"


def _refuse_unnamed_values(places: list[int], names: Sequence[Hashable], sample: Sample) -> None:
    def numeric(cells: Sequence[str]) -> bool:
        bare = [_THOUSANDS_MARK.sub("", cell).lower() for cell in cells if cell]
        numbers = [cell for cell in bare if NUMBER.fullmatch(cell) or cell in ("true", "false")]
        return 2 * len(numbers) >= len(bare) > 0

    if found := [names[place] for place in places if numeric(sample(place))]:
        raise ValueError(
            f"the numeric columns {found} may hold the value; choose one with value={found[0]!r}, "
            "or count each row once with value=False"
        )


def _refuse_swapped_sides(first: int, second: int, sample: Sample) -> None:
    def prefixes(place: int) -> set[str | None]:
        return {role_of(re.split(r"[\d\W_]", cell)[0]) for cell in sample(place) if cell}

    if prefixes(first) == {"item"} or prefixes(second) == {"user"}:
        raise ValueError(
            f"the item seems to come before the user; say user={second} and item={first}, or "
            f"user={first} and item={second}"
        )
