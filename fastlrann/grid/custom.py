"""The user's own code in a grid: a function that is a row's model, or one that is its loss."""

import hashlib
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from pkgutil import resolve_name
from typing import Self

from fastlrann.data.interactions import Interactions
from fastlrann.models.base import Model
from fastlrann.models.kinds import Kind
from fastlrann.training.own_loss import LossFunction, compiled_loss
from fastlrann.training.settings import Settings, StoredSettings

CUSTOM = "custom"
_DIGEST_MARK = "#"


def allow_imports_from(folders: Iterable[str]) -> None:
    sys.path += [folder for folder in folders if folder not in sys.path]


def custom_kind(name: object) -> Kind:
    """The function may also return lists or a scoring function, as `evaluate` takes them."""
    if not isinstance(name, str) or ":" not in name:
        raise ValueError(f'function must be written as "module:function", not {name!r}')
    try:
        function: Callable[..., Model] = resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"the function {name} cannot be imported: {error}") from None
    if not callable(function):
        raise ValueError(f"{name} is not a function")

    @wraps(function)
    def fit(data: Interactions, **options: object) -> Model:
        try:
            result = function(data, **options)
        except Exception as error:
            raise ValueError(f"{name} failed with {type(error).__name__}: {error}") from error
        if isinstance(result, Model) and not result.seen.has_ids_of(data):
            raise ValueError(
                f"{name} returned a model with other ids than its data's; return its lists or a "
                "scoring function instead"
            )
        return result

    return Kind(fit, Settings, Model)  # type: ignore[type-abstract]


class NamedLoss(str):
    """A loss function under the name that a grid's folder stores, which changes with its values."""

    function: LossFunction

    @classmethod
    def of(cls, function: LossFunction) -> Self:
        own = compiled_loss(function)
        digest = hashlib.sha256(own.table.astype("<f2").tobytes()).hexdigest()[:8]
        named = cls(f"{own.name}{_DIGEST_MARK}{digest}")
        named.function = function
        return named


def with_functions(settings: StoredSettings) -> StoredSettings:
    """The settings as a fit takes them."""
    return {name: v.function if isinstance(v, NamedLoss) else v for name, v in settings.items()}


def needs_own_code(model: str, settings: StoredSettings) -> bool:
    return model == CUSTOM or _DIGEST_MARK in str(settings.get("loss"))
