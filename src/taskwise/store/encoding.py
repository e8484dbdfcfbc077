"""A model as JSON and arrays. ``decoding`` is the inverse; docs/model-files.md the spec."""

import datetime
import math
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from ..io.zones import zone_name, zone_of
from .schemas import ESTIMATORS, RECORDS

ARRAY_KINDS = "biufmMU"
_LISTED = 100  # values of a column, at most, are written out in the manifest


class Encoder:
    """Gives a value's JSON tree, and gathers the ``arrays`` that the tree refers to by position.

    Each method takes a value and ``where`` it is in the model, for the message of a refusal.
    """

    def __init__(self, *, rows: bool) -> None:
        self.rows = rows
        self.arrays: list[np.ndarray] = []
        self.positions: dict[int, int] = {}
        self.names = {record.kind: name for name, record in RECORDS.items()}

    def node(self, value: Any, where: str) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind in self.names:
            return self.record(value, where)
        if kind in ESTIMATORS.values():
            return self.estimator(value, where)
        if kind in (list, tuple):
            return {"type": kind.__name__, "items": self.nodes(value, where)}
        if kind is dict:
            keys, items = self.nodes(value, where), self.nodes(value.values(), where)
            return {"type": "dict", "keys": keys, "items": items}
        if kind in (range, slice):
            ends = [value.start, value.stop, value.step]
            return {"type": kind.__name__, "items": self.nodes(ends, where)}
        if kind is np.random.RandomState:
            return {"type": "random_state", "state": self.node(value.get_state(), where)}
        if isinstance(value, np.ndarray | np.generic):
            return self.array(value, where)
        if kind is pd.DataFrame or isinstance(value, pd.Index | pd.Series):
            return self.labelled(value, where)
        return self.scalar(value, where)

    def nodes(self, values: Any, where: str) -> list[Any]:
        return [self.node(value, f"{where}[{at}]") for at, value in enumerate(values)]

    def fields(self, values: dict[str, Any], where: str) -> dict[str, Any]:
        return {name: self.node(value, f"{where}.{name}") for name, value in values.items()}

    def estimator(self, value: Any, where: str) -> dict[str, Any]:
        return {
            "type": "estimator",
            "class": type(value).__name__,
            "parameters": self.fields(value.get_params(deep=False), where),
            "model": self.node(getattr(value, "model_", None), where),
            "profile": self.node(value.profile_, where),
        }

    def record(self, value: Any, where: str) -> dict[str, Any]:
        record = RECORDS[name := self.names[type(value)]]
        fields = self.fields(record.read(value, rows=self.rows), where)
        return {"type": "record", "class": name, "fields": fields}

    def array(self, value: np.ndarray | np.generic, where: str) -> dict[str, Any]:
        if value.dtype == object:
            items = self.nodes(value.ravel(), where)
            return {"type": "object_array", "shape": list(value.shape), "items": items}
        if value.dtype.kind not in ARRAY_KINDS:
            raise _refusal(f"an array of {value.dtype}", where)
        array = np.asarray(value)
        # The list keeps each array alive, so an id cannot come round again.
        position = self.positions.setdefault(id(array), len(self.arrays))
        if position == len(self.arrays):
            self.arrays.append(array)
        return {"type": "array" if isinstance(value, np.ndarray) else "scalar", "array": position}

    def labelled(self, value: Any, where: str) -> dict[str, Any]:
        if isinstance(value, pd.DataFrame):
            parts = {"index": value.index, "columns": value.columns}
            columns = [self.values(column, where) for _, column in value.items()]
            return {"type": "frame", **self.fields(parts, where), "items": columns}
        if isinstance(value, pd.MultiIndex):
            levels = [value.get_level_values(level) for level in range(value.nlevels)]
            return {"type": "multi_index", "items": self.nodes(levels, where)}
        node = {"name": self.node(value.name, where), "values": self.values(value, where)}
        if isinstance(value, pd.Index):
            return {"type": "index", **node}
        return {"type": "series", "index": self.node(value.index, where), **node}

    def values(self, column: pd.Series | pd.Index, where: str) -> dict[str, Any]:
        """A column goes in arrays, so that the manifest does not grow with the rows."""
        dtype, content = column.dtype, pd.api.types.infer_dtype(column)
        if isinstance(dtype, pd.CategoricalDtype):
            parts = {key: getattr(column.array, key) for key in ("codes", "categories", "ordered")}
            return {"type": "categorical", **self.fields(parts, where)}
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            return self.array(column.to_numpy(), where)
        if dtype.kind == "M" and (zone := zone_of(column)):
            utc = pd.DatetimeIndex(column).tz_convert(None).to_numpy()
            return {"type": "zoned", "utc": self.array(utc, where), "zone": zone}
        if len(column) > _LISTED and not content.startswith("mixed"):  # 1 and True hash alike
            codes, distinct = pd.factorize(column)
            parts = {"codes": codes.astype(np.min_scalar_type(-len(distinct) - 1))}
            parts = self.fields(parts | {"is_object": dtype == np.dtype(object)}, where)
            encode = self.text if content == "string" else self.node
            return {"type": "coded", **parts, "distinct": encode(distinct.tolist(), where)}
        # The names of pandas' own types change between releases; it can infer them again.
        return self.node(
            column.to_numpy() if isinstance(dtype, np.dtype) else column.tolist(), where
        )

    def text(self, strings: list[str], where: str) -> dict[str, Any]:
        joined = np.frombuffer("".join(strings).encode(errors="surrogatepass"), np.uint8)
        ends = np.cumsum([len(each) for each in strings], dtype=np.int64)
        return {"type": "text", **self.fields({"utf8": joined, "ends": ends}, where)}

    def scalar(self, value: Any, where: str) -> dict[str, Any]:
        kind = type(value)
        if kind in (float, Decimal, datetime.date):
            return {"type": kind.__name__.lower(), "text": str(value)}
        if value is pd.NA or value is pd.NaT:
            return {"type": "na" if value is pd.NA else "nat"}
        if kind in (pd.Timestamp, datetime.datetime):
            moment = pd.Timestamp(value)
            text, zone = moment.isoformat(), moment.tz and zone_name(moment.tz)
            return {"type": "timestamp", "text": text, "unit": moment.unit, "zone": zone}
        if kind in (pd.Timedelta, datetime.timedelta):
            return {"type": "timedelta", "value": self.array(pd.Timedelta(value).asm8, where)}
        if kind is pd.Period:
            return {"type": "period", "ordinal": value.ordinal, "frequency": value.freqstr}
        if kind is pd.Interval:
            ends = self.nodes([value.left, value.right], where)
            return {"type": "interval", "items": ends, "closed": value.closed}
        if callable(value) and hasattr(value, "__qualname__"):
            raise _refusal(f"the callable {value.__qualname__}", where)
        raise _refusal(f"a {kind.__name__} from {kind.__module__.partition('.')[0]}", where)


def _refusal(what: str, where: str) -> ValueError:
    return ValueError(
        f"Cannot save: {where} is {what}. A model file holds only taskwise's own estimators and "
        "plain data, so that opening it runs no code. Replace that part, or use pickle or joblib."
    )
