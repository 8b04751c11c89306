"""The scikit-learn adapter."""

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import W, Y, Z, close, i, rational_fit

from squarely.sklearn import LeastSquares


def test_check_estimator():
    results = check_estimator(LeastSquares(), on_skip=None)
    assert len(results) > 40 and {result["status"] for result in results} <= {"passed", "skipped"}


def test_pipelines_grid_searches_and_collinear_features():
    x = np.linspace(-3, 3, 60)[:, None]
    search = GridSearchCV(make_pipeline(StandardScaler(), LeastSquares()), {"leastsquares__degree": [1, 2, 6]}).fit(
        x, x[:, 0] ** 2 + np.sin(99 * x[:, 0]) / 9
    )
    assert search.best_params_ == {"leastsquares__degree": 2}
    model = LeastSquares().fit(np.column_stack([i, 2 * i, Z]), Y, sample_weight=W)
    c, a, b = rational_fit([i, Z], Y, weights=W)[0]
    assert [model.intercept_, *model.coef_] == close([c, a, 0, b]) and model.dropped_ == [1]
