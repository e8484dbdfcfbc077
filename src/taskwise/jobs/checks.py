"""The findings of a check of new rows."""

from ..estimator import Estimator
from ..inspection.checks import Check
from ..wording import count, number
from .findings import Findings, Table

_SHARES = ("missing", "unseen", "out_of_range", "shift")
_MOST_COLUMNS = 12


def check_findings(result: Check, model: Estimator, target: str, n_scored: int) -> Findings:
    """``n_scored`` counts the rows that have a ``target``."""
    sentences = list(result.problems) or ["The rows look like those that the model was fitted on."]
    tables = {}
    if result.scores is None:
        sentences.append(f"No row has a value of {target}, so the predictions were not scored.")
    else:
        loss = result.scores.loc["loss"]
        if result.scores["held_out"].isna().all():
            sentences.append(
                f"The {loss['measure']} is {number(loss['new'])}. This kind of model keeps no "
                "held-out score, so it was compared only with ignoring the columns."
            )
        elif not result.problems:
            sentences.append(
                f"The {loss['measure']} is {number(loss['new'])}, against "
                f"{number(loss['held_out'])} on held-out rows in fit."
            )
        tables["scores"] = Table(
            "Scores",
            result.scores.reset_index(),
            f"On the {count(n_scored, 'row')} with a value of {target}, beside held-out rows in "
            "fit. Each has its standard error.",
            {"new_se": "±", "held_out": "in fit", "held_out_se": "±"},
        )
    frame = result.columns.sort_values(["problem", "shift"], ascending=False, kind="stable")
    frame = frame.reset_index()
    usual = [f"training_{share}" for share in _SHARES]
    tables["columns"] = Table(
        "Columns",
        frame,
        "Shares of the new rows, beside what to expect of rows like those in fit. The shift is the "
        "largest change in the share of the rows below any value, or in any category. Dates "
        "move on, so theirs is no problem.",
        dict.fromkeys(usual, "expected"),
        percent=(*_SHARES, *usual),
        brief=frame[["column", *_SHARES, "training_shift"]].head(_MOST_COLUMNS),
        shown=tuple(key for key in frame if key != "training_out_of_range"),
    )
    n_problems = len(result.problems)
    verdict = count(n_problems, "problem") if n_problems else "no problems"
    facts = {"model": type(model).__name__, "rows": result.n_rows, "problems": result.problems}
    title = f"Check of {count(result.n_rows, 'new row')}: {verdict}"
    return Findings("check", title, sentences, tables, facts, model)
