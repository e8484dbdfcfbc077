"""The slow part of the groups job: other families, tests of parts, outliers, harm and pruning."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from ...backfitting.backfit_model import BackfitModel
from ...diagnostics.influence import task_influence
from ...diagnostics.pruning import prune_tasks
from ...estimator import model_of
from ...progress import stage
from ...tables.data import RowSource
from ..findings import Findings, listed
from .alternatives import family_sentences
from .effects import tests_table
from .league import (
    League,
    coverage_sentences,
    definitions,
    league_facts,
    league_key,
    outlier_sentences,
    with_verdicts,
)
from .scores import Scores


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Completes the findings of a model."""

    additive: Any  # the model itself, or the one that speaks for it
    credit: str  # which then says so
    rows: RowSource
    seed: int
    outliers: str  # the method
    prune: bool
    is_asked: bool  # whether a question about effects leads
    scores: Scores | None  # on held-out rows, if other families are to be tried there

    def __call__(self, findings: Findings) -> Findings:
        sentences, tables = list(findings.sentences), dict(findings.tables)
        standings = {key: tables.pop(key) for key in findings.tables if key.startswith("tasks")}
        groupings = [index.labels.name for index in model_of(self.additive).schema.task_groupings]
        if self.scores is not None:
            sentences += family_sentences(findings.model, self.scores)
        if groupings and self.additive.formula is None:
            is_own = isinstance(model_of(findings.model), BackfitModel)
            tested, credit = (findings.model, "") if is_own else (self.additive, self.credit)
            with or_note(sentences, "The parts of the model could not be tested"):
                tables["tests"] = tests_table(tested, self.rows, groupings, credit)

        leagues, failures = list(findings.leagues), list[str]()
        for at, (league, grouping) in enumerate(zip(findings.leagues, groupings, strict=True)):
            if len(league.effects) > 1 and self.outliers != "none":
                with or_note(failures, f"Outliers of {league.name} could not be sought"):
                    leagues[at] = self._judged(findings.model, league, grouping)
                key = league_key(at, league)
                standings[key] = with_verdicts(standings[key], leagues[at])
        flagging = [each for each in leagues if not self.is_asked or each.flagged(self.outliers)]
        if verdicts := [*(outlier_sentences(flagging) if flagging else []), *failures]:
            sentences += verdicts
            sentences += [] if self.is_asked else [definitions(leagues[0].coverage, self.outliers)]
        sentences += coverage_sentences(leagues)
        facts, pruning = findings.facts | league_facts(leagues), None
        if self.prune:
            with or_note(sentences, "No group could be pruned"):
                X, y, weights = self.rows.arguments
                options = {"sample_weight": weights, "random_state": self.seed}
                pruning = prune_tasks(findings.model, X, y, method=self.outliers, **options)
                facts["pruning"] = {k: getattr(pruning, k) for k in ("dropped", "gain", "gain_se")}
                sentences.append(_pruning_sentence(pruning, leagues[0].name))
        found: dict[str, Any] = {
            "sentences": sentences,
            "tables": tables | standings,
            "facts": facts,
        }
        return replace(findings, **found, leagues=leagues, pruning=pruning, diagnosis=None)

    def _judged(self, model: Any, league: League, grouping: Any) -> League:
        # The paper's cutoffs are about the model's own refits; the tests need none of them.
        is_cutoff, (X, y, weights) = self.outliers in {"t", "kde"}, self.rows.arguments
        judged, thorough = model if is_cutoff else self.additive, is_cutoff or self.prune
        with stage(f"Leaving out each {league.name}"):
            influence = task_influence(
                judged, X, y, grouping=grouping, sample_weight=weights, thorough=thorough
            )
        return league._replace(influence=influence)


@contextmanager
def or_note(sentences: list[str], failure: str) -> Iterator[None]:
    """For such as more columns than rows, which the fit itself survives."""
    try:
        yield
    except (ValueError, ArithmeticError) as reason:
        sentences.append(f"{failure}. {reason}")


def _pruning_sentence(pruning: Any, name: str) -> str:
    if not pruning.dropped:
        return f"No {name} was dropped, so pruning gained nothing."
    doubt = "" if pruning.gain > 2 * pruning.gain_se else ", which is no clear gain"
    return (
        f"Dropping {name} {listed(pruning.dropped, 10)} changes the held-out {pruning.measure} "
        f"on the others by {100 * pruning.gain:+.2f} points (standard error "
        f"{100 * pruning.gain_se:.2f}){doubt}."
    )
