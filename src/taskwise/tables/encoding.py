"""Columns of numbers, text, categories and dates, with gaps, as one array of floats."""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from .. import warnings
from ..wording import count, quote
from .expressions import Expression
from .inputs import find_columns
from .levels import match_levels
from .readings import Reading, read_finite, reading_of
from .seasons import Seasons
from .tallies import Labels, Tally

MANY_LEVELS = 100  # past this many, a default pools a category's effects and gives it no terms
MAX_LEVELS = 1_000  # of a category that has a term for each
MAX_POOLED = 1_000_000
MAX_TERMS = 5_000
_COPIED_SIZE = 2**22  # floats


class Term(NamedTuple):
    """One column of the encoded array, which holds ``(value - center) / scale``."""

    name: str  # "age", "region[west]", "age[missing]" or "age:region[west]"
    column: Hashable  # for a product, the tuple of its columns
    kind: Literal["numeric", "level", "wave", "missing", "product"]
    level: Any  # the category, or a date's weekday, that a "level" term marks
    is_reference: bool  # the first of three or more levels; of two, the first has no term
    mean: float  # stands in for a missing value or an unknown category
    center: float
    scale: float


class Source(NamedTuple):
    """How one column of the frame is read, or one that is derived from its columns."""

    column: Hashable
    reading: Reading
    levels: pd.Index | None  # of a category, with the reference level first
    flag_missing: bool
    seasons: Seasons | None = None  # of dates, whose terms follow that of the trend
    expression: Expression | None = None  # of a derived column, which ``column`` only names

    @property
    def inputs(self) -> tuple[Hashable, ...]:
        """The columns of the frame that it reads."""
        return self.expression.columns if self.expression else (self.column,)

    def values(self, frame: pd.DataFrame) -> pd.Series:
        if self.expression is None:
            return frame[self.column]
        return self.expression.evaluate(frame, self.column)


class Factor(NamedTuple):
    """One factor of an interaction: a column's term, as it is encoded or from its own zero."""

    term: int
    is_centred: bool
    is_complement: bool = False  # 1 less the indicator, for the first level of two

    def values(self, encoded: np.ndarray, terms: Sequence[Term]) -> np.ndarray:
        if self.is_centred:
            return encoded[:, self.term]
        values = encoded[:, self.term] + terms[self.term].center / terms[self.term].scale
        return 1 - values if self.is_complement else values


@dataclass(frozen=True, eq=False)
class Encoding:
    """A fixed map from a frame's columns to floats.

    Numbers give one term, and so do dates and durations, in days. A category of two levels gives
    one indicator, and a larger one an indicator for each level. A missing value takes the mean,
    and a column with gaps in fit gets a further term that flags them.
    """

    sources: tuple[Source, ...]
    terms: tuple[Term, ...]
    products: tuple[tuple[Factor, ...], ...] = ()  # one for each of the last so many terms
    pooled: tuple[Source, ...] = ()  # categories that have no terms, as the model indexes them

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        columns: Sequence[Hashable],
        weights: np.ndarray,
        *,
        categorical: Any = None,
        standardize: bool = True,
        seasonal: bool = False,
    ) -> Self:
        """Learn levels and scales from rows with positive frequency ``weights``.

        With ``standardize``, every term is centred and numeric ones get unit variance (divisor
        n). Indicators keep their 0/1 step, so that a rare level is not inflated. With
        ``seasonal``, dates also get the `Seasons` that they span.
        """
        tallies = tally_columns(frame, columns, weights, categorical)
        return cls.from_tallies(tallies, standardize=standardize, seasonal=seasonal)

    @classmethod
    def from_tallies(
        cls, tallies: Sequence[Tally], *, standardize: bool = True, seasonal: bool = False
    ) -> Self:
        sources, terms = [], []
        for tally in tallies:
            source, masses = _source(tally)
            spread = 0.0
            if isinstance(tally.content, Labels):
                means = list((masses / masses.sum())[int(len(masses) == 2) :])
            else:
                means, spread = [tally.content.mean], tally.content.sd
            if seasonal and tally.coverage:
                seasons, seasonal_means = tally.coverage.seasons()
                source, means = source._replace(seasons=seasons), means + seasonal_means
            sources.append(source)
            means += [tally.gaps.mean] * source.flag_missing
            for mean, term in zip(map(float, means), _layout(source), strict=True):
                scale = spread if standardize and term.kind == "numeric" and spread > 0 else 1.0
                terms.append(term._replace(mean=mean, center=standardize * mean, scale=scale))
        if len(terms) > MAX_TERMS:
            raise ValueError(
                f"The columns make {len(terms):,} terms once categories are expanded, and the "
                f"limit is {MAX_TERMS:,}. Drop columns or merge rare categories."
            )
        return cls(tuple(sources), tuple(terms))

    def with_interactions(
        self, pairs: Sequence[tuple[Hashable, Hashable]], linear: Sequence[Hashable]
    ) -> Self:
        """Add the products of each pair's terms, but for reference levels and flags of gaps.

        Centring a factor adds a multiple of the other to the product. That changes nothing where
        the other is ``linear`` too; where it is not, the factor is shifted back to its own zero.
        """
        terms, products = list(self.terms), list(self.products)
        usable = [
            (at, term)
            for at, term in enumerate(terms)
            if term.kind in ("numeric", "level") and not term.is_reference
        ]
        for pair in pairs:
            firsts, seconds = ([each for each in usable if each[1].column == c] for c in pair)
            if len(terms) + len(firsts) * len(seconds) > MAX_TERMS:
                raise ValueError(
                    f"The interaction of {pair[0]!r} and {pair[1]!r} takes the model past the "
                    f"limit of {MAX_TERMS:,} terms. Drop it or merge rare categories."
                )
            for (k, b), (j, a) in itertools.product(seconds, firsts):
                products.append((Factor(j, b.column in linear), Factor(k, a.column in linear)))
                name, scale = f"{a.name}:{b.name}", a.scale * b.scale
                terms.append(Term(name, pair, "product", None, False, 0.0, 0.0, scale))
        return replace(self, terms=tuple(terms), products=tuple(products))

    def transform(self, frame: pd.DataFrame, *, warn: bool = True) -> np.ndarray:
        """Return shape (n_rows, n_terms). Unknown categories count as average, with one warning."""
        # Filling by columns and copying once is faster, where there is room for the copy.
        shape = len(frame), len(self.terms)
        encoded = np.empty(shape, order="F" if shape[0] * shape[1] <= _COPIED_SIZE else "C")
        start, unknown = 0, []
        for source in self.sources:
            block, codes, unseen = _read(source, source.values(frame))
            terms = self.terms[start : start + block.shape[1]]
            if (gaps := np.isnan(block)).any():
                block = np.where(gaps, [term.mean for term in terms], block)
            filled = block - [term.center for term in terms]
            filled /= [term.scale for term in terms]
            span, start = slice(start, start + len(terms)), start + len(terms)
            encoded[:, span] = filled if codes is None else filled.T.take(codes, axis=1).T
            if unseen:
                unknown.append(f"{quote(unseen)} in column {source.column!r}")
        self.fill_products(encoded)
        for source in self.pooled if warn else ():
            assert source.levels is not None
            if unseen := match_levels(source.levels, frame[source.column])[1]:
                unknown.append(f"{quote(unseen)} in column {source.column!r}")
        if unknown and warn:
            warnings.warn(
                f"Categories not seen in fit count as average: {'; '.join(unknown)}.",
                warnings.UnseenCategoryWarning,
            )
        return np.ascontiguousarray(encoded)

    @property
    def n_own_terms(self) -> int:
        """How many terms are not products."""
        return len(self.terms) - len(self.products)

    def factors(self, at: int) -> tuple[Factor, ...]:
        """Those of the term at this position. A column's own term is its only one."""
        return (
            (Factor(at, True),) if at < self.n_own_terms else self.products[at - self.n_own_terms]
        )

    def fill_products(self, encoded: np.ndarray) -> None:
        """Compute the interactions' terms from the columns' terms, in place."""
        for at, factors in enumerate(self.products, self.n_own_terms):
            encoded[:, at] = math.prod(factor.values(encoded, self.terms) for factor in factors)

    def reference_level(self, column: Hashable) -> Any:
        """Return the first level of a category, or ``None`` for any other column."""
        levels = next(source.levels for source in self.sources if source.column == column)
        return None if levels is None or levels.empty else levels.tolist()[0]


def find_categories(
    frame: pd.DataFrame, columns: Sequence[Hashable], categorical: Any
) -> list[Hashable]:
    """Return which of ``columns`` are categories, refusing those that look like something else."""
    return [category_source(each).column for each in _tally_categories(frame, columns, categorical)]


def find_many(frame: pd.DataFrame, columns: Sequence[Hashable], categorical: Any) -> list[Source]:
    """Return the categories among ``columns`` that have too many levels for a term each."""
    tallies = _tally_categories(frame, columns, categorical)
    return [category_source(tally) for tally in tallies if tally.n_levels > MANY_LEVELS]


def _tally_categories(
    frame: pd.DataFrame, columns: Sequence[Hashable], categorical: Any
) -> list[Tally]:
    declared = find_columns(frame, categorical, "categorical")
    labels = [each for each in columns if each in declared or reading_of(frame[each]) == "category"]
    return tally_columns(frame, labels, np.ones(len(frame)), declared)


def tally_columns(
    frame: pd.DataFrame, columns: Sequence[Hashable], weights: np.ndarray, categorical: Any
) -> list[Tally]:
    """Summarise each of ``columns``; ``categorical`` names those that are codes."""
    declared = find_columns(frame, categorical, "categorical")
    tallies = [Tally.of(frame[label], weights, declared=label in declared) for label in columns]
    for tally in tallies:
        if tally.n_levels > MAX_POOLED:
            category_source(tally)  # refuses it now, before the ids of many partitions are gathered
    return tallies


def category_source(tally: Tally, *, may_be_id: bool = False) -> Source:
    """How a category is read, whether or not it gets terms."""
    return _category(tally, may_be_id)[0]


def column_name(label: Hashable) -> str:
    """Return a column's name in results; an array's columns are x0, x1, ..."""
    return f"x{label}" if isinstance(label, int | np.integer) else str(label)


def _source(tally: Tally) -> tuple[Source, np.ndarray]:
    """Also return the weight of each of a category's levels."""
    if not isinstance(tally.content, Labels):
        return Source(tally.column, tally.reading, None, tally.gaps.mean > 0), np.empty(0)
    source, masses = _category(tally, may_be_id=False)
    if len(masses) > MAX_LEVELS:
        raise ValueError(
            f"Column {tally.column!r} has {len(masses):,} categories, and the limit is "
            f"{MAX_LEVELS:,} where each gets a term. Merge the rare ones, or pool them: make the "
            "column a grouping, or leave it to a default grouped, quantile or cost model."
        )
    return source, masses


def _category(tally: Tally, may_be_id: bool) -> tuple[Source, np.ndarray]:
    assert isinstance(tally.content, Labels)
    column, (levels, _, masses) = tally.column, tally.content.in_order()
    if not tally.declared and len(levels) >= 10:
        _refuse_stray_words(tally.content.values, levels)
    # Of a column that is declared a category, only a great many values are taken for an id.
    is_many = len(levels) > MAX_LEVELS if tally.declared else len(levels) >= 10
    if is_many and len(levels) >= 0.9 * tally.n_labelled and not may_be_id:
        raise ValueError(
            f"Column {column!r} has {len(levels):,} different values in "
            f"{count(tally.n_labelled, 'row')}, so it looks like an id. Drop it, or convert it if "
            "it holds numbers or dates."
        )
    if len(levels) > MAX_POOLED:
        raise ValueError(
            f"Column {column!r} has {len(levels):,} categories, and the limit is "
            f"{MAX_POOLED:,}. Merge the rare ones, or drop the column."
        )
    return Source(column, "category", levels, tally.gaps.mean > 0), masses


def _refuse_stray_words(column: pd.Series, levels: pd.Index) -> None:
    """Catch numbers that a stray word has turned into text."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        stray = levels[pd.isna(pd.to_numeric(levels.astype(str), errors="coerce"))]
        if 0 < len(stray) <= 0.2 * len(levels):
            raise ValueError(
                f"Column {column.name!r} holds numbers, and also {quote(stray)}. Correct those "
                "values or make them missing; if it is a category, list it in `categorical`."
            )


def _layout(source: Source) -> list[Term]:
    """Return the terms of one column, before their scales are known."""
    name = column_name(source.column)
    plain = Term(name, source.column, "numeric", None, False, 0.0, 0.0, 1.0)
    terms = [plain]
    if source.levels is not None:
        terms = [
            plain._replace(name=f"{name}[{level}]", kind="level", level=level, is_reference=not at)
            for at, level in enumerate(source.levels.tolist())
        ][len(source.levels) == 2 :]
    if source.seasons:
        for at, season in enumerate(source.seasons.names()):
            term = plain._replace(name=f"{name}[{season}]", kind="wave")
            if at < len(source.seasons.weekdays):
                term = term._replace(kind="level", level=season, is_reference=not at)
            terms.append(term)
    if source.flag_missing:
        terms.append(plain._replace(name=f"{name}[missing]", kind="missing"))
    return terms


def _read(source: Source, column: pd.Series) -> tuple[np.ndarray, np.ndarray | None, list[object]]:
    """Return one column's terms, unscaled and with NaN for gaps, and its unknown categories.

    For a category there is one row of terms for each level, and between the two each row's code.
    """
    if source.levels is None:
        values = read_finite(column, source.reading)
        seasons = [source.seasons.transform(values)] if source.seasons else []
        flags = [np.isnan(values)] if source.flag_missing else []
        return np.column_stack([values, *seasons, *flags]), None, []
    codes, unseen = match_levels(source.levels, column)
    size = len(source.levels)
    # The last two rows are for a missing value and, as the code -1, for an unknown one.
    block = np.eye(size + 2, size + source.flag_missing)
    block[size:, :size] = np.nan
    if source.flag_missing:
        codes[column.isna().to_numpy()] = size
    return block[:, int(size == 2) :], codes, unseen
