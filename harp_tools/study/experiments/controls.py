"""The support threshold for choices that are made on the validation rows."""

import numpy as np

from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study.chapter import Study


def validation_support(study: Study) -> int:
    """A τ for the validation rows, which are fewer: the prevalence that τ asks of the test rows."""
    val, test = (ScoredRows.of(study.lab, split=split) for split in ("val", "test"))
    threshold = round(study.preset.min_support * len(val.rows) / len(test.rows))
    return int(np.clip(threshold, 1, val.labels.sum(axis=0).max()))
