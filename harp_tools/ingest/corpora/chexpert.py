"""CheXpert: full, small and Plus."""

import re
from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_tools.ingest.corpora import download as dl
from harp_tools.io.data.listing import read_json_lines
from harp_tools.io.data.rows import read_splits
from harp_tools.io.tables import check_keys, read_table

# Copies rename the folders above the patient, and Plus lists its PNG files as .jpg.
_PATH = re.compile(r"(patient\d+)[/\\](study\d+)[/\\](view\d+_[a-z]+)\.", re.IGNORECASE)
_CLASSIC = {"Frontal/Lateral": "view", "AP/PA": "projection", "Sex": "sex", "Age": "age"}
_PLUS = {"frontal_lateral": "view", "ap_pa": "projection"} | {c: c for c in ("sex", "age", "race")}


def read(request: dl.Request) -> dl.Download:
    root, source = request.root, "The released CheXpert labels"
    if plus := dl.find(root, r"df_chexpert_plus.*\.csv(\.gz)?"):
        labels = _preferred(root, r"{}_fixed\.json", "impression", "report", "findings")
        if labels is None:
            raise HarpError(
                f"{root} has no impression_fixed.json, which holds the labels of CheXpert Plus. "
                "Download the labels, and unpack them there."
            )
        images, layout, read_from = _plus(plus, labels), "CheXpert Plus", [plus, labels]
    else:
        train: Path | None = request.source
        if not (request.source.is_file() and request.source.name.lower().startswith("train")):
            train = _preferred(root, r"train{}\.csv(\.gz)?", "", "_cheXbert", "_visualCheXbert")
        if train and "chexbert" in train.name.lower():
            source = f"CheXbert's labels for training ({train.name})"
        tables = {"train": train, "test": dl.find(root, r"valid\.csv(\.gz)?")}
        parts = {path: _classic(path, split) for split, path in tables.items() if path}
        if not parts:
            raise HarpError(
                f"{root} has no train.csv, valid.csv or df_chexpert_plus_240401.csv. "
                "Give the folder of CheXpert, with its tables."
            )
        images = pd.concat(parts.values(), ignore_index=True)
        layout = f"CheXpert ({', '.join(path.name for path in parts)})"
        read_from = list(parts)
        if images["id"].duplicated().any():
            raise HarpError(f"{' and '.join(map(str, parts))} share images. Download them again.")
    notes = ["CheXpert's `valid` images are its official test rows here."]
    notes.append(f"Read from: {', '.join(str(path.relative_to(root)) for path in read_from)}.")
    download = dl.Download("CheXpert", layout, images, source, restricted=True, notes=notes)
    return dl.complete(download, request, _key)


def _preferred(root: Path, pattern: str, *names: str) -> Path | None:
    """The first name's file, at any depth: CheXbert's tables lie above the released one."""
    return next(filter(None, (dl.find(root, pattern.format(name)) for name in names)), None)


def _key(path: str) -> str:
    match = _PATH.search(path)
    return "_".join(match.groups()).lower() if match else path


def _images(table: pd.DataFrame, column: str, names: dict[str, str], path: Path) -> pd.DataFrame:
    parts = table[column].str.extract(_PATH)
    if (bad := parts[0].isna()).any():
        raise HarpError(
            f"{path}, line {bad.idxmax()}: {column} does not end like "
            "patient00001/study1/view1_frontal.jpg. Use the table as it was released."
        )
    images = table[[name for name in names if name in table]].rename(columns=names)
    images["id"] = table[column].map(_key)
    check_keys(images["id"], path)
    images["patient"] = parts[0].str.lower()
    images["study"] = images["patient"] + "_" + parts[1].str.lower()  # study1 repeats
    images["view"] = dl.views(images.get("view", parts[2].str.split("_").str[1]))
    return images


def _classic(path: Path, split: str) -> pd.DataFrame:
    table = read_table(path, ["Path", *dl.CHEXPERT_LABELS], optional=list(_CLASSIC))
    images = _images(table, "Path", _CLASSIC, path).assign(split=split)
    return images.join(dl.flagged(table, path))


def _plus(path: Path, labels: Path) -> pd.DataFrame:
    table = read_table(path, ["path_to_image"], optional=[*_PLUS, "split"])
    images = _images(table, "path_to_image", _PLUS, path)
    folder = table["path_to_image"].str.extract(r"\b(train|valid)[/\\]")[0].fillna("")
    images["split"] = read_splits(table.get("split", folder), path, []).replace("val", "test")
    flags = read_json_lines(labels)
    if missing := [name for name in ("path_to_image", *dl.CHEXPERT_LABELS) if name not in flags]:
        raise HarpError(f"{labels} has no {missing[0]!r}. Download the file again.")
    ids = flags["path_to_image"].map(_key)
    check_keys(ids, labels)
    return images.join(dl.flagged(flags, labels).set_index(ids), on="id")
