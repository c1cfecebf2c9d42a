"""The audit from files to files."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harp_core import HarpError, metrics
from harp_core.dictionary import Dictionary
from harp_tools.audit import examples, heat, inputs, page, portraits
from harp_tools.audit.analysis import analyse
from harp_tools.audit.atoms import Background
from harp_tools.audit.codes import POOLS
from harp_tools.audit.names import name_atoms, read_phrases
from harp_tools.audit.neighbours import concept_ids, ontology_for
from harp_tools.audit.origin import trace
from harp_tools.audit.result import Audit
from harp_tools.audit.selection import select_data
from harp_tools.ingest.encode.text import TextTower
from harp_tools.io.checkpoints import load_dictionary
from harp_tools.io.data import Data, load_data
from harp_tools.io.files import blaming, digest, user_path, write_json
from harp_tools.io.images import image_paths
from harp_tools.io.messages import check_choice
from harp_tools.io.outputs import Output
from harp_tools.io.progress import Progress, silent
from harp_tools.io.tables import write_table

#: The tables that hold nothing of any one row.
TABLES = ("atoms", "selective", "profiles", "detections", "tracks", "confounders", "nearest")


def audit_folder(
    data: str | Path,
    out: str | Path,
    *,
    dictionary: str | Path | None = None,
    codes: str | Path | None = None,
    pool: str = "max",
    names: str | Path | None = None,
    min_support: int = 50,
    split: str | None = None,
    by: str | None = None,
    ontology: str | Path | None = None,
    probes: bool = True,
    unit_atoms: bool = False,
    allow_other_encoder: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Audit:
    """Audit a dictionary, or its codes, on a DATA folder; write the page and tables to ``out``.

    Give either the folder of a ``dictionary`` or a file of ``codes``. ``split`` names the rows to
    score: by default the test rows, or all where there is no split, less any that are known to have
    trained the dictionary. ``by`` is a column of subgroups to compare. Features from another
    encoder than the dictionary's are refused, unless ``allow_other_encoder``. Its atoms are
    always taken at unit norm; ``unit_atoms`` only refuses codes, for which that is impossible.
    With tokens, an image's code is their ``max`` or ``mean``, as ``pool`` says. ``names`` is a file
    of phrases, one to a line, for features that are a vision–language model's embedding.
    ``overwrite`` replaces what ``out`` holds, even if it was edited or came from other inputs.
    """
    say = progress or silent
    check_choice("--pool", pool, POOLS)
    if (dictionary is None) == (codes is None):
        raise HarpError("Give either --dictionary DIR or --codes FILE, and not both.")
    if unit_atoms and dictionary is None:
        raise HarpError("--unit-atoms needs the decoder, which codes lack. Give --dictionary.")
    loaded = load_data(data, seed=seed, features=codes is None or names is not None)
    if names is not None:
        phrases, tower = read_phrases(names), TextTower(loaded)
        with blaming(names):
            words = tower.tokens(phrases)
    path = user_path(dictionary or str(codes))
    model = None if dictionary is None else load_dictionary(dictionary)
    source, file = model or path, None if model else path
    origin = inputs.origin_of(loaded, inputs.content_digest(source), pool)
    origin += [] if names is None else [digest(phrases)]
    reads = [loaded.folder, path, ontology, names]
    output = Output(out, "audit", origin=origin, reads=reads, overwrite=overwrite)
    with output.claimed():
        with inputs.unchanged(loaded, file):
            past = trace(dictionary, loaded, other=allow_other_encoder, progress=say)
            chosen = select_data(
                loaded, [past], on=split, by=by, min_support=min_support, probes=probes, seed=seed
            )
            graph = ontology_for(chosen.names, ontology, say)
            notes = chosen.warnings  # which go on the page
            notes += past.notes + inputs.shareable_notes(loaded)
            if ontology and (absent := len(chosen.names) - len(concept_ids(graph, chosen.names))):
                notes.append(f"Concepts that the ontology lacks: {absent:,}.")
            if loaded.restricted:
                notes.append("These data are restricted, so there are no examples or portraits.")
            say(f"Auditing {len(chosen.rows):,} rows of {loaded.title}.")
            checked = inputs.read_codes(source, loaded, chosen, pool, say)
            maps = heat.for_data(loaded, source, past.pooled, notes) if checked.tokens else None
            images = _images(loaded, chosen.rows)
            background = Background(
                title=f"Audit of {path.resolve().name} on {loaded.title}",
                ids=loaded.rows["id"].to_numpy(str),
                images=images,
                pictured=np.array(list(map(os.path.isfile, images))),
                columns=inputs.other_columns(loaded, by),
                features=loaded.features if model else None,
                decoder=model.decoder.numpy() if model else None,
                atom_names=past.atom_names,
                ontology=graph,
                restricted=loaded.restricted,
                fvu=_unexplained(model, loaded, chosen.rows, notes) if model else None,
                portraits=portraits.for_data(loaded, seed, say, notes) if model else None,
                encoder=None if loaded.encoder == Data.encoder else loaded.encoder,
            )
            audit = analyse(checked, chosen, background, say)
            if names is not None:
                say(f"Naming atoms from {len(phrases):,} phrases.")
                text, decoder = tower.embed(words, say), background.decoder
                table = name_atoms(checked, decoder, loaded.features, chosen, phrases, text)
                audit = replace(audit, names=table)
        with output.folder() as staged, inputs.unchanged(loaded, file):  # heat maps read them
            _write(audit, staged, maps)
    private = [note for note in loaded.notes if note not in notes]  # they may quote cells
    return replace(audit, warnings=audit.warnings + private)


def _unexplained(model: Dictionary, data: Data, rows: np.ndarray, notes: list[str]) -> float | None:
    """The unexplained share of these rows' variance. Adds a note if that is above 1."""
    missed, spread = np.sum(metrics.squared_errors(model, data.features, rows), axis=1)
    if missed > spread > 0:
        notes.append(
            "The dictionary reconstructs these features worse than their own mean does. It may "
            "be barely trained, or made for other features."
        )
    return float(missed / spread) if spread else None


def _images(data: Data, rows: np.ndarray) -> np.ndarray:
    """(n,) the path of the first image of each of these rows; blank for all others."""
    paths = np.full(len(data.rows), "", object)
    if "image" in data.rows and not data.restricted:
        for row, cell in zip(rows.tolist(), data.rows["image"].iloc[rows], strict=True):
            paths[row] = str(next(iter(image_paths(cell, data.folder)), ""))
    return paths


def _write(audit: Audit, folder: Path, maps: heat.HeatMaps | None) -> None:
    pairs = [(name, other) for name, others in audit.neighbours.items() for other in others]
    tables = {name: getattr(audit, name) for name in ("concepts", "subgroups", *TABLES)}
    tables["neighbours"] = pd.DataFrame(pairs, columns=["concept", "neighbour"])
    (folder / "index.html").write_text(page.render(audit), encoding="utf-8")
    if len(audit.samples):
        examples.write(audit.samples, folder, maps)
    for name, table in tables.items():
        if len(table):
            write_table(table, folder / f"{name}.csv")
    if audit.names is not None:
        write_table(audit.names, folder / "names.csv")
    write_json(folder / "summary.json", {**audit.summary, "warnings": audit.warnings})
