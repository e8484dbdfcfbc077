"""The ensembles of a first stage. Trees are plain arrays, so loading them runs nothing."""

from ...grouped.tree_columns import Columns
from ...paths.first_stage.ensemble import Ensemble
from ...paths.first_stage.inputs import SmoothBasis
from ...solvers.trees import Bins, Trees
from ..record import Record

RECORDS = {
    "ensemble": Record(Ensemble, "basis coefficients columns forests base_weight"),
    "smooth_basis": Record(SmoothBasis, "terms bent squash n_waves blocks families kernel"),
    "tree_columns": Record(Columns, "spans flags centers bins"),
    "tree_bins": Record(Bins, "points is_category"),
    "trees": Record(Trees, "splits subsets values n_scores"),
}
