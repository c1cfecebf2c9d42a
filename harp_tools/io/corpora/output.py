"""Writes a DATA folder's tables, without parting them from features that are already there."""

import shutil
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_tools.io.corpora.classes import HIERARCHY
from harp_tools.io.corpora.cohort import Cohort
from harp_tools.io.files import read_json, whole_file, write_json
from harp_tools.io.tables import read_table, write_table

__all__: list[str] = []


def check_out(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise HarpError(f"{out} is a file. Give a folder for --out.")
    record = out / "cohort.json"
    if not (record.exists() and {"format_version", "counts"} <= read_json(record).keys()):
        for name in ("features.npy", "rows.csv", "mentions.csv", "cohort.json"):
            if (out / name).exists():
                raise HarpError(
                    f"{out} holds a {name} that does not come from `harp prepare`. "
                    "Give another folder for --out."
                )


def write(
    out: Path,
    rows: pd.DataFrame,
    mentions: pd.DataFrame | None,
    cohort: Cohort,
    hierarchy: pd.DataFrame | Path | None = None,
) -> None:
    check_out(out)
    if hierarchy is not None and (out / HIERARCHY).exists():  # the user may have edited it
        cohort.notes.append(f"{HIERARCHY} stays as it is. Delete it to have it written anew.")
        hierarchy = None
    if (out / "features.npy").exists():
        _check_same_images(out, rows)
        cohort.notes.append("The rows show the same images as before, so features.npy stays.")
    with ExitStack() as stack:  # no file is replaced until all are written

        def draft(name: str) -> Path:
            return stack.enter_context(whole_file(out / name))

        write_table(rows, draft("rows.csv"))
        if isinstance(hierarchy, Path):
            shutil.copyfile(hierarchy, draft(HIERARCHY))
        elif hierarchy is not None:
            write_table(hierarchy, draft(HIERARCHY))
        if mentions is not None:
            write_table(mentions, draft("mentions.csv"))
        if (out / "features.json").exists():
            about = read_json(out / "features.json") | {"concept_source": cohort.concept_source}
            write_json(draft("features.json"), about)
        write_json(draft("cohort.json"), cohort.record())
    if mentions is None:
        (out / "mentions.csv").unlink(missing_ok=True)  # it described the earlier rows


def _check_same_images(out: Path, rows: pd.DataFrame) -> None:
    if (out / "rows.csv").exists():
        old = read_table(out / "rows.csv", ["id"], optional=["image"])
        if all(
            name in old and old[name].tolist() == rows[name].tolist() for name in ("id", "image")
        ):
            return
    raise HarpError(
        f"{out / 'features.npy'} belongs to other rows than these choices give, so nothing was "
        "changed. Give another folder for --out, or delete the features and encode again."
    )
