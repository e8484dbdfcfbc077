"""The SVR, backfitting and blends."""

from ...backfitting.backfit import BackfitRegressor
from ...backfitting.backfit_model import BackfitModel, Backfitting, TaskNoise
from ...backfitting.blend import BlendModel, BlendRegressor
from ...backfitting.parts import Columns, LeastSquares
from ...backfitting.stopping import Convergence
from ...backfitting.svr import MultiTaskSVR
from ...backfitting.svr_model import SVRModel
from ...solvers.svr.dual import Limits, Loss
from ...solvers.svr.kernel import Kernel, Points
from ..record import Record, needs_rows


def _support_without_rows(points: Points) -> Points:
    if points.features.size:
        raise needs_rows("an SVR predicts from its support vectors", "use the additive model")
    return points


ESTIMATORS = [BackfitRegressor, BlendRegressor, MultiTaskSVR]
RECORDS = {
    "svr_model": Record(
        SVRModel, "schema kernel loss limits support multipliers intercept objective n_iter"
    ),
    "svr_kernel": Record(Kernel, "coupling n_tasks gamma"),
    "svr_loss": Record(Loss, "C epsilon"),
    "svr_limits": Record(Limits, "tol max_iter megabytes"),
    "svr_points": Record(Points, "features tasks", without_rows=_support_without_rows),
    "backfit_model": Record(BackfitModel, "method noise linear_fit smoother history"),
    "backfit_method": Record(
        Backfitting, "schema linear smooth task_variance first convergence to_convergence"
    ),
    "backfit_columns": Record(Columns, "labels encoding"),
    "backfit_convergence": Record(Convergence, "tol until_stalled max_iter"),
    "backfit_noise": Record(TaskNoise, "variances weights scales"),
    "backfit_least_squares": Record(LeastSquares, "intercept coef"),
    "blend_model": Record(BlendModel, "schema members weights common_weights prior_rows"),
}
