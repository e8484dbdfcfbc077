"""The only classes that a model file can bring to life, under names that never change."""

from ..record import Record
from . import additive, gaussian, mixed, parametric, stage, tables

ESTIMATORS: dict[str, type] = {
    kind.__name__: kind
    for part in (gaussian, mixed, additive, parametric)
    for kind in part.ESTIMATORS
}
RECORDS: dict[str, Record] = {
    **tables.RECORDS,
    **gaussian.RECORDS,
    **mixed.RECORDS,
    **additive.RECORDS,
    **parametric.RECORDS,
    **stage.RECORDS,
}
