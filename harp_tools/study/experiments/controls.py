"""The weight that suits HARP best, and CFS at a fixed sample size."""

from collections.abc import Sequence

import numpy as np

from harp_tools.runs import scores
from harp_tools.runs.lab import Arm
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.runs.scores import macro
from harp_tools.study.arms import arm
from harp_tools.study.chapter import Study
from harp_tools.study.measure import each, enter

__all__ = ["best_weight", "sample_sizes", "validation_support"]


def validation_support(study: Study) -> int:
    """A τ for the validation rows, which are fewer: the prevalence that τ asks of the test rows."""
    val, test = (ScoredRows.of(study.lab, split=split) for split in ("val", "test"))
    threshold = round(study.preset.min_support * len(val.rows) / len(test.rows))
    return int(np.clip(threshold, 1, val.labels.sum(axis=0).max()))


def best_weight(study: Study, weights: Sequence[float], *, max_cost: float) -> float:
    """The λ_s with the lowest validation CFS, among those that add at most `max_cost` to MSE."""
    lab, val = study.lab, ScoredRows.of(study.lab, split="val")
    threshold = validation_support(study)

    def score(one: Arm) -> tuple[float, float]:
        result = scores.fragmentation(lab, lab.runs(one)[0], val, threshold)
        return float(result["mse"][0]), float(macro(result["cfs"])[0])

    limit = (1 + max_cost) * score(arm("atom-euclidean"))[0]
    found = {weight: score(arm("harp", lambda_s=weight)) for weight in weights}
    return min(found, key=lambda weight: (max(found[weight][0], limit), found[weight][1]))


def sample_sizes(study: Study, table: str, arms: Sequence[Arm], sizes: Sequence[int]) -> None:
    """Record CFS and its null, with every supported concept cut down to each of these sizes."""
    test = ScoredRows.of(study.lab)
    for one, runs in each(study.lab, arms):
        for size in filter(None, sizes):
            found = (scores.at_size(study.lab, run, test, size) for run in runs)
            means = [{metric: macro(values) for metric, values in f.items()} for f in found]
            enter(study.manifest, table, runs, means, **test.where, method=one.label, item=size)
