"""Collaborative filtering on multicore CPUs."""

from fastlrann import datasets
from fastlrann._dispatch import show_config
from fastlrann.data.interactions import Interactions
from fastlrann.data.reading import read
from fastlrann.errors import DivergenceError, UnknownIdError
from fastlrann.evaluation import Report, evaluate
from fastlrann.loading import load
from fastlrann.mf.factorization import Factorization
from fastlrann.mf.fit import fit_bce, fit_bpr
from fastlrann.model import Model
from fastlrann.ranking.lists import Recommendations
