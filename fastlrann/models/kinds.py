"""The one table of kinds, which loading, the grid, the command line and the tests read."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass

from fastlrann.models.als.fit import AlsFactorization, AlsSettings, fit_als
from fastlrann.models.base import Model
from fastlrann.models.blend.blend import Blend
from fastlrann.models.blend.fit import BlendSettings, fit
from fastlrann.models.mf.factorization import Factorization
from fastlrann.models.mf.fit import BceSettings, BprSettings, fit_bce, fit_bpr
from fastlrann.models.mlp.fit import MlpSettings, fit_mlp
from fastlrann.models.mlp.network import Network
from fastlrann.models.neighbors import Neighbors, NeighborSettings, fit_neighbors
from fastlrann.models.nmf.fit import NmfSettings, fit_nmf
from fastlrann.models.nmf.nmf import NMF
from fastlrann.models.popular import Popular, PopularSettings, fit_popular
from fastlrann.models.sequence.fit import SequenceModel, SequenceSettings, fit_sequence
from fastlrann.training.settings import Settings


@dataclass(frozen=True)
class Kind:
    """`fit` takes the data and each field of `settings` by name, and returns a `model`."""

    fit: Callable[..., Model]
    settings: type[Settings]
    model: type[Model]

    def takes(self, argument: str) -> bool:
        """Whether the fit has this argument. Only some have `seed`, `callback` and `progress`."""
        return argument in inspect.signature(self.fit, annotation_format=Format.STRING).parameters

    def taken(self, **options: object) -> dict[str, object]:
        """Those of these options that the fit has."""
        return {name: value for name, value in options.items() if self.takes(name)}


KINDS = {
    "bpr": Kind(fit_bpr, BprSettings, Factorization),
    "bce": Kind(fit_bce, BceSettings, Factorization),
    "mlp": Kind(fit_mlp, MlpSettings, Network),
    "nmf": Kind(fit_nmf, NmfSettings, NMF),
    "popular": Kind(fit_popular, PopularSettings, Popular),
    "neighbors": Kind(fit_neighbors, NeighborSettings, Neighbors),
    "als": Kind(fit_als, AlsSettings, AlsFactorization),
    "sequence": Kind(fit_sequence, SequenceSettings, SequenceModel),
    "auto": Kind(fit, BlendSettings, Blend),
}
