"""Effects of the groupings that the design cannot identify, whatever the targets are."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..solvers.mixed.rows import Shard
from ..solvers.shards import Shards
from ..tables.encoding import Encoding
from ..tables.schema import Schema
from ..tables.tasks import TaskIndex
from ..wording import quote
from .hypotheses import effect_name, effect_of
from .terms import Structure

_FEW_LABELS = 12


class Unidentified(NamedTuple):
    grouping: int
    effects: tuple[str, ...]  # whose variances mean nothing, by their names in ``components``
    note: str


def find_unidentified(
    schema: Schema, structure: Structure, shards: Shards[Shard]
) -> list[Unidentified]:
    found, encoding, linear = [], schema.encoding, structure.designs[0].linear.terms
    for g, (index, design) in enumerate(zip(schema.groupings, structure.designs, strict=False)):
        name, slopes = index.labels.name, [at for at in design.effect_terms if at is not None]
        if 1 < len(index) <= 1 + len(linear) and None in design.effect_terms:
            constant, values = _level_values(shards, g, linear)
            if columns := _spanning(encoding, linear[constant], values[:, constant]):
                note = (
                    f"{quote(columns)} {'is' if len(columns) == 1 else 'are'} constant within each "
                    f"level of {name!r} and can give each level its own mean, and so "
                    f"take{'s' * (len(columns) == 1)} the grouping's place. Its variance cannot be "
                    "estimated, and the tests of those columns treat the rows as independent. "
                    "Leave out what repeats the grouping."
                )
                found.append(Unidentified(g, ("intercept",), note))
        if not slopes or len(index) == 1:
            continue
        constant, values = _level_values(shards, g, np.array(slopes))
        moving = {
            effect_of(encoding, at) for at, still in zip(slopes, constant, strict=True) if not still
        }
        tied = design.effect_terms[: structure.n_correlated[g]]
        for effect in dict.fromkeys(effect_of(encoding, at) for at in slopes):
            own = [k for k, at in enumerate(slopes) if effect_of(encoding, at) == effect]
            # Without the intercept beside it, such a slope is a way to write unequal variances.
            if effect in moving or (None not in tied or slopes[own[0]] not in tied):
                continue
            note = (
                f"{effect_name(effect)!r} never varies within a level of {name!r}, "
                "so no level has a slope of its own in it. The term can only let the levels' "
                "spread change with it"
            )
            # Two values give two variances, from which a covariance of three entries cannot follow.
            lost = [k for k in own if len(np.unique(values[:, k].round(9))) <= 2]
            note += ", and its variance and correlations are not identified" * bool(lost)
            names = tuple(encoding.terms[slopes[k]].name for k in lost)
            found.append(Unidentified(g, names, f"{note}. Take it out of that grouping's slopes."))
    return found


def unused_part_notes(groupings: Sequence[TaskIndex], features: Sequence[Hashable]) -> list[str]:
    """Of a column that only tells nested groups apart, but may be a split plot's treatment."""
    whole, notes = [index.labels.name for index in groupings if not index.parts], {}
    for index in groupings:
        for part in index.parts:
            name = part.labels.name
            if name not in (*whole, *features) and 1 < len(part) <= min(
                _FEW_LABELS, len(index) / 2
            ):
                notes[name] = (
                    f"{name!r} only tells the groups of {index.labels.name!r} apart, and has no "
                    f"effect of its own. If its {len(part)} labels mean the same throughout, as a "
                    "treatment's do, name it in `categorical` (--categorical) to give it one."
                )
    return list(notes.values())


def _level_values(
    shards: Shards[Shard], g: int, terms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each term, whether it is constant within every level, and its value in a row of each."""
    constant, values = zip(*shards.collect(partial(_shard_values, g, terms)), strict=True)
    return np.all(constant, axis=0), np.vstack(values)


def _shard_values(g: int, terms: np.ndarray, shard: Shard) -> tuple[np.ndarray, np.ndarray]:
    x, level = shard.rows.x, shard.rows.levels[:, g]
    row = np.zeros(level.max() + 1, dtype=np.intp)
    row[level] = np.arange(len(level))
    constant = [np.abs(x[:, at] - x[row[level], at]).max() < 1e-9 for at in terms]
    return np.array(constant, dtype=bool), x[row[shard.labels[g]]][:, terms]


def _spanning(encoding: Encoding, terms: np.ndarray, values: np.ndarray) -> list[str]:
    """The effects that tell all levels apart: one that does so alone, or else all, or none."""

    def spans(columns: np.ndarray) -> bool:
        with_constant = np.column_stack([np.ones(len(values)), columns])
        return with_constant.shape[1] >= len(values) <= np.linalg.matrix_rank(with_constant)

    if not spans(values):
        return []
    names = np.array([effect_name(effect_of(encoding, at)) for at in terms])
    distinct = list(dict.fromkeys(names.tolist()))
    return [name for name in distinct if spans(values[:, names == name])][:1] or distinct
