"""Where the atom-level methods send their atoms."""

from collections.abc import Sequence

import numpy as np

from harp_core import losses
from harp_core.training import HISTORY, assignment_entropy
from harp_tools.runs.lab import Arm
from harp_tools.study.chapter import Study
from harp_tools.study.measure import each, enter, named


def assignments(study: Study, table: str, arms: Sequence[Arm]) -> None:
    """Record H(φ) before, during and after training, and the concepts that the atoms end on."""
    for one, runs in each(study.lab, arms):
        trained, p = [run.load() for run in runs], runs[0].preset
        fields = named(one) | {"dataset": study.data.title, "count": p.atoms, "split": "atoms"}
        prototypes = study.lab.prototypes(p.curvature, p.reembed)
        assigned = [losses.nearest(t.points(), prototypes, p.geometry)[:, 0] for t in trained]
        traces = np.array([t.history[:, HISTORY.index("entropy")] for t in trained])
        figures = [
            {
                "entropy_start": trace[0],
                "entropy": float(assignment_entropy(phi)),
                "prototypes": len(phi.unique()),
                "top_share": int(phi.bincount().max()) / len(phi),
            }
            for phi, trace in zip(assigned, traces, strict=True)
        ]
        enter(study.manifest, table, runs, figures, **fields)
        top = dict.fromkeys(int(phi.bincount().argmax()) for phi in assigned)
        names = (f"{study.names[v]} (depth {study.ontology.depth[v]})" for v in top)
        study.record(table, "top_concept", "; ".join(names), **fields)
        for step in np.unique(np.geomspace(1, traces.shape[1], 30).astype(int)) - 1:
            at_step = [{"entropy_trace": value} for value in traces[:, step]]
            enter(study.manifest, table, runs, at_step, **fields | {"item": step})
