"""A formula's operators expanded into terms, by Wilkinson's rules as R and lme4 apply them."""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..encoding import MAX_TERMS, column_name
from ..expressions import Expression, column
from .syntax import Node, parse
from .variables import CONSTANTS, Columns, Variable, read_arguments, read_count

ModelTerm = tuple[Variable, ...]  # the product of these
_PENALISED_BASES = ("tp", "ts", "cr", "cs", "ps", "bs")  # mgcv's, for which ours can stand


class Terms(NamedTuple):
    has_intercept: bool
    terms: tuple[ModelTerm, ...]  # main effects first, then by order


class RandomTerm(NamedTuple):
    """``(effects | grouping)``, or with ``||``."""

    grouping: tuple[Hashable, ...]
    effects: Terms
    is_correlated: bool


class Smooth(NamedTuple):
    """``s(x, by = a, k = 10)``."""

    x: Variable
    by: Variable | None
    k: int | None  # the most degrees of freedom, with the constant


class Serial(NamedTuple):
    """``ar1(time | grouping)``, or ``ar1(time)`` for rows that are all one series."""

    time: Hashable
    grouping: tuple[Hashable, ...]
    is_alone: bool = False  # whether no other term names the grouping


class Formula(NamedTuple):
    response: Variable | None
    trials: Variable | None  # of cbind()
    fixed: Terms  # with the straight line of each curve
    lines: tuple[ModelTerm, ...]  # the fixed terms that are there only as part of a curve
    smooths: tuple[Smooth, ...]
    random: tuple[RandomTerm, ...]
    offset: Variable | None
    serial: Serial | None = None

    @property
    def variables(self) -> list[Variable]:
        """Those of the fixed and the random terms, once each."""
        parts = (self.fixed, *(each.effects for each in self.random))
        return list(dict.fromkeys(v for part in parts for term in part.terms for v in term))

    @property
    def groupings(self) -> tuple[tuple[Hashable, ...], ...]:
        return tuple(dict.fromkeys(each.grouping for each in self.random))

    @property
    def columns(self) -> list[Hashable]:
        """Those that a prediction reads."""
        variables = filter(None, [*self.variables, self.trials, self.offset])
        used = [*(each.expression.columns for each in variables), *self.groupings]
        used += [(self.serial.time,)] if self.serial else []
        return list(dict.fromkeys(label for labels in used for label in labels))


def split_sides(text: Any) -> tuple[Node | None, Node]:
    if not isinstance(text, str):
        raise ValueError(f"formula must be text, such as 'y ~ x + (1 | group)', not {text!r}.")
    tree = parse(text)
    if tree.is_infix("~"):
        return tree.children[0].bare, tree.children[1]
    return None, tree.children[0] if (tree.kind, tree.value) == ("prefix", "~") else tree


def read_formula(
    text: Any, labels: Iterable[Hashable], *, has_y: bool = False, reserved: Sequence[Hashable] = ()
) -> Formula:
    """Resolve a formula against the labels of a frame's columns.

    With ``has_y`` the target is given apart, and may stand for a column of the left side.
    ``.`` leaves out the ``reserved`` columns, and those of the left side, groupings and offsets.
    """
    left, right = split_sides(text)
    columns = Columns({column_name(label): label for label in labels})
    response, trials = _read_left(left, columns, has_y) if left else (None, None)
    taken = [*reserved, *(c for v in (response, trials) if v for c in v.expression.columns)]
    offsets = [n.value for c in _outside_calls(right) if c.is_call("offset") for n in names_in(c)]
    taken += [columns.labels.get(name) for name in (*grouping_names(right), *offsets)]
    expansion = _Expansion(columns, [c for c in columns.labels.values() if c not in taken])
    written = expansion.terms(right, is_top=True)

    # A curve is penalised only for bending, so its straight line is a fixed term.
    wanted: list[ModelTerm] = []
    for x, by, _ in expansion.smooths:
        wanted += [(x,)] if by is None else [(by,), (x, by)]
    added = [term for term in dict.fromkeys(wanted) if set(term) not in map(set, written.terms)]
    fixed = written._replace(terms=tuple(sorted([*written.terms, *added], key=len)))
    lines = tuple(term for term in added if any(term[0] == each.x for each in expansion.smooths))
    offset = None
    for each in expansion.offsets:
        offset = each if offset is None else _added(offset, each)
    serial = expansion.placed_serial()
    smooths, random = (
        tuple(dict.fromkeys(expansion.smooths)),
        tuple(dict.fromkeys(expansion.random)),
    )
    formula = Formula(response, trials, fixed, lines, smooths, random, offset, serial)
    if not (fixed.has_intercept or fixed.terms):
        raise right.error("The formula has neither an intercept nor a fixed term. Add one.")
    if response and left and response.expression in (each.expression for each in formula.variables):
        raise left.error(f"The target {response.name!r} is on the right of the formula too.")
    return formula


def _read_left(left: Node, columns: Columns, has_y: bool) -> tuple[Variable, Variable | None]:
    absent = [n.value for n in names_in(left) if n.value not in (*columns.labels, *CONSTANTS)]
    if has_y and absent:
        columns = Columns({**columns.labels, absent[0]: absent[0]})
    if left.is_call("factor", "as.factor"):
        return columns.variable(left), None
    if not left.is_call("cbind"):
        if not (expression := columns.expression(left)).columns:
            raise left.error("The left side of the formula names no column.")
        return Variable(str(left), expression), None
    if len(left.children) != 2:
        raise left.error("cbind() takes the successes and the failures, as in cbind(k, n - k).")
    nodes = [each.bare for each in left.children]
    successes, failures = (Variable(str(each), columns.expression(each)) for each in nodes)
    # In cbind(k, n - k) the trials are n, and a prediction then needs no k.
    if nodes[1].kind == "sum" and list(map(str, nodes[1].children[1:])) == [f"-{nodes[0]}"]:
        total = nodes[1].children[0]
        return successes, Variable(str(total), columns.expression(total))
    return successes, _added(successes, failures)


def _added(first: Variable, second: Variable) -> Variable:
    total = Expression("+", (first.expression, second.expression))
    return Variable(f"{first.name} + {second.name}", total)


def names_in(node: Node) -> list[Node]:
    """The names that may be columns, which those of arguments are not."""
    children = node.children[node.is_infix("=") :]
    return [node] if node.kind == "name" else [name for c in children for name in names_in(c)]


def grouping_names(right: Node) -> list[str]:
    nodes = _outside_calls(right)
    nodes += [child.bare for node in nodes if node.is_call("ar1") for child in node.children]
    bars = [node for node in nodes if node.is_infix("|", "||")]
    return list(dict.fromkeys(name.value for bar in bars for name in names_in(bar.children[1])))


def _outside_calls(node: Node) -> list[Node]:
    children = () if node.kind == "call" else node.children
    return [node, *(each for child in children for each in _outside_calls(child))]


_Set = frozenset[Variable]  # a term; the empty one is the intercept


@dataclass
class _Expansion:
    """Expands the right side, and gathers what is not a fixed term on its way."""

    columns: Columns
    rest: list[Hashable]  # what . stands for
    order: dict[Variable, int] = field(default_factory=dict)  # of first appearance
    smooths: list[Smooth] = field(default_factory=list)
    random: list[RandomTerm] = field(default_factory=list)
    offsets: list[Variable] = field(default_factory=list)
    processes: list[Node] = field(default_factory=list)

    def terms(self, node: Node, *, is_top: bool = False) -> Terms:
        found = self._add({frozenset(): None}, node, True, is_top)
        terms = [tuple(sorted(term, key=self.order.__getitem__)) for term in found if term]
        return Terms(frozenset() in found, tuple(sorted(terms, key=len)))

    def _add(
        self, found: dict[_Set, None], node: Node, adds: bool, is_top: bool
    ) -> dict[_Set, None]:
        """Add the terms of ``node`` to those ``found``, or take them away."""
        if node.kind == "prefix" and node.value in "+-":
            return self._add(found, node.children[0], adds == (node.value == "+"), is_top)
        if node.kind == "sum":
            for child in node.children:
                self._add(found, child, adds, is_top)
            return found
        if is_top and adds and self._take_special(node.bare):
            return found
        if node.kind == "group":
            # A subtraction stays within its parentheses, but that of the intercept does not.
            inner = self._add({frozenset(): None}, node.bare, True, is_top and adds)
            if frozenset() not in inner:
                found.pop(frozenset(), None)
            terms = [term for term in inner if term]
        elif node.kind == "number" and node.value in ("0", "1"):
            terms, adds = [frozenset()], adds == (node.value == "1")
        else:
            terms = self._expand(node)
        for term in terms:
            if adds:
                found[term] = None
            else:
                found.pop(term, None)
        return found

    def _operand(self, node: Node) -> list[_Set]:
        return [term for term in self._add({}, node, True, False) if term]

    def _expand(self, node: Node) -> list[_Set]:
        if node.is_infix("^"):
            base = terms = self._operand(node.children[0])
            for _ in range(min(read_count(node.children[1], 1, 99), len(base)) - 1):
                terms = _crossed(node, base, terms)
            return terms
        if node.is_infix(":", "*", "/", "%in%"):
            left, right = map(self._operand, node.children)
            if node.value == "/":
                return left + _crossed(node, [frozenset().union(*left)], right)
            if node.value == "%in%":
                return _crossed(node, left, [frozenset().union(*right)])
            return (left + right) * (node.value == "*") + _crossed(node, left, right)
        if node.is_infix("|", "||") or node.is_call("s", "offset", "ar1"):
            hint = " For a curve in each level, write s(x, by = a)." * node.is_call("s")
            raise node.error(f"{node} can only be added to the formula, as a term by itself.{hint}")
        if node.kind == "name" and node.value == ".":
            variables = [Variable(column_name(label), column(label)) for label in self.rest]
        elif node.kind in ("name", "call"):
            variables = [self.columns.variable(node)]
        elif node.kind == "text":
            raise node.error("Put a column's name in backticks, not in quotes.")
        elif node.value == "~":
            raise node.error("A formula has one ~, with the target on its left.")
        else:
            raise node.error(f"{node} is not a term. Arithmetic goes inside I(), as in I(x / 10).")
        for variable in variables:
            self.order.setdefault(variable, len(self.order))
        return [frozenset([variable]) for variable in variables]

    def _take_special(self, node: Node) -> bool:
        if node.is_infix("|", "||"):
            effects = _Expansion(self.columns, self.rest).terms(node.children[0])
            if not (effects.has_intercept or effects.terms):
                raise node.error("This term has no effect left of its bar. Write (1 | group).")
            for grouping in self._groupings(node.children[1]):
                self._add_random(node, RandomTerm(grouping, effects, node.value == "|"))
        elif node.is_call("offset"):
            inner = read_arguments(node, ("x",))["x"]
            self.offsets.append(Variable(str(inner), self.columns.expression(inner)))
        elif node.is_call("s"):
            self.smooths.append(self._smooth(node))
        elif node.is_call("ar1"):
            self.processes.append(node)
        else:
            return False
        return True

    def placed_serial(self) -> Serial | None:
        """The ``ar1()`` term. A grouping that only it names joins the others, with a level."""
        if not self.processes:
            return None
        node, *others = self.processes
        if others:
            raise others[0].error("A formula can have one process in time. Keep one ar1().")
        inner = read_arguments(node, ("x",))["x"].bare
        if not inner.is_infix("|"):
            if self.random:
                raise node.error(f"Say whose series it is, as in ar1({inner} | group).")
            return Serial(self._time(inner), ())
        time, (*outer, grouping) = self._time(inner.children[0]), self._groupings(inner.children[1])
        if outer:
            raise inner.children[1].error("ar1() takes one grouping. For b within a, write a:b.")
        for each in self.random:
            if set(each.grouping) == set(grouping):
                return Serial(time, each.grouping)
        self.random.append(RandomTerm(grouping, Terms(True, ()), True))
        return Serial(time, grouping, is_alone=True)

    def _time(self, node: Node) -> Hashable:
        """glmmTMB's ``0 + factor(time)`` is read too."""
        variables = [v for term in _Expansion(self.columns, []).terms(node).terms for v in term]
        if len(variables) != 1 or variables[0].degree or variables[0].expression.arguments:
            raise node.error("ar1() takes one column of times, as in ar1(visit | patient).")
        return variables[0].expression.value

    def _add_random(self, node: Node, term: RandomTerm) -> None:
        for other in self.random:
            if set(other.grouping) != set(term.grouping):
                continue
            term, (has_level, slopes) = term._replace(grouping=other.grouping), other.effects
            shared = set(map(frozenset, slopes)) & set(map(frozenset, term.effects.terms))
            if term != other and (shared or (has_level and term.effects.has_intercept)):
                raise node.error(
                    "This term repeats an effect that the grouping already has, so their variances "
                    "cannot be told apart. To leave out its intercept, write (0 + x | group)."
                )
        self.random.append(term)

    def _groupings(self, node: Node) -> list[tuple[Hashable, ...]]:
        node = node.bare
        if node.is_call("factor", "as.factor") and len(node.children) == 1:
            return self._groupings(node.children[0])
        if node.kind == "name":
            return [(self.columns.find(node),)]
        if not node.is_infix(":", "/"):
            raise node.error("A grouping is a column, a:b for their combinations, or a/b for both.")
        outer, inner = map(self._groupings, node.children)
        within = [tuple(dict.fromkeys(outer[-1] + each)) for each in inner]
        return outer * (node.value == "/") + within

    def _smooth(self, node: Node) -> Smooth:
        given = read_arguments(node, ("x",), ("by", "k", "bs"))
        if "bs" in given and given["bs"].value not in _PENALISED_BASES:
            hint = "Write (1 | group)." if given["bs"].value == "re" else "Leave out bs."
            raise given["bs"].error(f"A curve is always a penalised spline. {hint}")
        x = self.columns.variable(given["x"].bare)
        by = self.columns.variable(given["by"].bare) if "by" in given else None
        if x.degree or (by and (by.degree or by == x)):
            raise node.error("A curve takes one number, and by takes one other column.")
        return Smooth(x, by, read_count(given["k"], 3, 1000) if "k" in given else None)


def _crossed(node: Node, left: list[_Set], right: list[_Set]) -> list[_Set]:
    terms: dict[_Set, None] = {}
    for first, second in itertools.product(left, right):
        terms[first | second] = None
        if len(terms) > MAX_TERMS:
            raise node.error(f"This expands to more than the limit of {MAX_TERMS:,} terms.")
    return list(terms)
