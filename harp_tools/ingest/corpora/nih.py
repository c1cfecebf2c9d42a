"""NIH ChestX-ray14: the 2017 and 2020 tables, and Kaggle's copies."""

from pathlib import Path

from harp_core import HarpError
from harp_tools.ingest.corpora import download as dl
from harp_tools.io.files import reading
from harp_tools.io.tables import check_keys, read_table

_TABLES = ("Data_Entry_2017_v2020", "Data_Entry_2017", "sample_labels")
_REQUIRED = {
    "Image Index": "id",
    "Finding Labels": "present",
    "Patient ID": "patient",
    "View Position": "projection",
}
_OPTIONAL = {"Patient Gender": "sex", "Patient Sex": "sex", "Patient Age": "age"}


def read(request: dl.Request) -> dl.Download:
    root = request.root
    patterns = (rf"{name}\.csv(\.gz)?" for name in _TABLES)
    if (path := request.source if request.source.is_file() else dl.find(root, *patterns)) is None:
        raise HarpError(
            f"{root} has no Data_Entry_2017_v2020.csv, Data_Entry_2017.csv or sample_labels.csv. "
            "Give the folder of ChestX-ray14, with its table."
        )
    table = read_table(path, list(_REQUIRED), optional=list(_OPTIONAL))
    check_keys(table["Image Index"], path)
    check_keys(table["Patient ID"], path, unique=False)
    images = table[[]].assign(
        **{new: table[old] for old, new in (_REQUIRED | _OPTIONAL).items() if old in table}
    )
    images["id"] = images["study"] = images["id"].map(dl.stem)
    images["view"] = dl.views(images["projection"])
    download = dl.Download(
        "NIH", f"ChestX-ray14 ({path.name})", images, "The released NIH labels", unit="image"
    )
    train, test = (dl.find(root, rf"{name}_list\.txt") for name in ("train_val", "test"))
    if train and test:
        split = dict.fromkeys(_names(train), "train") | dict.fromkeys(_names(test), "test")
        images["split"] = images["id"].map(split).fillna("")
    else:
        download.notes.append("The official split needs both train_val_list.txt and test_list.txt.")
    return dl.complete(download, request)


def _names(path: Path) -> list[str]:
    with reading(path, "Check the file."):
        return [dl.stem(name) for name in path.read_text("utf-8-sig", "replace").split()]
