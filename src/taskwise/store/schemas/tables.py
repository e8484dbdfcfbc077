"""What every model knows of its columns."""

from ...tables.bases import RBFBasis, SplineBasis
from ...tables.encoding import Encoding, Factor, Source, Term
from ...tables.expressions import Expression
from ...tables.profile import ColumnProfile, HeldOut, Profile
from ...tables.response import Response
from ...tables.schema import Schema
from ...tables.seasons import Seasons
from ...tables.tasks import TaskIndex
from ..record import Record, needs_rows


def _kernel_without_rows(basis: RBFBasis) -> RBFBasis:
    if basis.holds_rows:
        raise needs_rows("its kernel is centred on training rows", "fit it again")
    return basis


RECORDS = {
    "schema": Record(Schema, "columns encoding groupings time response optional"),
    "encoding": Record(Encoding, "sources terms products pooled"),
    "encoding_factor": Record(Factor, "term is_centred is_complement"),
    "encoding_source": Record(Source, "column reading levels flag_missing seasons expression"),
    "encoding_term": Record(Term, "name column kind level is_reference mean center scale"),
    "expression": Record(Expression, "operator arguments value"),
    "profile": Record(Profile, "n_rows columns correlations new_tasks target held_out"),
    "profile_column": Record(
        ColumnProfile,
        "column reading levels points shares low high missing gap_trust unseen design_effect "
        "is_pooled",
    ),
    "profile_held_out": Record(HeldOut, "measure loss loss_se coverage coverage_se"),
    "rbf_basis": Record(
        RBFBasis, "landmarks gamma projection holds_rows", without_rows=_kernel_without_rows
    ),
    "response": Record(Response, "name expression required"),
    "seasons": Record(Seasons, "epoch weekdays daily yearly"),
    "spline_basis": Record(SplineBasis, "knots coefficients"),
    "task_index": Record(TaskIndex, "labels parts combinations categories"),
}
