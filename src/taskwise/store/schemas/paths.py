"""Models with a shared representation."""

from ...paths.core.family import Sample
from ...paths.core.features import Features
from ...paths.core.model import PathModel
from ...paths.core.representation import Representation
from ...paths.core.stage import FirstStage, StoredRows
from ...paths.costs.classifier import CostPathClassifier
from ...paths.costs.external import ExternalClassifier
from ...paths.costs.family import Costs
from ...paths.costs.many import ManyClassModel
from ...paths.costs.stack import Stack
from ...paths.finite import FiniteModel, SharedFeatureClassifier, SharedFeatureRegressor
from ...paths.first_stage.grouped import GroupedLogOdds
from ...paths.first_stage.location_scale import LocationScaleModel
from ...paths.first_stage.transform import Scale, Warp
from ...paths.general import General, ParametricTaskModel
from ...paths.losses import Loss
from ...paths.quantiles.family import Quantiles
from ...paths.quantiles.location import Location
from ...paths.quantiles.regressor import QuantilePathRegressor
from ...paths.quantiles.shape import PathInputs
from ...solvers.path.piecewise import Path
from ...solvers.sharing.finite import Entries, Pooling
from ..record import Record

ESTIMATORS = [
    CostPathClassifier,
    ParametricTaskModel,
    QuantilePathRegressor,
    SharedFeatureClassifier,
    SharedFeatureRegressor,
]
RECORDS = {
    "path_model": Record(
        PathModel, "schema first_stage representation path family features offset", rows="sample"
    ),
    "finite_model": Record(
        FiniteModel, "schema representation tasks classes coefficients pooling", "rows"
    ),
    "finite_pooling": Record(Pooling, "levels slopes"),
    "finite_entries": Record(Entries, "task row target weight"),
    "representation": Record(
        Representation,
        "alpha factor objective gap n_iter directions direction_shares column_shares",
    ),
    "path": Record(Path, "knots vertex_of_knot vertices to_coefficients offset edges at_jump"),
    "path_features": Record(Features, "encoding linear curves kernel transformer"),
    "path_sample": Record(Sample, "x target weights fraction extra"),
    # Quantiles
    "quantile_family": Record(
        Quantiles, "span logged least_squares resolution scale n_spare unit is_whole inputs"
    ),
    "quantile_location": Record(
        Location, "model encoding typical_spread projection is_given scales"
    ),
    "first_stage": Record(FirstStage, "base ensembles", rows="stored"),
    "quantile_inputs": Record(PathInputs, "terms limits fades"),
    "stage_rows": Record(
        StoredRows, "table groupings y weights folds pull:self_influence clusters"
    ),
    "location_scale": Record(
        LocationScaleModel,
        "location log_scale kind center unit level spread log_limits narrowing",
    ),
    "target_scale": Record(Scale, "warp atoms starts stops shifts limits is_widened"),
    "target_warp": Record(Warp, "origin bend reach"),
    # Costs
    "cost_family": Record(Costs, "span classes positive path_weight"),
    "cost_stack": Record(Stack, "model kind population"),
    "cost_groups": Record(GroupedLogOdds, "models"),
    "many_class_model": Record(ManyClassModel, "schema first_stage classes"),
    "cost_given": Record(ExternalClassifier, "model fold_models encoding labels floor slope shift"),
    # The general form
    "general_family": Record(General, "span loss margin"),
    "path_loss": Record(Loss, "kinks low high floor"),
}
