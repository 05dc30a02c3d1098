"""The parts of fastlrann that a plain install leaves out."""

from importlib.util import find_spec

_MODULES = {
    "report": ("matplotlib", "jinja2"),
    "sklearn": ("sklearn",),
    "numba": ("numba",),
    "serve": ("fastapi", "granian"),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def extra_needed(extra: str, feature: str) -> str:
    return f'{feature} needs the {extra} extra: in the checkout, run pip install ".[{extra}]"'


def require_extra(extra: str, feature: str) -> None:
    if not has_extra(extra):
        raise ImportError(extra_needed(extra, feature))
