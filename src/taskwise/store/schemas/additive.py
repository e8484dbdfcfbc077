"""The SVR, backfitting and blends."""

from ...additive.backfit import BackfitRegressor
from ...additive.blend import BlendRegressor
from ...additive.parts import Columns, LeastSquares
from ...additive.svr import MultiTaskSVR
from ..record import Record

ESTIMATORS = [BackfitRegressor, BlendRegressor, MultiTaskSVR]
RECORDS = {
    "backfit_columns": Record(Columns, "labels encoding"),
    "backfit_least_squares": Record(LeastSquares, "intercept coef"),
}
