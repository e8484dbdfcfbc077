"""Which fit the options call for."""

from typing import Any

from ..tables.data import RowSource
from ..tables.options import check_count
from .cautions import warn_of_wild_targets
from .fitting import fit_additive
from .formula import find_formula
from .logarithm import LogTargetModel, logged
from .mixed.fitting import fit_mixed
from .options import AdditiveOptions


def fit_grouped(options: AdditiveOptions, source: RowSource) -> Any:
    """An ``AdditiveModel`` for a Gaussian target in one column of tasks, else a ``MixedModel``."""
    check_count("max_iter", options.max_iter)
    formula = find_formula(options, source.frame)
    rows = logged(source) if options.log_target else source
    if formula.likelihood.link != "logit":
        warn_of_wild_targets(rows)
    has_one_noise = options.noise == "common" or (
        options.noise == "auto" and not formula.roles.varying
    )
    if not formula.is_simple:
        model: Any = fit_mixed(options, formula, rows)
    elif formula.is_plain and has_one_noise:
        model = fit_mixed(options, formula, rows).as_additive()
    else:
        model = fit_additive(options, rows)
    return LogTargetModel.around(model, source) if options.log_target else model
