"""An additive model's coefficients, tests and variances, in the user's names and units."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from ..solvers.families import Family
from ..solvers.families.ordinal import Ordinal
from ..solvers.families.zeros import ExcessZeros
from ..tables.encoding import Encoding, Term
from ..tables.schema import Schema
from ..wording import printable, printable_table, quote
from .components import component_tables
from .deferred import DeferredNotes
from .family_parameters import Combinations, parameter_table, thresholds, zero_coefficients
from .hypotheses import effect_name, effect_of
from .inference import coefficient_loadings
from .multiplicity import MANY_DOF, t_critical, t_p_value
from .residual_summary import ResidualSummary
from .values import CurveTest, FittedGrouping, Inference, TargetScale

_MOST_CORRELATIONS = 10  # in print


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A fitted additive model as tables.

    Attributes
    ----------
    coefficients : DataFrame
        For each linear term: ``estimate``, ``se``, ``p_value``, the ``reference`` level that a
        category's level is compared with, Satterthwaite's ``df`` (infinite for a plain model
        outside the Gaussian family), the limits ``lower`` and ``upper``, and ``ratio``: the odds
        or rate ratio exp(estimate), or NaN where the model is not on a log scale. Ordered classes
        have thresholds such as ``low|mid`` in place of the intercept, and the log odds of a
        further zero have the rows ``zero:intercept``, ``zero:x``.
    terms : DataFrame
        One type III test for each column or interaction: the F ``statistic``, ``num_df``, ``df``
        and ``p_value``. Where ``df`` is infinite, ``num_df × statistic`` is Wald's chi-squared.
    components : DataFrame
        lme4's ``VarCorr``: ``grouping``, ``term``, ``variance``, ``sd`` and ``share``. An
        ``"intercept"`` is a level's effect at x = 0, and the grouping ``"residual"`` is the noise,
        on the latent scale outside the Gaussian family. ``share`` is the intraclass correlation
        at the average row. A process in time is the term ``"ar1"``. Noise that follows a category
        has a further row for each of its levels, of which the first row is the geometric mean.
    correlations : DataFrame
        ``grouping``, ``term``, ``other`` and the ``correlation`` of their effects.
    curves : DataFrame
        For each shared curve, such as ``s(age)``: its effective degrees of freedom ``dof``, and a
        likelihood-ratio ``statistic`` with its ``p_value``. A column that has a coefficient is
        tested against that straight line, and any other against no effect. The default's row
        ``"all columns together"`` is for what the curves of single columns leave.
    covariance : DataFrame
        That of the ``coefficients``.
    log_likelihood : float
        For the plain model, that of REML (Gaussian) or of Laplace's approximation. Otherwise the
        log marginal likelihood, with the curves and coefficients integrated out too.
    notes : tuple of str
        What a reader should know of this fit, such as separation or a variance at zero.
    autocorrelation : float
        That of the process in time, for one unit of it, or for a day. It is 0 where the data
        support no process, and NaN for a model without a time.
    family : DataFrame
        The ``estimate`` and ``se`` of the family's other parameters, such as its ``dispersion``,
        Tweedie's ``power``, or the ``df`` and ``scale`` of Student's t.
    """

    coefficients: pd.DataFrame
    terms: pd.DataFrame
    components: pd.DataFrame
    correlations: pd.DataFrame
    curves: pd.DataFrame
    covariance: pd.DataFrame
    log_likelihood: float
    notes: tuple[str, ...]
    autocorrelation: float = np.nan
    family: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def unidentified(self) -> list[str]:
        """The terms that are constant, or a combination of earlier ones; their rows are NaN."""
        return self.coefficients.index[self.coefficients["estimate"].isna()].tolist()

    def __repr__(self) -> str:
        order = ["estimate", "se", "df", "lower", "upper", "p_value", "ratio"]
        coefficients = self.coefficients[order].rename_axis(None)
        references = ["" if level is None else str(level) for level in self.coefficients.reference]
        if any(references):
            coefficients["reference"] = references
        tables = {"Coefficients": coefficients}
        if len(self.terms) and not self.terms["num_df"].eq(1).all():
            tables["Joint tests"] = self.terms.rename_axis(None)
        tables["Variance components"] = self.components
        strength = self.correlations["correlation"].abs()
        shown = strength[strength > 0.005].nlargest(_MOST_CORRELATIONS).index.sort_values()
        if len(shown):
            more = f" (the {len(shown)} strongest)" if len(shown) < (strength > 0.005).sum() else ""
            tables[f"Correlations{more}"] = self.correlations.loc[shown]
        if len(curves := self.curves[self.curves["dof"] > 0.05]):
            tables["Shared curves"] = curves.rename_axis(None)
        sections = [f"{title}\n{_text(table)}" for title, table in tables.items()]
        lines = [f"Log likelihood: {self.log_likelihood:.2f}", *self.notes]
        if self.unidentified:
            lines.append(
                "Not identified (constant, or a combination of the terms above): "
                + ", ".join(self.unidentified)
            )
        return "\n\n".join([*sections, "\n".join(map(printable, lines))])


def _text(table: pd.DataFrame) -> str:
    """Without the columns that say nothing."""
    table = table.loc[:, ~(table.isna() | table.isin([np.inf])).all()]
    is_labelled = "grouping" not in table
    return printable_table(table).to_string(
        index=is_labelled, na_rep="", float_format="{:.4g}".format
    )


class Summarised(Protocol):
    """What a summary reads of a model."""

    @property
    def schema(self) -> Schema: ...
    @property
    def target(self) -> TargetScale: ...
    @property
    def groupings(self) -> tuple[FittedGrouping, ...]: ...
    @property
    def family(self) -> Family: ...
    @property
    def inference(self) -> Inference: ...
    @property
    def typical_mean(self) -> float: ...
    @property
    def log_target(self) -> bool: ...
    @property
    def is_flat(self) -> bool: ...
    @property
    def residual_summary(self) -> ResidualSummary: ...
    @property
    def classes(self) -> np.ndarray | None: ...
    @property
    def serial_check(self) -> DeferredNotes: ...


def summarise(model: Summarised, coverage: float) -> Summary:
    schema, inference = model.schema, model.inference
    coefficients, covariance = _coefficients(model, coverage)
    noise = model.family.latent_variance(model.typical_mean)
    residual, scale = model.residual_summary, model.target.scale
    components, correlations = component_tables(schema, model.groupings, noise, scale, residual)
    if model.is_flat:  # a correlation that the formula leaves out is no estimate
        correlations = correlations[correlations["correlation"] != 0].reset_index(drop=True)
    for g, name in inference.unidentified:
        grouping = schema.groupings[g].labels.name
        own = components["grouping"].eq(grouping) & components["term"].eq(name)
        components.loc[own, ["variance", "sd", "share"]] = np.nan
        own = correlations["grouping"].eq(grouping) & correlations[["term", "other"]].eq(name).any(
            axis=1
        )
        correlations.loc[own, "correlation"] = np.nan
    notes = (*residual.notes, *inference.notes, *model.serial_check.notes)
    notes += (*_boundary_notes(components, correlations, model.is_flat),)
    if model.log_target:
        notes = ("Coefficients and variances are those of the target's logarithm.", *notes)
    terms = _test_table(inference, schema.encoding)
    names = pd.Index(list(inference.curves), dtype=object, name="curve")
    curves = pd.DataFrame(list(inference.curves.values()), names, CurveTest._fields, float)
    tables = coefficients, terms, components, correlations, curves, covariance
    parameters = parameter_table(inference.estimates, model.target.scale)
    return Summary(*tables, inference.log_likelihood, notes, residual.autocorrelation, parameters)


def with_ratios(coefficients: pd.DataFrame) -> pd.DataFrame:
    return coefficients.assign(ratio=np.exp(np.minimum(coefficients["estimate"], 700.0)))


def _coefficients(model: Summarised, coverage: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Their table and their covariance, with those of the family's own that are like them."""
    inference, encoding = model.inference, model.schema.encoding
    terms, estimates = [encoding.terms[at] for at in inference.listed], inference.estimates
    names = ["intercept", *(term.name for term in terms)]
    table = _coefficient_table(names, [None, *terms], inference.coefficients, encoding, coverage)
    if model.family.link.has_ratios or model.log_target:
        table = with_ratios(table)
    if estimates is None:  # as in a file of an earlier release
        matrix = np.where(np.eye(len(table)), table["se"] ** 2, np.nan)
        return table, pd.DataFrame(matrix, table.index, table.index)

    def rows(own: Combinations) -> pd.DataFrame:
        variance, df = estimates.errors(own.loadings)
        numbers = np.column_stack([own.values, np.sqrt(variance), df])
        return _coefficient_table(own.names, own.terms, numbers, encoding, coverage)

    shared = coefficient_loadings(estimates, encoding, inference.listed.tolist(), model.target)
    loadings = np.pad(shared, ((0, 0), (0, len(estimates.family_covariance))))
    if not estimates.has_intercept:
        table, loadings = table[1:], loadings[1:]
    if isinstance(estimates.family, Ordinal) and model.classes is not None:
        own = thresholds(estimates.family, model.classes.tolist(), shared[0], estimates.mean)
        table, loadings = pd.concat([rows(own), table[1:]]), np.vstack([own.loadings, loadings[1:]])
    elif isinstance(estimates.family, ExcessZeros):
        own = zero_coefficients(estimates.family, encoding, len(estimates.mean))
        table = pd.concat([table, with_ratios(rows(own))])
        loadings = np.vstack([loadings, own.loadings])
    matrix = loadings @ estimates.joint_covariance @ loadings.T
    return table, pd.DataFrame(matrix, table.index, table.index)


def _coefficient_table(
    names: list[str],
    terms: Sequence[Term | None],
    numbers: np.ndarray,
    encoding: Encoding,
    coverage: float,
) -> pd.DataFrame:
    estimate, se, df = numbers.T
    reach, index = se * t_critical(coverage, df), pd.Index(names, name="term")
    references = [
        encoding.reference_level(t.column) if t and t.kind == "level" else None for t in terms
    ]
    columns = {
        "estimate": estimate,
        "se": se,
        "p_value": t_p_value(estimate / se, df),
        "reference": pd.Series(references, index=index, dtype=object),
        "df": df,
        "lower": estimate - reach,
        "upper": estimate + reach,
        "ratio": np.nan,
    }
    return pd.DataFrame(columns, index=index)


def _test_table(inference: Inference, encoding: Encoding) -> pd.DataFrame:
    effects = dict.fromkeys(effect_of(encoding, at) for at in inference.listed)
    statistic, num_df, df = inference.tests.T
    wald, exact = (
        chdtrc(num_df, num_df * statistic),
        fdtrc(num_df, np.minimum(df, MANY_DOF), statistic),
    )
    columns = {"statistic": statistic, "num_df": num_df.astype(int), "df": df}
    index = pd.Index(list(map(effect_name, effects)), name="term")
    return pd.DataFrame({**columns, "p_value": np.where(df > MANY_DOF, wald, exact)}, index=index)


def _boundary_notes(
    components: pd.DataFrame, correlations: pd.DataFrame, is_written: bool
) -> list[str]:
    """Of slopes that the data chose, and the user did not ask for, nothing needs to be said."""
    notes = []
    if not is_written:
        is_needless = components["term"].ne("intercept") & components["variance"].eq(0)
        components, correlations = components[~is_needless], correlations[:0]
    for grouping, own in components.groupby("grouping", sort=False):
        # A curve of a level takes up part of its slopes too, so those are not pooled beside one.
        is_curved = own["term"].str.contains("^kernel$|curve of ")
        is_zero = own["variance"] == 0
        if (is_zero & ~is_curved).any() and is_zero[is_curved].all():
            reason = "the levels differ in it by no more than chance, so they are pooled"
            if own["term"].eq("ar1").any():
                reason = "the process in time accounts for any differences of the levels in it"
            notes.append(
                f"The variance of {quote(own['term'][is_zero & ~is_curved])} by {grouping!r} is "
                f"estimated at zero: {reason}."
            )
    bound = correlations[correlations["correlation"].abs() > 1 - 1e-6]
    for grouping, pairs in bound.groupby("grouping", sort=False):
        notes.append(
            f"The effects of {pairs['term'].iloc[0]!r} and {pairs['other'].iloc[0]!r} by "
            f"{grouping!r} are perfectly correlated (a singular fit): the data cannot tell them "
            "apart."
        )
    return notes
