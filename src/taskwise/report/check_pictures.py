"""The pictures of a check: the columns that have moved most, beside how they were in fit."""

import pandas as pd

from ..inspection.checks import Check
from ..plots.shift import ShiftDisplay, find_shares
from ..tables.encoding import column_name
from ..tables.profile import Profile
from .picture import Picture

_FEWEST, _MOST = 3, 8


def check_pictures(result: Check, profile: Profile, frame: pd.DataFrame) -> list[Picture]:
    columns = {column_name(each.column): each for each in profile.columns}
    table = result.columns.loc[list(columns)].sort_values(["problem", "shift"], ascending=False)
    shown = table.head(min(max(int(table["problem"].sum()), _FEWEST), _MOST))
    return [
        Picture(
            f"{name}: {'a problem' if is_faulty else 'no problem'}",
            "The share of the rows in each range or category.",
            ShiftDisplay(find_shares(columns[name], frame)),
        )
        for name, is_faulty in shown["problem"].items()
    ]
