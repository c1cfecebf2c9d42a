"""Several runs' manifests as one table."""

import os
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_tools.io.files import read_json, user_path
from harp_tools.io.outputs import Output, file_digest
from harp_tools.io.tables import write_table
from harp_tools.runs.presets import PARAMETERS, Preset
from harp_tools.study import published
from harp_tools.study.manifest import read_manifest
from harp_tools.study.namespace import spelt


def manifests(run: str | Path) -> list[Path]:
    """Those in a book's folder, a chapter's or one of chapters; or a manifest itself."""
    if not (path := user_path(run)).is_dir():
        return [path]
    for pattern in ("results/*/manifest.csv", "manifest.csv", "*/manifest.csv"):
        if found := sorted(path.glob(pattern)):
            return found
    raise HarpError(f"{run} holds no manifest.csv. Give the folder of a run's results.")


def gather(*runs: str | Path | Iterable[str | Path]) -> pd.DataFrame:
    """Every record of these output folders or manifests, with the parameters that differ.

    `run` says where a record is from. A parameter that is named like one of the manifest's own
    columns gets a prefix, as in `parameter_seed`.
    """
    given = [one for run in runs for one in ([run] if isinstance(run, str | Path) else run)]
    places = {user_path(run).resolve(): manifests(run) for run in given}
    if not places:
        raise HarpError("There is nothing to gather. Name some output folders or manifests.")
    above = os.path.commonpath([place.parent for place in places])
    records, values, differing = [], [], {}
    for place, files in places.items():
        for file in files:
            frame = read_manifest(file)
            records.append(frame.assign(run=place.relative_to(above).as_posix()))
            values += _parameters(frame, file)
    table = pd.concat(records, ignore_index=True)
    for name, column in pd.DataFrame(values).items():
        if column.nunique() > 1:
            differing[f"parameter_{name}" if name in table else name] = _typed(column)
    return pd.concat([table.pop("run"), pd.DataFrame(differing), table], axis=1)


def write_gathered(runs: Sequence[Path], out: Path, overwrite: bool) -> None:
    table, reads = gather(runs), [file for run in runs for file in manifests(run)]
    origin = [file_digest(file) for file in reads]
    with Output(out, "gathering", origin=origin, reads=reads, overwrite=overwrite).file() as draft:
        write_table(table, draft)


def _parameters(frame: pd.DataFrame, file: Path) -> list[dict[str, str]]:
    """All of each record's parameters. Where a manifest lacks them, its settings stand in."""
    defaults = {name: getattr(Preset, name) for name in PARAMETERS}
    if "parameters" not in frame:
        beside = file.with_name("settings.json")
        about = read_json(beside) if beside.exists() else {}
        known = defaults | about["settings"] | about.get("parameters", {}) if about else {}
        return [{name: spelt(value) for name, value in known.items()}] * len(frame)
    pairs, found = list(zip(frame["chapter"], frame["parameters"], strict=True)), {}
    for chapter, text in set(pairs):
        own = defaults | published.parameters(chapter)
        try:
            changed = dict(word.split("=", 1) for word in shlex.split(text))
        except ValueError:
            raise HarpError(f"{file} has the parameters {text!r}. Write each NAME=VALUE.") from None
        found[chapter, text] = {name: spelt(value) for name, value in own.items()} | changed
    return [found[pair] for pair in pairs]


def _typed(column: pd.Series) -> pd.Series:
    with suppress(ValueError):
        return pd.to_numeric(column)
    switch = column.dropna().isin(["True", "False"]).all()
    return column.map({"True": True, "False": False}) if switch else column
