"""A frame's labels as ids, and back. Fractions and dates, which cannot be ids, become text."""

import pandas as pd

from fastlrann.data.ids import Ids
from fastlrann.models.nmf.constraints import AtLeast
from fastlrann.training.settings import StoredSettings


def label_ids(labels: pd.Index, side: str) -> Ids:
    try:
        return Ids.checked(labels, side)
    except TypeError:
        if labels.dtype.kind not in "fM" or labels.hasnans:
            raise
        return Ids.checked([str(label) for label in labels], side)


def form_of(labels: pd.Index) -> StoredSettings:
    """What `labels_of` needs beside the ids."""
    name = labels.name if isinstance(labels.name, str | int) else None
    return {"name": name, "type": str(labels.dtype) if labels.dtype.kind in "fM" else None}


def labels_of(ids: Ids, form: StoredSettings | None) -> pd.Index:
    if form is None:
        return pd.Index(ids.values, name=ids.side)
    labels = pd.Index(ids.values.tolist(), name=form["name"])
    return labels.astype(form["type"]) if form["type"] else labels


def by_id(order: list[AtLeast], ids: Ids) -> list[AtLeast]:
    """The constraints, with any such labels written as their ids are."""

    def written(label: object) -> object:
        return (
            str(label) if ids.kind == "text" and isinstance(label, float | pd.Timestamp) else label
        )

    return [AtLeast(written(c.a), written(c.b), c.ratio) for c in order]  # type: ignore[arg-type]
