"""The table of metrics. Each scores arms on some rows, and enters the figures in the manifest."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from harp_core import HarpError, stats
from harp_core._checks import suggestion
from harp_core.metrics import best_atom
from harp_core.probes import mean_auroc
from harp_tools.render.columns import COLUMNS, Column
from harp_tools.runs import scores
from harp_tools.runs.lab import Arm, Lab, Run
from harp_tools.runs.probed import Task, probe
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.runs.scores import macro
from harp_tools.study.manifest import Manifest, Sources
from harp_tools.study.namespace import changed
from harp_tools.study.result import Result

#: CFS is never shown without these. Only a method with a head on its codes has the last.
CFS = ("cfs", "cfs_null", "live", "fvu", "target_explained")


class Scope(NamedTuple):
    """Which rows are scored. None is the default of each."""

    corpus: str | None = None
    split: str | None = None
    min_support: int | None = None
    view: str | None = None

    def rows(self, lab: Lab) -> ScoredRows:
        scored = ScoredRows.of(lab, self.corpus, self.split)
        return scored if self.view is None else scored.within(self.view)


class Figures(NamedTuple):
    """One run's figures: each metric's value or its replicates, and the rows that they are of."""

    values: Mapping[str, Any]
    where: dict[str, Any]
    paired: Any = None  #: What a test compares between two runs.


def sources(runs: Sequence[Run]) -> Sources:
    found = Sources()
    for seed in dict.fromkeys(run.preset.seed for run in runs):
        found[seed] = "|".join(run.entry.key for run in runs if run.preset.seed == seed)
    first, *others = (changed(run.preset) for run in runs if run.preset.seed == runs[0].preset.seed)
    found.changed = {n: v for n, v in first.items() if all(v == one.get(n) for one in others)}
    return found


def seeds(lab: Lab, arm: Arm) -> list[int]:
    return [run.preset.seed for run in lab.runs(arm)]


def named(arm: Arm) -> dict[str, Any]:
    return {"method": arm.label, "item": arm.item}


def check_distinct(arms: Sequence[Arm]) -> None:
    for (label, _), count in Counter((arm.label, arm.item) for arm in arms).items():
        if count > 1:
            raise HarpError(
                f"Two arms have the same label and item, so one would replace the other: {label}. "
                'Label each, as in arm("harp", "HARP, k = 8", k=8), or vary k with Study.sweep.'
            )


def each(lab: Lab, arms: Sequence[Arm]) -> Iterator[tuple[Arm, list[Run]]]:
    check_distinct(arms)
    lab.prepare(arms)
    return ((arm, lab.runs(arm)) for arm in arms)


def enter(
    manifest: Manifest, table: str, runs: Sequence[Run], by_seed: Sequence[Mapping], **fields: Any
) -> None:
    """Every metric of some runs, for each seed and as their mean."""
    keys = sources(runs)
    for metric in by_seed[0]:
        manifest.add_seeds(table, metric, [one[metric] for one in by_seed], keys, **fields)


def _cfs(run: Run, scope: Scope) -> Figures:
    """CFS, never without its null, the live atoms and the unexplained variance."""
    rows = scope.rows(run.lab)
    arrays = scores.fragmentation(run.lab, run, rows, scope.min_support)
    values = {name: macro(v) if name.startswith("cfs") else v for name, v in arrays.items()}
    values["concepts"] = np.array(len(arrays["cfs_null"]))
    values["cfs_excess"] = values["cfs"][0] / values["cfs_null"] - 1
    values["undefined"] = np.isnan(arrays["cfs"][0]).sum()
    return Figures(values, rows.where, arrays["cfs"][0])


def _cfs_against(ours: Figures, theirs: Figures) -> dict[str, Any]:
    return {
        **ratio("cfs", ours, theirs),
        "reduction": theirs.values["cfs"] / ours.values["cfs"],
        "cfs_lower": np.mean(ours.paired < theirs.paired),
        **ratio("mse", ours, theirs),
    }


def _error(name: str, run: Run, scope: Scope) -> Figures:
    """One measure of reconstruction, out of those that come with CFS."""
    figures = _cfs(run, scope)
    return Figures({name: figures.values[name]}, figures.where)


def ratio(name: str, ours: Figures, theirs: Figures) -> dict[str, Any]:
    return {f"{name}_change": ours.values[name] / theirs.values[name] - 1}


def _dw(run: Run, scope: Scope) -> Figures:
    """DW@K by the common readout, and by a method's own head. A patient's rows are one query."""
    rows = scope.rows(run.lab)
    per_row = scores.retrieval(run.lab, run, rows)
    asked = np.isfinite(per_row["dw"])
    patients = np.unique(rows.patients[asked], return_inverse=True)[1]
    queries = np.bincount(patients, per_row["dw"][asked]) / np.bincount(patients)
    values = {name: rows.mean(by_row) for name, by_row in per_row.items()}
    return Figures(values, rows.where | {"count": asked.sum()}, queries)


def held_out(metric: str, scope: Scope) -> None:
    if scope.split not in (None, "test"):
        raise HarpError(f"{metric} is fitted on the other splits, so it scores test rows only.")
    if scope.view is not None:
        raise HarpError(f"{metric} scores all views together. Leave `view` out.")


def _auroc(run: Run, scope: Scope) -> Figures:
    held_out("auroc", scope)
    task = Task.of(run.lab, scope.corpus)
    return Figures({"auroc": mean_auroc(probe(task, run)["auroc"])}, task.test.where)


def _best_atom(run: Run, scope: Scope) -> Figures:
    """The mean test AUROC of each supported concept's best atom on the training rows."""
    held_out("best_atom", scope)
    lab, dictionary = run.lab, run.load().dictionary
    train, test = (ScoredRows.of(lab, scope.corpus, split) for split in ("train", "test"))
    concepts = test.supported(scope.min_support or lab.preset.min_support).tolist()
    activations = best_atom(train.codes(dictionary), train.truth(concepts), test.codes(dictionary))
    return Figures({"best_atom": test.macro_auroc(activations, concepts)}, test.where)


def _difference(name: str, ours: Figures, theirs: Figures) -> dict[str, Any]:
    return {f"{name}_change": ours.values[name] - theirs.values[name]}


class Metric(NamedTuple):
    score: Callable[[Run, Scope], Figures]
    against: Callable[[Figures, Figures], dict[str, Any]]
    tested_over: str = ""


METRICS = {
    "cfs": Metric(_cfs, _cfs_against, "concepts"),
    "fvu": Metric(partial(_error, "fvu"), partial(_difference, "fvu")),
    "mse": Metric(partial(_error, "mse"), partial(ratio, "mse")),
    "dw": Metric(_dw, partial(_difference, "dw"), "patients"),
    "auroc": Metric(_auroc, partial(_difference, "auroc")),
    "best_atom": Metric(_best_atom, partial(_difference, "best_atom")),
}
_BUILT_IN = frozenset(COLUMNS)


def add_metric(
    name: str,
    score: Callable[[Result], float] | None = None,
    *,
    header: str = "",
    format: str = ".3f",
    direction: Literal["lower", "higher", "none"] = "none",
    interval: bool = False,
) -> None:
    """Let tables show a metric, and `Study.score` and `Study.compare` compute it.

    `score` gives one run's figure; without it, enter figures with `Study.record`. With `interval`
    it is also called without each group of patients. `direction` says which way is better.
    """
    if {name, f"{name}_change"} & _BUILT_IN:
        raise HarpError(f"{name} is a built-in metric. Give yours another name.")
    if direction not in ("lower", "higher", "none"):
        raise HarpError(f"direction is {direction!r}. Use lower, higher or none.")
    try:
        f"{0.5:+{format.lstrip('+')}}"
    except ValueError:
        raise HarpError(f"format is {format!r}. Give one such as .3f or .1%.") from None
    header = header or name
    COLUMNS[name] = Column(header, format, direction, floor=None)
    change = Column(f"{header}, change", "+" + format.lstrip("+"), direction, floor=None)
    COLUMNS[f"{name}_change"] = change

    def figures(run: Run, scope: Scope) -> Figures:
        assert score
        result = Result._of(run, scope.rows(run.lab), scope.min_support)
        value = np.asarray(result.replicates(score) if interval else score(result))
        if value.ndim != interval or value.dtype.kind not in "fiub":
            raise HarpError(f"The score of {name} must return one number.")
        return Figures({name: value.astype(float)}, result.where)

    METRICS.pop(name, None)
    if score:
        METRICS[name] = Metric(figures, partial(_difference, name))


def find(names: Sequence[str]) -> dict[str, Metric]:
    for name in names:
        if not isinstance(name, str) or name not in METRICS:
            raise HarpError(
                f"{name!r} cannot be scored. {suggestion(name, METRICS)} Or first give add_metric "
                "its score."
            )
    return {name: METRICS[name] for name in names or ["cfs"]}


def score(
    lab: Lab, manifest: Manifest, table: str, arms: Sequence[Arm], metric: Metric, scope: Scope
) -> None:
    for arm, runs in each(lab, arms):
        by_seed = [metric.score(run, scope) for run in runs]
        enter(manifest, table, runs, [f.values for f in by_seed], **by_seed[0].where, **named(arm))


def compare(
    lab: Lab,
    manifest: Manifest,
    table: str,
    arms: Sequence[Arm],
    baseline: Arm,
    name: str,
    metric: Metric,
    scope: Scope,
) -> None:
    """Each arm against the baseline at the same seed. The arms form one Holm family."""
    for arm in arms:
        if seeds(lab, arm) != seeds(lab, baseline):
            raise HarpError(f"{arm.label} and {baseline.label} must have the same seeds.")
    family, trained = [], each(lab, arms)  # it checks the arms before the baseline trains
    base = {run.preset.seed: metric.score(run, scope) for run in lab.runs(baseline)}
    for arm, runs in trained:
        pairs = [(metric.score(run, scope), base[run.preset.seed]) for run in runs]
        fields = pairs[0][0].where | named(arm)
        enter(manifest, table, runs, [metric.against(*pair) for pair in pairs], **fields)
        if metric.tested_over:
            fields["test"] = f"Wilcoxon over {metric.tested_over} against {baseline.label}, Holm"
            p = [stats.wilcoxon(ours.paired, theirs.paired) for ours, theirs in pairs]
            family.append((p, sources(runs), fields))
    manifest.add_tests(table, f"{name}_p", family)
