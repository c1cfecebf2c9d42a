"""One parameter's values for each method: what is refused, what is scored, and the tidy table."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harp_core import HarpError
from harp_core._checks import suggestion
from harp_core.methods import TABLE, find
from harp_core.settings import EMBEDDING
from harp_tools.runs.fit import Recipe
from harp_tools.runs.lab import Arm, Lab, Run
from harp_tools.runs.presets import PARAMETERS, Preset, convert, converted, vary
from harp_tools.study import measure
from harp_tools.study.arms import OF_THE_STUDY, Arms, arm, as_arms
from harp_tools.study.manifest import Manifest
from harp_tools.study.namespace import spelt, without_place

SHOWN = ("cfs", "cfs_change", "cfs_null", "live", "fvu", "target_explained")
RECORDED = (*SHOWN, "cfs_unit", "mse", "always_on", "concepts")
#: Every method's figures depend on these, and no method's on those.
SCORING = {"data", "ontology", "min_support", "null_draws", "seeds"}
UNSCORED = {"external", "photographs", "beam_width", "umls_names", "retrieved"}


class Point(NamedTuple):
    """One value of the parameter, and every method at it."""

    value: Any
    lab: Lab
    arms: list[Arm]


def with_controls(methods: Arms) -> list[Arm]:
    """A name brings its method's controls, unless they are listed too. An arm comes alone."""
    given = [methods] if isinstance(methods, Arm) else _listed("methods", methods)
    arms: list[Arm] = []
    for one in given:
        brought = as_arms([one])
        if isinstance(one, str):
            brought += [arm(one, control=control) for control in find(one).controls]
        arms += [new for new in brought if new not in arms]
    return arms


def _listed(name: str, given: Any) -> list[Any]:
    if isinstance(given, str):
        given = convert(name, given, list[str])
    values = list(given) if isinstance(given, Iterable) else [given]
    if not values:
        raise HarpError(f"The sweep has nothing in {name}. Give one or more, as a list.")
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _reads(preset: Preset, metrics: Sequence[str]) -> set[str]:
    """The parameters that can move a method's figures."""
    names = Recipe(preset).uses - UNSCORED | SCORING | {*preset.own}
    if "prototypes" in names or "dw" in metrics:
        names |= {*EMBEDDING}
    return names | ({"retrieved"} if "dw" in metrics else set())


def plan(
    lab: Lab, arms: Sequence[Arm], metrics: Sequence[str], values: Mapping[str, Any]
) -> dict[str, Point]:
    """Each distinct value's point, by its item in the manifest. Nothing is trained."""
    presets = [lab.runs(one)[0].preset for one in arms]
    known = [*PARAMETERS, *(name for method in TABLE.values() for name in method.parameters)]
    if unknown := [name for name in values if name not in known]:
        raise HarpError(f"There is no parameter {unknown[0]!r}. {suggestion(unknown[0], known)}")
    if len(values) != 1:
        raise HarpError(
            f"A sweep varies one parameter, as in lambda_s=[0.01, 0.1], but {len(values)} are "
            "given. Set any other in the Study, a variant or an arm."
        )
    ((name, given),) = values.items()
    if not any(name in _reads(preset, metrics) for preset in presets):
        methods = ", ".join(dict.fromkeys(preset.method for preset in presets))
        raise HarpError(
            f"{name} changes no figure of {methods}, so every line would be flat. "
            "Add a method that reads it, or sweep another parameter."
        )
    if fixed := [a.label for a in arms if name in {*a.changes, *a.changes.get("parameters", ())}]:
        raise HarpError(f"The arm {fixed[0]} sets {name}, which is swept. Leave it out of the arm.")
    points: dict[str, Point] = {}
    for typed in _listed(name, given):
        value = _value(name, typed, presets)
        if (item := spelt(value)) in points and points[item].value != value:
            raise HarpError(f"Two values of {name} are both called {item}. Give relative paths.")
        at = lab.variant(vary(lab.preset, {name: value})) if name in OF_THE_STUDY else lab
        moved = [_moved(one, name, value)._replace(item=item) for one in arms]
        for one in moved:
            at.runs(one)  # refuses a value that is out of range
        points[item] = Point(value, at, moved)
    measure.check_distinct(moved)
    return points


def _value(name: str, typed: Any, presets: Sequence[Preset]) -> Any:
    if name in PARAMETERS:
        return converted({name: typed})[name]
    whole = all(isinstance(preset.own.get(name, 0), int) for preset in presets)
    return convert(name, typed, int if whole else float)


def _moved(one: Arm, name: str, value: Any) -> Arm:
    """The arm at this value. A method that lacks another's own number stays as it is."""
    changes = dict(one.changes)
    if name in find(changes["method"]).parameters:
        changes["parameters"] = {**changes.get("parameters", {}), name: value}
    elif name in PARAMETERS and name not in OF_THE_STUDY:
        changes[name] = value
    return one._replace(changes=changes)


def _cfs(run: Run, scope: measure.Scope) -> measure.Figures:
    figures = measure.METRICS["cfs"].score(run, scope)
    return figures._replace(values={n: v for n, v in figures.values.items() if n in RECORDED})


#: A sweep has many rows, so it records no more than its table holds.
_CFS = measure.Metric(_cfs, partial(measure.ratio, "cfs"))


def score(
    points: Iterable[Point],
    manifest: Manifest,
    table: str,
    metrics: Sequence[str],
    scope: measure.Scope,
) -> None:
    """Record every point, and its change from the first plain arm at the same value."""
    by_lab: dict[Lab, list[Arm]] = {}
    for name in {"auroc", "best_atom"}.intersection(metrics):
        measure.held_out(name, scope)
    for _, lab, arms in points:
        scope.rows(lab).supported(lab.preset.min_support)  # refuses data that cannot be scored
        by_lab.setdefault(lab, []).extend(arms)
    for lab, arms in by_lab.items():
        lab.prepare(arms)  # together, so that lengths are stages of one run
    for _, lab, arms in points:
        for metric in (measure.find(metrics) | {"cfs": _CFS}).values():
            measure.score(lab, manifest, table, arms, metric, scope)
        for plain in [one for one in arms if one.changes["method"] == "plain"][:1]:
            seeds = measure.seeds(lab, plain)
            paired = [one for one in arms if one != plain and measure.seeds(lab, one) == seeds]
            measure.compare(lab, manifest, table, paired, plain, "cfs", _CFS, scope)


def tidy(
    records: pd.DataFrame, name: str, points: Mapping[str, Point], metrics: Sequence[str]
) -> pd.DataFrame:
    """A row for each method and value, with a column for each metric and for its spread."""
    labels = [one.label for one in next(iter(points.values())).arms]
    rows = pd.MultiIndex.from_product([labels, list(points)], names=["method", "item"])
    wanted = list(dict.fromkeys([*RECORDED, *metrics]))
    if not records["metric"].eq("cfs_change").any():
        wanted.remove("cfs_change")
    means, spreads = (
        records.pivot(index=["method", "item"], columns="metric", values=field)
        .reindex(index=rows, columns=wanted)
        .rename_axis(columns=None)
        for field in ("value", "spread")
    )
    frame = means.join(spreads.add_suffix("_spread")).reset_index()
    frame["item"] = [without_place(points[item].value) for item in frame["item"]]
    return frame.rename(columns={"item": name})


def caption(sweep: pd.DataFrame, name: str, split: str | None) -> str:
    text = f"Fragmentation and reconstruction at each value of {name}, on {split or 'test'} rows."
    if "cfs_change" in sweep:
        text += " A change is from the plain dictionary at the same value."
    # What a user's method reads cannot be known beforehand.
    distinct = sweep.drop(columns=name).drop_duplicates()
    if sweep[name].nunique() > 1 and distinct["method"].is_unique:
        text += f" No figure moved: under these settings, {name} has no effect."
    return text
