"""Read a grid's TOML file, check all of it, and expand it into candidates."""

import json
import math
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

from fastlrann._checks import as_seed, flag, one_of, positive, whole
from fastlrann._limits import MAX_P
from fastlrann.io.files import PathLike
from fastlrann.mlp.architecture import architecture
from fastlrann.training.examples import weight_rule
from fastlrann.training.recipe import LOSSES, Recipe, paper_settings, resolve_loss

PRESETS = ("quick", "mf", "paper")
PROTOCOLS = ("validation", "paper")
MAX_RUNS = 100_000
DEFAULT_BPR, POPULARITY = "BPR, our defaults", "Popularity"

_GRADIENT = ("recipe", "p", "epochs", "lr", "l2", "negatives", "batch_size", "weights")
_SETTINGS = {
    "bpr": (*_GRADIENT, "loss"),
    "bce": _GRADIENT,
    "mlp": (*_GRADIENT, "loss", "inputs", "embeddings", "layers", "activation"),
    "nmf": ("p", "epochs", "l2", "tol", "init", "absent"),
}
_ORDERS = ("item_order", "user_order")


def needs_pretraining(settings: dict[str, Any]) -> bool:
    return settings.get("embeddings", "random") != "random"


@dataclass(frozen=True)
class Candidate:
    """One choice of settings. Those of one `name` compete for a row of the summary."""

    name: str
    model: str
    settings: dict[str, Any]
    seeds: list[int]


@dataclass(frozen=True)
class Grid:
    protocol: str
    k: int
    seeds: list[int]
    covariance: bool
    candidates: list[Candidate]

    @property
    def baseline(self) -> str | None:
        """The first BPR row: the others are tested against it, and it pretrains the networks."""
        return next((c.name for c in self.candidates if c.model == "bpr"), None)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def load_grid(
    preset: str | None, config: PathLike | Mapping[str, Any] | None, protocol: str | None
) -> Grid:
    if preset is not None and config is not None:
        raise ValueError("give a preset or a config, not both")
    source = "the config" if isinstance(config, Mapping) else config or "the preset"
    try:
        if isinstance(config, Mapping):  # as plain values, which is how the folder will store it
            table = json.loads(json.dumps(dict(config), default=lambda a: a.tolist()))
        elif config is None:
            name = one_of("preset", preset or "quick", PRESETS)
            table = tomllib.loads((files("fastlrann.grid") / f"{name}.toml").read_text())
        else:
            table = tomllib.loads(Path(config).read_text("utf-8-sig"))
        return _grid(table, protocol)
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{source}: {error}") from None


def _grid(table: dict[str, Any], protocol: str | None) -> Grid:
    for key in table:
        one_of("each key", key, ("protocol", "k", "seeds", "covariance", *_SETTINGS))
    stated = one_of("protocol", table.get("protocol", "validation"), PROTOCOLS)
    protocol = one_of("protocol", protocol or stated, PROTOCOLS)
    seeds = _seeds(table.get("seeds", 3))

    candidates: list[Candidate] = []
    for model in _SETTINGS:
        for section in _as_list(table.get(model, [])):
            try:
                found = {repr(c): c for c in _candidates(model, section, seeds)}.values()
            except (ValueError, TypeError) as error:
                raise ValueError(f"[{model}] {error}") from None
            names = {POPULARITY, DEFAULT_BPR, *(c.name for c in candidates)}
            if taken := names & {c.name for c in found}:
                raise ValueError(
                    f"[{model}] the name {taken.pop()!r} is taken; set another with name ="
                )
            candidates += found
    if not candidates:
        raise ValueError(f"it names no model; add a section, one of {', '.join(_SETTINGS)}")
    needs_factors = any(needs_pretraining(c.settings) for c in candidates) and not table.get("bpr")
    if protocol == "validation" or needs_factors:
        candidates.append(Candidate(DEFAULT_BPR, "bpr", {}, seeds))
    if protocol == "validation":
        candidates.append(Candidate(POPULARITY, "popularity", {}, seeds[:1]))

    covariance = flag("covariance", table.get("covariance", False))
    grid = Grid(protocol, whole("k", table.get("k", 10)), seeds, covariance, candidates)
    sizes = {c.settings.get("p", 32) for c in candidates if c.name == grid.baseline}
    if any(
        needs_pretraining(c.settings) and "p" in c.settings and sizes != {c.settings["p"]}
        for c in candidates
    ):
        raise ValueError(
            f"[mlp] pretrained embeddings take their p from {grid.baseline!r}; remove p"
        )
    return grid


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _seeds(value: Any) -> list[int]:
    listed = value if isinstance(value, list) else range(whole("seeds", value, 1, MAX_RUNS))
    seeds = [as_seed(seed) for seed in listed]
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds must be a count or a list of distinct numbers, not {value}")
    return seeds


def _candidates(model: str, section: Any, seeds: list[int]) -> Iterator[Candidate]:
    if not isinstance(section, dict):
        raise TypeError(f"must be a table of settings, not {section!r}")
    keys = ("name", "seeds", *_SETTINGS[model], *(_ORDERS if model == "nmf" else ()))
    for key, value in section.items():
        one_of("each key", key, keys)
        if value == [] and key not in _ORDERS:
            raise ValueError(f"{key} is an empty list")
    name = section.get("name", model.upper())
    if not isinstance(name, str) or not name:
        raise TypeError(f"name must be text, not {name!r}")
    seeds = _seeds(section.get("seeds", seeds))
    axes = {key: _as_list(section[key]) for key in _SETTINGS[model] if key in section}
    if (runs := len(seeds) * math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise ValueError(f"has {runs:,} runs, past the limit of {MAX_RUNS:,} a section")

    for values in product(*axes.values()):
        settings = dict(zip(axes, values, strict=True))
        if model == "nmf":
            _check_nmf(settings)
        else:
            _check_gradient(model, settings)
        if settings.get("layers") in (0, []):  # there is nothing to activate
            settings.pop("activation", None)
        settings |= {key: section[key] for key in _ORDERS if key in section}
        variant = [settings.get("inputs", "hadamard"), settings.get("embeddings", "random")]
        yield Candidate(
            f"{name} {', '.join(variant)}" if model == "mlp" else name, model, settings, seeds
        )


def _check_gradient(model: str, settings: dict[str, Any]) -> None:
    recipe = settings.get("recipe", "default")
    loss = resolve_loss(settings.get("loss"), recipe, LOSSES if model == "mlp" else LOSSES[:2])
    loss = "bce" if model == "bce" else loss
    given = {key: settings.get(key) for key in _GRADIENT[1:]}
    if not isinstance(given["weights"], str | bool | None):
        raise TypeError(f"weights must be true, false or 'linear', not {given['weights']!r}")
    given["weights"] = weight_rule(given["weights"])
    plan = Recipe.filled(recipe, paper_settings(loss) | {"p": 32}, loss=loss, **given)
    if model == "mlp":
        one_of(
            "embeddings", settings.get("embeddings", "random"), ("random", "pretrained", "frozen")
        )
        architecture(
            plan.p,
            settings.get("inputs", "hadamard"),
            settings.get("layers", 1),
            settings.get("activation", "relu"),
        )


def _check_nmf(settings: dict[str, Any]) -> None:
    whole("p", settings.get("p", 1), 1, MAX_P)
    whole("epochs", settings.get("epochs", 1))
    positive("l2", settings.get("l2", 0), or_zero=True)
    positive("tol", settings.get("tol", 0), or_zero=True)
    one_of("init", settings.get("init", "random"), ("nndsvd", "random"))
    one_of("absent", settings.get("absent", "zero"), ("missing", "zero"))
