"""What each rule would have lost on held-out rows, at the user's own costs and budget."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..metrics.money import losses, read_costs
from ..paths.costs.decisions import flag_rows, rows_allowed
from ..tables.clustering import standard_error
from ..tables.data import Data
from ..wording import count, number
from .findings import Table, percent
from .holdout import against

# The keys are columns in JSON.
MODELS = {
    "taskwise": "taskwise",
    "logistic": "logistic regression",
    "constant": "one answer for all",
    "boosted": "boosted trees",
}
_ALL, _NONE = "flag all", "flag none"


class Stakes(NamedTuple):
    costs: tuple[float | str, float | str] | None  # each an amount, or the column that holds it
    budget: float | int | None  # a share of the rows, or a count of them


def money_findings(
    stakes: Stakes, chances: dict[str, np.ndarray], truth: np.ndarray, test: Data, rows: Data
) -> tuple[dict[str, Table], list[str]]:
    """Score each model's ``chances`` on the ``test`` rows, which are held out of ``rows``."""
    costs = [test.frame[each] if isinstance(each, str) else each for each in stakes.costs or (0, 1)]
    alarm, miss = read_costs(costs[0], costs[1], len(test))
    share, terms = None, []
    if stakes.costs:
        alarm_name, miss_name = (
            each if isinstance(each, str) else f"{each:,g}" for each in stakes.costs
        )
        terms.append(f"{alarm_name} for a false positive and {miss_name} for a false negative")
    if stakes.budget is not None:
        share = min(rows_allowed(stakes.budget, rows.weights.sum()) / rows.weights.sum(), 1.0)
        share = stakes.budget if isinstance(stakes.budget, float) else float(share)
        terms.append(f"at most {percent(share)} of rows flagged")
    rules = {
        MODELS[key]: flag_rows(chance, alarm, miss, share, test.weights)
        for key, chance in chances.items()
        if key != "constant"
    }
    rules |= {_ALL: np.full(len(test), True), _NONE: np.full(len(test), False)}
    lost = {name: losses(truth, flagged, alarm, miss) for name, flagged in rules.items()}

    flags = pd.DataFrame(rules).mul(test.weights, axis=0)
    total, hits = test.weights.sum(), flags[truth].sum()
    frame = pd.DataFrame(
        {
            "flagged": flags.sum() / total,
            "recall": hits / (test.weights @ truth),
            "precision": hits / flags.sum(),
        }
    )
    ours, setting = frame.loc["taskwise"], f"With {', and '.join(terms)}"
    sentence = (
        f"{setting}, the flags catch {percent(np.nan_to_num(ours['recall']))} of the positives."
    )
    if stakes.costs:
        frame["money_lost"] = [test.weights @ each for each in lost.values()]
        frame["se"] = [total * standard_error(each, test) for each in lost.values()]
        versus = {name: against(lost["taskwise"], each, test) for name, each in lost.items()}
        blind = _NONE if share is not None else frame["money_lost"][[_ALL, _NONE]].idxmin()
        amount, error = frame.loc["taskwise", ["money_lost", "se"]]
        sentence = (
            f"{setting}, the errors on held-out rows cost {number(amount)} (± {number(error)}). "
            f"That is {versus[blind]} with the rule '{blind}', and {versus[MODELS['boosted']]} "
            "with boosted trees."
        )
    table = Table(
        "Money lost" if stakes.costs else "Within the budget",
        frame.rename_axis("model").reset_index(),
        f"On the {count(len(test), 'held-out row')}, with {', and '.join(terms)}."
        + " Flagging all is over the budget." * (share is not None and share < 1),
        {"se": "±"},
        percent=("flagged", "recall", "precision"),
    )
    return {"money": table}, [sentence]
