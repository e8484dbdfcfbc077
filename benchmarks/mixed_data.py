"""The public data sets with other families or several groupings, and their models in each peer."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskwise import AdditiveClassifier, AdditiveRegressor, TaskwiseWarning

_R_FAMILIES = {"binary": "binomial", "negative_binomial": "nbinom2"}
_GPBOOST_FAMILIES = {"binary": "bernoulli_logit", "binomial": "binomial_logit"}


class Case(NamedTuple):
    file: str
    target: str
    groupings: list[Any]
    family: str = "gaussian"  # or "binary", for the classifier
    size: str | None = None  # the column of trials or exposure
    dropped: Sequence[str] = ()
    slopes: Sequence[str] = ()
    interactions: Sequence[tuple[str, str]] = ()
    time: str | None = None

    def read(self, folder: Path) -> pd.DataFrame:
        """A target of two classes comes as 0 and 1."""
        data = pd.read_csv(folder / f"{self.file}.csv").drop(columns=list(self.dropped))
        if self.family == "binary":
            data[self.target] = np.unique(data[self.target], return_inverse=True)[1]
        return data

    def features(self, data: pd.DataFrame) -> list[str]:
        other = {self.target, self.size, *(name for each in self.columns() for name in each)}
        return [name for name in data.columns if name not in other]

    def columns(self) -> list[tuple[str, ...]]:
        return [each if isinstance(each, tuple) else (each,) for each in self.groupings]

    def model(self, *, plain: bool, **options: Any) -> Any:
        options |= {"interactions": self.interactions, "time": self.time}
        options |= {"smooth": [], "varying": self.slopes} if plain else {}
        if self.family == "binary":
            return AdditiveClassifier(self.groupings, **options)
        options["trials" if self.family == "binomial" else "exposure"] = self.size
        noise = "common" if plain else "auto"
        return AdditiveRegressor(self.groupings, family=self.family, noise=noise, **options)

    def fit(self, data: pd.DataFrame, *, plain: bool, **options: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
            return self.model(plain=plain, **options).fit(
                data.drop(columns=self.target), data[self.target]
            )

    def predict(self, model: Any, rows: pd.DataFrame) -> np.ndarray:
        """The mean of each row's target."""
        with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
            return (
                model.predict_proba(rows)[:, 1] if self.family == "binary" else model.predict(rows)
            )

    def means(self, train: pd.DataFrame, test: pd.DataFrame, *, plain: bool) -> np.ndarray:
        return self.predict(self.fit(train, plain=plain), test)

    def r_call(self, data: pd.DataFrame, package: str) -> str:
        """The plain model of a frame called ``data``, for lme4 (or lmerTest) or glmmTMB."""
        terms = ["1", *self.features(data), *map(":".join, self.interactions)]
        for at, columns in enumerate(self.columns()):
            terms.append(
                f"({' + '.join(['1', *(() if at else self.slopes)])} | {':'.join(columns)})"
            )
        target, family = self.target, _R_FAMILIES.get(self.family, self.family)
        if self.family == "binomial":
            target = f"cbind({target}, {self.size} - {target})"
        elif self.size:
            terms.append(f"offset(log({self.size}))")
        formula = f"{target} ~ {' + '.join(terms)}"
        if package == "glmmTMB":
            return f"glmmTMB({formula}, data, family = {family})"
        named = {"gaussian": "lmer", "nbinom2": "glmer.nb"}.get(family)
        return f"{named}({formula}, data)" if named else f"glmer({formula}, data, {family})"

    def gpboost(self, data: pd.DataFrame) -> Any:
        """A function that fits ``GPModel``. Its arrays are made now, and so are not timed."""
        import gpboost

        x = pd.get_dummies(data[self.features(data)].assign(intercept=1.0), drop_first=True)
        x = x.to_numpy(float)
        y, extra = data[self.target].to_numpy(float), {}
        options = {
            "group_data": np.column_stack([data.groupby(list(c)).ngroup() for c in self.columns()]),
            "likelihood": _GPBOOST_FAMILIES.get(self.family, self.family),
            "num_parallel_threads": 1,
        }
        if self.slopes:
            slopes = pd.get_dummies(data[list(self.slopes)], drop_first=True).to_numpy(float)
            options["group_rand_coef_data"] = slopes
            options["ind_effect_group_rand_coef"] = [1] * slopes.shape[1]
        if self.family == "binomial":
            options["weights"] = data[self.size].to_numpy(float)
            y = y / options["weights"]
        elif self.size:
            extra["offset"] = np.log(data[self.size].to_numpy(float))
        return lambda: gpboost.GPModel(**options).fit(y, X=x, **extra)


CASES = {
    case.file: case
    for case in [
        Case("contraception", "use", ["district"], "binary"),
        Case("cbpp", "incidence", ["herd"], "binomial", "size"),
        Case("verbagg", "r2", ["id", "item"], "binary"),
        Case("grouseticks", "ticks", ["location", "brood"], "poisson"),
        Case("mmmec", "deaths", ["nation", "region"], "poisson", "expected"),
        Case("salamanders", "count", ["site"], "negative_binomial"),
        Case("penicillin", "diameter", ["plate", "sample"]),
        Case("pastes", "strength", ["batch", ("batch", "cask")]),
        Case("egsingle", "math", ["schoolid", "childid"]),
    ]
}
