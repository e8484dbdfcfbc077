"""Marginal means and their contrasts: predictions with some columns set, averaged over the rest."""

import math
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ..solvers.families.ordinal import Ordinal
from ..tables.encoding import column_name
from ..tables.options import check_choice, check_fraction
from ..tables.readings import read_numbers
from ..warnings import DesignWarning, warn
from .contrasts import Comparisons, read_comparisons, with_intervals, with_tests
from .model import GroupedModel
from .reconciliation import effect_shifts
from .settings import Settings, Values, crossed

_MOST_GRID_ROWS = 4096
_STEP = 1e-6  # of a slope's difference quotient, in standard deviations of the column
_SETTLED = 0.1  # the most that such a quotient may change, as a share, when its step is quadrupled
_ESTIMABLE = 1e-5  # the most that an estimate may move with a coefficient that is not identified
_RESULTS = ("contrast", "estimate", "se", "df", "lower", "upper", "p_value", "ratio")


class Margins(NamedTuple):
    """Some averages of predictions, one in each row of each array."""

    value: np.ndarray
    gradient: np.ndarray  # in the estimates, and then in any of the family's parameters
    unidentified: np.ndarray  # the gradient in the terms that have no estimate
    sampling: np.ndarray  # each sampled row's part in the error of not averaging over all rows
    size: np.ndarray  # the mean trials or exposure
    pooled: np.ndarray  # the part of the error that is due to each pooled category that is set

    def combined(self, weights: np.ndarray) -> "Margins":
        """Apply ``weights`` to each run of as many margins as it has columns."""
        n_runs = len(self.value) // weights.shape[1]

        def apply(array: np.ndarray) -> np.ndarray:
            runs = array.reshape(n_runs, weights.shape[1], math.prod(array.shape[1:]))
            return (weights @ runs).reshape(n_runs * len(weights), *array.shape[1:])

        return Margins(*map(apply, self))


def marginal_means(
    model: GroupedModel, columns: Any, by: Any, at: Any, average: str, coverage: float
) -> pd.DataFrame:
    averager = _Averager(model, at, average, coverage)
    settings = averager.settings
    focal, within = settings.find_all(columns, "columns"), settings.find_all(by, "by")
    keys = settings.table([*within, *focal])
    margins = averager.margins(keys)
    table = with_intervals(averager.table(margins), coverage)
    if average == "rows" and (model.log_target or not model.family.is_location):
        table = _within_bounds(table, margins.size if model.family.is_bounded else None)
        if model.order is not None:  # the lowest class has the rank 1
            table[["estimate", "lower", "upper"]] += 1
    return averager.labelled(keys[[*focal, *within]], table, "means")


def marginal_contrasts(
    model: GroupedModel,
    column: Any,
    by: Any,
    at: Any,
    against: Any,
    adjust: str | None,
    average: str,
    coverage: float,
) -> pd.DataFrame:
    check_choice("adjust", adjust, ("auto", "tukey", "holm", None))
    averager = _Averager(model, at, average, coverage)
    settings = averager.settings
    label, within = settings.find(column, "column"), settings.find_all(by, "by")
    if label in settings.extents and isinstance(against, str) and against == "pairs":
        keys = settings.table([*within, *[label] * (label in settings.at and label not in within)])
        comparisons = Comparisons([f"slope of {column_name(label)}"], np.ones((1, 1)), "weights")
        margins, adjust = averager.slopes(keys, label), None
    else:
        if len(levels := settings.values(label)) < 2:
            raise ValueError(f"There is only one value of {label!r}, so nothing to compare.")
        comparisons = read_comparisons(label, levels, against)
        margins = averager.margins(settings.table([*within, label])).combined(comparisons.weights)
        keys = settings.table(within)
    table = with_tests(averager.table(margins), comparisons, adjust, coverage)
    table.insert(0, "contrast", comparisons.names * len(keys))
    keys = keys.iloc[np.repeat(np.arange(len(keys)), len(comparisons.names))]
    return averager.labelled(keys, table, "contrasts")


# From some rows to the rows to predict, and their terms.
_Encode = Callable[[pd.DataFrame], tuple[pd.DataFrame, np.ndarray]]
_Codes = dict[int, np.ndarray]  # of some levels, by the position of their grouping


class _Averager:
    def __init__(self, model: GroupedModel, at: Any, average: str, coverage: float) -> None:
        check_choice("average", average, ("rows", "grid"))
        check_fraction("coverage", coverage)
        population, estimates = model.population, model.inference.estimates
        if population is None or estimates is None:
            raise ValueError(
                "This model was saved by an earlier release, without the covariance of its "
                "coefficients. Refit it to get means and contrasts."
            )
        self.model, self.estimates, self.is_grid = model, estimates, average == "grid"
        self.settings = Settings(model.schema, population, at)
        if self.is_grid:
            return
        if population.rows is None or population.weights is None:
            raise ValueError(
                "average='rows' needs the training rows, and this model was saved without them. "
                "Use average='grid', or save the model with its rows."
            )
        self.rows = _coded(population.rows)
        self.levels = model.reader.levels(self.rows)
        self.weights = population.weights / population.weights.sum()
        self.shifts: np.ndarray | float = 0.0
        if model.schema.groupings and not model.is_flat:
            frame, x = self._encode(self.rows)
            shared = estimates.design.shared_features(x) @ estimates.mean
            self.shifts = effect_shifts(
                model, frame, self._with_residual(frame, x), shared, self.weights
            )
        self.controls: np.ndarray | None = None
        if population.share < 1:
            self._calibrate(population.share)

    def _calibrate(self, share: float) -> None:
        """Reweight a sample to the means of all rows' terms and effects: a regression estimator."""
        encoding = self.model.schema.encoding
        terms = encoding.transform(self.rows, warn=False)[:, : encoding.n_own_terms]
        known = np.column_stack([np.ones(len(terms)), terms])
        for fitted, codes in zip(self.model.groupings, self.levels.T, strict=True):
            effect = fitted.posterior.random_mean[:-1] @ fitted.population
            centred = effect - np.average(effect, weights=fitted.counts)
            known = np.column_stack([known, centred[codes]])
        root = np.sqrt(self.weights)
        sizes, axes = np.linalg.eigh((known.T * self.weights) @ known)
        whitening = axes[:, sizes > 1e-10 * sizes[-1]] / np.sqrt(sizes[sizes > 1e-10 * sizes[-1]])
        self.controls = root[:, None] * (known @ whitening)  # orthonormal
        self.root, self.unsampled = root, np.sqrt(1 - share)
        self.weights = root * (self.controls @ whitening[0])

    def margins(self, keys: pd.DataFrame, encode: _Encode | None = None) -> Margins:
        """One for each row of ``keys``."""
        encode, pooled = encode or self._encode, self._pooled_values(keys)
        if self.is_grid:
            found = list(self._over_grid(keys, encode, pooled))
            return Margins(*map(np.array, zip(*found, strict=True)))
        others = crossed({k: v for k, v in self.settings.at.items() if k not in keys})
        settings = [own | other for own in _records(keys) for other in _records(others)]
        found = [self._over_rows(*encode(_set(self.rows, each)), pooled) for each in settings]
        margins = Margins(*map(np.array, zip(*found, strict=True)))
        return margins.combined(np.full((1, len(others)), 1 / len(others)))

    def slopes(self, keys: pd.DataFrame, label: Hashable) -> Margins:
        """For a number of two values, the difference that it makes, for one unit.

        A date's slope is that of its trend: each row keeps its weekday and season.
        """
        extent = self.settings.extents[label]
        if not extent.sd:
            raise ValueError(f"Column {label!r} is constant, so it has no slope.")
        is_secant = extent.is_binary and label not in keys
        step = np.ptp(extent.values) if is_secant else _STEP * extent.sd
        if extent.reading != "number":  # times are kept to the microsecond
            step = step if is_secant else 1000 * step

        encoding = self.model.schema.encoding
        own = [(at, term.kind) for at, term in enumerate(encoding.terms) if term.column == label]
        seasonal = [at for at, kind in own if kind in ("level", "wave")]

        def moved(by: float, rows: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
            start = read_numbers(rows[label], extent.reading)
            start = np.full(len(rows), extent.values[0]) if is_secant else start
            frame, x = self._encode(_set(rows, {label: extent.typed(start + by)}))
            if seasonal:
                x[:, seasonal] = self._encode(rows)[1][:, seasonal]
                encoding.fill_products(x)
            return frame, x

        origin = self.margins(keys, partial(moved, 0.0))

        def quotient(by: float) -> Margins:
            pairs = zip(self.margins(keys, partial(moved, by)), origin, strict=True)
            return Margins(*((after - before) / by for after, before in pairs))

        slopes = quotient(step)
        if label in self.settings.derived and not is_secant:
            _check_slope(label, slopes, quotient(4 * step), is_whole=label not in keys)
        return slopes._replace(unidentified=slopes.unidentified * extent.sd)

    def _encode(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        return frame, self.model.schema.encoding.transform(frame, warn=False)

    def _pooled_values(self, keys: pd.DataFrame) -> _Codes:
        """The codes at which the pooled features are set, by ``keys`` or by ``at``."""
        settings, groupings = self.settings, self.model.schema.groupings
        return {
            g: np.unique(groupings[g].codes(pd.Series(settings.values(label))))
            for label, g in settings.pooled.items()
            if label in keys or label in settings.at
        }

    def _pooled_parts(self, frame: pd.DataFrame, pooled: _Codes) -> tuple[float, np.ndarray]:
        """The rows' mean effect of those features, and each category's part in its error.

        Among so many categories, the errors of their effects are all but independent.
        """
        effect, errors = 0.0, [np.empty(0)]
        for g, asked in pooled.items():
            posterior, index = self.model.effects.groupings[g], self.model.schema.groupings[g]
            places = np.searchsorted(asked, index.read(frame))
            shares = np.bincount(places, minlength=len(asked)) / len(frame)
            effect += shares @ posterior.random_mean[asked, 0]
            errors.append(shares * np.sqrt(posterior.random_covariance[asked, 0, 0]))
        return effect, np.concatenate(errors)

    def _with_residual(self, frame: pd.DataFrame, x: np.ndarray) -> np.ndarray:
        """Each row keeps its own state of a process in time, as it keeps its groups' effects."""
        residual = self.model.reader.residual
        if residual.has_time:
            frame = _set(frame, {residual.time: self.rows[residual.time].array})
        return residual.appended(x, frame)

    def _over_rows(self, frame: pd.DataFrame, x: np.ndarray, pooled: _Codes) -> tuple[Any, ...]:
        features, model = self.estimates.design.shared_features(x), self.model
        if model.reader.residual.width:
            x = self._with_residual(frame, x)
        shared = features @ self.estimates.mean + self.shifts
        levels = self.levels.copy()
        for g in pooled:
            levels[:, g] = model.schema.groupings[g].read(frame[:1])
        mean, slopes = model.expected(frame, x, levels, shared, in_family=True)
        derivative, in_family = np.atleast_2d(slopes)[0], np.atleast_2d(slopes)[1:] @ self.weights
        weights = self.weights * derivative
        sampling = np.empty(0)
        if self.controls is not None:
            scaled = self.root * mean
            left = scaled - self.controls @ (scaled @ self.controls)
            sampling = self.unsampled * self.root * left
        size = self.weights @ model.reader.size(frame)
        unidentified = self.estimates.unidentified(weights @ x, weights.sum())
        errors = weights.sum() * self._pooled_parts(frame[:1], pooled)[1]
        return (
            self.weights @ mean,
            np.r_[weights @ features, in_family],
            unidentified,
            sampling,
            size,
            errors,
        )

    def _over_grid(
        self, keys: pd.DataFrame, encode: _Encode, pooled: _Codes
    ) -> Iterator[tuple[Any, ...]]:
        model, encoding, design = self.model, self.model.schema.encoding, self.estimates.design
        values = self.settings.reference(list(keys.columns))
        is_whole = math.prod(map(len, values.values())) <= _MOST_GRID_ROWS
        grid = crossed(values) if is_whole else _balanced_sample(values)
        for setting in _records(keys):
            frame, x = encode(_set(grid, setting))
            features, mean_x = design.shared_features(x).mean(axis=0), x.mean(axis=0)
            if not is_whole:
                # The linear terms' means are exact all the same, since they factorise.
                star, weights = _one_at_a_time(values)
                mean_x = weights @ encode(_set(star, setting))[1]
                encoding.fill_products(mean_x[None])
                features[1 : design.n_linear] = mean_x[design.linear.terms]
            eta, offset = features @ self.estimates.mean, model.reader.offset(frame).mean()
            if model.family.size_role == "exposure":
                offset = np.log(model.reader.size(frame)).mean()
            if isinstance(family := self.estimates.family, Ordinal):  # from the mean threshold
                above = np.arange(len(family.shape), 0, -1) / len(family.thresholds)
                offset, features = -family.thresholds.mean(), np.r_[features, -above]
            scale, unidentified = model.target.scale, self.estimates.unidentified(mean_x, 1.0)
            effect, errors = self._pooled_parts(frame, pooled)
            yield (
                model.target.restore(eta + effect) + offset,
                scale * features,
                scale * unidentified,
                (),
                1.0,
                scale * errors,
            )

    def table(self, margins: Margins) -> pd.DataFrame:
        variance, df = self.estimates.errors(margins.gradient)
        if margins.pooled.size:  # whose errors rest on all the rows
            further = np.vecdot(margins.pooled, margins.pooled)
            df, variance = np.where(further > variance, np.inf, df), variance + further
        se = np.sqrt(variance + np.vecdot(margins.sampling, margins.sampling))
        size = np.abs(margins.gradient).max(axis=1, keepdims=True)
        is_known = np.all(np.abs(margins.unidentified) <= _ESTIMABLE * size, axis=1)
        table = pd.DataFrame({"estimate": margins.value, "se": se, "df": df})
        return table.where(pd.Series(is_known), axis=0)

    def labelled(self, keys: pd.DataFrame, table: pd.DataFrame, what: str) -> pd.DataFrame:
        if self.is_grid and (self.model.family.link.has_ratios or self.model.log_target):
            table["ratio"] = np.exp(table["estimate"].clip(upper=700))
        keys = keys.rename(columns=lambda label: f"{label}_" if label in _RESULTS else label)
        table = pd.concat([keys.reset_index(drop=True), table], axis="columns")
        notes = []
        if n_unknown := int(table["estimate"].isna().sum()):
            notes.append(
                f"The design cannot estimate {n_unknown:,} of the {len(table):,} {what}, which are "
                "NaN: they need a combination of values that no row has, or rest on a column that "
                "repeats others. Use `by` or `at` to keep to combinations that occur."
            )
            warn(notes[0], DesignWarning)
        table.attrs["notes"] = notes
        return table


def _check_slope(label: Hashable, near: Margins, far: Margins, *, is_whole: bool) -> None:
    """A formula's term may be steps, as I(x > 2) is, or rise vertically, as sqrt(x) does at 0."""
    first, second = (np.c_[each.value, each.gradient] for each in (near, far))
    is_vertical = np.abs(first - second).max() > _SETTLED * np.abs(first).max()
    if is_vertical or (is_whole and not first.any()):
        raise ValueError(
            f"{label!r} has no average slope, since a term of it changes in steps or, at some "
            f"rows, infinitely fast. Compare values of it: at={{{label!r}: [...]}} with "
            "against='previous'."
        )


def _within_bounds(table: pd.DataFrame, ceiling: np.ndarray | None) -> pd.DataFrame:
    """Take the limits on the log or the logit scale, and bring them back."""
    mean, reach = table["estimate"], table["upper"] - table["estimate"]
    with np.errstate(all="ignore"):
        if ceiling is None:
            return table.assign(
                lower=mean / np.exp(reach / mean), upper=mean * np.exp(reach / mean)
            )
        center, width = logit(mean / ceiling), reach / (mean * (1 - mean / ceiling))
    return table.assign(
        lower=ceiling * expit(center - width), upper=ceiling * expit(center + width)
    )


def _records(table: pd.DataFrame) -> list[dict[Hashable, Any]]:
    """Each row as a dict of one-value columns, which keep their types."""
    columns = {label: column.array for label, column in _coded(table).items()}
    return [{k: values[[at]] for k, values in columns.items()} for at in range(len(table))]


def _coded(frame: pd.DataFrame) -> pd.DataFrame:
    """Text as categoricals, which need not be hashed again for every setting."""
    texts = [
        label for label, column in frame.items() if pd.api.types.infer_dtype(column) == "string"
    ]
    return frame.astype(dict.fromkeys(texts, "category")) if texts else frame


def _set(frame: pd.DataFrame, setting: dict[Hashable, Any]) -> pd.DataFrame:
    changed = frame.copy(deep=False)
    for label, values in setting.items():
        if len(values) < len(frame):
            values = values.take(np.zeros(len(frame), dtype=int))
        changed[label] = values
    return changed


def _balanced_sample(values: Values) -> pd.DataFrame:
    generator, rows = np.random.default_rng(0), np.arange(_MOST_GRID_ROWS)
    return pd.DataFrame({k: v[generator.permutation(rows % len(v))] for k, v in values.items()})


def _one_at_a_time(values: Values) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows that differ from the first in one column, and weights that average a term of any one."""
    sizes = [len(each) for each in values.values()]
    owner = np.repeat(np.arange(-1, len(sizes)), [1, *sizes])
    codes = np.concatenate([[0], *map(np.arange, sizes)])
    columns = {k: v[codes * (owner == at)] for at, (k, v) in enumerate(values.items())}
    return pd.DataFrame(columns), np.r_[1.0 - len(sizes), 1 / np.repeat(sizes, sizes)]
