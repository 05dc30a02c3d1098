"""Which column of a table plays which part."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_RATING_NAMES = {"rating", "ratings", "stars", "star", "starrating", "overall", "label", "vote"}
_COUNT_NAMES = {
    *("count", "counts", "plays", "playcount", "quantity", "qty", "clicks", "views"),
    *("purchases", "listens", "weight", "confidence"),
}
_NAMES = {
    "user": {
        *("user", "uid", "username", "customer", "client", "member", "account", "visitor"),
        *("listener", "reviewer", "buyer", "shopper", "player", "reader", "subscriber"),
    },
    "item": {
        *("item", "iid", "product", "movie", "film", "sku", "asin", "isbn", "book", "song"),
        *("track", "artist", "article", "video", "game", "place", "venue", "business", "stock"),
    },
    "value": _RATING_NAMES | _COUNT_NAMES | {"value", "score"},
    "time": {
        *("time", "timestamp", "ts", "date", "datetime", "createdat", "orderdate", "invoicedate"),
        *("eventtime", "playedat", "ratedat", "purchasedate", "unixtime"),
    },
}
ROLES = tuple(_NAMES)
_ID_ENDING = re.compile("(ids?|no|number|code|key|s)$")


def plain(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()


def role_of(name: Any) -> str | None:
    word = plain(name)
    for role, names in _NAMES.items():
        if word in names or (role in ("user", "item") and _ID_ENDING.sub("", word) in names):
            return role
    return None


def _named(names: Sequence[Any], role: str, wanted: Any) -> int:
    found = [n for n, name in enumerate(names) if name == wanted]
    found = found or [n for n, name in enumerate(names) if plain(name) == plain(wanted) != ""]
    if len(found) == 1:
        return found[0]
    if not found and str(wanted).isdecimal() and int(wanted) < len(names):
        return int(wanted)
    problem = "more than one" if found else "none"
    raise ValueError(f"{role}={wanted!r} names {problem} of the columns {list(names)}")


def choose_columns(
    names: Sequence[Any], given: Mapping[str, Any], guesses: Sequence[str | None] | None = None
) -> dict[str, int]:
    """The position of each role's column: as given, or else the one whose name (or guess) fits."""
    chosen = {
        role: _named(names, role, wanted)
        for role, wanted in given.items()
        if wanted is not None and wanted is not False
    }
    if len(set(chosen.values())) < len(chosen):
        raise ValueError(f"one column cannot play two parts: {dict(given)}")
    roles = [role_of(name) for name in names] if guesses is None else guesses
    for role in ROLES:
        if given.get(role) is not None:
            continue
        fits = [n for n, guess in enumerate(roles) if guess == role and n not in chosen.values()]
        if len(fits) == 1:
            chosen[role] = fits[0]
        elif fits:
            opt_out = f", or ignore them with {role}=False" if role in ("value", "time") else ""
            raise ValueError(
                f"each of the columns {[names[n] for n in fits]} could be the {role}; "
                f"choose one with {role}={opt_out}"
            )
        elif role in ("user", "item"):
            raise ValueError(
                f"none of the columns {list(names)} looks like the {role}; name it with {role}="
            )
    return chosen


def value_kind(name: Any, values: np.ndarray) -> str:
    """Whether these are a "rating", a "count" or a "label": by name, or else by the values."""
    if (
        plain(name) not in _COUNT_NAMES
        and len(values)
        and values.max() <= 1
        and np.isin(values, (-1, 0, 1)).all()
    ):
        return "label"
    if plain(name) in _RATING_NAMES or plain(name).endswith("rating"):
        return "rating"
    if plain(name) in _COUNT_NAMES or not len(values) or values.max() > 10:
        return "count"
    if values.min() < 0:
        return "rating"
    halves = values * 2
    if np.any(halves % 1):
        return "count"
    # Counts are commonest at 1 and thin out; stars peak higher up their scale.
    return "rating" if np.bincount(halves.astype(np.intp)).argmax() > 2 else "count"
