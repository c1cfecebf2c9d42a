"""`harp explain`: fits a model on a DATA folder or applies a saved one, and writes the results."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harp_core import HarpError, pursuit
from harp_core._classify import Readout
from harp_core.pursuit import Code
from harp_tools.explain import page, pictures, store
from harp_tools.explain.labelled import Labelled, row_labels
from harp_tools.explain.model import Found, Model, Options, sample
from harp_tools.explain.table import describe
from harp_tools.io.data import Data, is_data, load_data
from harp_tools.io.files import claimed_folder, read_json, user_path, whole_folder, write_json
from harp_tools.io.images import image_paths
from harp_tools.io.progress import Meter, Progress, announce_device, silent
from harp_tools.io.provenance import same_encoder
from harp_tools.io.tables import write_table

__all__: list[str] = []


class Rows(NamedTuple):
    """What is to be explained."""

    title: str
    ids: list[str]
    features: np.ndarray
    rows: np.ndarray  #: (n,) which of the features.
    images: list[list[Path]]
    classes: np.ndarray  #: (n,) true concepts, or -1.
    notes: list[str]
    data: Data | None = None
    unreadable: dict[str, str] | None = None  #: Why, for each file.


def explain(
    data: str | Path,
    hierarchy: str | Path | None,
    out: str | Path,
    *,
    solver: str = "exact",
    beam_width: int = 16,
    sparsity: int | None = None,
    positive: bool = True,
    whiten: bool = False,
    risk: float | None = None,
    split: str | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Fit a model on DATA's training rows, explain its test rows, and return the summary.

    `out` gets the model, `paths.csv`, `details.csv`, `summary.json` and `index.html`. A `hierarchy`
    of None is the `hierarchy.csv` in the folder of `data`, or else one root above the classes.
    """
    say = progress or silent
    options = Options(
        solver=solver,
        beam_width=beam_width,
        sparsity=sparsity,
        positive=positive,
        whiten=whiten,
        risk=risk,
        seed=seed,
    )
    device = announce_device(device, say)
    with claimed_folder(out, store.KIND):
        task = Labelled.load(data, hierarchy, seed=seed, progress=say)
        model = _fit(task, options, device, say)
        rows = _rows(task.data, task.classes, split or _held_out(task.data))
        rows.notes.extend(_notes(task, model, rows.rows))
        return _finish(model, rows, out, say, fitted=True)[0]


def explain_with(
    model: str | Path,
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    risk: float | None = None,
    split: str | None = None,
    encoder: str | Path | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Explain one DATA folder, or image files, by a saved model. Returns `details.csv`'s lines.

    `risk` replaces the model's own. `encoder` says where its encoder is, if that has moved.
    """
    say, given = progress or silent, [inputs] if isinstance(inputs, str | Path) else list(inputs)
    saved = store.read_model(model)[0]
    saved = saved if risk is None else saved.at_risk(risk)
    saved = replace(saved, device=announce_device(device, say))
    in_place = (user_path(out) / store.ABOUT).exists()
    if in_place and not user_path(out).samefile(user_path(model)):
        raise HarpError(f"{out} holds another model, which would be lost. Choose another --out.")
    if not given or (len(given) > 1 and any(map(is_data, given))):
        raise HarpError("Give one DATA folder, or any number of image files.")
    with claimed_folder(out, store.KIND):
        if is_data(given[0]):
            rows = _new_rows(saved, load_data(given[0]), split)
        else:
            rows = _images(saved, pictures.image_files(given, say), encoder, say)
        return _finish(saved, rows, out, say, fitted=False)[1]


def _fit(task: Labelled, options: Options, device: str, say: Progress) -> Model:
    data, train = task.data, task.rows("train")
    if barred := [concept.id for concept in task.hierarchy.concepts if "|" in concept.id]:
        raise HarpError(f"{task.source} has the id {barred[0]!r}, but `|` joins a path. Rename it.")
    _ = data.fingerprint  # names a row with NaN
    about = data.folder / "features.json"
    encoder = store.encoder_of(read_json(about), about) if about.exists() else {}
    if Path(encoder.get("model", "?")).is_dir():  # the model may be used from another folder
        encoder["model"] = str(Path(encoder["model"]).resolve())
    classes = task.taught()
    say(f"Fitting on {len(train):,} training rows.")
    given: dict[str, Any] = {"groups": data.patients, "device": device, "progress": say}
    model = Model.fit(data.features, classes, task.hierarchy, options, **given)
    some = sample(classes, options.seed)
    code = Code(*model.explain(data.features, some, say)[:2])
    readout = Readout.fit(code, classes[some], lambda n: Meter(say, "Rows classified", n).advance)
    return replace(model, encoder=encoder, readout=readout)


def _held_out(data: Data) -> str:
    return next((split for split in ("test", "val") if (data.split == split).any()), "all")


def _rows(data: Data, classes: np.ndarray, split: str) -> Rows:
    rows, notes = data.select(split), list(data.notes)
    if data.has_split and split != "test":
        notes.append(f"These are {'all the' if split == 'all' else f'the {split}'} rows.")
    cells = data.rows["image"].iloc[rows] if "image" in data.rows else [""] * len(rows)
    images = [image_paths(cell, data.folder) for cell in cells[: page.MOST]]
    ids = data.rows["id"].iloc[rows].tolist()
    return Rows(data.title, ids, data.features, rows, images, classes[rows], notes, data)


def _new_rows(model: Model, data: Data, split: str | None) -> Rows:
    ours = model.encoder.get("encoder", Data.encoder)
    same = same_encoder(ours, data.encoder)
    if same is False or data.features.shape[1] != model.width:
        raise HarpError(
            f"The model takes {model.width} features from {ours}, but {data.title} has "
            f"{data.features.shape[1]} from {data.encoder}. Encode its images with the model's "
            "encoder, or give the image files themselves."
        )
    labels = pd.Series("", data.rows.index) if (found := row_labels(data)) is None else found
    known = {k: -1 if (v := model.hierarchy.find(k)) is None else v for k in labels.unique()}
    split = split or (_held_out(data) if data.has_split else "all")
    rows = _rows(data, labels.map(known).to_numpy(np.int64), split)
    if split == "all":  # how a split would be drawn, or that labels are lacking, does not matter
        rows.notes[:] = [note for note in rows.notes if "unreadable" in note]
    elif len(rows.rows) < len(data.rows):
        rows.notes.append("Only one split is explained. `--split all` takes every row.")
    if same is None:
        rows.notes.append(
            f"Whether these features ({data.encoder}) come from the model's encoder ({ours}) "
            "cannot be checked, so it is taken on trust."
        )
    return rows


def _images(model: Model, files: list[str], encoder: str | Path | None, say: Progress) -> Rows:
    features, problems = pictures.encode_files(model, files, encoder, model.device, say)
    unreadable = {file: why for file, why in zip(files, problems, strict=True) if why}
    if len(unreadable) == len(files):
        raise HarpError(problems[0] + " No other file could be read either." * (len(files) > 1))
    rows = np.flatnonzero(np.array(problems) == "")
    ids = [files[row] for row in rows]
    images, title = [[user_path(file)] for file in ids], f"{len(ids):,} image{'s' * (len(ids) > 1)}"
    return Rows(title, ids, features, rows, images, np.full(len(rows), -1), [], None, unreadable)


def _figures(model: Model, found: Found, table: pd.DataFrame, classes: np.ndarray) -> dict:
    leaves = model.tree.leaves(classes)
    if not (scored := leaves >= 0).any():
        return {}
    kept, true = model.kept(found)[scored], model.tree.paths[leaves[scored]]
    precision, recall = pursuit.support_scores(kept, true)
    said = (kept >= 0).any(axis=1)  # an empty path is neither precise nor wrong
    ids = [model.hierarchy.concepts[v].id for v in classes[scored]]
    figures: dict[str, Any] = {
        "accuracy": table["predicted"][scored] == ids,
        "support_precision": precision[said],
        "support_recall": recall,
        "wrong_paths": said & (precision < 1),
    }
    return {name: float(values.mean()) for name, values in figures.items() if len(values)}


def _finish(
    model: Model, rows: Rows, out: str | Path, say: Progress, *, fitted: bool
) -> tuple[dict[str, Any], pd.DataFrame]:
    summary = ({"data": rows.data.fingerprint} if rows.data else {}) | asdict(model.options)
    notes = [*rows.notes, *model.notes()]
    say(f"Explaining {len(rows.ids):,} rows over {len(model.tree.parent):,} concepts.")
    found = model.explain(rows.features, rows.rows, say)
    table = describe(model, found, say)
    table.insert(0, "id", rows.ids)
    figures = _figures(model, found, table, rows.classes)
    summary |= figures | {"rows": len(table), "far": int(table["far"].sum())}
    for line in (*notes, *(rows.unreadable or {}).values(), *page.findings(model, summary)):
        say(line)
    html = page.render(model, rows, found, notes, summary)
    if rows.data:
        rows.data.check_unchanged()
    with whole_folder(out, store.KIND) as folder:
        if fitted:
            store.write_model(folder, model)
        elif (user_path(out) / store.ABOUT).exists():
            for name in (store.ABOUT, store.ARRAYS):
                shutil.copyfile(user_path(out) / name, folder / name)
        write_table(table[["id", "path"]], folder / "paths.csv")
        write_table(table, folder / "details.csv")
        if rows.unreadable:
            failed = pd.DataFrame(rows.unreadable.items(), columns=["id", "problem"])
            write_table(failed, folder / "unreadable.csv")
        write_json(folder / "summary.json", summary)
        (folder / "index.html").write_text(html, encoding="utf-8")
    return summary, table


def _notes(task: Labelled, model: Model, test: np.ndarray) -> list[str]:
    graph, classes = task.hierarchy, task.classes
    untrained = np.setdiff1d(classes[test], np.r_[-1, classes[task.rows("train")]])
    counts = {
        "training rows have no label, and are left out": (
            classes[task.data.select("train")] < 0
        ).sum(),
        "nodes have several parents; the deepest is kept": sum(len(p) > 1 for p in graph.parents),
        "leaves have no training row, and are left out": len(
            np.setdiff1d(np.flatnonzero(graph.ancestors.sum(axis=0) == 0), model.tree.concepts)
        ),
        "test classes have no training row, and are not scored": len(untrained),
    }
    return [f"{count:,} {what}." for what, count in counts.items() if count]
