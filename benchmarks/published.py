"""Formulas from the help pages, vignettes and scripts of R's packages, and R's answers to them."""

import io
from typing import NamedTuple

import pandas as pd

from .harness import run_r


class Analysis(NamedTuple):
    source: str  # the package and page that it is published in
    data: str  # R code that gives the frame
    formula: str
    contrast: str = ""  # a category whose pairs are compared, or a number whose slope is taken
    by: str = ""
    family: str = "gaussian"
    reml: bool = True


_CBPP = "transform(lme4::cbpp, obs = seq_along(herd))"
_SLEEP, _CAKE, _HAM = "lme4::sleepstudy", "lme4::cake", "lmerTest::ham"
_ORTHODONT = (
    "within(as.data.frame(nlme::Orthodont), {nsex <- as.numeric(Sex == 'Male'); "
    "nsexage <- nsex * age})"
)
_BINOMIAL, _POISSON = {"family": "binomial"}, {"family": "poisson"}
_NEGATIVE_BINOMIAL = {"family": "negative_binomial"}

# fmt: off
ANALYSES = [
    Analysis("lme4 Dyestuff", "lme4::Dyestuff", "Yield ~ 1 | Batch"),
    Analysis("lme4 Pastes", "lme4::Pastes", "strength ~ (1 | batch/cask)"),
    Analysis("lme4 Penicillin", "lme4::Penicillin", "diameter ~ (1 | plate) + (1 | sample)"),
    Analysis("lme4 VarCorr", _ORTHODONT, "distance ~ age + (age | Subject)", "age"),
    Analysis("lme4 lmer", _ORTHODONT,
             "distance ~ age + (age | Subject) + (0 + nsex | Subject) + (0 + nsexage | Subject)"),
    Analysis("lme4 dummy", _ORTHODONT,
             'distance ~ age + (age | Subject) + (0 + dummy(Sex, "Female") | Subject)'),
    Analysis("lme4 cake", _CAKE, "angle ~ recipe * temperature + (1 | recipe:replicate)",
             "temperature", "recipe", reml=False),
    Analysis("lme4 confint", _SLEEP, "Reaction ~ Days + (Days || Subject)", "Days"),
    Analysis("lme4 sleepstudy", f"subset({_SLEEP}, Days >= 2)",
             "Reaction ~ Days + (Days | Subject)"),
    Analysis("lme4 VerbAgg", "lme4::VerbAgg",
             "r2 ~ (Anger + Gender + btype + situ)^2 + (1 | id) + (1 | item)",
             "btype", "situ", **_BINOMIAL),
    Analysis("lme4 cbpp", _CBPP, "cbind(incidence, size - incidence) ~ period + (1 | herd)",
             "period", **_BINOMIAL),
    Analysis("lme4 cbpp", _CBPP,
             "cbind(incidence, size - incidence) ~ period + (1 | herd) + (1 | obs)",
             "period", **_BINOMIAL),
    Analysis("lme4 grouseticks", "lme4::grouseticks",
             "TICKS ~ YEAR + HEIGHT + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)",
             "YEAR", **_POISSON),
    Analysis("lmerTest drop1", _CAKE,
             "angle ~ recipe + temp + temperature + (1 | recipe:replicate)", "recipe"),
    Analysis("lmerTest ls_means", _CAKE, "angle ~ recipe * temp + (1 | recipe:replicate)",
             "temp", "recipe"),
    Analysis("lmerTest contest", _SLEEP,
             "Reaction ~ Days + I(Days^2) + (1 | Subject) + (0 + Days | Subject)"),
    Analysis("lmerTest drop1", _SLEEP, "Reaction ~ poly(Days, 2) + (Days | Subject)"),
    Analysis("lmerTest carrots", "lmerTest::carrots",
             "Preference ~ sens2 + Homesize + (1 + sens2 | Consumer)", "Homesize"),
    Analysis("lmerTest TVbo", "lmerTest::TVbo",
             "Coloursaturation ~ TVset + Picture + (1 | Assessor:TVset) + (1 | Assessor)", "TVset"),
    Analysis("lmerTest ranova", "lmerTest::TVbo",
             "Coloursaturation ~ TVset * Picture + (TVset | Assessor)", "TVset", "Picture"),
    Analysis("lmerTest package", _HAM,
             "Informed.liking ~ Gender + Information * Product + (1 | Consumer) "
             "+ (1 | Consumer:Product)", "Product", "Information"),
    Analysis("lmerTest ham", _HAM,
             "Informed.liking ~ Product * Information * Gender * Age + + (1 | Consumer) "
             "+ (1 | Consumer:Product) + (1 | Consumer:Information)", "Product", "Gender"),
    Analysis("glmmTMB epil2", "glmmTMB::epil2", "y ~ Base * trt + Age + Visit + (Visit | subject)",
             "trt", **_NEGATIVE_BINOMIAL),
    Analysis("glmmTMB fitTMB", "glmmTMB::Salamanders", "count ~ mined + (1 | site)",
             "mined", **_POISSON),
    Analysis("emmeans sophisticated", "nlme::Oats[-c(1, 2, 3, 5, 8, 13, 21, 34, 55), ]",
             "yield ~ Variety + factor(nitro) + (1 | Block/Variety)", "Variety"),
    Analysis("emmeans sophisticated", "ChickWeight",
             "sqrt(weight) ~ Time * Diet + (1 + Time | Chick)", "Diet"),
    Analysis("emmeans basics", "emmeans::pigs", "log(conc) ~ source + factor(percent)", "percent"),
    Analysis("emmeans auto.noise", "emmeans::auto.noise", "noise/10 ~ size * type * side",
             "size", "type"),
    Analysis("emmeans emtrends", "mtcars",
             "mpg ~ poly(disp, degree = 2) * (factor(cyl) + factor(am))", "cyl"),
    Analysis("emmeans transformations", "emmeans::fiber",
             "scale(strength) ~ machine * scale(diameter)", "machine"),
    Analysis("emmeans messy-data", "emmeans::nutrition", "gain ~ (age + group + race)^2",
             "race", "age"),
    Analysis("emmeans emmip", "emmeans::neuralgia", "Pain ~ Treatment * Sex + Age",
             "Treatment", "Sex", **_BINOMIAL),
    Analysis("MASS Insurance", "MASS::Insurance",
             "Claims ~ District + Group + Age + offset(log(Holders))", "Age", **_POISSON),
    Analysis("MASS bacteria", "MASS::bacteria", "y ~ trt + I(week > 2)", "trt", **_BINOMIAL),
    Analysis("MASS eagles", "MASS::eagles", "cbind(y, n - y) ~ P * A + V", "V", **_BINOMIAL),
    Analysis("MASS glm.convert", "MASS::quine", "Days ~ Sex/(Age + Eth * Lrn)",
             "Age", "Sex", **_NEGATIVE_BINOMIAL),
    Analysis("MASS theta.md", "MASS::quine", "Days ~ .^2", "Eth", "Age", **_NEGATIVE_BINOMIAL),
    Analysis("MASS ch06", "MASS::whiteside", "Gas ~ Insul/(Temp + I(Temp^2)) - 1", "Insul"),
    Analysis("MASS ch07", "MASS::anorexia", "Postwt ~ Prewt + Treat + offset(Prewt)", "Treat"),
    Analysis("MASS ch08", "MASS::stormer", "Wt * Time ~ Viscosity + Time - 1"),
]
# fmt: on

_SETUP = """
suppressMessages({library(lmerTest); library(glmmTMB); library(emmeans)})
options(contrasts = c("contr.treatment", "contr.treatment"), warn = -1)
emm_options(lmer.df = "satterthwaite", msg.interaction = FALSE)
show <- function(table) { write.csv(table, row.names = FALSE); cat("@table\\n") }
tight <- lmerControl(optCtrl = list(xtol_abs = 1e-10, ftol_abs = 1e-12, xtol_rel = 1e-10))

analyse <- function(d, f, contrast, by, family, reml) {
  d <<- d <- droplevels(as.data.frame(d))
  f <<- f <- formula(terms(f, data = d))
  m <- if (family != "gaussian") {
    glmmTMB(f, data = d, family = get(sub("negative_binomial", "nbinom2", family)),
            control = glmmTMBControl(rank_check = "adjust"))
  } else if (is.null(findbars(f))) lm(f, data = d) else {
    eval(bquote(lmer(.(f), data = d, REML = .(reml), control = tight)))
  }
  show(d[names(d) %in% all.vars(f)])
  factors <- Filter(is.factor, d[names(d) %in% all.vars(f)])
  show(data.frame(column = c(character(), rep(names(factors), sapply(factors, nlevels))),
                  level = c(character(), unlist(lapply(factors, levels)))))
  table <- if (is(m, "glmmTMB")) coef(summary(m))$cond else coef(summary(m))
  df <- if (is(m, "glmmTMB")) Inf else if (is(m, "lm")) m$df.residual else table[, "df"]
  show(na.omit(data.frame(term = rownames(table), estimate = table[, 1], se = table[, 2], df = df)))
  show(data.frame(value = c(if (is(m, "lm")) logLik(m, REML = TRUE) else logLik(m))))
  tests <- if (is(m, "lmerMod")) anova(m) else data.frame()
  show(data.frame(term = rownames(tests), statistic = c(numeric(), tests$`F value`),
                  df = c(numeric(), tests$DenDF), p_value = c(numeric(), tests$`Pr(>F)`)))
  if (contrast == "") return(show(data.frame(estimate = numeric())))
  by <- if (by != "") by
  if (is.factor(d[[contrast]]) || grepl(paste0("factor(", contrast), deparse1(f), fixed = TRUE)) {
    found <- contrast(emmeans(m, contrast, by = by, data = d, nesting = NULL), "revpairwise")
  } else found <- emtrends(m, if (is.null(by)) ~1 else by, var = contrast, data = d)
  if (is(m, "glmmTMB")) found <- update(found, df = Inf)  # z tests, as in glmmTMB's own summary
  found <- as.data.frame(summary(found, infer = TRUE))
  if (packageVersion("emmeans") < "1.8.8" && anyNA(found$SE)) {  # it counted inestimable pairs too
    family <- if (is.null(by)) rep(1, nrow(found)) else found[[by]]
    n_means <- (1 + sqrt(1 + 8 * ave(1 - is.na(found$SE), family, FUN = sum))) / 2
    found$p.value <- ptukey(sqrt(2) * abs(found$t.ratio), n_means, found$df, lower.tail = FALSE)
  }
  show(data.frame(estimate = found[[which(names(found) == "SE") - 1]], se = found$SE,
                  df = found$df, p_value = found$p.value))
}
"""


class Answer(NamedTuple):
    data: pd.DataFrame  # with R's factors as categoricals
    coefficients: pd.DataFrame
    log_likelihood: float
    tests: pd.DataFrame  # of type III, for lmerTest's models
    contrasts: pd.DataFrame


def ask_r(analyses: list[Analysis]) -> list[Answer]:
    """From lmerTest, lm or glmmTMB, and emmeans. An ordered factor gets treatment contrasts."""
    calls = [
        f'analyse({each.data}, {each.formula}, "{each.contrast}", "{each.by}", "{each.family}", '
        f"{str(each.reml).upper()})"
        for each in analyses
    ]
    texts = run_r("\n".join([_SETUP, *(f"suppressMessages({call})" for call in calls)]))
    tables = [io.StringIO(text) for text in texts.split("@table\n")[:-1]]
    return [_answer(*tables[at : at + 6]) for at in range(0, len(tables), 6)]


def _answer(data: io.StringIO, levels: io.StringIO, *tables: io.StringIO) -> Answer:
    factors = pd.read_csv(levels, dtype=str).groupby("column")["level"]
    frame = pd.read_csv(data, dtype={name: pd.CategoricalDtype(each) for name, each in factors})
    coefficients, likelihood, tests, contrasts = map(pd.read_csv, tables)
    return Answer(frame, coefficients, likelihood["value"].item(), tests, contrasts)
