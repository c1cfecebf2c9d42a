"""What frames the probes of the codes: a ceiling, a floor, and each label (HARP section 4.4)."""

from harp_core.probes import mean_auroc
from harp_core.stats import delong
from harp_tools.runs.lab import Arm
from harp_tools.runs.probed import Task, probe
from harp_tools.study.arms import arm
from harp_tools.study.chapter import Study
from harp_tools.study.measure import enter, sources

__all__ = ["by_label", "ceiling", "floor"]

DENSE, SHUFFLED = "Dense features", "Shuffled labels"


def ceiling(study: Study, table: str, *, corpus: str | None = None) -> None:
    """Record the macro-AUROC of probes on the features themselves."""
    task = Task.of(study.lab, corpus)
    auroc = mean_auroc(probe(task, None)["auroc"])
    study.record(table, "auroc", auroc, method=DENSE, **task.test.where)


def floor(study: Study, table: str, *, corpus: str | None = None) -> None:
    """Record that of probes on the plain codes, which learn from shuffled labels."""
    task, runs = Task.of(study.lab, corpus), study.lab.runs(arm("plain"))
    found = [{"auroc": mean_auroc(probe(task, run, shuffled=True)["auroc"])} for run in runs]
    enter(study.manifest, table, runs, found, method=SHUFFLED, **task.test.where)


def families(study: Study, table: str) -> list[str]:
    """Record each corpus's label family, and name the labels that could not be probed."""
    left_out = []
    for corpus in (study.preset.data, *study.preset.external):
        task = Task.of(study.lab, corpus)
        study.record(table, "labels", len(task.concepts), dataset=task.test.data.title)
        study.record(table, "family", task.family, dataset=task.test.data.title)
        left_out += [f"{name} ({task.test.data.title})" for name in task.left_out]
    return left_out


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
