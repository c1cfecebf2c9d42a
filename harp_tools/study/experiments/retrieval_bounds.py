"""The ceiling and the floors of DW@K."""

import numpy as np

from harp_core import losses, poincare
from harp_core.model import make_targets
from harp_tools.runs import scores
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study.chapter import Study

TARGET, FREQUENT = "The true target", "Most frequent concepts"


def blind_lists(study: Study, table: str, *, item: str = "") -> None:
    """Record DW@K and recall of each row's true target, and of three lists that ignore the image.

    `radius` is the median distance of the vocabulary's concepts from the origin.
    """
    lab, test, rng = study.lab, ScoredRows.of(study.lab), np.random.default_rng(0)
    points = study.prototypes()[lab.vocabulary]
    count = min(study.preset.retrieved, len(points))
    targets = make_targets(study.prototypes(), test.labels, 1.0).means
    lists = {
        TARGET: losses.nearest(targets, points, 1.0, count).numpy(),
        FREQUENT: np.argsort(-lab.source.labels.sum(axis=0)[lab.vocabulary], kind="stable"),
        "Most central concepts": points.norm(dim=1).argsort().numpy(),
        "Random concepts": np.array([rng.choice(len(points), count, False) for _ in test.rows]),
    }
    for label, ranked in lists.items():
        places = np.broadcast_to(ranked[..., :count], (len(test.rows), count))
        for metric, values in scores.retrieved(lab, test, places).items():
            fields = test.where | {"method": label, "count": np.isfinite(values).sum()}
            study.record(table, metric, test.mean(values), item=item, **fields)
    radius = poincare.distance(0 * points, points).median().item()
    study.record(table, "radius", radius, item=item, count=len(points))
