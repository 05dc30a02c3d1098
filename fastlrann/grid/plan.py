"""A grid's candidates, and the runs that they expand into. Both are stored in its folder."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

from fastlrann.grid.custom import CUSTOM, custom_kind, with_functions
from fastlrann.models.kinds import KINDS, Kind
from fastlrann.training.settings import Settings, StoredSettings

DEFAULT_BPR, POPULARITY = "BPR, our defaults", "Popularity"
REFERENCE_MODEL = "popularity"  # how folders of format 1 name the model of the Popularity row
ORDERS = ("item_order", "user_order")
type Record = dict[str, Any]  # the JSON of a finished run


def kind_of(model: str, settings: StoredSettings) -> Kind:
    if model == CUSTOM:
        return custom_kind(settings.get("function"))
    return KINDS["popular" if model == REFERENCE_MODEL else model]


def typed_settings(model: str, settings: StoredSettings) -> Settings:
    """The kind's own settings, which check themselves, without the keys that the grid adds."""
    cls, settings = kind_of(model, settings).settings, with_functions(settings)
    return cls(**{name: settings[name] for name in cls.names() if name in settings})


def needs_pretraining(settings: StoredSettings) -> bool:
    return settings.get("embeddings", "random") != "random"


@dataclass(frozen=True)
class Candidate:
    """One choice of settings. Those of one `name` compete for a row of the summary."""

    name: str
    model: str
    settings: StoredSettings
    seeds: list[int]


@dataclass(frozen=True)
class Grid:
    protocol: str
    k: int
    seeds: list[int]
    covariance: bool
    candidates: list[Candidate]
    split: str = "random"
    folds: int = 1
    exclude_seen: bool = True
    task: str = "lists"

    @classmethod
    def from_json(cls, stored: Record) -> Self:
        return replace(cls(**stored), candidates=[Candidate(**c) for c in stored["candidates"]])

    @property
    def baseline(self) -> str | None:
        """The first BPR row: the others are tested against it, and it pretrains the networks."""
        return next((c.name for c in self.candidates if c.model == "bpr"), None)

    @property
    def analyses(self) -> list[str]:
        return ["covariance"] * self.covariance

    def to_json(self) -> Record:
        return _stored(self, "split", "folds", "exclude_seen", "task")


@dataclass(frozen=True)
class Run:
    stage: str  # "search", "test" or the name of an analysis
    name: str
    model: str
    settings: StoredSettings
    seed: int
    epoch: int | None = None  # where to stop, once an epoch has been selected
    fold: int = 0

    def to_json(self) -> Record:
        return _stored(self, "fold")

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.to_json(), sort_keys=True).encode()).hexdigest()[:20]

    @property
    def pretrained(self) -> bool:
        return needs_pretraining(self.settings)

    @cached_property
    def learns_from(self) -> str:
        return typed_settings(self.model, self.settings).learns_from


def _stored(plan: Grid | Run, *optional: str) -> Record:
    """Its fields, of which the `optional` ones appear only where they are not at their defaults."""
    usual = {name: getattr(type(plan), name) for name in optional}
    return {
        name: value
        for name, value in asdict(plan).items()
        if name not in usual or value != usual[name]
    }
