"""The two-by-two's contrasts, from the four cells' own scores."""

import numpy as np
import pytest

from harp_tools.study import measure
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import controls as diagnostics
from harp_tools.study.measure import arm


def test_the_effects_are_ratios_of_the_four_cells(tiny):
    study = Study("factorial", tiny | {"seeds": 1, "lambda_s": 1.0, "head_scale": 1.0})
    cells = [arm(m) for m in ("harp", "sample-euclidean", "atom-poincare", "atom-euclidean")]
    measure.fragmentation(study, "cells", cells)
    diagnostics.factorial(study, "effects")
    sp, se, ap, ae = (study.value("cells", "cfs", method=cell.label) for cell in cells)
    wanted = {
        "Samples, against atoms": np.sqrt(sp * se / (ap * ae)),
        "Poincaré, against Euclidean": np.sqrt(sp * ap / (se * ae)),
        "Interaction": (sp / se) / (ap / ae),
    }
    assert len({1.0, *wanted.values()}) == 4
    for name, ratio in wanted.items():
        assert study.value("effects", "effect", method=name) == pytest.approx(ratio - 1)
