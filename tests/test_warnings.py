import warnings
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from sklearn import exceptions

import taskwise as tw
from taskwise.warnings import expecting, warn

X = pd.DataFrame({"shop": list("aabbaabb"), "size": list("slslslls")})
Y = [1.0, 2.0, 3.5, 4.0, 1.2, 2.3, 4.4, 3.1]


@pytest.mark.parametrize(
    ("column", "category"), [("shop", tw.UnseenTaskWarning), ("size", tw.UnseenCategoryWarning)]
)
def test_a_warning_has_its_class_and_points_at_the_caller(column, category):
    model = tw.MultiTaskSVR("shop", coupling=0.5, gamma=1.0, C=1.0, epsilon=0.1).fit(X, Y)
    with pytest.warns(category) as caught:
        model.predict(X.assign(**{column: "new"}))
    assert [each.filename for each in caught] == [__file__]


def test_filters_for_scikit_learns_convergence_warning_catch_ours():
    with pytest.warns(exceptions.ConvergenceWarning):
        tw.MultiTaskSVR("shop", coupling=0.5, gamma=1.0, C=9.0, epsilon=0.0, max_iter=1).fit(X, Y)


def test_expecting_holds_back_one_class_in_one_thread():
    filters = list(warnings.filters)
    with expecting(tw.UnseenTaskWarning), ThreadPoolExecutor(1) as pool:
        assert warnings.filters == filters
        warn("expected", tw.UnseenTaskWarning)
        with pytest.warns(tw.DataWarning):
            warn("another class")
        with pytest.warns(tw.UnseenTaskWarning):
            pool.submit(warn, "another thread", tw.UnseenTaskWarning).result()
