"""The inverse of ``encoding``. A name in the file only ever selects from a fixed list."""

import datetime
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..io.zones import find_zone
from .schemas import ESTIMATORS, RECORDS


class UnknownClassError(ValueError):
    """The file names a class or a type that this release does not have."""


class Decoder:
    """Reads the current format. An older one overrides `record` and `estimator`."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays

    def fields(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(node) for name, node in nodes.items()}

    def record(self, name: str, fields: dict[str, Any]) -> Any:
        record = _look_up(RECORDS, name)
        attributes = record.attributes()
        if unknown := fields.keys() - attributes:
            raise UnknownClassError(f"the field {min(unknown)!r} of {name!r}")
        return record.kind(**{attributes[key]: value for key, value in fields.items()})

    def estimator(self, node: dict[str, Any]) -> Any:
        options, model = self.fields(node["parameters"]), self.value(node["model"])
        estimator = self.build(node["class"], options, model)
        if (profile := self.value(node.get("profile"))) is not None:
            estimator.profile_ = profile
        return estimator

    def build(self, name: str, options: dict[str, Any], model: Any) -> Any:
        """Return the estimator, holding ``model`` unless it is an unfitted option of another."""
        estimator = _look_up(ESTIMATORS, name)(**options)
        if model is not None:
            estimator.model_ = model
        return estimator

    def value(self, node: Any) -> Any:
        """Return the value of a node of the manifest."""
        if not isinstance(node, dict):
            return node

        def part(key: str) -> Any:
            return self.value(node[key])

        def parts(key: str = "items") -> list[Any]:
            return [self.value(item) for item in node[key]]

        match node["type"]:
            case "estimator":
                return self.estimator(node)
            case "record":
                return self.record(node["class"], self.fields(node["fields"]))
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
                return self.arrays[node["array"]]
            case "scalar":
                return self.arrays[node["array"]][()]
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
            case "zoned":
                return pd.DatetimeIndex(part("utc"), tz="UTC").tz_convert(find_zone(node["zone"]))
            case "coded":
                values = np.fromiter([*part("distinct"), None], dtype=object)[part("codes")]
                return values if node["is_object"] else values.tolist()
            case "text":
                joined = part("utf8").tobytes().decode(errors="surrogatepass")
                return [joined[start:end] for start, end in pairwise([0, *part("ends").tolist()])]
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
                return moment.tz_convert(find_zone(node["zone"])) if node["zone"] else moment
            case "timedelta":
                return pd.Timedelta(part("value"))
            case "period":
                return pd.Period(ordinal=node["ordinal"], freq=node["frequency"])
            case "interval":
                return pd.Interval(*parts(), closed=node["closed"])
        raise UnknownClassError(f"the type {node['type']!r}")


def _look_up(classes: dict[str, Any], name: str) -> Any:
    if name not in classes:
        raise UnknownClassError(f"the class {name!r}")
    return classes[name]


def _index(values: Any) -> pd.Index:
    """An array or a categorical keeps its type; that of a list is inferred."""
    return pd.Index(values, dtype=getattr(values, "dtype", None), tupleize_cols=False)


def _series(values: Any, name: Any = None) -> pd.Series:
    return pd.Series(values, dtype=getattr(values, "dtype", None), name=name)
