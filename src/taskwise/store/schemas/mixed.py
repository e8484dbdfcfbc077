"""The additive model for any family and groupings."""

from ...grouped.classifier import AdditiveClassifier
from ...grouped.logarithm import LogTargetModel
from ...grouped.mixed.features import Structure
from ...grouped.mixed.model import MixedModel
from ...grouped.mixed.reading import Reader
from ...solvers.families import FAMILIES
from ...solvers.mixed.posterior import Effects, Link
from ...solvers.mixed.problem import Variances
from ..record import Record

ESTIMATORS = [AdditiveClassifier]
RECORDS = {
    **{f"{name}_likelihood": Record(type(kind), "dispersion") for name, kind in FAMILIES.items()},
    "log_target_model": Record(LogTargetModel, "inner averages"),
    "mixed_effects": Record(Effects, "groupings links skews"),
    "mixed_link": Record(Link, "first second keys covariance"),
    "mixed_model": Record(
        MixedModel,
        "reader roles standardize structure variances is_flat effects level_counts populations "
        "averages linear typical_mean log_evidence n_iter classes",
    ),
    "mixed_reader": Record(Reader, "schema target likelihood size_column mean_precision copies"),
    "mixed_structure": Record(Structure, "designs correlated restricted"),
    "mixed_variances": Record(Variances, "shared random dispersion"),
}
