"""The public names."""

from fastlrann.runtime.dispatch import show_config  # first: it explains an unbuilt checkout

# isort: split
import fastlrann.datasets as datasets
from fastlrann.data.concat import concat
from fastlrann.data.interactions import Interactions
from fastlrann.evaluation.covariance import covariance_correlations
from fastlrann.evaluation.evaluate import evaluate
from fastlrann.evaluation.report import Report
from fastlrann.io.reading import read
from fastlrann.models.als.fit import fit_als
from fastlrann.models.base import Model
from fastlrann.models.blend.blend import Blend
from fastlrann.models.blend.fit import fit
from fastlrann.models.factors import FactorModel
from fastlrann.models.loading import load
from fastlrann.models.mf.factorization import Factorization
from fastlrann.models.mf.fit import fit_bce, fit_bpr
from fastlrann.models.mlp.fit import fit_mlp
from fastlrann.models.mlp.network import Network
from fastlrann.models.neighbors import Neighbors, fit_neighbors
from fastlrann.models.nmf.constraints import AtLeast, ascending, descending
from fastlrann.models.nmf.fit import fit_nmf
from fastlrann.models.nmf.nmf import NMF
from fastlrann.models.popular import Popular, fit_popular
from fastlrann.models.sequence.fit import SequenceModel, fit_sequence
from fastlrann.ranking.lists import Recommendations
from fastlrann.runtime.errors import DivergenceError, SkippedRowsWarning, UnknownIdError
from fastlrann.selection.compare import compare
from fastlrann.selection.tune import tune

__all__ = [
    "NMF",
    "AtLeast",
    "Blend",
    "DivergenceError",
    "FactorModel",
    "Factorization",
    "Interactions",
    "Model",
    "Neighbors",
    "Network",
    "Popular",
    "Recommendations",
    "Report",
    "SequenceModel",
    "SkippedRowsWarning",
    "UnknownIdError",
    "ascending",
    "compare",
    "concat",
    "covariance_correlations",
    "datasets",
    "descending",
    "evaluate",
    "fit",
    "fit_als",
    "fit_bce",
    "fit_bpr",
    "fit_mlp",
    "fit_neighbors",
    "fit_nmf",
    "fit_popular",
    "fit_sequence",
    "load",
    "read",
    "show_config",
    "tune",
]
