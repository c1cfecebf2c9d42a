"""`harp explain`: fits a model on a DATA folder or applies a saved one, and writes the results."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harp_core import HarpError
from harp_tools.explain import page, pictures, results, store
from harp_tools.explain.labelled import Labelled
from harp_tools.explain.model import Options, PathModel
from harp_tools.explain.rows import Rows, data_rows, image_rows, new_rows
from harp_tools.io.data import is_data, load_data, refuse_tokens
from harp_tools.io.files import real_path, user_path, write_json
from harp_tools.io.outputs import Output, file_digest
from harp_tools.io.progress import Progress, announce_device, silent
from harp_tools.io.tables import write_table


def explain(
    data: str | Path,
    hierarchy: str | Path | None,
    out: str | Path,
    *,
    solver: str = "exact",
    beam_width: int = 16,
    sparsity: int | None = None,
    positive: bool = True,
    whiten: bool = True,
    risk: float | None = None,
    split: str | None = None,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Fit a model on DATA's training rows, explain its test rows, and return the summary.

    `out` gets the model, `paths.csv`, `details.csv`, `summary.json` and `index.html`. A `hierarchy`
    of None is the `hierarchy.csv` in the folder of `data`, or else one root above the classes.
    """
    say = progress or silent
    options = Options(solver, beam_width, sparsity, positive, whiten, risk, seed)
    device = announce_device(device, say)
    task = Labelled.load(data, hierarchy, seed=seed, progress=say)
    # A drawn split follows the seed, which is an option and no input.
    origin = (task if seed == 0 or task.data.has_split else Labelled.load(data, hierarchy)).key
    output = Output(out, store.KIND, origin=origin, reads=[data, hierarchy], overwrite=overwrite)
    with output.claimed():
        loaded, graph = task.data, task.hierarchy
        if barred := [concept.id for concept in graph.concepts if "|" in concept.id]:
            raise HarpError(f"{task.source} has the id {barred[0]!r}. Rename it: `|` joins a path.")
        encoder = store.encoder_of(loaded.folder / "features.json")
        say(f"Fitting on {len(task.rows('train')):,} training rows.")
        x, y, groups = loaded.features, task.taught(), loaded.people
        model = PathModel.fit(x, y, graph, options, groups=groups, device=device, progress=say)
        model = replace(model, encoder=encoder, restricted=loaded.restricted)
        rows = data_rows(model, loaded, split)
        rows.notes.extend(_notes(task, model))
        for note in loaded.notes:  # not on the page, as they can quote a patient or a path
            say(note)
        with output.folder() as folder:
            store.write_model(folder, model)
            return _write_results(folder, model, rows, say)[0]


def explain_with(
    model: str | Path,
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    risk: float | None = None,
    split: str | None = None,
    encoder: str | Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Explain one DATA folder, or image files, by a saved model. Returns `details.csv`'s lines.

    `risk` replaces the model's own. `encoder` says where its encoder is, if that has moved.
    """
    say, given = progress or silent, [inputs] if isinstance(inputs, str | Path) else list(inputs)
    saved = store.read_model(model)[0]
    options = saved.options if risk is None else replace(saved.options, risk=risk)
    saved = replace(saved, options=options, device=announce_device(device, say))
    if not given or (len(given) > 1 and any(map(is_data, given))):
        raise HarpError("Give one DATA folder, or any number of image files.")
    data = load_data(given[0], seed=saved.options.seed) if is_data(given[0]) else None
    if data:
        refuse_tokens(data.folder, "`harp explain`")
    files = [] if data else pictures.image_files(given, say)
    origin = [file_digest(user_path(model) / store.ARRAYS)]
    origin += [data.fingerprint] if data else sorted(map(_content, files))
    reads = [model, encoder, *given]
    output = Output(out, store.KIND, origin=origin, reads=reads, overwrite=overwrite)
    with output.claimed():
        rows = new_rows(saved, data, split, say) if data else image_rows(saved, files, encoder, say)
        with output.folder() as folder:
            if real_path(out) == real_path(model):  # the model outlives its overwritten results
                for name in (store.ABOUT, store.ARRAYS):
                    shutil.copyfile(user_path(model) / name, folder / name)
            return _write_results(folder, saved, rows, say)[1]


def _content(file: str) -> str:
    try:
        return file_digest(file)
    except HarpError:  # it is listed as unreadable, and the rest go on
        return ""


def _write_results(
    folder: Path, model: PathModel, rows: Rows, say: Progress
) -> tuple[dict[str, Any], pd.DataFrame]:
    say(f"Explaining {len(rows.ids):,} rows over {len(model.tree.parent):,} concepts.")
    coded = model.explain(rows.features, rows.rows, say)
    table = results.describe(model, coded)
    table.insert(0, "id", rows.ids)
    figures, unscored = results.score(model, rows, coded)
    summary = {"data": rows.data.fingerprint} if rows.data else {}
    summary |= asdict(model.options) | figures
    notes, findings = [*rows.notes, *unscored, *model.notes()], results.findings(model, summary)
    for line in (*notes, *rows.unreadable.values(), *findings):
        say(line)
    write_table(table[["id", "path", "far"]], folder / "paths.csv")
    write_table(table, folder / "details.csv")
    if rows.unreadable:
        failed = pd.DataFrame(rows.unreadable.items(), columns=["id", "problem"])
        write_table(failed, folder / "unreadable.csv")
    write_json(folder / "summary.json", summary)
    html = page.render(model, rows, coded, findings, notes)
    (folder / "index.html").write_text(html, encoding="utf-8")
    if rows.data:
        rows.data.check_unchanged()
    return summary, table


def _notes(task: Labelled, model: PathModel) -> list[str]:
    graph, unlabelled = task.hierarchy, task.classes[task.data.select("train")] < 0
    untaught = np.setdiff1d(np.flatnonzero(graph.ancestors.sum(axis=0) == 0), model.tree.concepts)
    counts = {
        "training rows have no label, and are left out": unlabelled.sum(),
        "nodes have several parents; the deepest is kept": sum(len(p) > 1 for p in graph.parents),
        "leaves have no training row, and are left out": len(untaught),
    }
    return [f"{count:,} {what}." for what, count in counts.items() if count]
