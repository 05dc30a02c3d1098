"""Read `candidates=` and `exclude=`: one list of items for all, or one for each user."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from numbers import Real
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy import sparse

from fastlrann.data.batches import matched
from fastlrann.data.frames import is_frame
from fastlrann.data.ids import Ids, IdsLike, id_array
from fastlrann.data.interactions import Interactions, InteractionsLike
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen

type ItemSets = IdsLike | Mapping[int, IdsLike] | Mapping[str, IdsLike] | InteractionsLike | Listed
_REMEDY = "; to skip such candidates, pass unknown_items='ignore'"


@runtime_checkable
class Listed(Protocol):
    """Lists that a model has made."""

    @property
    def ranks(self) -> np.ndarray: ...

    def to_frame(self, columns: Sequence[str] | None = None) -> pd.DataFrame: ...


def item_sets(
    given: ItemSets, seen: Seen, asked: np.ndarray, *, strict: bool
) -> np.ndarray | Pairs:
    """Sorted item rows, or Pairs with a row for each `asked` user id.

    An item that the model lacks is an error if `strict`, and is otherwise left out.
    """
    look_up = partial(seen.items.rows, remedy=_REMEDY) if strict else seen.items.find
    if isinstance(given, Listed):
        given = given.to_frame(columns=[]).iloc[:, :2].set_axis(["user", "item"], axis=1)
    if isinstance(given, Mapping):
        if len(asked) and isinstance(asked[0], str | np.integer):
            Ids(asked[:1], seen.users.side).find(first := list(islice(given, 1)))  # checks its type
            if first and not isinstance(first[0], str | Real):  # such as a UUID
                given = dict(
                    zip(id_array(list(given), "user").tolist(), given.values(), strict=True)
                )
        lists = [look_up(given.get(user, ())) for user in asked.tolist()]
        rows = np.repeat(np.arange(len(lists)), [len(items) for items in lists])
        cols = np.concatenate([np.empty(0, np.int32), *lists])
        return Pairs.pattern(rows[cols >= 0], cols[cols >= 0], (len(asked), len(seen.items)))
    if isinstance(given, Interactions) or is_frame(given) or _is_matrix(given):
        if is_frame(given):  # a rank or a score beside the ids plays no part
            given = Interactions.from_frame(
                given, value=False, time=False, event=False, session=False
            )
        table = given if isinstance(given, Interactions) else matched(given, seen)
        events = table.merged.take(table.values != 0) if sparse.issparse(given) else table.events
        users, rows = table.users, events.users
        cols = seen.items.find(table.item_ids)[events.items]
        if strict:
            seen.items.rows(table.item_ids[np.unique(events.items[cols < 0])], _REMEDY)
    else:
        cols = np.unique(look_up(id_array(given, "item")))
        return cols[cols >= 0]
    if not len(users):
        return Pairs.empty((len(asked), len(seen.items)))
    pairs = Pairs.build(rows[cols >= 0], cols[cols >= 0], None, (len(users), len(seen.items)))
    return pairs.take(users.find(asked))


def _is_matrix(given: object) -> bool:
    return sparse.issparse(given) or (isinstance(given, np.ndarray) and given.ndim == 2)
