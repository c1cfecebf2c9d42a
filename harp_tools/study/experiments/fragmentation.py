"""Table 1 in more detail: each concept, each view, and the length of training."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harp_tools.runs import scores
from harp_tools.runs.lab import Arm
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study.arms import arm
from harp_tools.study.chapter import Study
from harp_tools.study.measure import each, enter

__all__ = ["by_concept", "training_length", "views"]


def by_concept(study: Study, table: str, arms: Sequence[Arm]) -> None:
    """Record CFS and its null for each supported concept, which is the `item`."""
    test = ScoredRows.of(study.lab)
    concepts, support = test.supported(study.preset.min_support), test.labels.sum(axis=0)
    for one, runs in each(study.lab, arms):
        results = [scores.fragmentation(study.lab, run, test) for run in runs]
        for j, v in enumerate(concepts):
            fields = test.where | {"method": one.label, "item": study.names[v], "count": support[v]}
            own = [{m: result[m][..., j] for m in ("cfs", "cfs_null")} for result in results]
            enter(study.manifest, table, runs, own, **fields)


def views(study: Study) -> list[str]:
    """The test rows' views in which some concept has τ rows; none if there is only one view."""
    test, least = ScoredRows.of(study.lab), study.preset.min_support
    found = np.unique(test.views).tolist()
    enough = (view for view in found if view and test.within(view).labels.sum(0).max() >= least)
    return list(enough) if len(found) > 1 else []


def training_length(study: Study, table: str, *, epochs: int) -> None:
    """Record the plain dictionary's validation error after each epoch, at the first seed."""
    curve, seed = scores.validation_curve(study.lab, epochs), {study.preset.seed: "length"}
    fields: dict[str, Any] = {"method": arm("plain").label, "dataset": study.data.title}
    fields |= {"split": "val", "count": len(study.data.select("val"))}
    for epoch, value in enumerate(curve, 1):
        study.manifest.add_seeds(table, "fvu", [value], seed, item=epoch, **fields)
    study.record(table, "best_epoch", int(curve.argmin()) + 1, **fields)
