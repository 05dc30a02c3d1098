"""Constrained NMF as a scikit-learn transformer."""

from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

from fastlrann.data.matrices import Matrix
from fastlrann.models.nmf.constraints import AtLeast, Constraints, constraint_list
from fastlrann.models.nmf.fit import fit_nmf
from fastlrann.models.nmf.limits import Bounds, Fixed
from fastlrann.runtime.extras import require_extra

require_extra("sklearn", "fastlrann.sklearn")

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

type Samples = Matrix | pd.DataFrame


class OrderedNMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """`fit_nmf` with samples as users and features as items. NaN is missing.

    Parameters
    ----------
    n_components : int or "auto"
        `p` of `fit_nmf`.
    item_order : list of AtLeast
        By column name or by position.
    sum_to_one, fixed, bounds, l1
        As in `fit_nmf`. "users" are the samples, and `fixed` holds rows of `components_`.
    absent : {"zero", "missing"}
        What a sparse matrix does not store: zero, as everywhere in scikit-learn.
    init, l2, max_iter, tol, random_state
        `init`, `l2`, `epochs`, `tol` and `seed` of `fit_nmf`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The item factors, transposed.
    model_ : fastlrann.NMF
        The fitted model.
    n_iter_ : int
        The number of iterations that the fit took.

    Examples
    --------
    >>> OrderedNMF(2).fit_transform(np.eye(3)).shape
    (3, 2)
    """

    def __init__(
        self,
        n_components: int | Literal["auto"] = 2,
        *,
        item_order: Constraints | None = None,
        sum_to_one: str | None = None,
        fixed: Fixed | None = None,
        bounds: Bounds | None = None,
        l1: float = 0.0,
        absent: str = "zero",
        init: str = "nndsvd",
        l2: float | None = None,
        max_iter: int = 200,
        tol: float = 1e-5,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_components, self.item_order, self.absent = n_components, item_order, absent
        self.init, self.l2, self.max_iter, self.tol = init, l2, max_iter, tol
        self.sum_to_one, self.fixed, self.bounds, self.l1 = sum_to_one, fixed, bounds, l1
        self.random_state = random_state

    def _checked(self, X: Samples, reset: bool) -> tuple[Matrix, str]:
        X = validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=float, ensure_all_finite="allow-nan"
        )
        if np.any((X.data if sparse.issparse(X) else X) < 0):
            raise ValueError("Negative values in data passed to OrderedNMF")
        return X, self.absent if sparse.issparse(X) else "missing"

    def fit(self, X: Samples, y: object = None) -> Self:
        names = X.columns if isinstance(X, pd.DataFrame) else []
        place = {name: n for n, name in enumerate(names)}
        X, absent = self._checked(X, reset=True)
        given = constraint_list(self.item_order or [], "item_order")
        seed, fixed = self.random_state, self.fixed
        if len(names) and isinstance(fixed, Mapping):  # the fit sees only the columns' positions
            fixed = dict(fixed)
            for k, given_values in fixed.items():
                if isinstance(given_values, pd.Series | Mapping):
                    if unknown := [label for label in dict(given_values) if label not in place]:
                        raise ValueError(f"fixed[{k}] has the label {unknown[0]!r}, which X lacks")
                    fixed[k] = pd.Series(given_values).rename(place)
        self.model_ = fit_nmf(
            X,
            self.n_components,
            item_order=[AtLeast(place.get(c.a, c.a), place.get(c.b, c.b), c.ratio) for c in given],
            sum_to_one=self.sum_to_one,
            fixed=fixed,
            bounds=self.bounds,
            l1=self.l1,
            absent=absent,
            init=self.init,
            l2=self.l2,
            epochs=self.max_iter,
            tol=self.tol,
            seed=seed if isinstance(seed, int) else check_random_state(seed).randint(2**31 - 1),
            progress=False,
        )
        self.components_ = self.model_.item_factors.T
        self.n_iter_, self._n_features_out = len(self.model_.history), self.model_.p
        return self

    def transform(self, X: Samples) -> np.ndarray:
        check_is_fitted(self)
        X, absent = self._checked(X, reset=False)
        return self.model_.transform(X, absent=absent)

    def inverse_transform(self, X: Samples) -> np.ndarray:
        check_is_fitted(self)
        return check_array(X) @ self.components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.positive_only = tags.input_tags.sparse = True
        return tags
