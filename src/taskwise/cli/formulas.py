"""Reading the columns that ``--formula`` names from a file."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..io.headers import MissingColumnError
from ..io.roles import Dataset
from ..tables.formulas.syntax import Node
from ..tables.formulas.terms import grouping_names, names_in, read_formula, split_sides
from ..tables.formulas.variables import CONSTANTS
from .fitting import names
from .options import Fitting


def target_of(formula: str, target: str | None) -> str:
    """The first column of the left side, or else ``--target``."""
    left = split_sides(formula)[0]
    if (left is None) == (target is None):
        raise ValueError("Name the target once: on the left of the formula, as in 'y ~ x'.")
    if left is not None and not names_in(left):
        raise left.error("The left side of the formula names no column.")
    return names_in(left)[0].value if left is not None else str(target)


def has_plain_target(formula: str) -> bool:
    """Whether the target is a column as it stands, which may hold classes."""
    left = split_sides(formula)[0]
    return left is None or left.kind == "name" or left.is_call("factor", "as.factor")


def has_trials(formula: str) -> bool:
    left = split_sides(formula)[0]
    return left is not None and left.is_call("cbind")


def read_for_formula(
    formula: str, options: Fitting, read: Callable[..., Dataset], others: Sequence[str] = ()
) -> Dataset:
    """``read`` takes the options, and as ``only`` the columns to read if they are not all.

    Flags name the ``others``.
    """
    left, right = split_sides(formula)
    nodes = [*(names_in(left) if left else []), *names_in(right)]
    wanted: dict[str, Node] = {}
    for node in nodes:
        wanted.setdefault(node.value, node)
    has_dot = wanted.pop(".", None) is not None
    wanted.pop(options.target, None)
    if (options.features or options.drop) and not has_dot:
        raise ValueError("The formula names its columns, so leave out --features and --drop.")
    # Groupings are read as labels, but may have gaps, which a formula drops.
    labels = [f'"{name.replace(chr(34), 2 * chr(34))}"' for name in grouping_names(right)]
    reading = replace(options, categorical=[*(options.categorical or []), *labels])
    while True:
        try:
            data = read(reading, only=None if has_dot else [*dict.fromkeys([*wanted, *others])])
            break
        except MissingColumnError as error:
            if error.name not in (node.value for node in nodes):
                raise
            if error.name not in CONSTANTS or wanted.pop(error.name, None) is None:
                raise next(n for n in nodes if n.value == error.name).error(str(error)) from None
    groupings = read_formula(formula, data.X.columns, has_y=True).groupings
    declared = {name.strip().casefold() for name in names(options.categorical)}
    roles = data.roles._replace(
        task=str(groupings[0][0]) if groupings else None,
        groupings=[list(map(str, each)) for each in groupings],
        categorical=[name for name in data.roles.categorical if name.casefold() in declared],
    )
    return data._replace(roles=roles)
