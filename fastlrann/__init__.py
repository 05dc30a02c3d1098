"""Collaborative filtering on multicore CPUs."""

from fastlrann._dispatch import show_config  # first: it explains an unbuilt checkout

# isort: split
from fastlrann import datasets
from fastlrann.covariance import covariance_correlations
from fastlrann.data.concat import concat
from fastlrann.data.interactions import Interactions
from fastlrann.errors import DivergenceError, SkippedRowsWarning, UnknownIdError
from fastlrann.evaluation import Report, evaluate
from fastlrann.io.reading import read
from fastlrann.loading import load
from fastlrann.mf.factorization import Factorization
from fastlrann.mf.fit import fit_bce, fit_bpr
from fastlrann.mlp.fit import fit_mlp
from fastlrann.mlp.network import Network
from fastlrann.model import Model
from fastlrann.nmf.constraints import AtLeast, ascending, descending
from fastlrann.nmf.fit import fit_nmf
from fastlrann.nmf.nmf import NMF
from fastlrann.ranking.lists import Recommendations

__all__ = [
    "NMF",
    "AtLeast",
    "DivergenceError",
    "Factorization",
    "Interactions",
    "Model",
    "Network",
    "Recommendations",
    "Report",
    "SkippedRowsWarning",
    "UnknownIdError",
    "ascending",
    "concat",
    "covariance_correlations",
    "datasets",
    "descending",
    "evaluate",
    "fit_bce",
    "fit_bpr",
    "fit_mlp",
    "fit_nmf",
    "load",
    "read",
    "show_config",
]
