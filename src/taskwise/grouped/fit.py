"""From options and rows to a ``GroupedModel``."""

from dataclasses import replace

import numpy as np

from ..progress import stage
from ..solvers.threads import using_threads
from ..tables.data import RowSource
from ..tables.options import check_count
from ..warnings import ConvergenceWarning, DesignWarning, warn
from .assembly import assemble
from .boosting import fit_trees
from .cautions import warn_of_thin_groups, warn_of_wild_targets
from .census import take_census
from .family_parameters import parameter_notes
from .identification import find_unidentified
from .logarithm import logged
from .misfit import OVERDISPERSION, with_misfits
from .model import GroupedModel
from .new_levels import FEWEST_LEVELS, MOST_ROWS, NewLevels
from .notes import fit_notes, specification_notes
from .options import AdditiveOptions
from .pooling import with_pooled
from .population import Population
from .reading import survey
from .replicates import copies_notes, count_copies_once, without_unreplicated
from .search import Search
from .serial import place_residual
from .specification import Specification
from .training import train


def fit_grouped(options: AdditiveOptions, spec: Specification, source: RowSource) -> GroupedModel:
    check_count("max_iter", options.max_iter)
    source = logged(source) if options.log_target else source
    # Student's t, the one other family of location, is for such targets.
    if not spec.family.is_bounded and spec.family.is_gaussian == spec.family.is_location:
        warn_of_wild_targets(source)
    with using_threads(options.n_jobs), stage("Fitting the additive model") as advance:
        given = survey(spec, source, options.categorical, options.weight_kind == "precision")
        residual, has_copies, refusal, caution = place_residual(spec, given)
        if refusal:
            warn(refusal, DesignWarning)
        given = given if spec.is_plain else count_copies_once(given, insist=has_copies)
        schema = given.reader.schema
        spec = with_pooled(spec, schema)
        census = take_census(given.shards, spec.family, given.reader.n_levels)
        spec = spec._replace(family=given.reader.family.guess(census.marginal))
        spec, notes = without_unreplicated(spec, given, census)
        notes += [refusal] * bool(refusal)
        notes += copies_notes(given.reader.copies, census.counts[0].sum())
        search = Search(
            given.shards, spec.family, spec.integration, census, options.max_iter, advance, residual
        )
        trained = train(spec, given, search, options.standardize)
        warned = list(trained.inferred.notes)
        notes += warned + fit_notes(schema, census, trained.state)
        notes += [caution] * bool(caution and trained.state.fit.problem.residual.process)
        notes += parameter_notes(
            trained.state.fit.family,
            trained.inferred.estimates,
            schema.encoding,
            given.reader.target.scale,
            census.marginal.zeros,
        )
        unidentified = find_unidentified(schema, trained.inferred.state.structure, given.shards)
        notes = [*specification_notes(spec, schema), *notes, *(each.note for each in unidentified)]
        boosted = fit_trees(spec, given.reader, census, trained.state)
        model = assemble(options, spec, given, search, trained, notes, unidentified, boosted)
        is_weighted = options.weight_kind == "frequency"
        population = Population.of(
            source,
            schema,
            given.reader.size_inputs,
            given.reader.residual.inputs,
            is_weighted=is_weighted,
        )
        model = with_misfits(replace(model, population=population), search, trained.state, source)
        model = _with_new_levels(model, source)
    if not spec.family.is_bounded:  # Poisson counts can leave the tests far too sure
        warned += [note for note in model.inference.notes if note.startswith(OVERDISPERSION)]
    for each in unidentified:
        warn(each.note, DesignWarning)
    for g, index in enumerate(model.schema.groupings):
        if census.is_unidentified(g, spec.family):
            warn_of_thin_groups(index.labels.name, census.counts[g])
    for note in warned:
        warn(note)
    if not (tuned := trained.state.tuned).converged:
        remedy = "Raise max_iter" if tuned.n_iter == options.max_iter else "Try a simpler model"
        if options.integration == "laplace" and not spec.family.is_log_concave:
            remedy += (
                ", or use integration='auto': in this family Laplace's evidence can have spikes"
            )
        message = f"The variances were still changing after {tuned.n_iter} steps"
        warn(f"{message} (max_iter={options.max_iter}). {remedy}.", ConvergenceWarning)
    return model


def _with_new_levels(model: GroupedModel, source: RowSource) -> GroupedModel:
    """For the default of a family with excess zeros or Tweedie's, in its finest grouping."""
    family, sizes = model.family, list(map(len, model.schema.task_groupings))
    is_skewed = family.shape and family.size_role == "exposure" and family.mean_follows_link
    if model.is_flat or not is_skewed or max(sizes, default=0) < FEWEST_LEVELS:
        return model
    g, rows = int(np.argmax(sizes)), model.reader.rows(source.sample(MOST_ROWS))
    levels = np.where(np.arange(rows.levels.shape[1]) == g, -1, rows.levels)
    eta = model.predictor(rows.x, levels, variances=1)
    moments = eta.mode + eta.skew, eta.effect_variance, eta.trees
    return replace(model, new_levels=NewLevels.learn(g, family.given(rows.x), rows, *moments))
