"""The options of ``taskwise fit groups`` that say which model is fitted."""

from dataclasses import dataclass
from typing import Annotated, Literal

from .options import model_option

Family = Literal[
    "auto",
    "gaussian",
    "binomial",
    "poisson",
    "negative-binomial",
    "gamma",
    "beta",
    "beta-binomial",
    "tweedie",
    "student-t",
]


@dataclass(frozen=True)
class Modelling:
    model: Annotated[
        Literal["additive", "svr", "backfit"],
        model_option("NAME", "additive, or the slower svr or backfit."),
    ] = "additive"
    formula: Annotated[
        str | None,
        model_option(
            "TEXT",
            "The model as in R, such as 'y ~ arm * visit + (1 | patient)'.",
        ),
    ] = None
    linear: Annotated[
        list[str] | None, model_option("A,B|none", "Columns with a linear effect; all by default.")
    ] = None
    smooth: Annotated[
        list[str] | None, model_option("A,B|none", "Columns with a curve; all by default.")
    ] = None
    varying: Annotated[
        list[str] | None,
        model_option(
            "A,B|none", "Columns whose slope differs by group; by default the data choose."
        ),
    ] = None
    interaction: Annotated[
        list[str] | None, model_option("A:B", "Add the product of two columns. May be repeated.")
    ] = None
    trees: Annotated[
        Literal["auto", "on", "off"],
        model_option("KIND", "Boosted trees: on, off, or auto to keep them where they help."),
    ] = "auto"
    noise: Annotated[
        Literal["auto", "common", "per-task"],
        model_option("KIND", "common, per-task (each group its own), or auto."),
    ] = "auto"
    noise_by: Annotated[
        list[str] | None, model_option("A,B", "Columns that the noise's variance follows.")
    ] = None
    time: Annotated[
        str | None,
        model_option(
            "COL|none", "Rows of a group are correlated along this; --holdout last:COL implies it."
        ),
    ] = None
    missing: Annotated[
        Literal["auto", "drop", "impute"],
        model_option("KIND", "drop rows with a gap, or impute. auto drops under --formula alone."),
    ] = "auto"
    ml: Annotated[bool, model_option("", "Fit by maximum likelihood, not REML.", "--ml")] = False
    integration: Annotated[
        Literal["auto", "laplace"],
        model_option(
            "KIND", "laplace gives glmmTMB's figures; auto departs where those are unsound."
        ),
    ] = "auto"
    family: Annotated[
        Family,
        model_option(
            "NAME",
            "gaussian, student-t, poisson, negative-binomial, gamma, tweedie, binomial, "
            "beta-binomial or beta. auto is binomial for two values or --trials, negative-binomial "
            "with --exposure or --zeros (gamma, for amounts with --zeros), and otherwise gaussian.",
        ),
    ] = "auto"
    order: Annotated[
        list[str] | None, model_option("A,B,C", "Ordered classes, from lowest to highest.")
    ] = None
    link: Annotated[
        Literal["logit", "probit", "cloglog"] | None,
        model_option("NAME", "For classes and shares: logit, probit or cloglog."),
    ] = None
    zeros: Annotated[
        Literal["inflated", "hurdle"] | None,
        model_option("KIND", "Excess zeros: inflated for counts, hurdle for counts or amounts."),
    ] = None
    zero_columns: Annotated[
        list[str] | None, model_option("A,B", "With --zeros: what the chance of one follows.")
    ] = None
    positive: Annotated[
        str | None, model_option("LABEL", "Of two classes, the one modelled; by default the later.")
    ] = None
    exposure: Annotated[
        str | None, model_option("COL", "What a count is out of, such as time at risk.")
    ] = None
    trials: Annotated[
        str | None,
        model_option("COL", "The number of trials, of which the target is the successes."),
    ] = None
    log_target: Annotated[
        bool,
        model_option("", "Fit on the log scale; predict in the target's units.", "--log-target"),
    ] = False
