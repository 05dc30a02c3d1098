"""Data to try things on."""

from fastlrann.datasets._movielens import MOVIELENS, movielens
from fastlrann.datasets._shop import shop
from fastlrann.datasets._synthetic import synthetic

__all__ = ["MOVIELENS", "movielens", "shop", "synthetic"]
