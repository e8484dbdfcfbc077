"""Models with a shared representation."""

from ...parametric.continuum import Sample
from ...parametric.costs import CostPathClassifier
from ...parametric.drift import DriftPathClassifier, DriftPathRegressor
from ...parametric.features import Features
from ...parametric.finite import SharedFeatureClassifier, SharedFeatureRegressor
from ...parametric.general import ParametricTaskModel
from ...parametric.location import Location
from ...parametric.losses import Loss
from ...parametric.quantiles import QuantilePathRegressor
from ...parametric.times import Clock, Window
from ...solvers.path.solution import Path
from ...solvers.sharing.finite import Entries
from ..record import Record

ESTIMATORS = [
    CostPathClassifier,
    DriftPathClassifier,
    DriftPathRegressor,
    ParametricTaskModel,
    QuantilePathRegressor,
    SharedFeatureClassifier,
    SharedFeatureRegressor,
]
RECORDS = {
    "drift_clock": Record(Clock, "column reading zone"),
    "drift_window": Record(Window, "width past_only delay"),
    "finite_entries": Record(Entries, "task row target weight"),
    "path": Record(
        Path, "knots _vertex_of_knot _vertices _to_coefficients _offset _edges _at_jump"
    ),
    "path_features": Record(Features, "encoding linear curves kernel transformer"),
    "path_loss": Record(Loss, "kinks low high floor"),
    "path_sample": Record(Sample, "x target weights fraction extra"),
    "quantile_location": Record(Location, "model encoding typical_spread"),
}
