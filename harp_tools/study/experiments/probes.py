"""The ceiling of the probes on the codes, and the test of each label (HARP section 4.4)."""

from harp_core.probes import mean_auroc
from harp_core.stats import delong
from harp_tools.runs.lab import Arm
from harp_tools.runs.probed import Task, probe
from harp_tools.study.chapter import Study
from harp_tools.study.measure import enter, sources

DENSE = "Dense features"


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
    for j, (v, truth) in enumerate(
        zip(task.concepts, task.test.truth(task.concepts).T, strict=True)
    ):
        fields = task.test.where | {"method": one.label, "item": study.names[v]}
        study.record(table, "positives", truth.sum(), **fields)
        aurocs = [(a["auroc"][:, j], b["auroc"][:, j]) for a, b in pairs]
        found = [{"auroc_label": a, "auroc_label_change": a - b} for a, b in aurocs]
        enter(study.manifest, table, runs, found, **fields)
        p = [delong(a["logits"][:, j], b["logits"][:, j], truth) for a, b in pairs]
        family.append(
            (p, sources(runs), fields | {"test": f"DeLong against {against.label}, Holm"})
        )
    study.manifest.add_tests(table, "auroc_p", family)
