"""The folder beside an audit's page, which alone holds the ids and pictures of single rows."""

import json
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from harp_tools.audit.heat import HeatMaps
from harp_tools.io.tables import write_table
from harp_tools.render import pages

FOLDER = "examples"
#: Pixels along an image's longer side. It is shown small until it is opened.
SIDE = 768
#: Decoding images is the slow part, and a radiograph takes about 40 kB.
MAX_IMAGES = 800


def write(samples: pd.DataFrame, out: Path, maps: HeatMaps | None = None) -> None:
    """Write `samples.csv`, numbered JPEGs, and the script that puts them on the page in `out`."""
    folder = out / FOLDER
    folder.mkdir()
    # Each atom's first of a kind comes before any second, so that the limit falls evenly.
    wanted = samples[samples["image"] != ""]
    turn = wanted.groupby(["atom", "kind"]).cumcount() + (wanted["kind"] != "strong") / 2
    paths = wanted["image"].iloc[turn.to_numpy().argsort(kind="stable")].unique().tolist()
    files, sizes, problems, notes = {}, {}, {}, []
    with ThreadPoolExecutor(4) as pool:
        read = pool.map(lambda path: pages.picture(path, SIDE), paths[:MAX_IMAGES])
        for number, (path, (jpeg, problem, size)) in enumerate(zip(paths, read, strict=False)):
            if problem:
                problems[path] = problem
            else:
                files[path], sizes[path] = f"{number}.jpg", size
                (folder / files[path]).write_bytes(b64decode(jpeg))
    if problems:
        notes.append(
            f"{len(problems):,} of {len(paths):,} images could not be read. "
            "Their rows are listed with the reason."
        )
    if len(paths) > MAX_IMAGES:
        notes.append(
            f"To keep the folder small, {len(paths) - MAX_IMAGES:,} of {len(paths):,} images are "
            "left out, from the end of each atom's examples."
        )
    shown = samples.assign(image=[files.get(path, "") for path in samples["image"]])
    write_table(shown, folder / "samples.csv")
    shown["problem"] = [problems.get(path, "") for path in samples["image"]]
    heat = {
        name: maps.on_picture(str(name), own["atom"].tolist(), sizes[own["image"].iloc[0]])
        for name, own in samples[shown["image"] != ""].groupby("id")
        if maps
    }
    atoms: dict[int, list[dict]] = {}
    for study in shown.to_dict("records"):
        if drawn := heat.get(study["id"]):
            study["heat"] = drawn[study["atom"]]
        atoms.setdefault(study.pop("atom"), []).append(study)
    # A page opened from disk may load a script, but not fetch JSON.
    script = f"showExamples({json.dumps(atoms)}, {json.dumps(notes)});\n"
    (folder / "examples.js").write_text(script, encoding="utf-8")
