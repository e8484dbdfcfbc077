"""The grouped model."""

from ...grouped.averages import Averages
from ...grouped.calibration import Calibration
from ...grouped.classifier import AdditiveClassifier
from ...grouped.deferred import DeferredNotes
from ...grouped.model import GroupedModel
from ...grouped.new_levels import NewLevels
from ...grouped.options import Roles
from ...grouped.population import Extent, Population
from ...grouped.reading import Reader
from ...grouped.regressor import AdditiveRegressor
from ...grouped.residual_columns import ResidualColumns
from ...grouped.terms import Design, Part, Structure
from ...grouped.trees import Round, TreeInputs, TreeTerm
from ...grouped.values import CurveTest, Estimates, Inference, TargetScale
from ...solvers.families import FAMILIES
from ...solvers.families.links import LINKS
from ...solvers.families.ordinal import Ordinal
from ...solvers.families.zeros import ExcessZeros
from ...solvers.mixed.posterior import Effects, PairCovariance, Posterior
from ...solvers.mixed.problem import Variances
from ...solvers.mixed.process import Process
from ...solvers.mixed.residual import Residual
from ...solvers.mixed.states import States
from ...solvers.mixed.table import Noise
from ..record import Record


def _fields(value: object) -> Record:
    return Record(type(value), " ".join(vars(value)))


ESTIMATORS = [AdditiveClassifier, AdditiveRegressor]
RECORDS = {
    **{f"{name}_likelihood": _fields(kind) for name, kind in FAMILIES.items()},
    **{f"{name}_link": _fields(link) for name, link in LINKS.items()},
    "excess_zeros_likelihood": Record(ExcessZeros, "base is_hurdle terms shape features"),
    "ordinal_likelihood": Record(Ordinal, "shape latent dispersion"),
    "additive_averages": Record(Averages, "raw baseline mass trends", rows="lone_targets"),
    "additive_design": Record(
        Design,
        "linear trends curves kernel random_slopes task_kernel task_curves starts_with_level",
    ),
    "additive_part": Record(Part, "name kind terms basis stretch warps by"),
    "additive_roles": Record(Roles, "linear smooth varying"),
    "additive_target_scale": Record(TargetScale, "center scale"),
    "gaussian_posterior": Record(
        Posterior, "mean root random_mean random_covariance coupling random_dof"
    ),
    "grouped_calibration": Record(
        Calibration, "n_rows dof levels log_variances factors scores quantiles"
    ),
    "grouped_curve_test": Record(CurveTest, "dof statistic p_value"),
    "grouped_deferred_notes": Record(DeferredNotes, "notes"),
    "grouped_estimates": Record(
        Estimates,
        "design mean covariance slopes trends aliased aliases has_intercept family "
        "family_covariance",
    ),
    "grouped_extent": Record(
        Extent, "reading mean sd values is_discrete", without_rows=Extent.without_extremes
    ),
    "grouped_inference": Record(
        Inference,
        "listed coefficients tests curves log_likelihood notes estimates n_parameters unidentified",
    ),
    "grouped_model": Record(
        GroupedModel,
        "reader roles standardize structure variances is_flat effects level_counts populations "
        "averages direction inference typical_mean log_evidence n_iter classes noise calibration "
        "is_propagated log_target population bounds trees admits_trees residual states "
        "series_effects forecast_calibration order new_levels serial_check",
    ),
    "grouped_new_levels": Record(NewLevels, "grouping coefficients limits"),
    "grouped_noise": Record(Noise, "by_level overall by_column"),
    "grouped_population": Record(
        Population, "levels extents derived_from share", rows="rows weights"
    ),
    "grouped_residual_columns": Record(ResidualColumns, "noise time_source"),
    "grouped_structure": Record(Structure, "designs n_correlated restricted has_intercept"),
    "grouped_tree_inputs": Record(TreeInputs, "terms columns sees_shared counts bins"),
    "grouped_tree_round": Record(Round, "trees means bins"),
    "grouped_trees": Record(TreeTerm, "inputs keys rounds shifts gain scatter"),
    "mixed_effects": Record(Effects, "groupings links:between skews"),
    "mixed_link": Record(PairCovariance, "first second keys covariance"),
    "mixed_process": Record(Process, "grouping unit is_alone"),
    "mixed_residual": Record(Residual, "process noise_columns"),
    "mixed_states": Record(
        States,
        "series times mode skew shift variance next_covariance share absorbed is_whole",
        without_rows=States.last,
    ),
    "mixed_reader": Record(
        Reader,
        "schema target likelihood:family size_column mean_precision copies size_expression "
        "offset_expression residual",
    ),
    "mixed_variances": Record(Variances, "shared random dispersion shape process noise"),
}
