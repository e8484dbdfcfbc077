"""A formula's terms as columns of numbers, by the rules of R's ``model.matrix``."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import pandas as pd

from ...wording import quote
from ..encoding import MAX_TERMS, Encoding, Factor, Source, Term
from ..expressions import Expression
from ..tallies import Labels, Tally
from .terms import Formula, ModelTerm, Terms
from .variables import Variable


class Derived(NamedTuple):
    """One column that a variable gives; ``poly`` gives several."""

    variable: Variable
    name: str
    expression: Expression  # with nothing left to learn


class Block(NamedTuple):
    """Random effects with an unstructured covariance."""

    has_level: bool
    slopes: tuple[int, ...]  # positions in the encoding, as are those below

    @property
    def size(self) -> int:
        return self.has_level + len(self.slopes)


class Curve(NamedTuple):
    name: str
    x: int
    by: int | None  # the term that multiplies it
    k: int | None
    line: int | None  # its straight line, unless that is a term of the formula too


class Coding(NamedTuple):
    encoding: Encoding
    has_intercept: bool
    listed: tuple[int, ...]  # the terms that get a coefficient, in R's order
    lines: tuple[int, ...]  # the further linear terms, which belong to the curves
    curves: tuple[Curve, ...]
    blocks: tuple[tuple[Block, ...], ...]  # for each grouping

    @property
    def linear(self) -> tuple[int, ...]:
        return self.listed + self.lines


def code_formula(formula: Formula, derived: Sequence[Derived], tallies: Sequence[Tally]) -> Coding:
    """``tallies`` summarise the ``derived`` columns of the formula's variables."""
    coder = _Coder(derived, tallies)
    fixed = coder.code(formula.fixed, lines=formula.lines)
    listed = [
        at for term, positions in fixed.items() if term not in formula.lines for at in positions
    ]
    for variable in dict.fromkeys(variable for term in fixed for variable in term):
        listed += coder.flags[variable][:1]
    lines = tuple(at for term in formula.lines for at in fixed[term])

    curves = []
    for x, by, k in formula.smooths:
        if x in coder.references:
            raise ValueError(f"s({x.name}) needs numbers, but {x.name!r} is a category.")
        name, at = f"s({x.name})", coder.factors[x][0][0].term
        for multiplier in [None] if by is None else coder.code(Terms(False, ((by,),)))[by,]:
            encoding = coder.encoding
            rest = () if multiplier is None else encoding.factors(multiplier)
            line = next(
                (j for j in lines if encoding.factors(j) == (Factor(at, True), *rest)), None
            )
            suffix = "" if multiplier is None else f":{encoding.terms[multiplier].name}"
            curves.append(Curve(name + suffix, at, multiplier, k, line))

    blocks: dict[tuple[Hashable, ...], list[Block]] = {each: [] for each in formula.groupings}
    for grouping, effects, is_correlated in formula.random:
        # Effects that are independent at x = 0 are not so at the mean of x.
        coded = coder.code(effects, centre=is_correlated)
        slopes = tuple(at for positions in coded.values() for at in positions)
        if is_correlated:
            blocks[grouping].append(Block(effects.has_intercept, slopes))
        else:
            blocks[grouping] += [Block(True, ())] * effects.has_intercept
            blocks[grouping] += [Block(False, (at,)) for at in slopes]
    ordered = [sorted(each, key=lambda block: not block.has_level) for each in blocks.values()]
    linear = formula.fixed.has_intercept, tuple(listed), lines
    return Coding(coder.encoding, *linear, tuple(curves), tuple(map(tuple, ordered)))


_Named = tuple[Factor, str]


class _Coder:
    """Starts from each variable's own terms, and appends their products as they are asked for."""

    def __init__(self, derived: Sequence[Derived], tallies: Sequence[Tally]) -> None:
        variables = list(dict.fromkeys(each.variable for each in derived))
        self.keys = {variable: _key(variable, variables) for variable in variables}
        self.factors: dict[Variable, list[_Named]] = {variable: [] for variable in variables}
        self.flags: dict[Variable, list[int]] = {variable: [] for variable in variables}
        self.references: dict[Variable, _Named] = {}
        self.sources: list[Source] = []
        self.terms: list[Term] = []
        self.products: dict[tuple[Factor, ...], int] = {}
        for (variable, name, expression), tally in zip(derived, tallies, strict=True):
            own, key = Encoding.from_tallies([_relevelled(tally, variable)]), self.keys[variable]
            (source,) = own.sources
            is_own = expression == Expression("column", value=key)
            self.sources.append(
                source._replace(column=key, expression=None if is_own else expression)
            )
            if source.levels is not None and len(source.levels) < 2:
                raise ValueError(
                    f"The category {name!r} has only the level {quote(source.levels)}, so it has "
                    "no effect to estimate. Leave it out of the formula."
                )
            for term in own.terms:
                self._note(variable, term, source.levels)
                self.terms.append(term._replace(column=key))

    def _note(self, variable: Variable, term: Term, levels: pd.Index | None) -> None:
        at = len(self.terms)
        if term.kind == "missing":
            self.flags[variable].append(at)
        elif term.is_reference:
            self.references[variable] = Factor(at, False), term.name
        else:
            self.factors[variable].append((Factor(at, False), term.name))
            if levels is not None and len(levels) == 2:
                name = f"{variable.name}[{levels.tolist()[0]}]"
                self.references[variable] = Factor(at, False, True), name

    @property
    def encoding(self) -> Encoding:
        return Encoding(tuple(self.sources), tuple(self.terms), tuple(self.products))

    def code(
        self, model: Terms, *, centre: bool = True, lines: Sequence[ModelTerm] = ()
    ) -> dict[ModelTerm, list[int]]:
        """The positions of each term's columns. As in mgcv, the ``lines`` of curves are centred."""
        coded: dict[ModelTerm, list[int]] = {}
        earlier: list[frozenset[Variable]] = [frozenset()]
        spanned: set[frozenset[Factor]] = {frozenset()} if model.has_intercept else set()
        lacks_constant = not model.has_intercept
        for term in model.terms:
            choices = []
            for variable in term:
                # A category keeps its first level unless the rest of the term came before.
                margin = frozenset(term) - {variable}
                is_whole = variable in self.references and (
                    lacks_constant or not any(margin <= each for each in earlier)
                )
                lacks_constant &= not is_whole
                first = [self.references[variable]] if is_whole else []
                choices.append(first + self.factors[variable])
            if len(self.terms) + math.prod(map(len, choices)) * (len(term) > 1) > MAX_TERMS:
                raise ValueError(
                    f"The term {':'.join(each.name for each in term)} takes the model past the "
                    f"limit of {MAX_TERMS:,} terms. Drop it or merge rare categories."
                )
            coded[term] = []
            for reverse in itertools.product(*choices[::-1]):  # the first varies fastest
                factors, names = zip(*reverse[::-1], strict=True)
                if term in lines:
                    used = (factors[0]._replace(is_centred=True), *factors[1:])
                else:
                    used = _centred(factors, spanned) if centre else factors
                    spanned.add(frozenset(factors))
                coded[term].append(self._position(term, used, ":".join(names)))
            earlier.append(frozenset(term))
        return coded

    def _position(self, term: ModelTerm, factors: tuple[Factor, ...], name: str) -> int:
        if len(factors) == 1 and factors[0].is_centred:
            return factors[0].term
        if factors not in self.products:
            self.products[factors] = len(self.terms)
            scale = math.prod(self.terms[factor.term].scale for factor in factors)
            keys = tuple(self.keys[variable] for variable in term)
            self.terms.append(Term(name, keys, "product", None, False, 0.0, 0.0, scale))
        return self.products[factors]


def _centred(factors: tuple[Factor, ...], spanned: set[frozenset[Factor]]) -> tuple[Factor, ...]:
    """Centre each factor whose centring only adds multiples of columns that the model has."""
    margins, result = {frozenset(factors)}, []
    for factor in factors:
        added = {margin - {factor} for margin in margins}
        is_free = not factor.is_complement and added <= spanned
        margins |= added if is_free else set()
        result.append(factor._replace(is_centred=is_free))
    return tuple(result)


def _key(variable: Variable, variables: Sequence[Variable]) -> Hashable:
    """A column's own label, unless another variable has it too, as x does beside factor(x)."""
    has_namesake = any(each.name == variable.name and each != variable for each in variables)
    if variable.is_factor and has_namesake:
        return f"factor({', '.join([variable.name, *variable.first_levels])})"
    is_column = variable.expression.operator == "column" and not variable.degree
    return variable.expression.value if is_column else variable.name


def _relevelled(tally: Tally, variable: Variable) -> Tally:
    if not variable.first_levels or not isinstance(tally.content, Labels):
        return tally
    levels = tally.content.in_order()[0].tolist()
    by_text = {str(level).removesuffix(".0"): level for level in levels}
    by_text |= {str(level): level for level in levels}
    if unknown := [text for text in variable.first_levels if text not in by_text]:
        raise ValueError(
            f"The formula gives {variable.name!r} the level {quote(unknown)}, but its levels are "
            f"{quote(levels, 12)}."
        )
    order = dict.fromkeys([*(by_text[text] for text in variable.first_levels), *levels])
    values = tally.content.values.astype(object).astype(pd.CategoricalDtype(list(order)))
    return tally._replace(content=tally.content._replace(values=values))
