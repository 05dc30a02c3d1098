"""Bring a model file of format 1 up to date.

It knew which pairs were positives, but of their values and times only what its kind had kept. What
it lacks is filled in so that it serves the same lists, and folds in as it would have.
"""

from dataclasses import asdict, replace

import numpy as np

from fastlrann.data.clock import unit_of
from fastlrann.data.decay import NEVER, faded
from fastlrann.data.meaning import OWN_MEAN, Meaning
from fastlrann.data.seen import Seen
from fastlrann.models.arrays import Arrays
from fastlrann.models.storage import stored_state
from fastlrann.runtime.dispatch import kernels
from fastlrann.training.settings import State, StoredSettings

_LINK_PARTS = ("starts", "items", "values")
_TRENDS, _REPEATS = (0.03, 0.2, 1.2), (NEVER, 0.3, 3.0)


def migrated(header: StoredSettings, members: Arrays) -> State:
    kind, settings = header["kind"], dict(header["settings"])
    liked, meaning, packed = settings.pop("liked", None), Meaning(basis="rows"), {}
    if (counts := members.get("ratings.counts")) is not None:
        sums, has_dislikes = members["ratings.sums"], counts.sum() > len(members["trained.items"])
        if liked is None and (has_dislikes or settings.get("loss") == "bce"):
            liked = OWN_MEAN  # the threshold of `liked` was not kept
        meaning = Meaning("rating", "last")
        squares = sums**2 / np.maximum(counts, 1) + (counts > 1)  # so several ratings differ
        members |= {"scale.sums": sums, "scale.squares": squares, "scale.counts": counts}
        packed = dict.fromkeys(["scale.sums", "scale.squares", "scale.counts"])
    elif kind == "nmf":
        meaning = Meaning(repeats="sum" if settings["absent"] == "zero" else "last", basis="values")
    form, weighted = "positives", settings.get("weights") in ("log", "linear")
    if kind == "nmf":
        form = "positives" if counts is not None and len(members["dropped.items"]) else "values"
    elif settings.get("loss") == "bce" and not len(members["dropped.items"]):
        form = "weighted labels" if weighted else "labels"
    elif kind == "als" or weighted:
        form = "counts"
    meaning = replace(meaning, liked=liked, keeps_dislikes="labels" in form)
    more = {"settings": settings, "meaning": asdict(meaning), "form": form, "packed": packed}
    state = stored_state(header | more, members)
    return {"popular": _popular, "blend": _blend}.get(kind, lambda same: same)(state)


def _timed(seen: Seen, times: np.ndarray | float, now: float) -> Seen:
    """The history with these times for its positives, each of which counts as a repeated pair."""
    records = seen.records
    all_times, counts = np.full(len(records.pairs), -np.inf), records.counts.copy()
    all_times[seen.is_positive], counts[seen.is_positive] = times, 2
    records = replace(records, times=all_times, counts=counts)
    meaning = replace(seen.meaning, ticks=unit_of(np.array([now], float)))
    return replace(seen, meaning=meaning, recall=lambda: records)


def _sums(seen: Seen, wanted: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The sums of the repeated pairs under which each positive's `found` count is the `wanted`."""
    sums = np.zeros((len(seen.records.pairs), wanted.shape[1]), np.float32)
    sums[seen.is_positive] = np.where(wanted > 1e-30, wanted / np.maximum(found, 1e-30), 1)
    return sums[seen.records.repeated]


def _ones(seen: Seen, columns: int) -> np.ndarray:
    return np.ones((len(seen.records.repeated), columns), np.float32)


def _popular(state: State) -> State:
    if state.settings["half_life"] is None:
        return state
    seen = _timed(state.seen, now := state.settings["latest"], now)
    items = seen.positives.items
    sums = _sums(seen, state.arrays["scores"][items, None], seen.popularity[items, None])
    return replace(state, seen=seen, arrays=state.arrays | {"sums": sums})


def _blend(state: State) -> State:
    seen, old, settings = state.seen, state.arrays, state.settings
    arrays = {name: old[name] for name in old if name.startswith(("bpr.", "als."))}
    bpr, als, near = (settings.pop(name) for name in ("bpr", "als", "neighbors"))
    signals: StoredSettings = {"popularity": {}}
    if "bpr.users" in old:
        signals["bpr"] = {"members": bpr["members"], "epochs": bpr["epochs"], "peers": 100}
    if "als.users" in old:
        signals["als"] = als | {"length_power": -0.5}
    content = {"knee": 1 / 16, "cold_weights": [5, 2, 1]}
    for name, key, own in (
        ("neighbors", "weights", near | {"knee": 1 / 16}),
        ("content", "content", content),
    ):
        if f"{key}.starts" in old:
            signals[name], arrays[f"{name}.links.width"] = own, np.array(len(seen.items))
            arrays |= {f"{name}.links.{part}": old[f"{key}.{part}"] for part in _LINK_PARTS}
    if "content" in signals:
        arrays["content.factors"] = old.get("content.factors", np.empty((len(seen.items), 0), "f"))
    if settings["clock"]:
        now, horizon = settings["clock"]
        seen = _timed(seen, now - old["ages"].astype(float) * horizon, now)
        items, lives = seen.positives.items, np.multiply(_TRENDS, horizon).tolist()
        found = faded(seen, _ones(seen, 3), lives, now, by_item=True)
        first = np.where(seen.popularity > 0, now - old["item_ages"].astype(float) * horizon, 1e300)
        signals["trending"] = {"half_lives": list(_TRENDS), "least_age": 0.1}
        arrays |= {"trending.sums": _sums(seen, old["trends"][items], found[items])}
        arrays |= {"trending.trends": old["trends"], "trending.first_times": first}
        if "neighbors" in signals:
            signals["recent"] = {"most": 10, "halving": 3}
            later = kernels.later_counts(seen.positives.starts, old["ages"], 10)
            arrays["recent.later"] = later.astype(np.uint8)
    if "counts" in old:
        signals["repeats"] = {"timed": bool(settings["clock"]), "half_lives": list(_REPEATS)}
        arrays["repeats.sums"] = np.empty((0, 3), np.float32)
        if settings["clock"]:
            found = faded(
                seen,
                _ones(seen, 3),
                [min(NEVER, n * horizon) for n in _REPEATS],
                now,
                by_item=False,
            )
            arrays["repeats.sums"] = _sums(seen, old["counts"], found)
        else:
            counted = seen.trained.with_values(old["counts"][:, 0].copy())
            seen = replace(seen, trained=counted, form="counts")
    settings["balance"] = {
        "usual_count": settings.pop("usual_count"), "usual_length": 20, "stand_ins": 3,
        "cold_exposure": 0.25, "most_cold_places": 0.002, "cold_users": 1000,
        "cold_list_length": 10,
    }  # fmt: skip
    return replace(state, seen=seen, arrays=arrays, settings=settings | {"signals": signals})
