"""Features of many categories. Each is fitted as one more grouping, with a level and no slopes."""

from collections.abc import Hashable, Sequence

from ..tables.encoding import MANY_LEVELS, MAX_LEVELS, Source, category_source
from ..tables.schema import Schema
from ..tables.tallies import Tally
from ..wording import quote
from .specification import Specification, Varying

# A grouping that crosses the others brings all rows to one of Dask's workers. Past this many rows,
# a feature therefore keeps its terms for as long as it can.
_GATHERED_ROWS = 10_000_000


def pooled_features(
    spec: Specification, tallies: Sequence[Tally], *, is_local: bool
) -> list[Source]:
    """The categories, among the ``tallies`` of the features, whose effects are to be pooled."""
    if spec.formula is not None:
        return []
    if spec.pooled is not None:
        if clash := [label for label in spec.pooled if label in spec.expanded]:
            raise ValueError(
                f"pooled lists {quote(clash)}, which needs a term for each category in varying, "
                "interactions or zero_columns. Leave it out of one of them."
            )
        chosen = [each for each in tallies if each.column in spec.pooled]
        return [category_source(each, may_be_id=True) for each in chosen]

    def is_pooled(tally: Tally) -> bool:
        if tally.n_levels <= MANY_LEVELS or tally.column in spec.expanded:
            return False
        is_spread = not is_local and tally.n_labelled > _GATHERED_ROWS
        is_one_series = spec.time is not None and not spec.groupings  # which no grouping may cross
        prefers_terms = spec.is_plain or tally.column in spec.named_linear
        prefers_terms = prefers_terms or is_spread or is_one_series
        return tally.n_levels > MAX_LEVELS or not prefers_terms

    return [category_source(each) for each in tallies if is_pooled(each)]


def with_pooled(spec: Specification, schema: Schema) -> Specification:
    """The specification with an entry in ``varying`` for each of the schema's groupings."""
    levels_only = (Varying([], True),) * len(schema.pooled)
    return spec._replace(
        varying=(*spec.varying[: len(spec.groupings)], *levels_only) or spec.varying
    )


def pooling_notes(spec: Specification, schema: Schema) -> list[str]:
    names = quote([index.labels.name for index in schema.pooled])
    notes = [
        f"The categories of {names} are pooled, as the levels of a grouping are, so they have a "
        "variance in place of coefficients."
    ] * bool(schema.pooled)
    if spec.formula is not None:
        return notes
    used: set[Hashable] = {source.column for source in schema.encoding.sources}
    used |= {index.labels.name for index in schema.pooled}
    return notes + [
        f"{label!r} tells no rows apart that the other groupings do not, so it was left out."
        for label in spec.features
        if label not in used
    ]
