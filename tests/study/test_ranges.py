"""An interval in the manifest stays within its measure's range."""

import numpy as np
import pytest

from harp_core import stats
from harp_tools.render.columns import COLUMNS, RANGES
from harp_tools.study.manifest import Manifest


@pytest.mark.parametrize(
    ("metric", "value", "end", "bound"),
    [("accuracy", 0.99, 1, 1), ("risk", 0.01, 0, 0), ("cfs", 1.01, 0, 1)],
)
def test_only_the_end_that_would_pass_the_range_moves(metric, value, end, bound):
    replicates = value + np.r_[0, np.tile([-0.004, 0.004], 10)]
    wanted = list(stats.interval(replicates))
    wanted[end] = bound
    manifest = Manifest("chapter", "open")
    manifest.add("one", metric, replicates)
    manifest.add_seeds("two", metric, [replicates] * 2, {0: "a", 1: "b"})
    np.testing.assert_allclose(manifest.frame()[["low", "high"]], [wanted] * 4)


def test_every_range_is_of_a_metric():
    assert RANGES.keys() <= COLUMNS.keys()
