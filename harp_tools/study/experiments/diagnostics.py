"""HARP's diagnostics: the bounds of DW@K, the probes' ceiling and tests, and atoms' collapse."""

from collections.abc import Sequence

import numpy as np

from harp_core import losses, poincare
from harp_core.model import make_targets
from harp_core.probes import mean_auroc
from harp_core.stats import delong
from harp_core.training import HISTORY, assignment_entropy
from harp_tools.runs import scores
from harp_tools.runs.lab import Arm
from harp_tools.runs.probed import Task, probe
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import Study
from harp_tools.study.measure import each, enter, named, sources

TARGET, FREQUENT, DENSE = "The true target", "Most frequent concepts", "Dense features"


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


def ceiling(study: Study, table: str, *, corpus: str | None = None) -> None:
    """Record the macro-AUROC of probes on the features themselves."""
    task = Task.of(study.lab, corpus)
    auroc = mean_auroc(probe(task, None)["auroc"])
    study.record(table, "auroc", auroc, method=DENSE, **task.test.where)


def by_label(
    study: Study, table: str, one: Arm, *, against: Arm, corpus: str | None = None
) -> None:
    """Record each label's AUROC and its change from a baseline's. The labels are a Holm family."""
    task, runs, family = Task.of(study.lab, corpus), study.lab.runs(one), []
    both = zip(runs, study.lab.runs(against), strict=True)
    pairs = [(probe(task, ours), probe(task, theirs)) for ours, theirs in both]
    for j, truth in enumerate(task.test.truth(task.concepts).T):
        fields = task.test.where | {"method": one.label, "item": study.names[task.concepts[j]]}
        study.record(table, "positives", truth.sum(), **fields)
        aurocs = [(a["auroc"][:, j], b["auroc"][:, j]) for a, b in pairs]
        found = [{"auroc_label": a, "auroc_label_change": a - b} for a, b in aurocs]
        enter(study.manifest, table, runs, found, **fields)
        p = [delong(a["logits"][:, j], b["logits"][:, j], truth) for a, b in pairs]
        fields["test"] = f"DeLong against {against.label}, Holm"
        family.append((p, sources(runs), fields))
    study.manifest.add_tests(table, "auroc_p", family)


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
