"""A row whose model is the user's own function."""

import sys
from collections.abc import Callable, Iterable
from functools import wraps
from pkgutil import resolve_name

from fastlrann.data.interactions import Interactions
from fastlrann.models.base import Model
from fastlrann.models.kinds import Kind
from fastlrann.training.settings import Settings

CUSTOM = "custom"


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
