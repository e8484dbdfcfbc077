"""What each rule would have lost on held-out rows, at the user's own costs and budget."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..metrics.money import losses, read_cost_matrix, read_costs
from ..paths.costs.decisions import flag_rows, rows_allowed
from ..tables.clustering import standard_error
from ..tables.data import Data
from ..wording import count, number
from .findings import Table, label, listed, percent
from .holdout import against

# The keys are columns in JSON.
MODELS = {
    "taskwise": "taskwise",
    "logistic": "logistic regression",
    "constant": "one answer for all",
    "boosted": "boosted trees",
}
_ALL, _NONE = "flag all", "flag none"
_LIKELIEST = "the likeliest class"
_FACTORS = 2.0 ** np.linspace(-4, 4, 33)


class Stakes(NamedTuple):
    costs: tuple[float | str, float | str] | None  # each an amount, or the column that holds it
    budget: float | int | None  # a share of the rows, or a count of them
    matrix: pd.DataFrame | None = None  # ``matrix.loc[truth, decision]``, in place of both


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
    curve = _price_curve(chances, truth, alarm, miss, test) if stakes.costs else {}
    return {"money": table, **curve}, [sentence]


def _price_curve(
    chances: dict[str, np.ndarray],
    truth: np.ndarray,
    alarm: np.ndarray,
    miss: np.ndarray,
    test: Data,
) -> dict[str, Table]:
    """The money lost a row, were a false positive cheaper or dearer than the user says."""
    own, other = (test.mean(np.broadcast_to(each, len(test))) for each in (alarm, miss))
    if not own or not other:
        return {}

    def lost(key: str, price: np.ndarray) -> float:
        rules = [True, False] if key == "constant" else [flag_rows(chances[key], price, miss)]
        return min(test.mean(losses(truth, rule, price, miss)) for rule in rules)

    frame = pd.DataFrame({"false_positive": own * _FACTORS, "false_negative": other})
    frame = frame.assign(**{key: [lost(key, alarm * each) for each in _FACTORS] for key in chances})
    note = "Money lost per held-out row, with no budget. The middle row has the user's own costs."
    return {"by_price": Table("At other costs", frame, note, is_for_people=False)}


def matrix_findings(
    matrix: pd.DataFrame | None, classes: np.ndarray, chances: dict[str, np.ndarray], test: Data
) -> tuple[dict[str, Table], list[str]]:
    """Score the least expected cost under each model's ``chances``, a column for each class."""
    if matrix is None:
        return {}, []
    costs, decisions = read_cost_matrix(matrix, classes)
    by_decision = costs[pd.Index(classes).get_indexer(test.y)]
    picks = {MODELS[key]: (each @ costs).argmin(axis=1) for key, each in chances.items()}
    if (likeliest := pd.Index(decisions).get_indexer(classes)).min() >= 0:
        picks[_LIKELIEST] = likeliest[chances["taskwise"].argmax(axis=1)]
    lost = {name: by_decision[np.arange(len(test)), pick] for name, pick in picks.items()}
    total = test.weights.sum()
    frame = pd.DataFrame(
        {
            "model": list(lost),
            "money_lost": [test.weights @ each for each in lost.values()],
            "se": [total * standard_error(each, test) for each in lost.values()],
        }
    )
    note = f"On the {count(len(test), 'held-out row')}. Each model takes the least expected cost."
    sentence = (
        f"With the matrix of costs, the decisions on held-out rows cost "
        f"{number(frame['money_lost'][0])} (± {number(frame['se'][0])})."
    )
    if costs.min() >= 0:  # with gains among the costs, a ratio would mean nothing
        rivals = [
            name for name in (MODELS["constant"], _LIKELIEST, MODELS["boosted"]) if name in lost
        ]
        versus = (f"{against(lost['taskwise'], lost[name], test)} with {name}" for name in rivals)
        sentence += f" That is {listed(versus)}."
    taken = np.zeros(costs.shape)
    np.add.at(taken, (pd.Index(classes).get_indexer(test.y), picks["taskwise"]), test.weights)
    counts = pd.DataFrame(
        {
            "decision": list(map(label, decisions)),
            "share": taken.sum(axis=0) / total,
            "money_lost": np.sum(taken * costs, axis=0),
        }
    )
    tables = {
        "money": Table("Money lost", frame, note, {"se": "±"}),
        "decisions": Table(
            "Each decision",
            counts,
            "How often taskwise takes it on held-out rows. To decide so, give predict --costs too.",
            percent=("share",),
            brief=counts.nlargest(12, "share").sort_index(),
        ),
    }
    return tables, [sentence]
