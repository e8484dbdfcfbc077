"""From the options of ``taskwise fit groups`` to an estimator, with errors in the flags' words."""

from dataclasses import fields
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

import taskwise

from ..estimator import Estimator
from ..io.headers import MissingColumnError, match_name
from ..io.roles import Dataset, TargetKind
from ..io.writing import write_csv
from ..jobs.findings import Findings
from ..jobs.uses import check_holdout
from ..tables.partitions import read_rows
from ..wording import quote
from .fitting import distinct_targets, names, positive_class
from .formulas import has_plain_target, has_trials
from .modelling import Modelling
from .outcomes import family_beside_zeros, read_order
from .repeated import residual_columns
from .terminal import say

# The options that each of the paper's models takes.
_OTHER_MODELS = {"svr": ("MultiTaskSVR", ()), "backfit": ("BackfitRegressor", ("linear", "smooth"))}
_FAMILIES_OF = {
    "trials": ("binomial", "beta-binomial"),
    "positive": ("binomial",),
    "exposure": ("poisson", "negative-binomial", "gamma", "tweedie"),
    "log_target": ("gaussian",),
    "order": (),
    "zeros": ("poisson", "negative-binomial", "gamma"),
    "link": ("binomial", "beta-binomial", "beta"),
}
_COMPATIBLE = ({"exposure", "zeros"}, *({"link", each} for each in ("trials", "positive", "order")))


def check_options(options: Modelling, holdout: str) -> None:
    """Refuse what is wrong whatever the file holds."""
    check_holdout(holdout)
    given = [each.name for each in fields(options) if getattr(options, each.name) != each.default]
    if options.model in _OTHER_MODELS:
        allowed = {
            "model",
            *_OTHER_MODELS[options.model][1],
            *["family"] * (options.family == "gaussian"),
        }
        if extra := [name for name in given if name not in allowed]:
            raise ValueError(f"{_flag(extra[0])} needs --model additive, not {options.model}.")
    implied = [name for name in ("linear", "smooth", "varying", "interaction") if name in given]
    if options.formula is not None and implied:
        raise ValueError(f"The formula says all that {_flag(implied[0])} would. Leave that out.")
    by_family = [name for name in _FAMILIES_OF if name in given]
    for pair in combinations(by_family, 2):
        if set(pair) not in _COMPATIBLE:
            raise ValueError(f"Give {_flag(pair[0])} or {_flag(pair[1])}, not both.")
    if options.order and options.family != "auto":
        raise ValueError("--order says what the outcome is, so leave out --family.")
    if options.zero_columns and not options.zeros:
        raise ValueError("--zero-columns needs --zeros inflated or --zeros hurdle.")
    for name in by_family:
        if options.family not in ("auto", *_FAMILIES_OF[name]):
            raise ValueError(
                f"{_flag(name)} does not apply to --family {options.family}, only to "
                f"{', '.join(_FAMILIES_OF[name])}."
            )


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def target_kind(options: Modelling) -> TargetKind:
    if options.order:
        return "labels"
    if options.formula is not None and not has_plain_target(options.formula):
        return "numbers"
    if (
        options.trials
        or options.exposure
        or options.zeros
        or options.family not in ("auto", "binomial")
    ):
        return "numbers"
    return "labels" if options.family == "binomial" or options.positive is not None else "either"


def named_columns(options: Modelling, holdout: str) -> list[str] | None:
    """All the features that the options use, if they leave none to the data."""
    pairs = [text.split(":") for text in options.interaction or []]
    listed = names(
        [*(options.linear or ["all"]), *(options.smooth or ["all"]), *(options.varying or [])]
    )
    if "all" in listed or any(len(pair) != 2 for pair in pairs):
        return None
    listed += names(options.zero_columns) + residual_columns(options)
    listed += [name for pair in pairs for name in pair] + holdout.split(":", 1)[1:]
    return [name for name in listed if name != "none"]


def with_parts_as_features(data: Dataset, named: list[str]) -> Dataset:
    """Make a category of each ``named`` column that is only part of a grouping, as b is in a/b."""
    folded = {name.strip().casefold() for name in named}
    parts = [name for name in _parts(data) if name.casefold() in folded]
    return data._replace(roles=data.roles._replace(categorical=[*data.roles.categorical, *parts]))


def _parts(data: Dataset) -> list[str]:
    groupings = list(map(list, data.roles.groupings))
    return [name for name in data.roles.task_columns() if groupings and [name] not in groupings]


def require_groups(data: Dataset) -> None:
    if data.roles.task is None:
        raise ValueError("--effects and --prune compare groups, and the formula has none.")
    rows, task = read_rows(data.X, data.y, data.weights, labels=True), data.roles.task
    if len(set().union(*rows.collect(lambda part: part.frame[task].unique()[:2]))) == 1:
        raise ValueError(f"--effects and --prune compare groups, but {task!r} has only one value.")


def estimator_for(options: Modelling, data: Dataset, holdout: str) -> tuple[Any, Dataset]:
    """Also return the data without any unused column, which ``predict`` then need not be given."""
    task, values = data.roles.task_option(), distinct_targets(data)
    has_classes = target_kind(options) == "labels" or (
        target_kind(options) == "either" and len(values) == 2
    )
    chosen: dict[str, Any] = {
        role: _columns(typed, data, f"--{role}")
        for role in ("linear", "smooth", "varying")
        if (typed := getattr(options, role)) is not None
    }
    if options.model in _OTHER_MODELS:
        if has_classes or data.roles.groupings:
            what = "a target of two values" if has_classes else "several groupings"
            raise ValueError(f"--model {options.model} cannot take {what}. Use --model additive.")
        return getattr(taskwise, _OTHER_MODELS[options.model][0])(task, **chosen), data

    if options.zero_columns:
        chosen["zero_columns"] = _columns(options.zero_columns, data, "--zero-columns")
    pairs = [_pair(text, data) for text in options.interaction or []]
    if "linear" in chosen and "smooth" in chosen:
        used = {name for part in (*chosen.values(), *pairs) for name in part}
        held = {
            c.strip().casefold() for c in (holdout.partition(":")[2], *residual_columns(options))
        }
        data = _without(data, {c for c in data.roles.features if c.casefold() not in held} - used)
    chosen |= {
        "missing": options.missing,
        "reml": not options.ml,
        "trees": {"on": True, "off": False}.get(options.trees, "auto"),
        "integration": options.integration,
        "link": options.link,
    }
    chosen |= {"interactions": pairs or (), "formula": options.formula}
    task = task if options.formula is None else None
    if options.order:
        if options.noise == "per-task":
            raise ValueError("--noise per-task applies only to --family gaussian.")
        order, data = read_order(options.order, data)
        return taskwise.AdditiveClassifier(task, order=order, **chosen), data
    if has_classes:
        return _classifier(
            options, task, chosen, pd.Series(values, name=data.y.name).sort_values()
        ), data
    family = options.family.replace("-", "_")
    if family == "auto" and options.zeros:
        family = family_beside_zeros(data)
    elif family == "auto":
        family = (
            "binomial"
            if options.trials or (options.formula is not None and has_trials(options.formula))
            else "negative_binomial"
            if options.exposure
            else "gaussian"
        )
    if options.noise == "per-task" and family != "gaussian":
        raise ValueError("--noise per-task applies only to --family gaussian.")
    if data.roles.size:
        chosen["trials" if options.trials else "exposure"] = data.roles.size
    noise = options.noise.replace("-", "_")
    return taskwise.AdditiveRegressor(
        task,
        family=family,
        noise=noise,
        zeros=options.zeros,
        log_target=options.log_target,
        **chosen,
    ), data


def _classifier(options: Modelling, task: Any, chosen: dict[str, Any], classes: pd.Series) -> Any:
    if len(classes) > 2:
        raise ValueError(
            f"A binomial target needs two classes, but {classes.name!r} has more than two: "
            f"{quote(classes, 3)} and perhaps others. For counts of successes, add --trials COL; "
            "for ordered classes, give --order in place of --family."
        )
    if options.log_target or options.noise == "per-task":
        flag = "--log-target" if options.log_target else "--noise per-task"
        raise ValueError(
            f"{classes.name!r} has two values, so the family is binomial, and {flag} does not "
            "apply. Leave it out, or add --family gaussian."
        )
    positive = positive_class(classes, options.positive, "--positive")
    return taskwise.AdditiveClassifier(task, pos_label=positive, **chosen)


def leaves_family_open(options: Modelling, estimator: Estimator) -> bool:
    """Whether a regressor has its family only for want of another choice."""
    is_default = options.family == "auto" and options.model == "additive" and not options.log_target
    return is_default and isinstance(estimator, taskwise.AdditiveRegressor)


def _columns(typed: list[str], data: Dataset, flag: str) -> Any:
    listed = names(typed)
    if listed in (["none"], ["all"]) and listed[0] not in data.roles.features:
        return [] if listed == ["none"] else "all"
    return list(dict.fromkeys(find_feature(name, data, flag) for name in listed))


def find_feature(name: str, data: Dataset, flag: str) -> str:
    features = list(dict.fromkeys([*data.roles.features, *_parts(data)]))
    try:
        return match_name(name, features)
    except MissingColumnError:
        raise ValueError(
            f"{flag} names {name!r}, which is not among the features: "
            f"{quote(features, 12) or 'there are none'}."
        ) from None


def _pair(text: str, data: Dataset) -> tuple[str, str]:
    """A column's name may itself hold a colon, so each colon is tried."""
    cuts = [(text[:at], text[at + 1 :]) for at, letter in enumerate(text) if letter == ":"]
    known = {name.casefold() for name in (*data.roles.features, *_parts(data))}
    fitting = [cut for cut in cuts if {name.strip().casefold() for name in cut} <= known]
    if not fitting and len(cuts) != 1:
        raise ValueError(f"--interaction takes two columns, as in age:sex; got {text!r}.")
    first, second = (find_feature(name, data, "--interaction") for name in (fitting or cuts)[0])
    return first, second


def _without(data: Dataset, unused: set[str]) -> Dataset:
    roles = data.roles._replace(categorical=[c for c in data.roles.categorical if c not in unused])
    return data._replace(X=data.X[[c for c in data.X.columns if c not in unused]], roles=roles)


def write_effects(findings: Findings, path: Path) -> None:
    """Several groupings go one below the other, with a first column that says which."""
    frames = {
        table.headings["task"]: table.frame
        for key, table in findings.tables.items()
        if key.partition(":")[0] == "tasks"
    }
    if len(frames) == 1:
        ((name, frame),) = frames.items()
        frame = frame.set_axis([name, *frame.columns[1:]], axis="columns")
    else:
        stacked = pd.concat(
            {name: each.astype({"task": object}) for name, each in frames.items()},
            names=["grouping"],
        )
        frame = stacked.reset_index("grouping").rename(columns={"task": "group"})
    write_csv(frame, path)
    say(f"Wrote the groups to {path}")
