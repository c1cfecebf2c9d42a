"""Writes a DATA folder's tables, without parting them from features that are already there."""

import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_tools.ingest.corpora.cohort import Cohort
from harp_tools.io.data.ontology import HIERARCHY
from harp_tools.io.files import read_json, whole_file, write_json
from harp_tools.io.outputs import Output
from harp_tools.io.tables import read_table, write_table


def check_out(table: Output) -> None:
    """Refuse if writing `table`, which is `rows.csv`, and the files beside it would lose any."""
    out = Path(table.path).parent
    if out.exists() and not out.is_dir():
        raise HarpError(f"{out} is a file. Give a folder for --out.")
    if not (table.overwrite or (out / "cohort.json").exists()) and any(out.glob("[!.]*")):
        raise HarpError(
            f"{out} is not empty, and does not come from `harp prepare`, so nothing was changed. "
            "Choose another folder, or give --overwrite."
        )
    for name in ("cohort.json", "rows.csv", "mentions.csv"):
        _beside(table, name).check()


def _beside(table: Output, name: str) -> Output:
    path = Path(table.path).with_name(name)
    # The mark is carried over, so a file that holds nothing else is no loss.
    mark = name == "cohort.json" and path.exists() and read_json(path).keys() == {"restricted"}
    return replace(table, path=path, overwrite=table.overwrite or mark)


def write(
    table: Output,
    rows: pd.DataFrame,
    mentions: pd.DataFrame | None,
    cohort: Cohort,
    hierarchy: pd.DataFrame | Path | None,
) -> None:
    out = Path(table.path).parent
    check_out(table)
    tree = _beside(table, HIERARCHY)
    if isinstance(hierarchy, Path):  # the user's own, which the folders' must never replace
        tree = replace(tree, kind="hierarchy")
    try:
        if hierarchy is not None:
            tree.check()
    except HarpError:
        cohort.notes.append(f"{HIERARCHY} stays as it is. Delete it to have it written anew.")
        hierarchy = None
    if (out / "features.npy").exists():
        _check_same_images(out, rows)
        cohort.notes.append("The rows show the same images as before, so features.npy stays.")
    drafts: list[tuple[Output, Path]] = []
    with table.claimed(), ExitStack() as stack:  # no file is replaced until all are written

        def draft(file: Output) -> Path:
            drafts.append((file, stack.enter_context(whole_file(file.path))))
            return drafts[-1][1]

        write_table(rows, draft(table))
        if isinstance(hierarchy, Path):
            shutil.copyfile(hierarchy, draft(tree))
        elif hierarchy is not None:
            write_table(hierarchy, draft(tree))
        if mentions is not None:
            write_table(mentions, draft(_beside(table, "mentions.csv")))
        # The last draft is the first to arrive, so no rows lie there without their mark.
        write_json(draft(_beside(table, "cohort.json")), cohort.record())
        for file, path in drafts:
            file.record(path)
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
