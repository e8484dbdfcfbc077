"""What a formula's terms are made of: columns, and functions of them."""

import difflib
import math
from collections.abc import Hashable, Mapping
from functools import reduce
from typing import NamedTuple

from ...wording import quote
from ..expressions import ARITHMETIC, FUNCTIONS, LOGIC, OF_TWO, Expression, column, constant
from .syntax import Node

_FACTORS = ("factor", "as.factor", "relevel")
CONSTANTS = {"pi": math.pi, "TRUE": 1.0, "T": 1.0, "FALSE": 0.0, "F": 0.0}
_MAX_DEGREE = 12
_IN_OTHER_WORDS = {
    "C": "Write factor(x).",
    "np.log": "Write log(x).",
    "Error": "Write each stratum as a grouping, as in (1 | block/plot).",
    **dict.fromkeys(("ns", "bs", "rcs"), "Write s(x) for a curve, or poly(x, 3)."),
    **dict.fromkeys(("te", "ti", "t2"), "A curve takes one column: write s(x) or s(x, by = a)."),
}


class Variable(NamedTuple):
    """One factor of a term. Its expression may hold ``"mean"`` and ``"rms"``, yet to be learned."""

    name: str  # as R prints it
    expression: Expression
    is_factor: bool = False  # whether the formula says that it is a category
    first_levels: tuple[str, ...] = ()  # as text, in the order that the formula gives
    degree: int = 0  # of poly()
    is_raw: bool = False  # whether poly() gives plain powers


class Columns(NamedTuple):
    """The frame's columns as a formula sees them."""

    labels: Mapping[str, Hashable]  # by name

    def find(self, node: Node) -> Hashable:
        if node.value in self.labels:
            return self.labels[node.value]
        names = {name.lower(): name for name in self.labels}
        hint = f"The columns are {quote(self.labels, 12)}."
        if near := difflib.get_close_matches(node.value.lower(), names, n=1):
            is_plain = names[near[0]].replace(".", "_").isidentifier()
            hint = f"Did you mean {repr(names[near[0]]) if is_plain else f'`{names[near[0]]}`'}?"
        raise node.error(f"The formula names {node.value!r}, which is not a column. {hint}")

    def variable(self, node: Node) -> Variable:
        """A name or a call that stands as a term."""
        if node.kind == "name":
            return Variable(node.value, column(self.find(node)))
        if node.is_call(*_FACTORS):
            found = self._factor(node)
        elif node.is_call("poly"):
            given = read_arguments(node, ("x", "degree"), ("raw",))
            degree = read_count(given["degree"], 1, _MAX_DEGREE) if "degree" in given else 1
            is_raw = "raw" in given and _flag(given["raw"])
            found = Variable(str(node), self.expression(given["x"]), degree=degree, is_raw=is_raw)
        else:
            found = Variable(str(node), self.expression(node))
        if not found.expression.columns:
            raise node.error(f"The term {node} names no column.")
        return found

    def expression(self, node: Node) -> Expression:
        """Here the operators are arithmetic's."""
        node = node.bare
        if node.kind == "number":
            return constant(float(node.value))
        if node.kind == "name":
            is_constant = node.value in CONSTANTS and node.value not in self.labels
            return constant(CONSTANTS[node.value]) if is_constant else column(self.find(node))
        if node.kind == "call":
            return self._call(node)
        if node.is_infix("==", "!=") and node.children[1].kind == "text":
            same = Expression("is", (self.expression(node.children[0]),), node.children[1].value)
            return same if node.value == "==" else Expression("!", (same,))
        if node.kind == "text":
            raise node.error('Text can only be compared with a column, as in I(sex == "F").')
        arguments = tuple(map(self.expression, node.children))
        if node.kind == "sum":
            return _sum(arguments)
        if node.kind == "prefix" and node.value in "+-":
            return arguments[0] if node.value == "+" else Expression("-", (constant(0), *arguments))
        if node.value not in ARITHMETIC | LOGIC:
            raise node.error(f"The operator {node.value} cannot stand in arithmetic.")
        return Expression(node.value, arguments)

    def _call(self, node: Node) -> Expression:
        name = node.value
        if name == "scale":
            given = read_arguments(node, ("x", "center", "scale"))
            x = self.expression(given["x"])
            if "center" not in given or _flag(given["center"]):
                x = Expression("-", (x, Expression("mean", (x,))))
            if "scale" not in given or _flag(given["scale"]):
                x = Expression("/", (x, Expression("rms", (x,))))
            return x
        if name == "log":
            logs = [
                Expression("log", (self.expression(each),))
                for each in read_arguments(node, ("x", "base")).values()
            ]
            return reduce(lambda x, base: Expression("/", (x, base)), logs)
        if name == "dummy" and [child.kind for child in node.children] == ["name", "text"]:
            same = Expression("is", (self.expression(node.children[0]),), node.children[1].value)
            return Expression("as.numeric", (same,))
        if name in OF_TWO and len(node.children) == 2:
            return Expression(name, tuple(map(self.expression, node.children)))
        if name in ("I", "mean", "sd", *FUNCTIONS):
            x = self.expression(read_arguments(node, ("x",))["x"])
            if name == "sd":
                return Expression("rms", (Expression("-", (x, Expression("mean", (x,)))),))
            return x if name == "I" else Expression(name, (x,))
        if name in (*_FACTORS, "poly", "s", "offset", "cbind"):
            raise node.error(f"{name}() cannot stand here, inside another term.")
        known = "factor, log, sqrt, exp, scale, poly, I, offset and s"
        hint = _IN_OTHER_WORDS.get(name, f"It has {known}, among others. Or add a column.")
        raise node.error(f"A formula has no function {name}() of these arguments. {hint}")

    def _factor(self, node: Node) -> Variable:
        option = "ref" if node.value == "relevel" else "levels"
        given = read_arguments(node, ("x", option))
        x = given["x"].bare
        inner = self._factor(x) if x.is_call(*_FACTORS) else Variable(str(x), self.expression(x))
        listed = [given[option]] if option in given else []
        listed = list(listed[0].children) if listed and listed[0].is_call("c") else listed
        for level in listed:
            if level.kind not in ("text", "number"):
                raise level.error('A level is a number, or text in quotes such as "placebo".')
        levels = dict.fromkeys([*(level.value for level in listed), *inner.first_levels])
        return inner._replace(is_factor=True, first_levels=tuple(levels))


def read_arguments(
    call: Node, positional: tuple[str, ...], named: tuple[str, ...] = ()
) -> dict[str, Node]:
    """A call's arguments by name, in the order of the parameters. The first is required."""
    given, free = {}, list(positional)
    for child in sorted(call.children, key=lambda child: not child.is_infix("=")):
        name, value = (free or [""])[0], child
        if child.is_infix("="):
            name, value = str(child.children[0]), child.children[1]
        if name not in (*positional, *named) or name in given:
            usage = ", ".join([*positional, *(f"{each} =" for each in named)])
            raise child.error(f"{call.value}() cannot take this argument. It takes ({usage}).")
        given[name], free = value, [each for each in free if each != name]
    if positional[0] not in given:
        raise call.error(f"{call.value}() needs a column.")
    return {name: given[name] for name in (*positional, *named) if name in given}


def read_count(node: Node, least: int, most: int) -> int:
    if not (node.kind == "number" and node.value.isdigit() and least <= float(node.value) <= most):
        raise node.error(f"The formula needs a whole number from {least} to {most} here.")
    return int(node.value)


def _flag(node: Node) -> bool:
    if str(node) not in ("TRUE", "T", "True", "FALSE", "F", "False"):
        raise node.error("The formula needs TRUE or FALSE here.")
    return node.value.startswith("T")


def _sum(summands: tuple[Expression, ...]) -> Expression:
    """As a balanced tree, whose depth stays small."""
    if len(summands) == 1:
        return summands[0]
    half = len(summands) // 2
    return Expression("+", (_sum(summands[:half]), _sum(summands[half:])))
