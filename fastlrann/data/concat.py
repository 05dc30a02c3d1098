"""Join several batches of interactions into one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from fastlrann.data.clock import in_unit_of
from fastlrann.data.events import REPEATS, Events
from fastlrann.data.ids import Ids
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.meaning import Meaning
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

    batches = [batch.aligned(users, items) for batch in batches]
    sources = [batch.source for batch in batches if batch.source is not None]
    rules = {(source.meaning.liked, source.meaning.keeps_dislikes) for source in sources}
    if len(sources) == len(batches) and len(rules) == 1:  # judge all the values together
        return _joined(sources, repeats).judged()
    if sources:  # each keeps its own verdicts
        keeps = all(source.meaning.keeps_dislikes for source in sources)
        labels = _joined([batch.signed() for batch in batches], repeats or "last")
        return labels.binarize() if keeps else labels.liked()
    return _joined(batches, repeats)


def _joined(batches: list[Interactions], repeats: str | None) -> Interactions:
    meaning = _meaning([batch for batch in batches if len(batch.events)] or batches, repeats)
    ticks = next((batch.meaning.ticks for batch in batches if batch.meaning.ticks), 0)
    logs = [in_unit_of(batch.events, batch.meaning.ticks, ticks) for batch in batches]
    sessions = None
    for place, batch in enumerate(batches):
        if batch.sessions is not None and (own := logs[place].sessions) is not None:
            ids = batch.sessions
            if sessions is not None and ids.kind != sessions.kind:  # one part's were all digits
                sessions, ids = (
                    Ids(n.values.astype(str).astype(object), n.side) for n in (sessions, ids)
                )
            sessions = ids if sessions is None else sessions.extended(ids)
            numbers = np.append(sessions.find(ids.values), np.int32(-1))
            logs[place] = replace(logs[place], sessions=numbers[own])
    withheld, scale = sum(batch.withheld for batch in batches), batches[0].scale
    return Interactions(
        batches[0].users,
        batches[0].items,
        Events.followed_by(*logs),
        replace(meaning, ticks=ticks),
        batches[0].columns,
        dict(sum((Counter(batch.skipped) for batch in batches), Counter())),
        batches[0].name if len({batch.name for batch in batches}) == 1 else "",
        sessions,
        batches[0].unused,
        # Parts of a random split that lack other parts are still judged by the whole.
        scale=scale if withheld and scale and scale.of == "whole" else None,
        withheld=withheld,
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
