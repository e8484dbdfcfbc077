"""The drift path beside logistic regression on a tuned recent window."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from taskwise import DriftPathClassifier

from .harness import Headline, Section, Settings, Table, time_python

BLOCK = 336  # rows forecast at once: a week of elec2
STREAMS = ("elec2", "noaa_weather")


def recent_logistic(x: np.ndarray, y: np.ndarray, starts: range, window: int) -> np.ndarray:
    """Forecast each block from the ``window`` rows before it."""
    forecasts = []
    for start in starts:
        past = slice(max(start - window, 0), start)
        model = LogisticRegression(max_iter=1000).fit(x[past], y[past])
        forecasts.append(model.predict(x[start : start + BLOCK]))
    return np.concatenate(forecasts)


def forecast(folder: Path, name: str) -> dict[str, object]:
    """Tune on the first third of the stream, and forecast each block of the rest from its past."""
    X = pd.read_csv(folder / f"{name}.csv")
    y = X.pop("label").to_numpy()
    split = len(y) // (3 * BLOCK) * BLOCK
    times = X["t"].to_numpy()
    x = X.drop(columns="t").to_numpy()
    x = (x - x[:split].mean(axis=0)) / np.where(np.ptp(x[:split], 0) > 0, x[:split].std(axis=0), 1)

    tuning, later = range(2 * BLOCK, split, BLOCK), range(split, len(y), BLOCK)
    windows = [BLOCK * 2**power for power in range(8)]
    window = max(
        windows,
        key=lambda size: np.mean(recent_logistic(x, y, tuning, size) == y[2 * BLOCK : split]),
    )
    # Rows of a block are on average half a block ahead of the labels, so tune for that delay.
    # Asking at the block's start plus the delay then reads the model of the rows before the block.
    model = DriftPathClassifier("t", past_only=True, delay=BLOCK // 2, tune_until=times[split - 1])
    asked = times[np.arange(len(y)) // BLOCK * BLOCK] + BLOCK // 2
    forecasts = {
        "taskwise": model.fit(X, y).predict(X.assign(t=asked))[split:],
        "Logistic, tuned window": recent_logistic(x, y, later, window),
        "Logistic, all the past": recent_logistic(x, y, later, len(y)),
        "Last label before the block": y[np.arange(split, len(y)) // BLOCK * BLOCK - 1],
    }
    scores = {who: f"{100 * np.mean(made == y[split:]):.2f}" for who, made in forecasts.items()}
    return {"Data": name, **scores, "Our window": round(model.window_), "Logistic's": window}


def whole_stream(folder: Path) -> None:
    """Fit the path over all of elec2."""
    X = pd.read_csv(folder / "elec2.csv")
    model = DriftPathClassifier("t", window=1344, alpha=1, share=None, basis="linear")
    model.fit(X.drop(columns="label"), X["label"])


def measure(settings: Settings) -> list[Table]:
    rows = [forecast(settings.data, name) for name in STREAMS]
    note = (
        f"Both models are tuned on the first third of the stream. Each later block of {BLOCK} rows "
        "is then forecast from the rows before it, so labels arrive up to a block late."
    )
    options = '`window=1344, alpha=1, share=None, basis="linear"`, on 45,312 rows.'
    whole = time_python(whole_stream, settings.data, repeats=1)
    return [
        Table("Forecast accuracy, per cent", note, rows),
        Table("The path over all of elec2", options, [whole.cells()]),
    ]


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    return [
        Headline(
            f"Forecast accuracy on {row['Data']}",
            f"{row['taskwise']}%",
            f"logistic regression on a tuned window, {row['Logistic, tuned window']}%",
        )
        for _, row in tables["Forecast accuracy, per cent"].iterrows()
    ]


SECTION = Section("Drift", 40, {"streams": measure}, _summary)
