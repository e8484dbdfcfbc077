"""The only classes that a model file can bring to life, under names that never change."""

from ..record import Record
from . import backfitting, drift, first_stage, forecasts, grouped, paths, tables

ESTIMATORS: dict[str, type] = {
    kind.__name__: kind
    for part in (grouped, backfitting, paths, drift, forecasts)
    for kind in part.ESTIMATORS
}
RECORDS: dict[str, Record] = {
    **tables.RECORDS,
    **grouped.RECORDS,
    **backfitting.RECORDS,
    **paths.RECORDS,
    **drift.RECORDS,
    **forecasts.RECORDS,
    **first_stage.RECORDS,
}
