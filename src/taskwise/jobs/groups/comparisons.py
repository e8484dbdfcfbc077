"""What the columns do to the target, in its own units: the question asked, and the rest."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...estimator import holding, model_of
from ...grouped.contrasts import read_comparisons
from ...grouped.curve_tests import curve_name
from ...grouped.estimator import GroupedEstimator
from ...grouped.hypotheses import effect_name, effect_of
from ...grouped.model import GroupedModel
from ...grouped.multiplicity import holm
from ...grouped.separation import SEPARATION
from ...grouped.settings import Settings
from ...grouped.summary import Summary
from ...tables.encoding import column_name
from ...warnings import DesignWarning, expecting
from ...wording import spell
from ..findings import Table, listed, number, percent
from .figures import decimals_for, sensible_step, stated_p, with_limits
from .outcome import Outcome

_SIGNIFICANCE = 0.05
_MOST_SPELT = 6  # contrasts that each get a sentence
_MOST_ROWS = 24  # in a terminal
_MOST_COLUMNS = 3  # beside the question's, that each get a sentence
_MOST_SERIES = 8
_FIGURES = ("estimate", "lower", "upper")


class Question(NamedTuple):
    """What ``column`` does, at each value of the columns ``by``."""

    column: Hashable
    by: tuple[Hashable, ...] = ()


class Effects:
    """Reads a fitted model's means and contrasts, for one trial or unit of exposure."""

    def __init__(
        self, model: GroupedEstimator, summary: Summary, outcome: Outcome, coverage: float
    ) -> None:
        value: GroupedModel = model_of(model)
        assert value.population is not None
        unit = replace(value.reader, size_column=None, size_expression=None)
        self.model = holding(model, replace(value, reader=unit))
        self.summary, self.outcome, self.coverage = summary, outcome, coverage
        self.effects = _columns_by_test(value)
        self.settings = Settings(value.schema, value.population, None)

    def question(self, column: str | None, by: Sequence[str]) -> Question | None:
        """By default, the first category of the largest interaction, by its other columns."""
        if column is not None:
            find = self.settings.find
            return Question(find(column, "--contrast"), tuple(find(each, "--by") for each in by))
        levels = self.settings.levels
        few = [e for e in self.effects.values() if not any(map(self._has_many_levels, e))]
        ranked = sorted(few, key=lambda e: (not any(c in levels for c in e), -len(e)))
        if not ranked:
            return None
        first = next((label for label in ranked[0] if label in levels), ranked[0][0])
        return Question(first, tuple(label for label in ranked[0] if label != first)[:1])

    def answer(self, question: Question) -> tuple[list[str], dict[str, Table]]:
        column, by = question
        at = {label: self._few_values(label) for label in by}
        with expecting(DesignWarning):
            contrasts, step = self._contrasts(column, by, at)
            means = self._means(column, by, at)
        known = contrasts.dropna(subset="estimate")
        if len(known) <= _MOST_SPELT:
            sentences = [self._sentence(column, by, row, step) for _, row in known.iterrows()]
        else:
            sentences = [self._overview(column, by, known, step)]
        sentences = self._curve_sentences(column) * (not by) + sentences
        sentences += self._interaction_sentences(question) + contrasts.attrs["notes"]
        return sentences, {
            "contrasts": self._contrast_table(question, contrasts, step),
            "means": self._means_table(means, len(by) + 1),
        }

    def others(self, question: Question | None) -> list[str]:
        """Name the columns that matter, after Holm's adjustment for the number of terms tested."""
        tests = pd.concat([self.summary.terms["p_value"], self.summary.curves["p_value"]]).dropna()
        tests = tests[tests.index.isin(list(self.effects))]
        clear = tests[holm(tests.to_numpy()) < _SIGNIFICANCE].sort_values(kind="stable")
        asked = [question.column] if question else []
        found = dict.fromkeys(label for name in clear.index for label in self.effects[name])
        columns = [label for label in found if label not in asked]
        if not columns:
            # Wald's test misses a column that predicts perfectly.
            is_separated = any(note.startswith(SEPARATION) for note in self.summary.notes)
            is_told = question is None and len(tests) > 0 and not is_separated
            return ["No column has a clear effect."] * is_told
        names = listed(map(column_name, columns), 10)
        also, s = "also " * bool(question), "s" * (len(columns) == 1)
        sentences = [f"Of the columns, {names} {also}clearly matter{s}, other things being equal."]
        for column in columns[:_MOST_COLUMNS]:
            sentences += self._curve_sentences(column) or self._largest(column)
        return sentences

    def _has_many_levels(self, column: Hashable) -> bool:
        return len(self.settings.levels.get(column, ())) > _MOST_ROWS

    def _compared(self, column: Hashable) -> pd.Index | None:
        """A category's levels, or None for a number whose slope is told.

        A slope does not hold over a step of log(x) or I(x > 2), so two values of x are compared.
        """
        if column in self.settings.levels:
            return self.settings.levels[column]
        if column in self.settings.derived and len(values := self._few_values(column)) > 1:
            return values[[0, -1]]
        return None

    def _against(self, column: Hashable) -> Any:
        if self._has_many_levels(column):
            return self.settings.levels[column][0]
        is_number = column in self.settings.extents
        return "previous" if is_number and self._compared(column) is not None else "pairs"

    def _largest(self, column: Hashable) -> list[str]:
        """A number's slope, or the difference between a category's lowest and highest levels."""
        if self._has_many_levels(column):
            return []
        with expecting(DesignWarning):
            contrasts, step = self._contrasts(column, (), {})
        known = contrasts.dropna(subset="estimate")
        if known.empty:
            return []
        sentence = self._sentence(column, (), known.loc[known["estimate"].abs().idxmax()], step)
        return [
            sentence.removesuffix(".") + ", the largest of its differences."
            if len(known) > 1
            else sentence
        ]

    def _contrasts(
        self, column: Hashable, by: Sequence[Hashable], at: dict[Hashable, Any]
    ) -> tuple[pd.DataFrame, float | None]:
        """Also return the step that a slope is best told for."""
        compared = self._compared(column)
        at = at if compared is None else at | {column: compared}
        table = self.model.contrasts(
            column, by=list(by), at=at, against=self._against(column), coverage=self.coverage
        )
        if compared is not None:
            return table, None
        extent = self.settings.extents[column]
        return table, float(np.ptp(extent.values)) if extent.is_binary else sensible_step(extent.sd)

    def _means(
        self, column: Hashable, by: Sequence[Hashable], at: dict[Hashable, Any]
    ) -> pd.DataFrame:
        """A picture runs along the first column, and has a series for each level of the rest."""
        if by and 0 < len(self.settings.levels.get(column, ())) <= _MOST_SERIES:
            at = {label: values for label, values in at.items() if label != by[0]}
            column, by = by[0], [column, *by[1:]]
        return self.model.means([column], by=list(by), at=at, coverage=self.coverage)

    def _few_values(self, label: Hashable) -> pd.Index:
        """Of a number with many, three: its ends and middle, or its mean ± a standard deviation."""
        extent = self.settings.extents.get(label)
        if extent is None or extent.is_discrete:
            values = self.settings.values(label)
            is_all = extent is None or len(values) <= _MOST_SPELT
            return values if is_all else values[[0, len(values) // 2, -1]]
        values = extent.mean + extent.sd * np.array([-1.0, 0.0, 1.0])
        rounded = values.round(1 - int(np.floor(np.log10(3 * extent.sd))))
        return extent.typed(np.unique(np.clip(rounded, *extent.values)))

    def _sentence(
        self, column: Hashable, by: Sequence[Hashable], row: pd.Series, step: float | None
    ) -> str:
        name, scale = column_name(column), (step or 1.0) * (100 if self.outcome.is_share else 1)
        place = ", ".join(
            f"{column_name(each)} {spell(row.iloc[at])}" for at, each in enumerate(by)
        )
        change_by, low, high = with_limits(*(scale * row[key] for key in _FIGURES))
        size = change_by.removeprefix("-") + " points" * self.outcome.is_share
        mean, is_lower = self.outcome.mean, row["estimate"] < 0
        effect = f"{mean} is on average {size} {'lower' if is_lower else 'higher'}"
        if step is None:
            change = f"with {name} {self._pairs(column)[row['contrast']]}"
        else:
            extent = self.settings.extents[column]
            span = f"{step:,.12g}{' days' * (extent.reading != 'number')}"
            change = f"with {name} {span} higher"
            # Through a link or a logarithm, a slope does not hold over a whole step.
            if self.outcome.scale != mean and not extent.is_binary:
                change, verb = f"as {name} rises", "falls" if is_lower else "rises"
                effect = f"{mean} {verb} at an average rate of {size} per {span}"
        opening = f"At {place}, {change}" if by else change[0].upper() + change[1:]
        return (
            f"{opening}, {effect} ({100 * self.coverage:g}% interval of the change {low} to "
            f"{high}; {stated_p(row['p_value'])})."
        )

    def _pairs(self, column: Hashable) -> dict[str, str]:
        """A level's name may itself hold " - ", so the contrasts' names are not taken apart."""
        levels = self._compared(column)
        assert levels is not None
        names, weights, _ = read_comparisons(column, levels, self._against(column))
        return {
            name: f"{spell(levels[row.argmax()])} rather than {spell(levels[row.argmin()])}"
            for name, row in zip(names, weights, strict=True)
        }

    def _overview(
        self, column: Hashable, by: Sequence[Hashable], known: pd.DataFrame, step: float | None
    ) -> str:
        n_clear = int((known["p_value"] < _SIGNIFICANCE).sum())
        largest = self._sentence(column, by, known.loc[known["estimate"].abs().idxmax()], step)
        return (
            f"Of {len(known):,} {'comparisons' if step is None else 'slopes'} of "
            f"{column_name(column)}, {n_clear or 'none'} {'are' if n_clear > 1 else 'is'} clear "
            f"(p < 0.05). The largest: {largest[0].lower()}{largest[1:]}"
        )

    def _curve_sentences(self, column: Hashable) -> list[str]:
        """A slope says little of a curve, and nothing of one that turns."""
        curves = self.summary.curves
        own = curves.loc[[self.effects.get(name, ())[:1] == (column,) for name in curves.index]]
        if not ((own["p_value"] < _SIGNIFICANCE) & (own["dof"] > 1.5)).any():
            return []
        with expecting(DesignWarning):
            means = self.model.means([column], coverage=self.coverage).dropna()
        if means.empty:
            return []
        spelt = percent if self.outcome.is_share else number
        places, extent = means.iloc[:, 0], self.settings.extents[column]
        if extent.reading == "number" and not extent.is_discrete:
            places = places.round(1 - int(np.floor(np.log10(extent.sd)))) + 0.0
        elif not extent.is_discrete:
            places = places.dt.round("D" if extent.sd > 5 else "s")
        low, high = (
            f"at {spell(places[at])} ({spelt(means.loc[at, 'estimate'])})"
            for at in (means["estimate"].idxmin(), means["estimate"].idxmax())
        )
        return [
            f"Along {column_name(column)}, {self.outcome.mean} follows a curve, which is lowest "
            f"{low} and highest {high}."
        ]

    def _interaction_sentences(self, question: Question) -> list[str]:
        column, by = column_name(question.column), listed(map(column_name, question.by))
        joint = [set(each) for each in self.effects.values() if question.column in each]
        scale = "" if self.outcome.scale == self.outcome.mean else f" on {self.outcome.scale}"
        if by and not any(each & set(question.by) for each in joint):
            return [
                f"The model has no interaction of {column} with {by}, so it does not test whether "
                f"the effect{scale} differs. Add one to ask that."
            ]
        wanted, sentences = {question.column, *question.by}, []
        for name, p in self.summary.terms["p_value"].dropna().items():
            if by and set(self.effects[name]) == wanted:
                verdict = "clearly differs" if p < _SIGNIFICANCE else "is not shown to differ"
                sentences.append(
                    f"The effect of {column}{scale} {verdict} with {by} (test of {name}: "
                    f"{stated_p(p)})."
                )
        return sentences

    def _contrast_table(self, question: Question, frame: pd.DataFrame, step: float | None) -> Table:
        name, within = column_name(question.column), listed(map(column_name, question.by))
        what = "Differences" if step is None else "The change, for one unit more,"
        note = (
            f"{what} in {self.outcome.mean}, averaged over all rows and their groups, with "
            f"{100 * self.coverage:g}% intervals."
        )
        if frame["contrast"].nunique() > 1:
            each = f", within each {within}" * bool(within)
            how = (
                "many levels (Holm)"
                if self._has_many_levels(question.column)
                else "all pairs (Tukey)"
            )
            note += f" Intervals and p allow for comparing {how}{each}."
        title = f"The effect of {name}{f', by {within}' * bool(within)}"
        return self._table(title, frame, note, len(question.by))

    def _means_table(self, frame: pd.DataFrame, n_keys: int) -> Table:
        note = (
            f"What {self.outcome.mean} would be on average if all rows had these values, with "
            f"{100 * self.coverage:g}% intervals."
        )
        table = self._table("Adjusted means", frame, note, n_keys)
        return table if len(frame) <= _MOST_ROWS else replace(table, brief=frame[:0])

    def _table(self, title: str, frame: pd.DataFrame, note: str, n_keys: int) -> Table:
        frame = frame.rename(columns=column_name)
        keys, figures = list(frame.columns[:n_keys]), [*_FIGURES, "se"]
        whole = [k for k in keys if frame[k].dtype.kind == "f" and not (frame[k] % 1).any()]
        frame = frame.astype(dict.fromkeys(whole, int))
        decimals = decimals_for(frame["upper"] - frame["lower"])
        return Table(
            title,
            frame,
            note,
            {key: key for key in keys} | {"se": "s.e.", "p_value": "p"},
            percent=tuple(figures) * self.outcome.is_share,
            labels=tuple(key for key in keys if frame[key].dtype.kind != "f"),
            brief=frame[:_MOST_ROWS],
            shown=tuple(key for key in frame if key != "df" or np.isfinite(frame["df"]).any()),
            decimals={} if decimals is None else dict.fromkeys(figures, decimals),
        )


def _columns_by_test(model: GroupedModel) -> dict[str, tuple[Hashable, ...]]:
    """The frame's columns behind each row of a summary's ``terms`` and single ``curves``."""
    encoding, estimates = model.schema.encoding, model.inference.estimates
    inputs = {source.column: source.inputs for source in encoding.sources}
    effects = {
        effect_name(e): e for e in (effect_of(encoding, at) for at in model.inference.listed)
    }
    for part in estimates.design.curves if estimates else ():
        by = () if part.by is None else effect_of(encoding, part.by)
        effects[curve_name(part)] = (*effect_of(encoding, part.terms[0]), *by)
    return {
        name: tuple(dict.fromkeys(label for key in effect for label in inputs[key]))
        for name, effect in effects.items()
    }
