"""The additive model."""

from ...grouped.averages import Averages
from ...grouped.calibration import Calibration
from ...grouped.design import Design, Part
from ...grouped.model import AdditiveModel, Estimated
from ...grouped.options import Roles
from ...grouped.regressor import AdditiveRegressor
from ...grouped.row_weights import Weighting
from ...grouped.values import Inference, LinearPart, TargetScale
from ...solvers.gaussian.posterior import Posterior
from ...solvers.gaussian.system import Variances
from ..record import Record

ESTIMATORS = [AdditiveRegressor]
RECORDS = {
    "additive_averages": Record(Averages, "raw baseline mass trends", rows="lone_targets"),
    "additive_calibration": Record(
        Calibration, "n_rows dof levels log_variances factors scores quantiles"
    ),
    "additive_design": Record(
        Design, "linear trends curves kernel random_slopes task_kernel task_curves"
    ),
    "additive_linear_part": Record(LinearPart, "coefficients direction inference"),
    "additive_estimated": Record(Estimated, "covariance dof noise"),
    "additive_inference": Record(
        Inference, "listed coefficients tests shared log_likelihood notes"
    ),
    "additive_model": Record(
        AdditiveModel,
        "schema roles standardize target design variances posterior counts noise population "
        "linear components log_evidence n_iter averages weighting calibration estimated",
    ),
    "additive_roles": Record(Roles, "linear smooth varying"),
    "additive_part": Record(Part, "name kind terms basis stretch warps"),
    "additive_target_scale": Record(TargetScale, "center scale"),
    "additive_weighting": Record(Weighting, "kind copies"),
    "gaussian_posterior": Record(
        Posterior, "mean root random_mean random_covariance coupling random_dof"
    ),
    "gaussian_variances": Record(Variances, "shared random noise correlated"),
}
