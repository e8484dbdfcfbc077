"""Type III hypotheses, by SAS's definition, which makes no use of the levels' names or order.

With an indicator for every level and every cell, an effect's hypotheses are the estimable
functions that involve only it and the effects that contain it, and that are orthogonal to those
which involve the containing effects alone (Goodnight 1980). With no empty cell they compare means
that give each level of the other categories the same weight.
"""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.linalg import orth

from ..tables.encoding import Encoding, Factor, column_name

Effect = tuple[Hashable, ...]  # the columns of a main effect or an interaction
# A product of uncentred terms as a sum of such products, none with a reference level.
_Polynomial = dict[frozenset[int], int]
_NEGLIGIBLE = 1e-7  # in matrices whose entries are of order 1


def effect_of(encoding: Encoding, at: int) -> Effect:
    return tuple(encoding.terms[factor.term].column for factor in encoding.factors(at))


def effect_name(effect: Effect) -> str:
    return ":".join(map(column_name, effect))


def type_three(
    encoding: Encoding, listed: Sequence[int], null: np.ndarray, *, has_intercept: bool
) -> dict[Effect, np.ndarray]:
    """Each effect's hypotheses, as rows over the intercept and the ``listed`` terms.

    The terms are uncentred and divided by their scale. Each column of ``null`` is a combination
    of them that is zero in every row, and ends at a term that has no coefficient.
    """
    effects: dict[Effect, list[int]] = {}
    for j, at in enumerate(listed, 1):
        # A column is tested for its values; whether it is missing is another matter.
        own = effects.setdefault(effect_of(encoding, at), [])
        own += [j] * (encoding.terms[at].kind != "missing")
    hypotheses = {effect: np.empty((0, 1 + len(listed))) for effect in effects}

    # As in lmerTest, an effect that repeats earlier ones leaves the model.
    last = len(null) - 1 - np.argmax(null[::-1] != 0, axis=0)
    effects = {effect: own for effect, own in effects.items() if not set(own) <= set(last)}
    null = null[:, np.isin(last, [j for own in effects.values() for j in own])]
    null = null / np.linalg.norm(null, axis=0)
    levels = _Levels(encoding)
    for linked in _linked(effects, null, has_intercept):
        places = [0] * has_intercept + [j for effect in linked for j in effects[effect]]
        terms = [levels.expand(encoding.factors(listed[j - 1]) if j else ()) for j in places]
        cells: dict[Effect, list[_Polynomial]] = {(): [levels.expand(())]} if has_intercept else {}
        cells |= {e: levels.cells(e, [listed[j - 1] for j in effects[e]]) for e in linked}
        columns = _coordinates(terms, cells)
        is_own = np.abs(null[[j for j in places if j]]).max(axis=0) > _NEGLIGIBLE
        # Whatever else is in such a combination is not estimable beside the terms here either.
        estimable = np.eye(len(places))
        if is_own.any():
            estimable = _annihilator(estimable, orth(null[places][:, is_own]))
        is_alone = has_intercept and len(linked) == 1 and not is_own.any()
        for effect in linked:
            rows = estimable[1:] if is_alone else _hypothesis(effect, estimable, columns, levels)
            # Denominator degrees of freedom depend on the rows' basis. One that is orthonormal in
            # the effect's own cells, in the user's units, singles out no level.
            units = [math.prod(encoding.terms[at].scale for at in min(c)) for c in cells[effect]]
            left, sizes, _ = np.linalg.svd(rows @ columns[effect] * units, full_matrices=False)
            rows = (left / sizes).T @ rows
            hypotheses[effect] = np.zeros((len(rows), 1 + len(listed)))
            hypotheses[effect][:, places] = rows
    return hypotheses


def _hypothesis(
    effect: Effect, estimable: np.ndarray, columns: dict[Effect, np.ndarray], levels: "_Levels"
) -> np.ndarray:
    outside = [each for other, each in columns.items() if not levels.contains(other, effect)]
    involved = _annihilator(estimable, np.hstack([estimable.T[:, :0], *outside]))
    containing = _annihilator(involved, columns[effect])
    everywhere = np.hstack(list(columns.values()))
    return _annihilator(involved, everywhere @ (containing @ everywhere).T)


def _annihilator(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the combinations of ``rows`` that are orthogonal to ``columns``."""
    left, sizes, _ = np.linalg.svd(rows @ columns)
    return left[:, np.count_nonzero(sizes > _NEGLIGIBLE) :].T @ rows


def _linked(
    effects: dict[Effect, list[int]], null: np.ndarray, has_intercept: bool
) -> list[list[Effect]]:
    """Sets of effects that can be dealt with apart, since they share no column and no alias."""
    if not has_intercept:  # then every category spans the constant
        return [list(effects)] * bool(effects)
    sets = DisjointSet(effects)
    first: dict[Hashable, Effect] = {}
    for effect, own in effects.items():
        aliases = np.flatnonzero(np.abs(null[own]).max(axis=0) > _NEGLIGIBLE)
        for link in (*((label,) for label in effect), *aliases):
            sets.merge(first.setdefault(link, effect), effect)
    return [sorted(each, key=effects.__getitem__) for each in sets.subsets()]


def _coordinates(
    terms: Sequence[_Polynomial], cells: dict[Effect, list[_Polynomial]]
) -> dict[Effect, np.ndarray]:
    """Each effect's cells as combinations of the terms, with a column for each cell."""
    every = [*terms, *itertools.chain(*cells.values())]
    place = {key: at for at, key in enumerate(dict.fromkeys(itertools.chain(*every)))}
    matrix = np.zeros((len(place), len(every)))
    for j, polynomial in enumerate(every):
        matrix[[place[key] for key in polynomial], j] = list(polynomial.values())
    solved = np.linalg.lstsq(matrix[:, : len(terms)], matrix[:, len(terms) :])[0]
    ends = np.cumsum([len(each) for each in cells.values()])
    return dict(zip(cells, np.split(solved, ends[:-1], axis=1), strict=True))


class _Levels:
    """The indicators of all the levels of each category, the reference among them."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        self.others: dict[Hashable, list[int]] = {
            source.column: [] for source in encoding.sources if source.levels is not None
        }
        for at, term in enumerate(encoding.terms):
            if term.column in self.others and term.kind == "level" and not term.is_reference:
                self.others[term.column].append(at)

    def contains(self, outer: Effect, inner: Effect) -> bool:
        """As in SAS, ``outer`` may add only categories. So ``a:x`` contains ``x`` and not ``a``."""
        return set(inner) <= set(outer) and set(outer) - set(inner) <= self.others.keys()

    def expand(self, factors: Iterable[Factor]) -> _Polynomial:
        sums = []
        for factor in factors:
            term = self.encoding.terms[factor.term]
            if factor.is_complement or term.is_reference:
                sums.append([((), 1), *(((at,), -1) for at in self.others[term.column])])
            else:
                sums.append([((factor.term,), 1)])
        polynomial: Counter[frozenset[int]] = Counter()
        for choice in itertools.product(*sums):
            key = frozenset(at for positions, _ in choice for at in positions)
            polynomial[key] += (-1) ** sum(sign < 0 for _, sign in choice)
        return polynomial

    def cells(self, effect: Effect, positions: Sequence[int]) -> list[_Polynomial]:
        choices = []
        for k, label in enumerate(effect):
            if others := self.others.get(label):
                choices.append(
                    [Factor(others[0], False, True), *(Factor(o, False) for o in others)]
                )
            else:
                choices.append(
                    list(
                        dict.fromkeys(
                            self.encoding.factors(at)[k]._replace(is_centred=False)
                            for at in positions
                        )
                    )
                )
        return [self.expand(factors) for factors in itertools.product(*choices)]
