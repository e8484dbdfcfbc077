"""The options resolved against a frame: which columns play which part."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..solvers.families import Family
from ..solvers.mixed.problem import Integration
from ..tables.data import Data, RowSource
from ..tables.encoding import Encoding, column_name, tally_columns
from ..tables.expressions import Expression, column
from ..tables.formulas.coding import Coding, Derived, code_formula
from ..tables.formulas.learning import Learner, tally_derived
from ..tables.formulas.terms import Formula, read_formula
from ..tables.formulas.variables import Variable
from ..tables.inputs import find_column, find_columns
from ..tables.options import check_choice, is_auto
from ..tables.response import Response
from ..tables.tallies import Tally
from ..wording import quote
from .options import AdditiveOptions, Roles
from .outcomes import find_family, find_zero_columns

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
    reml: bool = True
    response: Response | None = None
    n_dropped: int = 0  # rows, for their gaps
    formula: Formula | None = None  # which then stands for the roles, the slopes and interactions
    derived: tuple[Derived, ...] = ()  # its variables
    size_expression: Expression | None = None  # if ``size`` only names what it derives
    offset: Expression | None = None  # of a Gaussian model; under a log link it is in the size
    pooled: Columns | None = None  # the features to pool, unless their sizes are to decide
    named_linear: Columns = ()  # if ``linear`` is a list
    trees: Literal["auto", "on", "off"] = "off"
    time: Hashable | None = None  # of a process in time
    noise_columns: Columns = ()
    noise_factors: Columns = ()  # those of them that are written as factor(column)
    zero_columns: Columns = ()

    @property
    def features(self) -> list[Hashable]:
        used = {label for role in (*self.roles, *self.interactions) for label in role}
        used |= {*(self.pooled or ()), *self.zero_columns}
        return [label for label in self.columns if label in used]

    @property
    def expanded(self) -> set[Hashable]:
        """The columns that are named as slopes or in interactions, and so cannot be pooled."""
        named = [self.zero_columns, *(each.columns for each in self.varying if each.is_named)]
        return {label for columns in (*self.interactions, *named) for label in columns}

    @property
    def admits_trees(self) -> bool:
        return self.formula is None and bool(self.roles.smooth)

    @property
    def is_plain(self) -> bool:
        """Whether nothing is left for the data to choose: no curves, and only named slopes.

        Such a model has one noise variance, unless each task's own is asked for.
        """
        if self.formula is not None:
            return True
        chosen = any(each.columns and not each.is_named for each in self.varying)
        return not self.roles.smooth and not chosen and self.noise != "per_task"

    def noise_categories(self, frame: pd.DataFrame, categorical: Any) -> list[Hashable]:
        """The noise's columns that are categories, there or elsewhere, though of numbers."""
        known = [
            *self.noise_factors,
            *find_columns(frame, categorical, "categorical"),
            *itertools.chain(*self.groupings),
        ]
        factors = [each.expression for each in self.derived if each.variable.is_factor]
        return [c for c in self.noise_columns if c in known or column(c) in factors]

    def tally(self, data: Data, weights: np.ndarray, categorical: Any) -> list[Tally]:
        if self.formula is not None:
            return tally_derived(self.derived, data, weights, categorical)
        declared = [*find_columns(data.frame, categorical, "categorical"), *(self.pooled or ())]
        return tally_columns(data.frame, self.features, weights, declared)

    def encode(self, tallies: Sequence[Tally]) -> tuple[Encoding, Coding | None]:
        """Also return where a formula's terms are in the encoding."""
        if self.formula is not None:
            coding = code_formula(self.formula, self.derived, tallies)
            return coding.encoding, coding
        encoding = Encoding.from_tallies(tallies, seasonal=bool(self.roles.smooth))
        return encoding.with_interactions(self.interactions, self.roles.linear), None


def specify(
    options: AdditiveOptions, given: RowSource, *, has_y: bool, labels: bool = False
) -> tuple[Specification, RowSource]:
    """Also return the rows to fit. Those ``given`` have their target as it came, gaps and all."""
    family = _find_family(options)
    check_choice("missing", options.missing, ("auto", "drop", "impute"))
    size = family.size_role and getattr(options, family.size_role)
    size = None if size is None else find_column(given.frame, size, str(family.size_role))
    if options.formula is None:
        spec, response = specify_roles(options, given.frame, family, size), Response()
        used = [*spec.features, *itertools.chain(*spec.groupings), *[size] * (size is not None)]
    else:
        spec, response, used = _from_formula(options, given, family, size, has_y)
    spec = _with_zero_columns(spec, options, given.frame)
    used += spec.zero_columns
    if family.size_role == "trials" and family.has_dispersion and spec.size is None:
        raise ValueError(
            f"family={family.name!r} needs `trials`, or cbind() in a formula: one trial a row "
            "says nothing of a dispersion. For such rows use family='binomial'."
        )
    spec = _with_residual(spec, options, given.frame)
    used += [*spec.noise_columns, *[spec.time] * (spec.time is not None)]
    if spec.noise == "per_task" and not spec.groupings:
        raise ValueError("noise='per_task' needs groups. Name them, or leave out noise.")
    if options.missing == "drop" or (options.missing == "auto" and spec.formula is not None):
        response = response._replace(required=tuple(dict.fromkeys(used)))
    rows = given.observed(response, labels)
    n_dropped = 0 if response.required is None else sum(given.collect(len)) - sum(rows.collect(len))
    return spec._replace(
        integration="laplace" if options.integration == "laplace" else "auto",
        reml=options.reml,
        response=None if response == Response() else response,
        n_dropped=n_dropped,
        trees=_trees(options.trees, spec),
    ), rows


def _trees(option: Any, spec: Specification) -> Literal["auto", "on", "off"]:
    if not (is_auto(option) or isinstance(option, bool | np.bool_)):
        raise ValueError(f"trees must be 'auto', True or False, not {option!r}.")
    if is_auto(option) or not option:
        return "auto" if option and spec.admits_trees else "off"
    if not spec.admits_trees:
        reason = "a formula is fitted as written" if spec.formula else "no column is in smooth"
        raise ValueError(f"Trees cannot be insisted on here, since {reason}. Leave trees out.")
    return "on"


def _with_residual(
    spec: Specification, options: AdditiveOptions, frame: pd.DataFrame
) -> Specification:
    """Add the time and the noise, whose columns need play no other part."""
    time = spec.formula.serial.time if spec.formula and spec.formula.serial else None
    if options.time is not None:
        if time is not None:
            raise ValueError("The formula's ar1() says all that time would. Leave out one of them.")
        time = find_column(frame, options.time, "time")
    is_word = isinstance(options.noise, str)
    keys = [] if is_word else list(options.noise)
    bare = [key if isinstance(key, str) and key in frame else without_factor(key) for key in keys]
    noise = tuple(find_columns(frame, bare, "noise"))
    left = spec.formula.response if spec.formula else None
    for name, named in (("time", [time]), ("noise", noise)):
        if left and (both := {*left.expression.columns} & {*named}):
            raise ValueError(f"{name} names the target {quote(both)}. Name another column.")
    factors = tuple(name for name, key in zip(bare, keys, strict=True) if name != key)
    if noise and not spec.family.is_gaussian:
        raise ValueError(
            f"noise={list(noise)!r} applies to the Gaussian family alone, not to "
            f"family={options.family!r}. Leave out one of the two."
        )
    columns = tuple(dict.fromkeys([*spec.columns, *noise, *[time] * (time is not None)]))
    kind = options.noise if is_word else "common"
    spec = spec._replace(columns=columns, time=time, noise=kind)
    return spec._replace(noise_columns=noise, noise_factors=factors)


def without_factor(key: Any) -> Any:
    """The column in ``"factor(visit)"``. Any other key is returned as it is."""
    is_factor = isinstance(key, str) and key.startswith("factor(") and key.endswith(")")
    return key.removeprefix("factor(")[:-1].strip(" `") if is_factor else key


def _with_zero_columns(
    spec: Specification, options: AdditiveOptions, frame: pd.DataFrame
) -> Specification:
    """Under a formula they are encoded as further variables, which are in no term."""
    labels = find_zero_columns(options, frame, spec.features, spec.groupings)
    if spec.formula is None:
        return spec._replace(zero_columns=labels)
    if (left := spec.formula.response) and (both := {*left.expression.columns} & {*labels}):
        raise ValueError(f"zero_columns lists the target {quote(both)}. Leave it out.")
    known = [each.variable.expression for each in spec.derived if not each.variable.degree]
    new = [Variable(column_name(c), column(c)) for c in labels if column(c) not in known]
    order = [c for c in frame.columns.tolist() if c in spec.columns or c in labels]
    return spec._replace(
        columns=tuple(dict.fromkeys([*order, *spec.columns])),
        derived=(*spec.derived, *(Derived(each, each.name, each.expression) for each in new)),
        zero_columns=labels,
    )


def _from_formula(
    options: AdditiveOptions, given: RowSource, family: Family, size: Hashable | None, has_y: bool
) -> tuple[Specification, Response, list[Hashable]]:
    """Also return the left side, and the columns that a prediction reads."""
    unset = AdditiveOptions()
    for name in ("task", "linear", "smooth", "varying", "interactions", "pooled"):
        value, default = getattr(options, name), getattr(unset, name)
        if not (
            value is None
            if default is None
            else isinstance(value, type(default)) and value == default
        ):
            raise ValueError(f"A formula says all that {name} would. Leave out one of the two.")
    frame, reserved = given.frame, [size] * (size is not None)
    formula = read_formula(options.formula, frame.columns.tolist(), has_y=has_y, reserved=reserved)
    # As in R, scale() and poly() learn from all rows, also those that are dropped for a gap.
    learner = Learner(given, is_weighted=options.weight_kind == "frequency")
    derived = tuple(each for variable in formula.variables for each in learner.derive(variable))
    trials, offset, response = (
        None if each is None else learner.derive(each)[0]
        for each in (formula.trials, formula.offset, formula.response)
    )
    used = [*formula.columns, *reserved]
    kept = {*used, *find_columns(frame, options.categorical, "categorical")}
    is_named = all(isinstance(label, str) for label in frame.columns)
    columns = dict.fromkeys(
        [*(c for c in frame.columns.tolist() if c in kept or not is_named), *used]
    )
    fixed, slopes = (
        list(dict.fromkeys(c for term in terms for v in term for c in v.expression.columns))
        for terms in (
            formula.fixed.terms,
            [t for each in formula.random for t in each.effects.terms],
        )
    )
    roles = Roles(fixed, [c for each in formula.smooths for c in each.x.expression.columns], slopes)
    varying = (Varying([], True),) * max(len(formula.groupings), 1)
    spec = Specification(tuple(columns), formula.groupings, roles, varying, (), family, size)
    spec = _with_size(spec._replace(formula=formula, derived=derived), trials, offset)
    return spec, Response(response.name, response.expression) if response else Response(), used


def _with_size(
    spec: Specification, trials: Derived | None, offset: Derived | None
) -> Specification:
    family, name, size = spec.family, None, None
    if trials is not None:
        if family.size_role != "trials" or spec.size is not None:
            raise ValueError(
                "cbind() counts successes out of trials. It needs an AdditiveRegressor with "
                "family='binomial', and takes the place of `trials`."
            )
        name, size = trials.name, trials.expression
    if offset is not None and family.is_location:
        return spec._replace(offset=offset.expression)
    if offset is not None:
        if family.size_role != "exposure":
            raise ValueError(
                f"offset() applies to the families with the identity or the log link, not to "
                f"family={family.name!r}. Make {offset.name} a term of the formula instead."
            )
        name, size = f"exp({offset.name})", Expression("exp", (offset.expression,))
        if offset.expression.operator == "log":
            name, size = (
                offset.name.removeprefix("log(").removesuffix(")"),
                offset.expression.arguments[0],
            )
        if spec.size is not None:
            name, size = f"{spec.size} * {name}", Expression("*", (column(spec.size), size))
    if size is None:
        return spec
    is_column = size.operator == "column"
    return (
        spec._replace(size=size.value)
        if is_column
        else spec._replace(size=name, size_expression=size)
    )


def specify_roles(
    options: AdditiveOptions, frame: pd.DataFrame, family: Family, size: Hashable | None
) -> Specification:
    groupings = () if options.task is None else find_groupings(frame, options.task)
    reserved = [label for columns in groupings for label in columns]
    if size in reserved:
        raise ValueError(f"{family.size_role}={size!r} is a task column. Name another.")
    # A column that is only part of a combination, as a split plot's treatment is, may be a feature.
    named = _named_features(options, frame)
    reserved = [label for label in reserved if (label,) in groupings or label not in named]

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
    spec = Specification(labels, groupings, roles, varying, tuple(pairs.values()), family, size)
    pooled = None if is_auto(options.pooled) else tuple(columns(options.pooled, "pooled"))
    return spec._replace(pooled=pooled, named_linear=() if _is_all(options.linear) else (*linear,))


def _named_features(options: AdditiveOptions, frame: pd.DataFrame) -> set[Hashable]:
    varying = (
        options.varying.values() if isinstance(options.varying, Mapping) else [options.varying]
    )
    specs = [
        ("linear", options.linear),
        ("smooth", options.smooth),
        ("categorical", options.categorical),
    ]
    specs += [("varying", each) for each in varying]
    specs += [("interactions", pair) for pair in _pairs(options.interactions)]
    return {c for role, spec in specs if not _is_all(spec) for c in find_columns(frame, spec, role)}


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
    if not groupings:
        if not _is_all(varying) and varying is not None and len(varying):
            raise ValueError("varying names effects that differ by group, so it needs a task.")
        return [[]]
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
    if not isinstance(options.noise, list | tuple) and (
        not isinstance(options.noise, str) or options.noise not in ("auto", "common", "per_task")
    ):
        raise ValueError(
            "noise must be 'auto', 'common', 'per_task' or a list of columns, such as ['visit'], "
            f"not {options.noise!r}."
        )
    check_choice("integration", options.integration, ("auto", "laplace"))
    check_choice("weight_kind", options.weight_kind, ("frequency", "precision"))
    for name in ("log_target", "reml"):
        if getattr(options, name) not in (True, False):
            raise ValueError(f"{name} must be True or False, not {getattr(options, name)!r}.")
    family = find_family(options)
    gaussian_only = {"log_target": True, "noise": "per_task"}
    for name, value in gaussian_only.items():
        if getattr(options, name) == value and not family.is_gaussian:
            raise ValueError(
                f"{name}={value!r} applies to the Gaussian family alone, not to "
                f"family={options.family!r}. Leave out one of the two."
            )
    return family
