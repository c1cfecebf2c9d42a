"""The two-by-two's published contrasts, from its four cells' own scores."""

import numpy as np
import pytest

from harp_tools.io.files import bundled
from harp_tools.study.manifest import read_manifest, select


def test_the_effects_are_ratios_of_the_four_cells():
    frame = read_manifest(bundled("book", "results", "collapse", "manifest.csv"))

    def by_seed(table, metric, method):
        return select(frame, by_seed=True, table=table, metric=metric, method=method)[
            "value"
        ].values

    cells = ("HARP", "Sample Euclidean", "Atom Poincaré", "Atom Euclidean")
    sp, se, ap, ae = (by_seed("factorial", "cfs", cell) for cell in cells)
    wanted = {
        "Samples, against atoms": np.sqrt(sp * se / (ap * ae)),
        "Poincaré, against Euclidean": np.sqrt(sp * ap / (se * ae)),
        "Interaction": (sp / se) / (ap / ae),
    }
    assert len(sp) == 3
    for name, ratio in wanted.items():
        assert by_seed("effects", "effect", name) == pytest.approx(ratio - 1)
