"""The samples that come with the package. Their licence is given in ``samples/README.md``."""

from importlib.resources import files

import pandas as pd


def load_hsb82() -> pd.DataFrame:
    """Return the mathematics achievement of 7,185 pupils in 160 US high schools.

    The target is ``m_ach`` and the task is ``school``. The other columns are the pupil's minority
    status ``minrty``, sex ``sx`` and socio-economic status ``ses``; the school's mean status
    ``meanses`` and ``sector``; and ``cses``, which is ``ses - meanses`` and so adds nothing.

    From the High School and Beyond survey of 1982 (Raudenbush and Bryk, 2002), as distributed in
    the R package mlmRev.

    >>> load_hsb82().shape
    (7185, 8)
    """
    return _read("hsb82.csv")


def load_engel() -> pd.DataFrame:
    """Return the ``income`` and food expenditure ``foodexp`` of 235 Belgian households.

    From Engel (1857), by way of Koenker and Bassett (1982) and the R package quantreg.

    >>> load_engel().shape
    (235, 2)
    """
    return _read("engel.csv")


def _read(name: str) -> pd.DataFrame:
    with (files(__package__) / "samples" / name).open("rb") as file:
        return pd.read_csv(file)
