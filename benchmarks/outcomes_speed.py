"""The plain model's time on ratings, excess zeros, shares, claims and wild values, beside R's."""

from functools import partial

import numpy as np
import pandas as pd

from .harness import Headline, Section, Settings, Table, installed, seconds, time_r, warm_seconds
from .outcomes_data import CASES
from .outcomes_simulated import KINDS, PLAIN

_LONG = 10_000  # rows, from which R fits only once


def _beside_r(settings: Settings) -> Table:
    rows = []
    for name, case in CASES.items():
        data = case.read(settings.data)
        row = {"Data": name, "Ours": (ours := warm_seconds(partial(case.fit_as_r, data)))}
        if installed(case.r_package):
            setup, repeats = f"suppressMessages(library({case.r_package}))", int(len(data) < _LONG)
            theirs = time_r(setup, case.r_call, "0", repeats, None, data=data).warm
            row |= {"R": theirs, "Ratio": ours / theirs}
        rows.append(row)
    note = "Seconds for a warm fit with standard errors. R's is `ordinal::clmm` or glmmTMB."
    return Table("The plain model on public data", note, rows)


def _growth(settings: Settings) -> Table:
    rows = []
    for name, kind in KINDS.items():
        small, large = (
            partial(kind.fit, *kind.simulate(0, n_rows // 20, 20), **PLAIN)
            for n_rows in (10**4, 10**5)
        )
        first, second = warm_seconds(small), seconds(large)
        row = {"Outcome": name.replace("_", " "), "10⁴ rows": first, "10⁵ rows": second}
        rows.append(row | {"Ratio": second / first})
    return Table("Growth with the rows", "Seconds for the plain model, on groups of 20 rows.", rows)


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    public = tables["The plain model on public data"]
    if "Ratio" not in public:
        return []
    ratio = np.exp(np.log(public["Ratio"]).mean())
    measure = f"Time of {len(public)} models of ratings, zeros, shares, claims and wild values"
    return [Headline(measure, f"{ratio:.2g} of R's", "`clmm` or glmmTMB")]


SECTION = Section(
    "Groups: the time of further outcomes",
    17,
    {"public": _beside_r, "growth": _growth},
    _summary,
    threads=1,
)
