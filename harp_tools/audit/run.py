"""The audit from files to files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harp_core import HarpError, sampling
from harp_core.dictionary import Dictionary
from harp_tools.audit import analysis, page
from harp_tools.audit.atoms import Views
from harp_tools.audit.inputs import encode, errors, group_column, load_codes, unchanged
from harp_tools.audit.origin import Origin, trace
from harp_tools.audit.result import Audit
from harp_tools.audit.rows import choose_rows
from harp_tools.io import portraits
from harp_tools.io.checkpoints import ABOUT, load_dictionary
from harp_tools.io.data import Data, load_data
from harp_tools.io.files import claimed_folder, read_json, user_path, whole_folder, write_json
from harp_tools.io.images import image_paths
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.progress import Progress, silent
from harp_tools.io.tables import write_table

__all__: list[str] = []

KIND = "audit"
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
    progress: Progress | None = None,
) -> Audit:
    """Audit a dictionary, or its codes, on a DATA folder; write the page and tables to ``out``.

    Give either the folder of a ``dictionary`` or a file of ``codes``. ``split`` names the rows to
    score: by default the test rows, or all where there is no split, less any that are known to have
    trained the dictionary. ``by`` is a column of subgroups to compare. ``unit_atoms`` multiplies
    activations by the decoder's norms. Features from another encoder than the dictionary's are
    refused, unless ``allow_other_encoder``.
    """
    progress = progress or silent
    if (dictionary is None) == (codes is None):
        raise HarpError("Give either --dictionary DIR or --codes FILE, and not both.")
    if unit_atoms and dictionary is None:
        raise HarpError("--unit-atoms needs the decoder, which codes lack. Give --dictionary.")
    with claimed_folder(out, KIND):
        loaded = load_data(data, seed=seed, features=dictionary is not None)
        groups = None if by is None else group_column(loaded, by)
        graph = load_ontology("chest" if ontology is None else ontology, progress=progress)
        labels, count = loaded.labels(), len(loaded.rows)
        known = labels.known & np.isin(np.arange(count), loaded.select("all"))
        with unchanged(loaded, codes):
            model = None if dictionary is None else load_dictionary(dictionary)
            origin = trace(dictionary, loaded, other=allow_other_encoder, progress=progress)
            scored, unknown = _scored(loaded, origin, known, split)
            sampling.supported(labels.matrix[scored], min_support)  # now, not after the encoding
            progress(f"Auditing {len(scored):,} rows of {loaded.title}.")
            if model is None:
                matrix = load_codes(str(codes), count)
            else:
                matrix = encode(
                    model, loaded, np.flatnonzero(known) if probes else scored, progress
                )
            found = analysis.audit(
                matrix,
                labels.matrix,
                labels.names,
                patients=loaded.patients,
                split=origin.split,  # where there is none, the same seed draws the same split
                features=None if model is None else loaded.features,
                on=split,
                known=known,
                trained=origin.trained,
                groups=groups,
                views=loaded.views,
                ids=loaded.rows["id"].to_numpy(),
                norms=model.norms if model is not None and unit_atoms else None,
                columns={name: loaded.rows[name].to_numpy() for name in loaded.covariates},
                decoder=None if model is None else model.decoder.numpy(),
                atom_names=_atom_names(dictionary),
                ontology=graph,
                min_support=min_support,
                probes=probes,
                seed=seed,
                title=f"Audit of {Path(dictionary or str(codes)).resolve().name} on {loaded.title}",
                progress=progress,
            )
            fvu = None
            if model is not None:
                missed, spread = errors(model, loaded, scored, progress).sum(axis=1)
                fvu = float(missed / spread) if spread else None
                found = _portrayed(found, model, loaded, unit_atoms, seed, progress)
        found.summary.update(
            fvu=fvu, encoder=None if loaded.encoder == Data.encoder else loaded.encoder
        )
        notes = list(loaded.notes)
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
        if loaded.restricted:
            notes.append("These data are restricted, so no example rows are shown.")
        warnings = origin.notes + found.warnings + notes
        examples, samples = (_shown(table, loaded) for table in (found.examples, found.samples))
        found = replace(found, examples=examples, samples=samples, warnings=warnings)
        _write(found, out)
    return found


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


def _atom_names(dictionary: str | Path | None) -> dict[int, str]:
    """An anchored or supervised dictionary reserves its first atoms."""
    about = user_path(dictionary or "") / ABOUT
    names = (
        read_json(about).get("inputs", {}).get("reserved concepts")
        if dictionary and about.is_file()
        else None
    )
    return dict(enumerate(map(str, names))) if isinstance(names, list) else {}


def _shown(examples: pd.DataFrame, data: Data) -> pd.DataFrame:
    if data.restricted:
        return examples.iloc[:0]
    if "image" not in data.rows:
        return examples
    cells = data.rows.set_index("id")["image"].loc[examples["id"]]
    paths = [image_paths(cell, data.folder) for cell in cells.tolist()]
    return examples.assign(image=[str(own[0]) if own else "" for own in paths])


def _portrayed(
    found: Audit, model: Dictionary, data: Data, unit_atoms: bool, seed: int, progress: Progress
) -> Audit:
    """With portraits, from the folder's own map or else from one fitted to its images."""
    drawn = portraits.stored(data)
    if drawn is None and "image" in data.rows and not data.restricted:
        drawn = portraits.fit(data, data.select("all"), seed, progress)
        if drawn is None or drawn.explained <= 0:
            why = (
                "the features predict nothing of held-out images"
                if drawn
                else f"they need {portraits.LEAST} readable rows of one image"
            )
            return replace(found, warnings=[*found.warnings, f"There are no portraits: {why}."])
    if drawn is None:
        return found
    first = pd.concat([found.selective, found.atoms])["atom"].unique()[:MOST_PORTRAITS].astype(int)
    typical = found.profiles.set_index("atom")["typical"][first].to_numpy()
    sizes = typical / (model.norms[first].clip(1e-30) if unit_atoms else 1)
    steps = sizes[:, None] * model.decoder.numpy()[first]
    found.summary["portraits_explained"] = None if np.isnan(drawn.explained) else drawn.explained
    return replace(found, portraits=dict(zip(first.tolist(), map(drawn.draw, steps), strict=True)))


def _write(found: Audit, out: str | Path) -> None:
    pairs = [(name, other) for name, others in found.neighbours.items() for other in others]
    tables = {
        "atoms": found.atoms,
        "examples": found.examples,
        "neighbours": pd.DataFrame(pairs, columns=["concept", "neighbour"]),
        "subgroups": found.subgroups,
        **{name: getattr(found, name) for name in ("selective", *Views._fields)},
    }
    with whole_folder(out, KIND) as staged:
        (staged / "index.html").write_text(page.render(found), encoding="utf-8")
        write_table(found.concepts, staged / "concepts.csv")
        for name, table in tables.items():
            if len(table):
                write_table(table, staged / f"{name}.csv")
        write_json(staged / "summary.json", {**found.summary, "warnings": found.warnings})
