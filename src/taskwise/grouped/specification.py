"""The options resolved against a frame: which columns play which part."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ..solvers.families import FAMILIES, Family
from ..solvers.mixed.problem import Integration
from ..tables.encoding import Encoding
from ..tables.inputs import find_column, find_columns
from ..tables.options import check_choice
from ..tables.tallies import Tally
from ..wording import quote
from .options import AdditiveOptions, Roles

Columns = tuple[Hashable, ...]


class Varying(NamedTuple):
    """The columns whose effect may differ among one grouping's levels."""

    columns: Sequence[Hashable]
    is_named: bool  # if not, the data choose among them


class Specification(NamedTuple):
    columns: Columns  # all those of X
    groupings: tuple[Columns, ...]
    roles: Roles
    varying: tuple[Varying, ...]  # for each grouping
    interactions: tuple[tuple[Hashable, Hashable], ...]
    family: Family
    size: Hashable | None  # the column of exposure or trials
    noise: str = "common"
    integration: Integration = "auto"

    @property
    def features(self) -> list[Hashable]:
        used = {label for role in (*self.roles, *self.interactions) for label in role}
        return [label for label in self.columns if label in used]

    @property
    def is_plain(self) -> bool:
        """Whether nothing is left for the data to choose: no curves, and only named slopes.

        Such a model has one noise variance, unless each task's own is asked for.
        """
        chosen = any(each.columns and not each.is_named for each in self.varying)
        return not self.roles.smooth and not chosen and self.noise != "per_task"

    def encode(self, tallies: Sequence[Tally]) -> Encoding:
        encoding = Encoding.from_tallies(tallies)
        if not self.interactions:
            return encoding
        return encoding.with_interactions(self.interactions, self.roles.linear)


def specify(options: AdditiveOptions, frame: pd.DataFrame) -> Specification:
    family = _find_family(options)
    groupings = find_groupings(frame, options.task)
    reserved = [label for columns in groupings for label in columns]
    size = family.size_role and getattr(options, family.size_role)
    if size is not None:
        size = find_column(frame, size, str(family.size_role))
        if size in reserved:
            raise ValueError(f"{family.size_role}={size!r} is a task column. Name another.")

    def columns(spec: Any, role: str) -> list[Hashable]:
        found = find_columns(frame, spec, role, exclude=reserved)
        if size in found and not _is_all(spec):
            raise ValueError(
                f"{role} lists {size!r}, which holds the {family.size_role} and is never a "
                "feature. Leave it out, or copy it to another column."
            )
        return [label for label in found if label != size]

    linear, smooth = columns(options.linear, "linear"), columns(options.smooth, "smooth")
    varying = tuple(
        Varying(
            [
                c
                for c in columns(spec, "varying")
                if not _is_all(spec) or c in linear or c in smooth
            ],
            not _is_all(spec),
        )
        for spec in _by_grouping(frame, options.varying, groupings)
    )
    labels = tuple(frame.columns.tolist())
    anywhere = [label for label in labels if any(label in each.columns for each in varying)]
    pairs = {}
    for pair in _pairs(options.interactions):
        if len(columns(pair, "interactions")) != 2:
            raise ValueError(
                f"interactions pairs {pair[0]!r} with itself. Add a column of squares."
            )
        first, second = (find_column(frame, key, "interactions") for key in pair)
        pairs[frozenset((first, second))] = first, second
    roles = Roles(linear, smooth, anywhere)
    integration: Integration = "laplace" if options.integration == "laplace" else "auto"
    fields = labels, groupings, roles, varying, tuple(pairs.values()), family, size
    return Specification(*fields, options.noise, integration)


def find_groupings(frame: pd.DataFrame, task: Any) -> tuple[Columns, ...]:
    """The columns of each grouping. A list holds several, and a tuple combines columns."""
    specs = task if isinstance(task, list) else [task]
    groupings = tuple(_combination(frame, spec, "task") for spec in specs)
    if not groupings or not all(groupings):
        raise ValueError("task names no column. Give a column of X, or a list of groupings.")
    for at, columns in enumerate(groupings):
        if set(columns) in map(set, groupings[:at]):
            raise ValueError(f"task lists the grouping {_name(columns)!r} twice. Drop one.")
    return groupings


def _combination(frame: pd.DataFrame, spec: Any, role: str) -> Columns:
    keys = spec if isinstance(spec, tuple) else (spec,)
    return tuple(dict.fromkeys(find_column(frame, key, role) for key in keys))


def _name(columns: Columns) -> Hashable:
    return ":".join(map(str, columns)) if len(columns) > 1 else columns[0]


def _is_all(spec: Any) -> bool:
    return isinstance(spec, str) and spec == "all"


def _by_grouping(frame: pd.DataFrame, varying: Any, groupings: Sequence[Columns]) -> list[Any]:
    if not isinstance(varying, Mapping):
        return [varying if _is_all(varying) or not at else [] for at in range(len(groupings))]
    names, specs = list(map(_name, groupings)), dict.fromkeys(groupings, ())
    for key, spec in varying.items():
        columns = groupings[names.index(key)] if key in names else None
        if columns is None and not isinstance(key, str):
            columns = _combination(frame, key, "varying")
        if columns not in specs:
            raise ValueError(f"varying has the key {key!r}, but the groupings are {quote(names)}.")
        specs[columns] = spec
    return list(specs.values())


def _pairs(interactions: Any) -> list[Sequence[Any]]:
    pairs = [] if interactions is None else interactions
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
    ):
        raise ValueError(
            "interactions must be a list of pairs of columns, such as [('age', 'sex')], not "
            f"{interactions!r}."
        )
    return list(pairs)


def _find_family(options: AdditiveOptions) -> Family:
    check_choice("family", options.family, list(FAMILIES))
    check_choice("noise", options.noise, ("auto", "common", "per_task"))
    check_choice("integration", options.integration, ("auto", "laplace"))
    check_choice("weight_kind", options.weight_kind, ("frequency", "precision"))
    if options.log_target not in (True, False):
        raise ValueError(f"log_target must be True or False, not {options.log_target!r}.")
    family = FAMILIES[options.family]
    for role in ("exposure", "trials"):
        if getattr(options, role) is not None and role != family.size_role:
            fitting = [name for name, kind in FAMILIES.items() if kind.size_role == role]
            raise ValueError(
                f"{role} does not apply to family={options.family!r}. Leave it out, or choose "
                f"among the families {quote(fitting)}."
            )
    gaussian_only = {"log_target": True, "noise": "per_task"}
    for name, value in gaussian_only.items():
        if getattr(options, name) == value and not family.is_gaussian:
            raise ValueError(
                f"{name}={value!r} applies to the Gaussian family alone, not to "
                f"family={options.family!r}. Leave out one of the two."
            )
    return family
