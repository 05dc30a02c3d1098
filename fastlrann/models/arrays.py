"""A model's named arrays: their checks, and how pairs and dataclasses become them and come back."""

from dataclasses import fields
from typing import TYPE_CHECKING

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.runtime.checks import flag, number, whole
from fastlrann.runtime.errors import NotFiniteError
from fastlrann.training.settings import StoredSettings

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

type Arrays = dict[str, np.ndarray]
LARGEST_PARAMETER = 1e16  # so that no float32 dot product can overflow


def magnitude(array: np.ndarray) -> float:
    """The largest absolute value, or NaN if there is one."""
    return float(np.maximum(float(array.max(initial=0)), -float(array.min(initial=0))))


def check_array(
    name: str, array: np.ndarray, shape: tuple[int, ...], dtypes: tuple[object, ...] = (np.float32,)
) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, where {shape} is needed")
    if array.dtype not in dtypes:
        raise ValueError(f"{name} has the wrong type, {array.dtype}")
    if not magnitude(array) <= LARGEST_PARAMETER:
        raise NotFiniteError(f"{name} must be finite, and at most {LARGEST_PARAMETER:g}")


def pair_arrays(name: str, pairs: Pairs) -> Arrays:
    values = {} if pairs.values is None else {f"{name}.values": pairs.values}
    return {f"{name}.starts": pairs.starts, f"{name}.items": pairs.items, **values}


def stored_rows(
    members: Arrays, name: str, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The starts and the items of compressed rows, checked."""
    starts, items = members[f"{name}.starts"], members[f"{name}.items"]
    if not (
        (starts.dtype, starts.shape, items.dtype, items.ndim)
        == (np.int64, (shape[0] + 1,), np.int32, 1)
        and (starts[0], starts[-1]) == (0, len(items))
        and np.all(starts[1:] >= starts[:-1])
        and 0 <= items.min(initial=0) <= items.max(initial=0) < shape[1]
    ):
        raise ValueError(f"its {name} pairs do not fit its ids")
    return starts, items


def stored_pairs(members: Arrays, name: str, shape: tuple[int, int]) -> Pairs:
    starts, items = stored_rows(members, name, shape)
    values = members.get(f"{name}.values")
    pairs = Pairs(starts, items, values, shape[1])
    begins = np.zeros(len(items) + 1, bool)
    begins[starts] = True
    if not np.all((items[1:] > items[:-1]) | begins[1:-1]):  # each row must rise
        raise ValueError(f"its {name} pairs do not fit its ids")
    if values is not None and not (
        values.shape == items.shape
        and values.dtype in (np.float32, np.float64)
        and np.isfinite(values).all()
    ):
        raise ValueError(f"the values of its {name} pairs are not one finite number each")
    return pairs


def stored_fields(name: str, thing: DataclassInstance) -> tuple[Arrays, StoredSettings]:
    """A dataclass's arrays and pairs under this name, and its other fields as JSON."""
    arrays: Arrays = {}
    constants: StoredSettings = {}
    for field in fields(thing):
        key, value = f"{name}.{field.name}", getattr(thing, field.name)
        if isinstance(value, Pairs):
            arrays |= pair_arrays(key, value) | {f"{key}.width": np.array(value.width)}
        elif isinstance(value, np.ndarray):
            arrays[key] = value
        else:
            constants[field.name] = np.asarray(value).tolist()
    return arrays, constants


def restored[D: DataclassInstance](
    kind: type[D], name: str, arrays: Arrays, constants: StoredSettings
) -> D:
    """Undo `stored_fields`. No field takes its default, which a later version may have changed."""
    found: dict[str, object] = {}
    for field in fields(kind):
        key = f"{name}.{field.name}"
        if field.type is Pairs:
            shape = len(arrays[f"{key}.starts"]) - 1, int(arrays[f"{key}.width"])
            found[field.name] = stored_pairs(arrays, key, shape)
        elif field.type is np.ndarray:
            found[field.name] = array = arrays[key]
            if array.dtype.kind not in "biuf" or not np.isfinite(magnitude(array)):
                raise NotFiniteError(f"{key} must hold finite numbers")
        elif isinstance(value := constants[field.name], list):
            found[field.name] = tuple(number(key, entry) for entry in value)
        elif field.type is int:
            found[field.name] = whole(key, value, -(2**63))
        else:
            found[field.name] = flag(key, value) if field.type is bool else number(key, value)
    return kind(**found)
