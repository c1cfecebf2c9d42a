"""One parameter's values for each method: what is refused, what is scored, and the tidy table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harp_core import HarpError
from harp_core.methods import find
from harp_tools.io.messages import suggestion
from harp_tools.runs.fit import Recipe
from harp_tools.runs.lab import EMBEDDING, Arm, Lab
from harp_tools.runs.presets import PARAMETERS, Preset, convert, converted
from harp_tools.study import measure
from harp_tools.study.arms import OF_THE_STUDY, Arms, arm
from harp_tools.study.manifest import Manifest
from harp_tools.study.namespace import spelt

SHOWN = ("cfs", "cfs_change", "cfs_null", "cfs_unit", "live", "fvu", "target_explained")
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
        if isinstance(one, Arm):
            brought = [one]
        else:
            brought = [arm(one, control=control) for control in ("", *find(one).controls)]
        arms += [new for new in brought if new not in arms]
    return arms


def _listed(name: str, given: Any) -> list[Any]:
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if isinstance(given, str):
        given = convert(name, given, list[str])
    values = list(given) if isinstance(given, Iterable) else [given]
    if not values:
        raise HarpError(f"The sweep has nothing in {name}. Give one or more, as a list.")
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _reads(preset: Preset, metrics: Sequence[str]) -> set[str]:
    """The parameters that can move a method's figures."""
    names = Recipe(preset).uses - UNSCORED | SCORING
    if "prototypes" in names or "dw" in metrics:
        names |= {*EMBEDDING}
    return names | ({"retrieved"} if "dw" in metrics else set())


def plan(
    lab: Lab, arms: Sequence[Arm], metrics: Sequence[str], values: Mapping[str, Any]
) -> dict[str, Point]:
    """Each distinct value's point, by its item in the manifest. Nothing is trained."""
    presets = [lab.runs(one)[0].preset for one in arms]
    known = [*PARAMETERS]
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
    if fixed := [one.label for one in arms if name in one.changes]:
        raise HarpError(f"The arm {fixed[0]} sets {name}, which is swept. Leave it out of the arm.")
    points: dict[str, Point] = {}
    for typed in _listed(name, given):
        change = converted({name: typed})
        value, item = change[name], spelt(change[name])
        if item in points and points[item].value != value:
            raise HarpError(f"Two values of {name} are both called {item}. Give relative paths.")
        at, own = lab, change
        if name in OF_THE_STUDY:
            at, own = lab.variant(replace(lab.preset, **change)), {}
        moved = [one._replace(changes={**one.changes, **own}, item=item) for one in arms]
        measure.check_distinct(moved)
        for one in moved:
            at.runs(one)  # refuses a value that is out of range
        points[item] = Point(value, at, moved)
    return points


def score(
    points: Iterable[Point],
    manifest: Manifest,
    table: str,
    metrics: Sequence[str],
    scope: measure.Scope,
) -> None:
    """Record every point, and its change from the first plain arm at the same value."""
    by_lab: dict[Lab, list[Arm]] = {}
    for _, lab, arms in points:
        scope.rows(lab).supported(lab.preset.min_support)  # refuses data that cannot be scored
        by_lab.setdefault(lab, []).extend(arms)
    for lab, arms in by_lab.items():
        lab.prepare(arms)  # together, so that lengths are stages of one run
    for _, lab, arms in points:
        for metric in measure.find(metrics).values():
            measure.score(lab, manifest, table, arms, metric, scope)
        for plain in [one for one in arms if one.changes["method"] == "plain"][:1]:
            seeds = {one.label: list(measure.sources(lab.runs(one))) for one in arms}
            paired = [a for a in arms if a != plain and seeds[a.label] == seeds[plain.label]]
            measure.compare(lab, manifest, table, paired, plain, "cfs", scope)


def tidy(
    records: pd.DataFrame, name: str, points: Mapping[str, Point], metrics: Sequence[str]
) -> pd.DataFrame:
    """A row for each method and value, with a column for each metric and for its spread."""
    labels = [one.label for one in next(iter(points.values())).arms]
    rows = pd.MultiIndex.from_product([labels, list(points)], names=["method", "item"])
    wanted = list(dict.fromkeys([*SHOWN, "mse", "always_on", *metrics]))
    if not records["metric"].eq("cfs_change").any():
        wanted.remove("cfs_change")
    means, spreads = (
        records.pivot(index=["method", "item"], columns="metric", values=field)
        .reindex(index=rows, columns=wanted)
        .rename_axis(columns=None)
        for field in ("value", "spread")
    )
    frame = means.join(spreads, rsuffix="_spread").reset_index()
    frame["item"] = [points[item].value for item in frame["item"]]
    return frame.rename(columns={"item": name})
