"""The support threshold on validation rows, and on a set of photographs."""

import numpy as np

from harp_tools.runs.presets import default_support
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study.chapter import Study


def validation_support(study: Study) -> int:
    """A τ for the validation rows, which are fewer: the prevalence that τ asks of the test rows."""
    val, test = (ScoredRows.of(study.lab, split=split) for split in ("val", "test"))
    threshold = round(study.preset.min_support * len(val.rows) / len(test.rows))
    return int(np.clip(threshold, 1, val.labels.sum(axis=0).max()))


def on_classes(study: Study, name: str) -> Study:
    """The study on a set of classes, under that set's hierarchy. τ falls to a class's size."""
    photos = study.variant(data=name, ontology="auto", external=())
    least = default_support(ScoredRows.of(photos.lab).labels.sum(axis=0))
    return photos.variant(min_support=min(least, study.preset.min_support))
