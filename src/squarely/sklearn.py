"""Squarely as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np

from squarely.api.fitting import fit
from squarely.errors import CollinearError, DataError, require

_base = require("sklearn.base", "sklearn")
_validation = require("sklearn.utils.validation", "sklearn")


class LeastSquares(_base.RegressorMixin, _base.BaseEstimator):  # type: ignore[name-defined]
    """A linear model with every digit right. The whole `Fit` is in `fit_`.

    `degree` gives each feature its powers, and `method` is as in `squarely.fit`. scikit-learn expects an answer for
    any matrix, where `squarely.fit` refuses collinear columns. So, as in R, a feature that the earlier ones explain is
    left out: its coefficients are zero, and `dropped_` lists it.
    """

    def __init__(self, degree: int = 1, fit_intercept: bool = True, method: str | None = None) -> None:
        self.degree = degree
        self.fit_intercept = fit_intercept
        self.method = method

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = _validation.validate_data(self, X, y, y_numeric=True)
        weights = (
            None if sample_weight is None else _validation._check_sample_weight(sample_weight, X, dtype=np.float64)
        )
        rows = len(y) if weights is None else np.count_nonzero(weights)
        if not rows:
            raise DataError("Every sample_weight is zero, so there are no rows to fit.")
        columns = {f"x{j}": X[:, j] for j in range(X.shape[1])}
        spare, room = list(columns), max(rows - self.fit_intercept, 0) // max(self.degree, 1)
        while True:
            self._used = spare[:room]
            try:
                options: dict[str, Any] = {
                    "degree": self.degree if self._used else 0,
                    "intercept": self.fit_intercept or not self._used,
                }
                self.fit_ = fit(
                    self._used or "x0",
                    "y",
                    data=columns | {"y": y if self._used or self.fit_intercept else 0.0 * y},
                    weights=weights,
                    method=self.method,
                    **options,
                )
                break
            except CollinearError as error:
                spare.remove(error.column)
        params = list(self.fit_.params.values())
        coefficients = np.zeros((X.shape[1], self.degree))
        coefficients[[int(name[1:]) for name in self._used]] = np.reshape(
            params[options["intercept"] :], (len(self._used), self.degree)
        )
        self.coef_, self.intercept_ = coefficients.ravel(), self.fit_.intercept
        self.dropped_ = [j for j, name in enumerate(columns) if name not in self._used]
        return self

    def predict(self, X: Any) -> Any:
        _validation.check_is_fitted(self)
        X = _validation.validate_data(self, X, reset=False)
        return self.fit_({f"x{j}": X[:, j] for j in range(X.shape[1])})
