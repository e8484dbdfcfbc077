"""What every model knows of its columns."""

from ...tables.bases import RBFBasis, SplineBasis
from ...tables.encoding import Encoding, Product, Source, Term
from ...tables.schema import Schema
from ...tables.seasons import Seasons
from ...tables.tasks import TaskIndex
from ..record import Record

RECORDS = {
    "schema": Record(Schema, "columns encoding groupings time"),
    "encoding": Record(Encoding, "sources terms products"),
    "encoding_product": Record(Product, "first second first_shift second_shift"),
    "encoding_source": Record(Source, "column reading levels flag_missing seasons"),
    "encoding_term": Record(Term, "name column kind level is_reference mean center scale"),
    "rbf_basis": Record(RBFBasis, "landmarks gamma projection", reveals=lambda basis: True),
    "seasons": Record(Seasons, "epoch weekdays daily yearly"),
    "spline_basis": Record(SplineBasis, "knots coefficients"),
    "task_index": Record(TaskIndex, "labels parts combinations"),
}
