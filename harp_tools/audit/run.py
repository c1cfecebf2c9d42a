"""The audit from files to files."""

import os
from contextlib import ExitStack
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd

from harp_core import HarpError
from harp_core.dictionary import Dictionary
from harp_tools.audit import analysis, examples, page, portraits
from harp_tools.audit.inputs import (
    content_digest,
    encode,
    errors,
    group_column,
    load_codes,
    other_columns,
    shareable_notes,
    unchanged,
)
from harp_tools.audit.origin import Origin, trace
from harp_tools.audit.patients import nameable
from harp_tools.audit.result import Audit
from harp_tools.audit.rows import choose_rows
from harp_tools.io.checkpoints import ABOUT, load_dictionary
from harp_tools.io.data import Data, load_data
from harp_tools.io.files import read_json, user_path, write_json
from harp_tools.io.images import image_paths
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.outputs import Output, file_digest
from harp_tools.io.progress import Progress, silent
from harp_tools.io.tables import write_table
from harp_tools.render import pages

KIND = "audit"
#: The tables that hold nothing of any one row.
TABLES = ("atoms", "selective", "profiles", "detections", "tracks", "confounders", "nearest")
#: Each adds about 4 kB to the page.
MOST_PORTRAITS = 400


def audit_folder(
    data: str | Path,
    out: str | Path,
    *,
    dictionary: str | Path | None = None,
    codes: str | Path | None = None,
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
    ``overwrite`` replaces what ``out`` holds, even if it was edited or came from other inputs.
    """
    progress = progress or silent
    if (dictionary is None) == (codes is None):
        raise HarpError("Give either --dictionary DIR or --codes FILE, and not both.")
    if unit_atoms and dictionary is None:
        raise HarpError("--unit-atoms needs the decoder, which codes lack. Give --dictionary.")
    loaded = load_data(data, seed=seed, features=dictionary is not None)
    groups = None if by is None else group_column(loaded, by)
    graph = load_ontology("chest" if ontology is None else ontology, progress=progress)
    labels, count = loaded.labels(), len(loaded.rows)
    known = labels.known & np.isin(np.arange(count), loaded.select("all"))
    with ExitStack() as stack:
        with unchanged(loaded, codes):
            model = None if dictionary is None else load_dictionary(dictionary)
            source = user_path(dictionary or str(codes))
            output = Output(
                out,
                KIND,
                origin=[content_digest(loaded), _digest(model) if model else file_digest(source)],
                reads=[loaded.folder, source, ontology],
                overwrite=overwrite,
            )
            stack.enter_context(output.claimed())
            origin = trace(dictionary, loaded, other=allow_other_encoder, progress=progress)
            scored, unknown = _scored(loaded, origin, known, split)
            nameable(labels.matrix, loaded.people, known, scored, min_support)  # before encoding
            progress(f"Auditing {len(scored):,} rows of {loaded.title}.")
            if model is None:
                matrix = load_codes(str(codes), count)
            else:
                needed = np.flatnonzero(known) if probes else scored
                matrix = encode(model, loaded, needed, progress)
            images = _images(loaded, scored)
            found = analysis.audit(
                matrix,
                labels.matrix,
                labels.names,
                patients=loaded.people,
                split=origin.split,  # where there is none, the same seed draws the same split
                features=None if model is None else loaded.features,
                on=split,
                known=known,
                trained=origin.trained,
                groups=groups,
                views=loaded.views,
                ids=loaded.rows["id"].to_numpy(),
                pictured=images.map(os.path.isfile).to_numpy(),
                columns=other_columns(loaded, by),
                norms=None if model is None else model.norms,
                decoder=None if model is None else model.decoder.numpy(),
                atom_names=_atom_names(dictionary),
                ontology=graph,
                min_support=min_support,
                probes=probes,
                seed=seed,
                title=f"Audit of {source.resolve().name} on {loaded.title}",
                progress=progress,
            )
            fvu = None
            if model is not None:
                missed, spread = errors(model, loaded, scored, progress).sum(axis=1)
                fvu = float(missed / spread) if spread else None
                found = _portrayed(found, model, loaded, seed, progress)
        encoder = pages.encoder_name(loaded.encoder)
        found.summary.update(fvu=fvu, encoder=None if encoder == Data.encoder else encoder)
        notes = shareable_notes(loaded)
        if fvu is not None and fvu > 1:
            notes.append(
                "The dictionary reconstructs these features worse than their own mean does. It may "
                "be barely trained, or made for other features."
            )
        if unknown:
            notes.append(f"Left out, because their concepts are unknown: {unknown:,} rows.")
        if ontology is not None and (missing := len(found.concepts) - len(found.neighbours)):
            notes.append(
                f"The ontology lacks {missing:,} of the concepts, which have no neighbours."
            )
        ids = analysis.concept_ids(
            graph, found.concepts["concept"].tolist(), given=ontology is not None
        )
        found.concepts["ontology_id"] = ids
        if not any(ids):
            found.neighbours.clear()
        samples = found.samples.assign(image=found.samples["id"].map(images))
        if loaded.restricted:
            notes.append("These data are restricted, so there are no examples or portraits.")
            samples = samples.iloc[:0]
        found = replace(found, samples=samples, warnings=origin.notes + found.warnings + notes)
        _write(found, output)
    private = [note for note in loaded.notes if note not in notes]
    return replace(found, warnings=found.warnings + private)


def _scored(
    data: Data, origin: Origin, known: np.ndarray, split: str | None
) -> tuple[np.ndarray, int]:
    """The rows that `analysis.audit` will score, and how many it skips for unknown concepts."""
    trained = np.zeros(len(known), bool) if origin.trained is None else origin.trained
    drawn = origin.split is None
    parts = np.where(trained, "train", data.split) if origin.split is None else origin.split
    # It says best why a split is empty.
    asked = replace(data, split=parts).select(split or ("all" if drawn else "test"))
    return choose_rows(parts, known, trained, split, drawn=drawn)[0], int((~known[asked]).sum())


def _digest(model: Dictionary) -> str:
    """Of its weights, since its folder may hold other things, even this audit."""
    weights = model.encoder, model.encoder_bias, model.decoder, model.decoder_bias
    return sha256(b"".join(part.numpy().tobytes() for part in weights)).hexdigest()


def _atom_names(dictionary: str | Path | None) -> dict[int, str]:
    """An anchored or supervised dictionary reserves its first atoms."""
    about = user_path(dictionary or "") / ABOUT
    names = (
        read_json(about).get("inputs", {}).get("reserved concepts")
        if dictionary and about.is_file()
        else None
    )
    return dict(enumerate(map(str, names))) if isinstance(names, list) else {}


def _images(data: Data, rows: np.ndarray) -> pd.Series:
    """By id, the path of the first image of each of these rows; blank for all others."""
    paths = [""] * len(data.rows)
    if "image" in data.rows and not data.restricted:
        for row, cell in zip(rows.tolist(), data.rows["image"].iloc[rows], strict=True):
            paths[row] = str(next(iter(image_paths(cell, data.folder)), ""))
    return pd.Series(paths, data.rows["id"])


def _portrayed(found: Audit, model: Dictionary, data: Data, seed: int, progress: Progress) -> Audit:
    """With portraits, from the folder's own map or else from one fitted to its images."""
    drawn = portraits.stored(data)
    if drawn is None and "image" in data.rows and not data.restricted:
        drawn = portraits.fit(data, data.select("all"), seed, progress)
        if drawn is None or drawn.explained <= 0:
            why = (
                "the features predict nothing of held-out images"
                if drawn
                else f"they need {portraits.LEAST} patients with a readable row of one image"
            )
            return replace(found, warnings=[*found.warnings, f"There are no portraits: {why}."])
    if drawn is None:
        return found
    # An atom of a few patients could draw them. Such an atom has no typical activation.
    named = pd.concat([found.selective, found.atoms])["atom"].unique().astype(int)
    typical = found.profiles.set_index("atom")["typical"][named].dropna()[:MOST_PORTRAITS]
    first = typical.index.to_numpy()
    sizes = typical.to_numpy() / model.norms[first]
    steps = sizes[:, None] * model.decoder.numpy()[first]
    found.summary["portraits_explained"] = None if np.isnan(drawn.explained) else drawn.explained
    return replace(found, portraits=dict(zip(first.tolist(), map(drawn.draw, steps), strict=True)))


def _write(found: Audit, output: Output) -> None:
    pairs = [(name, other) for name, others in found.neighbours.items() for other in others]
    tables = {
        "neighbours": pd.DataFrame(pairs, columns=["concept", "neighbour"]),
        "subgroups": found.subgroups,
        **{name: getattr(found, name) for name in TABLES},
    }
    with output.folder() as staged:
        (staged / "index.html").write_text(page.render(found), encoding="utf-8")
        if len(found.samples):
            examples.write(found.samples, staged)
        write_table(found.concepts, staged / "concepts.csv")
        for name, table in tables.items():
            if len(table):
                write_table(table, staged / f"{name}.csv")
        write_json(staged / "summary.json", {**found.summary, "warnings": found.warnings})
