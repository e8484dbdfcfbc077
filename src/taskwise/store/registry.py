"""The only classes that a model file can bring to life.

The keys are part of the file format and never change; the classes may move or be renamed. A
record is a NamedTuple or dataclass of plain values, and is rebuilt from its fields by name.
"""

from ..additive import design, parts, summary
from ..additive.backfit import BackfitRegressor
from ..additive.blend import BlendRegressor
from ..additive.regressor import AdditiveRegressor
from ..additive.svr import MultiTaskSVR
from ..parametric.continuum import Sample
from ..parametric.costs import CostPathClassifier
from ..parametric.drift import DriftPathClassifier, DriftPathRegressor
from ..parametric.features import Features
from ..parametric.finite import SharedFeatureClassifier, SharedFeatureRegressor
from ..parametric.general import ParametricTaskModel
from ..parametric.location import Location
from ..parametric.losses import Loss
from ..parametric.quantiles import QuantilePathRegressor
from ..parametric.times import Clock, Window
from ..solvers.gaussian.posterior import Posterior
from ..solvers.gaussian.system import Variances
from ..solvers.path.solution import Path
from ..solvers.sharing.finite import Entries
from ..tables.bases import RBFBasis, SplineBasis
from ..tables.encoding import Encoding, Source, Term
from ..tables.tasks import TaskIndex

ESTIMATORS: dict[str, type] = {
    "AdditiveRegressor": AdditiveRegressor,
    "BackfitRegressor": BackfitRegressor,
    "BlendRegressor": BlendRegressor,
    "CostPathClassifier": CostPathClassifier,
    "DriftPathClassifier": DriftPathClassifier,
    "DriftPathRegressor": DriftPathRegressor,
    "MultiTaskSVR": MultiTaskSVR,
    "ParametricTaskModel": ParametricTaskModel,
    "QuantilePathRegressor": QuantilePathRegressor,
    "SharedFeatureClassifier": SharedFeatureClassifier,
    "SharedFeatureRegressor": SharedFeatureRegressor,
}

RECORDS: dict[str, type] = {
    "additive_design": design.Design,
    "additive_linear_part": summary.LinearPart,
    "additive_part": design.Part,
    "additive_target_scale": summary.TargetScale,
    "backfit_columns": parts.Columns,
    "backfit_least_squares": parts.LeastSquares,
    "drift_clock": Clock,
    "drift_window": Window,
    "encoding": Encoding,
    "encoding_source": Source,
    "encoding_term": Term,
    "finite_entries": Entries,
    "gaussian_posterior": Posterior,
    "gaussian_variances": Variances,
    "path": Path,
    "path_features": Features,
    "path_loss": Loss,
    "path_sample": Sample,
    "quantile_location": Location,
    "rbf_basis": RBFBasis,
    "spline_basis": SplineBasis,
    "task_index": TaskIndex,
}
