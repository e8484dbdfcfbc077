"""The classification data sets, without the columns that name a row or leak its label."""

from pathlib import Path

import pandas as pd

BINARY_SETS = (
    "parkinsons",
    "wdbc",
    "wpbc",
    "australian",
    "pima_diabetes",
    "fourclass",
    "german_numer",
    "splice",
)
_DROPPED = {
    "parkinsons": ["name", "subject"],
    "wpbc": ["id", "time"],
    "vowel": ["speaker"],
    "landmine": ["field"],
}


def read_classes(folder: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    frame = pd.read_csv(folder / f"{name}.csv").drop(columns=_DROPPED.get(name, []))
    return frame.drop(columns="label"), frame["label"]
