"""Models in use: whether held-out scores hold, what ``check`` finds, and what both cost."""

import contextlib
import io
import json
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import log_loss

import taskwise as tw
from taskwise.cli import main
from taskwise.metrics.scores import QUANTILES

from .harness import Headline, Row, Section, Settings, Table, seconds, warm_seconds

_BATCH = 500  # rows checked at once
# Each data set's file, target and model.
_CHECKED = {
    "cps1988": ("cps1988", "wage", tw.QuantilePathRegressor()),
    "deliveries": (
        "quantiles/deliveries_time_to_delivery",
        "time_to_delivery",
        tw.QuantilePathRegressor(),
    ),
    "churn": ("classes/mlc_churn_churn", "churn", tw.CostPathClassifier()),
    "spam": ("classes/spam7_yesno", "yesno", tw.CostPathClassifier()),
    "chem97": ("chem97", "score", tw.AdditiveRegressor("lea")),
}


def customers(n_customers: int, seed: int) -> pd.DataFrame:
    """Ten rows a customer, with three columns of the customer. Each one's outcome is chance."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n_customers, 3)), columns=["a", "b", "c"])
    table = table.assign(customer=table.index, churned=random.random(n_customers) < 0.28)
    return table.loc[table.index.repeat(10)].assign(spend=random.normal(size=10 * n_customers))


def _flights(data: Path) -> pd.DataFrame:
    table = pd.read_csv(data / "studies/flight_delays.csv", parse_dates=["date"])
    return table.drop(columns="tailnum")


def _command(words: str, file: Path) -> str:
    job, options = words.split(" ", 1)
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        if main(["fit", job, str(file), *options.split()]):
            raise RuntimeError(f"taskwise fit {words} failed.")
    return out.getvalue()


def _fit(words: str, table: pd.DataFrame) -> tuple[dict[str, list[dict[str, float]]], object]:
    """Run a ``fit`` command, and return its tables and the model that it saves."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder, "rows.csv"), index=False)
        content = json.loads(_command(f"{words} --json --save {folder}/model", file))
        return content["tables"], tw.load(Path(folder, "model"))


def _pinball(model: object, rows: pd.DataFrame) -> float:
    errors = rows["arr_delay"].to_numpy()[:, None] - model.predict(rows, QUANTILES)
    return float(np.maximum(errors * QUANTILES, errors * (np.array(QUANTILES) - 1)).mean())


def _holding(settings: Settings) -> Table:
    warnings.simplefilter("ignore", tw.TaskwiseWarning)
    rows: list[Row] = []

    def record(name: str, tables: dict, keys: tuple[str, str], *losses: float) -> None:
        (said, error), (command, python, rival) = map(tables["held_out"][0].get, keys), losses
        rows.append(
            {
                "Table": name,
                "Random rows": tables["held_out_rows"][0][keys[0]],
                "Leading score": said,
                "±": error,
                "In use": command,
                "Gap, in errors": abs(said - command) / error,
                "In use over reference": f"{command / rival:.3f}",
                "The same in Python": f"{python / rival:.3f}",
            }
        )

    for seed in range(5):
        old, new = customers(400, seed), customers(4000, 100 + seed)
        tables, saved = _fit("costs --target churned --drop customer", old)
        X, y = old.drop(columns=["customer", "churned"]), old["churned"]
        model = tw.CostPathClassifier().fit(X, y, groups=old["customer"])
        chances = [saved.predict_proba(new), model.predict_proba(new), np.full(len(new), y.mean())]
        losses = (log_loss(new["churned"], each) for each in chances)
        record(f"customers, draw {seed + 1}", tables, ("log_loss", "log_loss_se"), *losses)
    flights = _flights(settings.data)
    old, new = flights[flights["date"] < "2013-10"], flights[flights["date"] >= "2013-10"]
    tables, saved = _fit("quantiles --target arr_delay", old)
    models = [
        tw.QuantilePathRegressor().fit(old.drop(columns=["arr_delay", *more]), old["arr_delay"])
        for more in ([], ["date"])
    ]
    record("flights", tables, ("pinball_loss", "se"), *(_pinball(m, new) for m in [saved, *models]))
    return Table(
        "Scores that hold",
        "400 simulated customers have ten rows each and an outcome that is pure chance; "
        "`fit costs --drop customer` is used on new customers, by log loss, and the reference is a "
        "constant. `fit quantiles` on New York's flights before October 2013 is used on the rest "
        "of the year, by pinball loss, and the reference is the model without the date. In Python "
        "the customers are given as `groups`.",
        rows,
    )


def _read(data: Path, name: str) -> tuple[pd.DataFrame, pd.Series, object]:
    file, target, model = _CHECKED[name]
    table = pd.read_csv(data / f"{file}.csv")
    table = table[[target, "lea", "gender", "age", "gcsescore"]] if name == "chem97" else table
    return table.drop(columns=target), table[target], clone(model)


def _doubled(
    model: object, X: pd.DataFrame, y: pd.Series, random: np.random.Generator
) -> pd.Series:
    """Spoil the targets until the loss is twice what it was: stretch errors, or flip labels."""
    if hasattr(model, "classes_"):
        own = model.predict_proba(X)[y.to_numpy()[:, None] == model.classes_].clip(1e-15, 1 - 1e-15)
        order = random.permutation(len(y))
        rise = np.cumsum((np.log(own) - np.log1p(-own))[order])
        flipped = np.isin(np.arange(len(y)), order[: np.argmax(rise >= -np.log(own).sum()) + 1])
        return y.mask(flipped, y.map(dict(zip(model.classes_, model.classes_[::-1], strict=True))))
    centre, factors = model.predict(X), np.linspace(1.7, 2.2, 6)
    loss = [
        tw.check(model, X, centre + f * (y - centre)).scores["new"].iloc[0] for f in (1, *factors)
    ]
    return centre + np.interp(2 * loss[0], loss[1:], factors) * (y - centre)


def _checks(name: str) -> Callable[[Settings], Table]:
    def measure(settings: Settings) -> Table:
        warnings.simplefilter("ignore", tw.TaskwiseWarning)
        (X, y, model), random, found = _read(settings.data, name), np.random.default_rng(0), []
        numbers = [c for c in X.select_dtypes("number") if c != "lea"]
        measured = [column for column in numbers if X[column].nunique() > 10]
        for trial in range(settings.n_seeds // 2):
            if trial % 20 == 0:
                order = random.permutation(len(y))
                old, rest = order[: min(len(y) // 2, 5000)], order[len(y) // 2 :]
                model.fit(X.iloc[old], y.iloc[old])
            at = random.choice(rest, _BATCH, replace=False)
            new, truth = X.iloc[at], y.iloc[at]
            first, second = random.choice(measured, 2, replace=False)
            emptied, factor = (
                random.choice(X.columns.drop("lea", errors="ignore")),
                random.choice([1 / 12, 1 / 2.2, 2.2, 30]),
            )
            batches = {
                "False alarms": (new, truth),
                "Units": (new.assign(**{first: factor * new[first]}), None),
                "Emptied": (new.assign(**{emptied: np.nan}), None),
                "Swapped": (new.assign(**{first: new[second], second: new[first]}), None),
                "Doubled loss": (new, _doubled(model, new, truth, random)),
            }
            found.append({k: bool(tw.check(model, *each).problems) for k, each in batches.items()})
        shares = {key: f"{share:.0%}" for key, share in pd.DataFrame(found).mean().items()}
        return Table(
            "What `check` finds",
            f"The share of {len(found)} batches of {_BATCH} rows with a problem, over five fits. "
            "Columns are drawn at random. Units change by a factor of 1/12, 1/2.2, 2.2 or 30. Only "
            "the first and the last kind of batch have their targets.",
            [{"Data": name, "Model": type(model).__name__, **shares}],
        )

    return measure


def _explaining(settings: Settings) -> Table:
    warnings.simplefilter("ignore", tw.TaskwiseWarning)
    rows: list[Row] = []
    for name, size in [*((name, 5000) for name in _CHECKED), ("churn", 1000)]:
        X, y, model = _read(settings.data, name)
        at = np.random.default_rng(0).permutation(len(y))
        model, new = model.fit(X.iloc[at[:size]], y.iloc[at[:size]]), X.iloc[at[-1000:]]
        total = model.predict(new)
        if hasattr(model, "classes_"):
            total = np.diff(np.log(model.predict_proba(new)))[:, 0]
        error = np.abs(model.explain(new).sum(axis=1) - total).max()
        times = [warm_seconds(lambda f=f, new=new: f(new)) for f in (model.predict, model.explain)]
        rows.append(
            {
                "Data": name,
                "Rows in fit": min(size, len(y)),
                "Largest error of a sum": f"{error:.0e}",
                "predict, ms": 1000 * times[0],
                "explain, ms": 1000 * times[1],
                "Ratio": times[1] / times[0],
            }
        )
    return Table("Explaining 1,000 rows", "", rows)


def _jobs(settings: Settings) -> Table:
    warnings.simplefilter("ignore", tw.TaskwiseWarning)
    rows: list[Row] = []
    tables = {
        "wage": pd.read_csv(settings.data / "cps1988.csv"),
        "arr_delay": _flights(settings.data),
    }
    for (target, whole), name in zip(tables.items(), ["cps1988", "flights"], strict=True):
        table = whole.sample(20_000, random_state=0)
        classes = table.assign(**{target: table[target] > table[target].quantile(0.75)})
        for job, model, each in [
            ("quantiles", tw.QuantilePathRegressor(), table),
            ("costs", tw.CostPathClassifier(), classes),
        ]:
            X, y, words = each.drop(columns=target), each[target], f"{job} --target {target}"
            with tempfile.TemporaryDirectory() as folder:
                each[:2000].to_csv(file := Path(folder, "rows.csv"), index=False)
                _command(words, file)  # pays for imports and compilation
                each.to_csv(file, index=False)
                fit = seconds(lambda model=model, X=X, y=y: model.fit(X, y))
                command = seconds(lambda words=words, file=file: _command(words, file))
            times = {"Fit, s": fit, "Command, s": command, "Ratio": command / fit}
            rows.append({"Data": name, "Job": f"`fit {job}`", **times})
    return Table(
        "A whole job on 20,000 rows",
        "The command reads the file, fits, and scores every holdout and baseline; start-up is left "
        "out. The flights have a date, and so two holdouts.",
        rows,
    )


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    shares = tables["What `check` finds"].iloc[:, 2:].map(lambda text: int(text[:-1])).mean()
    found = f"{shares.iloc[1:].mean():.0f}%; {shares.iloc[0]:.0f}% false alarms"
    return [Headline("Broken batches of 500 rows that `check` finds", found, "")]


SECTION = Section(
    "Models in use",
    70,
    {
        "holdouts": _holding,
        **{name: _checks(name) for name in _CHECKED},
        "explain": _explaining,
        "jobs": _jobs,
    },
    _summary,
    threads=1,
)
