"""The inverse of ``encoding``. A name in the file only ever selects from a fixed list."""

import datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from .format1_additive import migrate_record
from .registry import ESTIMATORS, RECORDS


class UnknownClassError(ValueError):
    """The file names a class or a type that this release does not have."""


def decode(node: Any, arrays: list[np.ndarray]) -> Any:
    """Return the value of a node of the manifest."""
    if not isinstance(node, dict):
        return node

    def part(key: str) -> Any:
        return decode(node[key], arrays)

    def parts(key: str = "items") -> list[Any]:
        return [decode(item, arrays) for item in node[key]]

    def fields(key: str) -> dict[str, Any]:
        return {name: decode(item, arrays) for name, item in node[key].items()}

    match node["type"]:
        case "estimator":
            estimator = _look_up(ESTIMATORS, node["class"])(**fields("parameters"))
            if hidden := [name for name in node["state"] if hasattr(type(estimator), name)]:
                raise ValueError(f"its state would hide the method {hidden[0]!r}")
            vars(estimator).update(fields("state"))
            return estimator
        case "record":
            node = {**node, "fields": migrate_record(node["class"], node["fields"])}
            return _look_up(RECORDS, node["class"])(**fields("fields"))
        case "list":
            return parts()
        case "tuple":
            return tuple(parts())
        case "dict":
            return dict(zip(parts("keys"), parts(), strict=True))
        case "range":
            return range(*parts())
        case "slice":
            return slice(*parts())
        case "array":
            return arrays[node["array"]]
        case "scalar":
            return arrays[node["array"]][()]
        case "object_array":
            return np.fromiter(parts(), dtype=object).reshape(node["shape"])
        case "random_state":
            generator = np.random.RandomState()
            generator.set_state(part("state"))
            return generator
        case "index":
            return _index(part("values")).rename(part("name"))
        case "multi_index":
            return pd.MultiIndex.from_arrays(parts())
        case "series":
            return _series(part("values"), part("name")).set_axis(part("index"))
        case "frame":
            index = part("index")
            columns = dict(enumerate(map(_series, parts())))
            frame = pd.DataFrame(columns, index=pd.RangeIndex(len(index)))
            return frame.set_axis(index).set_axis(part("columns"), axis="columns")
        case "categorical":
            return pd.Categorical.from_codes(part("codes"), part("categories"), part("ordered"))
        case "float":
            return float(node["text"])
        case "decimal":
            return Decimal(node["text"])
        case "na":
            return pd.NA
        case "nat":
            return pd.NaT
        case "date":
            return datetime.date.fromisoformat(node["text"])
        case "timestamp":
            moment = pd.Timestamp(node["text"]).as_unit(node["unit"])
            return moment.tz_convert(ZoneInfo(node["zone"])) if node["zone"] else moment
        case "timedelta":
            return pd.Timedelta(part("value"))
        case "period":
            return pd.Period(ordinal=node["ordinal"], freq=node["frequency"])
        case "interval":
            return pd.Interval(*parts(), closed=node["closed"])
    raise UnknownClassError(f"the type {node['type']!r}")


def _look_up(classes: dict[str, type], name: str) -> type:
    if name not in classes:
        raise UnknownClassError(f"the class {name!r}")
    return classes[name]


def _index(values: Any) -> pd.Index:
    """An array or a categorical keeps its type; that of a list is inferred."""
    return pd.Index(values, dtype=getattr(values, "dtype", None), tupleize_cols=False)


def _series(values: Any, name: Any = None) -> pd.Series:
    return pd.Series(values, dtype=getattr(values, "dtype", None), name=name)
