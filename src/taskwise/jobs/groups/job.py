"""The steps of the groups job. One that cannot run leaves a note, and the rest stands."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from ...estimator import Estimator, model_of, weight_kind_of
from ...grouped.misfit import MISFITS
from ...grouped.notes import EXTREME_LEVELS
from ...grouped.regressor import AdditiveRegressor
from ...progress import stage
from ...tables.data import RowSource
from ...tables.encoding import column_name
from ...warnings import DesignWarning, WeightWarning, expecting
from ...wording import count
from ..findings import Findings, Table, listed
from ..holdout import further_table, holdout_facts, score_uses
from ..uses import Use
from . import advice
from .comparisons import Effects
from .diagnosis import Diagnosis, or_note
from .effects import share_sentences, summary_tables
from .holdouts import hold_out_once
from .league import (
    League,
    find_slopes,
    league_facts,
    league_key,
    league_table,
    ranking_sentences,
)
from .outcome import Outcome
from .scores import score

_SURVEYED_ROWS = 100_000  # in which columns are looked at for ids and for time


def group_findings(
    model: Estimator,
    rows: RowSource,
    seed: int,
    uses: Sequence[Use],
    outliers: str = "test",
    prune: bool = False,
    coverage: float | None = None,
    suggest_family: bool = False,
    contrast: str | None = None,
    by: Sequence[str] = (),
) -> Findings:
    """``outliers`` names the method that flags groups and, with ``prune``, drops them.

    A formula or a ``contrast`` asks about effects, which then lead, and the groups take a back
    seat. Without ``coverage``, effects of columns have intervals of 95% and all else of 90%.
    """
    n_rows = sum(rows.collect(len))
    additive, credit = _with_intervals(model, rows, seed)
    schema, outcome = model_of(additive).schema, Outcome.of(model_of(model), rows.target)
    formula, summary = additive.formula, additive.summary(coverage or 0.95)
    is_asked = formula is not None or contrast is not None
    facts: dict[str, Any] = {"outlier_method": outliers, "family": outcome.family.name}
    facts |= {"holdout": uses[0].option, "holdouts": [], "lost_to_baseline": None}
    facts |= {"log_likelihood": summary.log_likelihood, "notes": list(summary.notes)}
    facts |= {} if formula is None else {"formula": formula}
    if outcome.positive is not None:
        facts["positive"] = outcome.positive

    sentences: list[str] = []
    tables: dict[str, Table] = {}
    of_columns: list[str] = []
    if model_of(additive).population is not None:  # which a file of an earlier release lacks
        effects = Effects(additive, summary, outcome, coverage or 0.95)
        if question := effects.question(contrast, by) if is_asked else None:
            sentences, tables = effects.answer(question)
            facts["effects_coverage"] = effects.coverage
        with or_note(of_columns, "The columns' effects could not be described"):
            of_columns += effects.others(question)
    misfits = [note for note in summary.notes if note.startswith(MISFITS)]
    summary = replace(summary, notes=tuple(note for note in summary.notes if note not in misfits))
    if is_asked:
        # What bears on the effects comes right after them, and what is of single groups does not.
        of_groups = tuple(note for note in summary.notes if note.startswith(EXTREME_LEVELS))
        sentences += [
            *of_columns,
            *misfits,
            *(note for note in summary.notes if note not in of_groups),
        ]
        summary, of_columns = replace(summary, notes=of_groups), []
    tables["held_out"] = Table("Held-out score", pd.DataFrame())

    sample, groups = rows.sample(_SURVEYED_ROWS), next(iter(schema.task_groupings), None)
    holdouts = {use.kind: hold_out_once(rows, groups, use, seed) for use in uses}
    leading = None
    with or_note(sentences, "The model could not be scored on held-out rows"):
        (scores, *others), notes = score_uses(
            uses, lambda use, _: score(model, holdouts[use.kind], coverage or 0.9)
        )
        tables |= scores.tables
        for other in others:
            tables |= further_table(other.holdout, other.tables["held_out"])
        facts |= holdout_facts([each.holdout for each in [scores, *others]])
        facts["lost_to_baseline"] = scores.warning is not None
        sentences.append(scores.sentence)
        if not is_asked:  # these are for one who would predict, or rank the groups
            sentences += filter(None, [scores.warning])
            sentences += [*(other.sentence for other in others), *notes]
            sentences += advice.time_sentences(schema, sample, uses) if groups else []
        leading = scores if suggest_family else None
    sentences += [] if is_asked else misfits
    facts["code_like_columns"] = advice.code_like_columns(schema, sample, n_rows)
    if facts["code_like_columns"]:
        sentences.append(advice.code_sentence(facts["code_like_columns"], formula is not None))
    sentences += of_columns

    tables |= summary_tables(summary, schema.encoding, outcome, coverage or 0.95, credit)
    groupings = [index.labels.name for index in schema.task_groupings]
    sentences += share_sentences(summary) * (len(groups or ()) > 1)

    apart = " Adjusted means average over the other groupings too." * (len(groupings) > 1)
    leagues: list[League] = []
    for at, grouping in enumerate(groupings):
        with expecting(*[DesignWarning] * is_asked):
            standing = additive.task_effects(coverage or 0.9, grouping=grouping)
            slopes = find_slopes(additive, summary, grouping, coverage or 0.9)
        league = League(column_name(grouping), standing, slopes, coverage or 0.9, None, outliers)
        if len(standing) == 1:
            sentences.append(f"There is only one {league.name}, so there are no groups to compare.")
            leagues.append(league._replace(slopes={}))
            continue
        table = league_table(league, outcome, credit + apart)
        tables[league_key(at, league)] = (
            replace(table, brief=table.frame[:0]) if is_asked else table
        )
        sentences += [] if is_asked else ranking_sentences(league, outcome)
        leagues.append(league)
    if leagues and getattr(additive, "noise", None) == "auto" and additive.noise_ == "per_task":
        sentences.append(
            f"The rows of one {leagues[0].name} scatter more than those of another, so each has "
            "its own noise level; --noise common gives them one, as lmer does."
        )
    title, facts = (
        _title(model, outcome, leagues, n_rows, bool(credit)),
        facts | league_facts(leagues),
    )
    diagnosis = Diagnosis(additive, credit, rows, seed, outliers, prune, is_asked, leading)
    return Findings("groups", title, sentences, tables, facts, model, leagues, diagnosis=diagnosis)


def _with_intervals(model: Estimator, rows: RowSource, seed: int) -> tuple[Any, str]:
    """Only the additive model has standard errors, so it speaks for the others, with a credit."""
    if hasattr(model, "task_effects"):
        return model, ""
    additive = AdditiveRegressor(
        model_of(model).schema.task_column,
        categorical=getattr(model, "categorical", None),
        trees=False,
        weight_kind=weight_kind_of(model),
        random_state=seed,
    )
    with stage("Fitting the additive model, for intervals"), expecting(WeightWarning):
        return additive.fit(*rows.arguments), " From the additive model, on the same columns."


def _title(
    model: Estimator, outcome: Outcome, leagues: list[League], n_rows: int, is_other: bool
) -> str:
    sizes = [f"{len(each.effects):,}" for each in leagues[:-1]]
    sizes += [count(len(each.effects), "group") for each in leagues[-1:]]
    by = f" by {listed(each.name for each in leagues)}" * bool(leagues)
    title = f"{outcome.event}{by}: {', '.join(filter(None, [count(n_rows, 'row'), listed(sizes)]))}"
    if is_other:
        return f"{title} ({type(model).__name__})"
    if outcome.is_logged:
        return f"{title} (log scale)"
    family = outcome.family.name.replace("_", " ").replace("poisson", "Poisson")
    family = family.replace("tweedie", "Tweedie").replace("student t", "Student's t")
    return title if outcome.is_gaussian else f"{title} ({family})"
