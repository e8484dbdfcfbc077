import numpy as np
import pytest

from taskwise.tables.copies import Ties, count_ties

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("repeats", [1, 4])
def test_ties_add_up_over_shards_and_frequencies_count_as_rows(repeats):
    # Forty cells of chance outcomes, or 400 rows that are each repeated.
    cell = np.tile(np.arange(400) % (40 if repeats == 1 else 400), repeats)
    y = np.tile(RANDOM.integers(3, size=400), repeats)
    whole = count_ties(cell, y)
    assert whole == count_ties(cell[:400], y[:400], np.full(400, float(repeats)))
    shards = [count_ties(cell[cell % 2 == k] // 2, y[cell % 2 == k]) for k in (0, 1)]
    added = Ties(*sum(map(np.array, shards)))
    assert added[:4] == whole[:4]
    assert added.are_copies == whole.are_copies == (repeats > 1)
