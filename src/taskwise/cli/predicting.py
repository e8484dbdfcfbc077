"""The work of ``taskwise predict``."""

import inspect
import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..estimator import Estimator, model_of
from ..inspection.explanations import reasons
from ..io.cells import Notation, point_at, to_numbers
from ..io.files import is_parquet, read_cells
from ..io.headers import match_name
from ..io.matrices import read_cost_file
from ..io.roles import complete
from ..io.writing import write_csv, write_csv_parts
from ..plots._classes import positive_label
from ..progress import stage
from ..store.files import load
from ..tables.fitted_columns import needed_columns, read_for_predict
from ..warnings import warn
from .amounts import check_one_way, read_budget, read_cost, read_stock_costs
from .destinations import check_destinations
from .options import Reading
from .request import Request
from .terminal import showing_progress


def predict(
    model_path: Path,
    file: Path,
    reading: Reading,
    request: Request,
    output: Path | None,
    on_cluster: bool,
) -> None:
    check_destinations([output], [model_path, file, *filter(None, [request.costs])])
    _check_request(request, on_cluster)
    model = load(model_path)
    _check_offered(request, model)
    matrix = None
    if request.costs is not None:
        matrix = read_cost_file(request.costs, pd.Index(model.classes_), reading.notation())
    extend = partial(_with_predictions, model, reading.notation(), request, matrix)
    needed = needed_columns(model_of(model).schema)
    if on_cluster:
        if not is_parquet(file):
            raise ValueError("With --scheduler, 'predict' needs a Parquet file or folder.")
        write_csv_parts(_on_cluster(extend, file, needed), output)
        return
    with showing_progress(), stage("Predicting"):
        table = extend(read_cells(file, needed, reading.notation()))
    write_csv(table, output)


def _check_request(request: Request, on_cluster: bool) -> None:
    """Refuse what is wrong whatever the model, before any file is read."""
    read_quantiles(request.quantiles)
    read_cost(request.cost)
    check_one_way(request.costs, request.cost, request.budget)
    read_stock_costs(request.under, request.over)
    if read_budget(request.budget) is not None and on_cluster:
        raise ValueError(
            "--budget ranks all rows against each other, and --scheduler predicts them part by "
            "part. Leave out one of the two; --probability gives a column to rank by."
        )
    if (interval := request.interval) is not None and not 0 < interval < 1:
        raise ValueError(f"--interval must lie between 0 and 1, such as 0.9; got {interval:g}.")


def _check_offered(request: Request, model: Estimator) -> None:
    accepted = inspect.signature(model.predict).parameters
    for option, offered, jobs in [
        ("quantiles", "quantiles" in accepted, "'fit quantiles'"),
        ("interval", hasattr(model, "predict_interval"), "'fit groups' or 'fit quantiles'"),
        ("probability", hasattr(model, "predict_proba"), "'fit costs'"),
        ("cost", "cost" in accepted, "'fit costs'"),
        ("costs", "costs" in accepted, "'fit costs'"),
        ("under", "under" in accepted, "'fit quantiles'"),
        ("explain", hasattr(model, "explain"), "each 'fit' command"),
        ("budget", "budget" in accepted, "'fit costs'"),
    ]:
        if getattr(request, option) not in (None, False) and not offered:
            raise ValueError(
                f"This {type(model).__name__} has no --{option}; the default model of {jobs} does."
            )


def _with_predictions(
    model: Estimator,
    notation: Notation,
    request: Request,
    matrix: pd.DataFrame | None,
    cells: pd.DataFrame,
) -> pd.DataFrame:
    X = read_for_predict(cells, model_of(model), notation)
    terms: dict[str, Any] = {} if matrix is None else {"costs": matrix}
    if costs := read_cost(request.cost):
        amounts = [_amounts(cells, cost, notation) for cost in costs]
        terms["false_positive"], terms["false_negative"] = amounts
    for name, cost in read_stock_costs(request.under, request.over).items():
        terms[name] = _amounts(cells, cost, notation)
    if request.budget is not None:
        terms["budget"] = read_budget(request.budget)
    columns = _name_predictions(np.asarray(model.predict(X, **terms)))
    # Where the interval is the probability's, a label alone would say too little.
    if request.probability or hasattr(model, "predict_proba") & hasattr(model, "predict_interval"):
        chances = dict(zip(model.classes_.tolist(), model.predict_proba(X).T, strict=True))
        if len(chances) == 2:
            columns["probability"] = chances[positive_label(model)]
        else:
            columns |= {f"probability_{label}": each for label, each in chances.items()}
    if levels := read_quantiles(request.quantiles):
        names = [f"quantile_{level}" for level in levels]
        columns |= dict(zip(names, model.predict(X, quantiles=levels).T, strict=True))
    if request.interval is not None:
        columns["lower"], columns["upper"] = model.predict_interval(X, coverage=request.interval).T
    if request.explain:
        totals = _explained(model, X, request)
        for rank, words in enumerate(reasons(model.explain(X), X, request.explain, totals), 1):
            columns[f"reason_{rank}"] = words
    return _beside(cells, columns)


def _explained(model: Estimator, X: pd.DataFrame, request: Request) -> list[str] | None:
    """Name what each row's reasons add up to, where the decision beside them is something else."""
    if request.under is not None:
        level = getattr(model, "quantile", 0.5)
        return ["the median" if level == 0.5 else f"the {level:g} quantile"] * len(X)
    if getattr(model, "order_", None) is not None:
        return ["the latent score"] * len(X)
    if len(getattr(model, "classes_", ())) > 2:
        return [f"the log odds of {label}" for label in model.predict(X)]
    return None


def _amounts(cells: pd.DataFrame, cost: float | str, notation: Notation) -> Any:
    """A cost: a number, or the values of the column that it names."""
    if isinstance(cost, float):
        return cost
    column = complete(to_numbers(cells[match_name(cost, list(cells))], notation), "cost")
    if (negative := column < 0).any():
        raise ValueError(f"{point_at(column, negative)} is negative, so it cannot be a cost.")
    return column.to_numpy()


def _on_cluster(
    extend: Callable[[pd.DataFrame], pd.DataFrame], path: Path, wanted: list[str]
) -> Iterator[pd.DataFrame]:
    """Yield each part's table in order, with as many in the making as the cluster has threads."""
    from dask import compute, delayed
    from distributed import default_client

    from ..io.folders import delayed_cells

    parts, step = delayed_cells(path, wanted), sum(default_client().nthreads().values())
    call = delayed(partial(_keeping_warnings, extend), traverse=False)
    for start in range(0, len(parts), step):
        calls = [call(part, start + at) for at, part in enumerate(parts[start : start + step], 1)]
        for table, messages in compute(*calls):
            for message in messages:
                warn(str(message), type(message))
            if len(table):
                yield table


def _keeping_warnings(
    extend: Callable[[pd.DataFrame], pd.DataFrame], cells: pd.DataFrame, number: int
) -> tuple[pd.DataFrame, list[Any]]:
    """A warning raised on a worker would reach only that worker's log."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            table = extend(cells) if len(cells) else cells
        except ValueError as error:
            raise ValueError(f"In part {number} of the rows: {error}") from None
    return table, [each.message for each in caught]


def read_quantiles(text: str | None) -> list[float]:
    if text is None:
        return []
    try:
        levels = [float(level) for level in text.split(",")]
    except ValueError:
        levels = [math.nan]
    if not all(0 < level < 1 for level in levels):
        raise ValueError(
            f"--quantiles takes levels between 0 and 1, such as 0.1,0.9; got {text!r}."
        )
    return levels


def _name_predictions(predictions: np.ndarray) -> dict[str, Any]:
    """A model with no task column gives one prediction for each of its tasks."""
    if predictions.ndim == 1:
        return {"prediction": predictions}
    return {f"prediction_{task}": column for task, column in enumerate(predictions.T)}


def _beside(cells: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    """The input's columns, then the new ones. An input column gives up its name, not its values."""
    for name in columns:
        if name in cells.columns:
            free = f"input_{name}"
            while free in cells.columns:
                free = f"input_{free}"
            warn(f"The file's own column {name!r} is written as {free!r}.")
            cells = cells.rename(columns={name: free})
    return pd.concat([cells, pd.DataFrame(columns, index=cells.index)], axis="columns")
