"""Join several batches of interactions into one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from fastlrann.data.events import REPEATS, Events, ones
from fastlrann.data.ids import Ids
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions, judge
from fastlrann.data.kinds import Meaning
from fastlrann.data.pairs import Pairs, pair_keys
from fastlrann.data.ratings import added
from fastlrann.runtime.checks import one_of


def concat(parts: Iterable[InteractionsLike], *, repeats: str | None = None) -> Interactions:
    """Join the events of several batches, matching their ids.

    Parameters
    ----------
    parts : list of Interactions or frames
        All must hold one kind of value, and either all or none must have times.
    repeats : str, optional
        How a repeated pair merges, as in `fastlrann.read`. By default, as it does in the parts.

    Examples
    --------
    >>> train, test = fl.datasets.synthetic(50, 40, 500).split(0.2)
    >>> len(fl.concat([train, test]))
    500
    """
    if isinstance(parts, Interactions) or not (batches := list(map(as_interactions, parts))):
        raise ValueError("concat takes a list of one or more Interactions")
    users = reduce(Ids.extended, (batch.users for batch in batches))
    items = reduce(Ids.extended, (batch.items for batch in batches))

    verdicts = [batch.verdict for batch in batches if batch.verdict]
    rules = {(verdict.threshold, verdict.keeps_dislikes) for verdict in verdicts}
    if len(verdicts) == len(batches) and len(rules) == 1:  # judge all the ratings together
        ratings = concat([verdict.ratings for verdict in verdicts], repeats=repeats)
        return judge(replace(verdicts[0], ratings=ratings, means=None, final=False))

    totals, aligned = None, []
    for batch in batches:
        batch = batch.judged_by(users, totals) if totals else replace(batch, verdict=None)
        aligned.append(batch.aligned(users, items))
        totals = added([totals, aligned[-1].labelled_totals], len(users))
    logs, disliked = _without_later_dislikes(aligned)
    return Interactions(
        users,
        items,
        _joined(logs),
        _meaning([batch for batch in aligned if len(batch.events)] or aligned, repeats),
        batches[0].columns,
        dict(sum((Counter(batch.skipped) for batch in batches), Counter())),
        batches[0].name if len({batch.name for batch in batches}) == 1 else "",
        disliked=disliked,
        labelled_totals=totals,
    )


def _meaning(batches: list[Interactions], repeats: str | None) -> Meaning:
    """A kind that was guessed from one batch's values gives way to one that is known."""
    meanings = [batch.meaning for batch in batches]
    known = [b.meaning for b in batches if b.meaning.basis != "values" and b.kind != "label"]
    meanings = [m for m in meanings if m.basis != "values" or not known]
    if len(kinds := sorted({meaning.kind for meaning in meanings})) > 1:
        raise ValueError(
            f"the parts hold different kinds of value, {kinds}; read them with one kind=, and "
            "call liked() on all of them or on none"
        )
    if repeats is not None:
        return replace(meanings[0], repeats=one_of("repeats", repeats, REPEATS))
    if len(rules := sorted({meaning.repeats for meaning in meanings})) > 1:
        raise ValueError(f"the parts merge repeats differently, by {rules}; choose with repeats=")
    return meanings[0]


def _without_later_dislikes(batches: list[Interactions]) -> tuple[list[Events], Pairs | None]:
    """Each batch's events, and the disliked pairs. A later batch overrules an earlier one."""
    logs: list[Events] = []
    disliked = None
    for batch in batches:
        if disliked is not None:
            disliked = disliked.without(batch.pairs(valued=False))
        if batch.disliked is not None:
            disliked = batch.disliked if disliked is None else disliked.union(batch.disliked)
        logs.append(batch.events)
    if disliked is not None:
        keys = pair_keys(disliked.users(), disliked.items)
        logs = [log.take(~np.isin(pair_keys(log.users, log.items), keys)) for log in logs]
    return logs, disliked


def _joined(logs: list[Events]) -> Events:
    logs = [log for log in logs if len(log)] or logs[:1]
    times = [log.times for log in logs if log.times is not None]
    if 0 < len(times) < len(logs):
        raise ValueError("only some of the parts have times; read all with time=False, or none")
    users = np.concatenate([log.users for log in logs])
    all_ones = all((log.values == 1).all() for log in logs)
    return Events(
        users,
        np.concatenate([log.items for log in logs]),
        ones(len(users)) if all_ones else np.concatenate([log.values for log in logs]),
        np.concatenate(times) if times else None,
    )
