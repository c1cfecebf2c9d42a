"""The folder beside an audit's page, which alone holds the ids and pictures of single rows."""

import json
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from harp_tools.audit.heat import HeatMap
from harp_tools.io.tables import write_table
from harp_tools.render import pages

FOLDER = "examples"
#: Pixels along an image's longer side. It is shown small until it is opened.
SIDE = 768
#: Decoding images is the slow part, and a radiograph takes about 40 kB.
MAX_IMAGES = 800
#: The map of each atom and id that has one.
Heat = dict[tuple[int, str], HeatMap]


def write(samples: pd.DataFrame, out: Path, heat: Heat | None = None) -> None:
    """Write `samples.csv`, numbered JPEGs, and the script that puts them on the page in `out`."""
    folder = out / FOLDER
    folder.mkdir()
    paths = _paths(samples)
    files, sizes, problems, notes = {}, {}, {}, []
    with ThreadPoolExecutor(4) as pool:
        read = pool.map(lambda path: pages.picture(path, SIDE), paths[:MAX_IMAGES])
        for number, (path, (jpeg, problem, size)) in enumerate(zip(paths, read, strict=False)):
            if problem:
                problems[path] = problem
            else:
                files[path] = f"{number}.jpg"
                sizes[files[path]] = size
                (folder / files[path]).write_bytes(b64decode(jpeg))
    if problems:
        notes.append(
            f"{len(problems):,} of {len(paths):,} images could not be read. "
            "Their studies are listed with the reason."
        )
    if len(paths) > MAX_IMAGES:
        notes.append(
            f"To keep the folder small, {len(paths) - MAX_IMAGES:,} of {len(paths):,} images are "
            "left out, from the end of each atom's examples."
        )
    shown = samples.assign(image=[files.get(path, "") for path in samples["image"]])
    write_table(shown, folder / "samples.csv")
    shown["problem"] = [problems.get(path, "") for path in samples["image"]]
    atoms: dict[int, list[dict]] = {}
    for study in shown.to_dict("records"):
        if study["image"] and heat and (drawn := heat.get((study["atom"], study["id"]))):
            study["heat"] = drawn.place(sizes[study["image"]])
        atoms.setdefault(study.pop("atom"), []).append(study)
    # A page opened from disk may load a script, but not fetch JSON.
    script = f"showExamples({json.dumps(atoms)}, {json.dumps(notes)});\n"
    (folder / "examples.js").write_text(script, encoding="utf-8")


def pictured(samples: pd.DataFrame) -> pd.DataFrame:
    """The examples whose images `write` will read."""
    return samples[samples["image"].isin(_paths(samples)[:MAX_IMAGES])]


def _paths(samples: pd.DataFrame) -> list[str]:
    """The images, with each atom's first of a kind before any second, so a limit falls evenly."""
    shown = samples[samples["image"] != ""]
    turn = shown.groupby(["atom", "kind"]).cumcount() + (shown["kind"] != "strong") / 2
    return shown["image"].iloc[turn.to_numpy().argsort(kind="stable")].unique().tolist()
