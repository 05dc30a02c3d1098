"""Read a grid's TOML file, check all of it, and expand it into candidates."""

import inspect
import json
import math
import tomllib
from annotationlib import Format
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

from fastlrann.evaluation.next_events import TASKS
from fastlrann.grid.custom import CUSTOM, NamedLoss, allow_imports_from
from fastlrann.grid.plan import (
    DEFAULT_BPR,
    ORDERS,
    POPULARITY,
    Candidate,
    Grid,
    Record,
    kind_of,
    needs_pretraining,
    typed_settings,
)
from fastlrann.grid.plugins import PROTOCOLS, preset_text, protocol_named
from fastlrann.io.files import PathLike
from fastlrann.models.kinds import KINDS, Kind
from fastlrann.runtime.checks import flag, one_of, whole
from fastlrann.training.recipe import DEFAULT_P

MAX_RUNS = 100_000
MAX_FOLDS = 20
_TOP_KEYS = ("protocol", "k", "seeds", "covariance", "split", "folds", "exclude_seen", "task")
_EMBEDDINGS = ("random", "pretrained", "frozen")


def load_grid(
    preset: str | None, config: PathLike | Mapping[str, object] | None, protocol: str | None
) -> Grid:
    if preset is not None and config is not None:
        raise ValueError("give a preset or a config, not both")
    source = "the config" if isinstance(config, Mapping) else config or "the preset"
    try:
        if isinstance(config, Mapping):
            table = {key: _storable(value, key) for key, value in config.items()}
        elif config is None:
            table = tomllib.loads(preset_text(preset or "quick"))
        else:
            table = tomllib.loads(Path(config).read_text("utf-8-sig"))
        if CUSTOM in table:
            beside = [] if isinstance(config, Mapping | None) else [Path(config).parent]
            allow_imports_from(str(folder.resolve()) for folder in (*beside, Path()))
        return _grid(table, protocol)
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{source}: {error}") from None


def _storable(value: object, key: str) -> object:
    """The value of this key in the plain form in which the folder will store it."""
    if isinstance(value, Mapping):
        return {name: _storable(entry, name) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(entry, key) for entry in value]
    if key == "loss" and callable(value):
        return NamedLoss.of(value)
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


def _grid(table: Record, protocol: str | None) -> Grid:
    for key in table:
        one_of("each key", key, (*_TOP_KEYS, *KINDS, CUSTOM))
    stated = one_of("protocol", table.get("protocol", "validation"), PROTOCOLS)
    protocol = one_of("protocol", protocol or stated, PROTOCOLS)
    seeds = _seeds(table.get("seeds", 3))

    task = one_of("task", table.get("task", "lists"), TASKS)
    if task == "next" and (table.get("split") == "random" or CUSTOM in table):
        raise ValueError("task = 'next' needs split = 'time' or 'last', and takes no [custom]")

    candidates: list[Candidate] = []
    for model in (*KINDS, CUSTOM):
        for section in _as_list(table.get(model, [])):
            if task == "next" and model == "auto" and isinstance(section, dict):
                section = {"task": task} | section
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
        raise ValueError(f"it names no model; add a section, one of {', '.join(KINDS)}")
    needs_factors = any(needs_pretraining(c.settings) for c in candidates) and not table.get("bpr")
    candidates += protocol_named(protocol).references(seeds)
    if needs_factors and (default := Candidate(DEFAULT_BPR, "bpr", {}, seeds)) not in candidates:
        candidates.append(default)

    covariance = flag("covariance", table.get("covariance", False))
    cut = (
        one_of(
            "split",
            table.get("split", "last" if task == "next" else "random"),
            ("random", "time", "last"),
        ),
        whole("folds", table.get("folds", 1), 1, MAX_FOLDS),
        flag("exclude_seen", table.get("exclude_seen", True)),
    )
    if cut[:2] != ("random", 1) and covariance:
        raise ValueError("covariance needs one random split; remove split and folds")
    if cut != ("random", 1, True) and protocol_named(protocol).searched_on == "test":
        raise ValueError(f"the {protocol} protocol fixes split, folds and exclude_seen")
    grid = Grid(protocol, whole("k", table.get("k", 10)), seeds, covariance, candidates, *cut, task)
    sizes = {c.settings.get("p", DEFAULT_P) for c in candidates if c.name == grid.baseline}
    if any(
        needs_pretraining(c.settings) and "p" in c.settings and sizes != {c.settings["p"]}
        for c in candidates
    ):
        raise ValueError(
            f"[mlp] pretrained embeddings take their p from {grid.baseline!r}; remove p"
        )
    return grid


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _seeds(value: object) -> list[int]:
    listed = value if isinstance(value, list) else range(whole("seeds", value, 1, MAX_RUNS))
    seeds = [whole("seed", seed, 0, 2**32 - 1) for seed in listed]
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds must be a count or a list of distinct numbers, not {value}")
    return seeds


def _candidates(model: str, section: object, seeds: list[int]) -> Iterator[Candidate]:
    if not isinstance(section, dict):
        raise TypeError(f"must be a table of settings, not {section!r}")
    kind = kind_of(model, section)
    choices = _axes(kind)
    if model == CUSTOM:
        choices = [key for key in section if key not in ("name", "seeds")]
        inspect.signature(kind.fit, annotation_format=Format.STRING).bind(
            None,
            **dict.fromkeys(set(choices) - {"function"}),
            **kind.taken(seed=0, threads=1, items=None),
        )
    keys = ("name", "seeds", *choices, *filter(kind.takes, ORDERS))
    for key, value in section.items():
        one_of("each key", key, keys)
        if value == [] and key not in ORDERS:
            raise ValueError(f"{key} is an empty list")
    usual = model.upper() if len(model) <= 3 else model.title()
    name = section.get("name", section.get("function", usual))
    if not isinstance(name, str) or not name:
        raise TypeError(f"name must be text, not {name!r}")
    seeds = _seeds(section.get("seeds", seeds))
    seeds = seeds if kind.takes("seed") else seeds[:1]
    axes = {key: _as_list(section[key]) for key in choices if key in section}
    if (runs := len(seeds) * math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise ValueError(f"has {runs:,} runs, past the limit of {MAX_RUNS:,} a section")

    for values in product(*axes.values()):
        settings = dict(zip(axes, values, strict=True))
        typed_settings(model, settings)
        embeddings = one_of("embeddings", settings.get("embeddings", "random"), _EMBEDDINGS)
        if settings.get("layers") in (0, []):  # there is nothing to activate
            settings.pop("activation", None)
        settings |= {key: section[key] for key in ORDERS if key in section}
        variant = f" {settings.get('inputs', 'hadamard')}, {embeddings}" * kind.takes("freeze")
        yield Candidate(name + variant, model, settings, seeds)


def _axes(kind: Kind) -> list[str]:
    """The keys that may hold a list of choices, in the order in which they are crossed."""
    names = [name for name in kind.settings.names() if name != "exclude_seen"]
    if kind.takes("freeze"):
        names.insert(names.index("layers"), "embeddings")
    return names
