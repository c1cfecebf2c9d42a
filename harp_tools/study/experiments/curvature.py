"""The floors of DW@K."""

import numpy as np

from harp_core import metrics
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study.chapter import Study

__all__ = ["blind_lists"]


def blind_lists(study: Study, table: str) -> None:
    """Record DW@K and recall of three lists that ignore the image."""
    test, points = ScoredRows.of(study.lab), study.prototypes()
    count, rng = min(study.preset.retrieved, len(points)), np.random.default_rng(0)
    lists = {
        "Most frequent concepts": np.argsort(-study.lab.source.labels.sum(axis=0), kind="stable"),
        "Most central concepts": points.norm(dim=1).argsort().numpy(),
        "Random concepts": np.array([rng.choice(len(points), count, False) for _ in test.rows]),
    }
    for label, ranked in lists.items():
        retrieved = np.broadcast_to(ranked[..., :count], (len(test.rows), count))
        figures = {
            "dw": metrics.distance_weighted_recall(retrieved, test.labels, points),
            "recall": metrics.recall(retrieved, test.labels),
        }
        for metric, values in figures.items():
            fields = test.where | {"method": label, "count": np.isfinite(values).sum()}
            study.record(table, metric, test.mean(values), **fields)
