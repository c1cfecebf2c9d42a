"""The audit from files to files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core import HarpError, metrics, sampling
from harp_core.dictionary import Dictionary
from harp_tools.audit import analysis, page
from harp_tools.audit.inputs import group_column, load_codes
from harp_tools.audit.result import Audit
from harp_tools.io.checkpoints import load_dictionary
from harp_tools.io.data import Data, load_data
from harp_tools.io.files import check_folder, whole_folder, write_json
from harp_tools.io.images import image_paths
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.progress import Progress, silent
from harp_tools.io.tables import write_table

__all__: list[str] = []

KIND = "audit"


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
    seed: int = 0,
    progress: Progress | None = None,
) -> Audit:
    """Audit a dictionary, or its codes, on a DATA folder; write the page and tables to ``out``.

    Give either the folder of a ``dictionary`` or a file of ``codes``. ``split`` names the rows to
    score: by default test, or all where DATA has no split. ``by`` is a column of subgroups to
    compare. ``unit_atoms`` multiplies activations by the decoder's norms.
    """
    progress = progress or silent
    if (dictionary is None) == (codes is None):
        raise HarpError("Give either --dictionary DIR or --codes FILE, and not both.")
    if unit_atoms and dictionary is None:
        raise HarpError("--unit-atoms needs the decoder, which codes lack. Give --dictionary.")
    check_folder(out, KIND)
    loaded = load_data(data, seed=seed, features=dictionary is not None)
    groups = None if by is None else group_column(loaded, by)
    graph = load_ontology("chest" if ontology is None else ontology)
    labels = loaded.labels()
    known = labels.known & np.isin(np.arange(len(loaded.rows)), loaded.select("all"))
    split = split or ("test" if loaded.has_split else "all")
    rows = loaded.select(split)
    scored = rows[known[rows]]
    sampling.supported(labels.matrix[scored], min_support)  # now, not after the encoding

    model = None if dictionary is None else load_dictionary(dictionary)
    progress(f"Auditing {len(scored):,} rows of {loaded.title}.")
    if model is None:
        matrix = load_codes(str(codes), len(known))
    else:
        matrix = _encode(model, loaded.features, np.flatnonzero(known) if probes else scored)
    found = analysis.audit(
        matrix,
        labels.matrix,
        labels.names,
        patients=loaded.patients,
        split=loaded.split if loaded.has_split else None,  # the same seed draws the same split
        features=None if model is None else loaded.features,
        on=split,
        known=known,
        groups=groups,
        ids=loaded.rows["id"].to_numpy(),
        norms=model.norms if model is not None and unit_atoms else None,
        ontology=graph,
        min_support=min_support,
        probes=probes,
        seed=seed,
        title=f"Audit of {Path(dictionary or str(codes)).resolve().name} on {loaded.title}",
    )
    if model is not None:
        errors, spreads = metrics.squared_errors(model, loaded.features, scored)
        found.summary["fvu"] = float(errors.sum() / spreads.sum()) if spreads.any() else None
    notes = list(loaded.notes)
    if unknown := len(rows) - len(scored):
        notes.append(f"Left out, because their concepts are unknown: {unknown:,} rows.")
    if ontology is not None and (missing := len(found.concepts) - len(found.neighbours)):
        notes.append(f"The ontology lacks {missing:,} of the concepts, which have no neighbours.")
    if ontology is None and 2 * len(found.neighbours) < len(found.concepts):
        found.neighbours.clear()  # a stray word in common does not make these chest findings
    if loaded.restricted:
        notes.append("These data are restricted, so no example rows are shown.")
    found = replace(found, examples=_shown(found.examples, loaded), warnings=found.warnings + notes)
    _write(found, out)
    return found


def _encode(model: Dictionary, features: np.ndarray, rows: np.ndarray) -> sparse.csr_array:
    """Codes for every row, empty outside the sorted `rows`, whose features may be NaN."""
    codes = model.encode(features, rows)
    starts = codes.indptr[np.searchsorted(rows, np.arange(len(features) + 1))]
    return sparse.csr_array((codes.data, codes.indices, starts), (len(features), codes.shape[1]))


def _shown(examples: pd.DataFrame, data: Data) -> pd.DataFrame:
    if data.restricted:
        return examples.iloc[:0]
    if "image" not in data.rows:
        return examples
    cells = data.rows.set_index("id")["image"].loc[examples["id"]]
    paths = [image_paths(cell, data.folder) for cell in cells.tolist()]
    return examples.assign(image=[str(own[0]) if own else "" for own in paths])


def _write(found: Audit, out: str | Path) -> None:
    pairs = [(name, other) for name, others in found.neighbours.items() for other in others]
    tables = {
        "atoms": found.atoms,
        "examples": found.examples,
        "neighbours": pd.DataFrame(pairs, columns=["concept", "neighbour"]),
        "subgroups": found.subgroups,
    }
    with whole_folder(out, KIND) as staged:
        (staged / "index.html").write_text(page.render(found), encoding="utf-8")
        write_table(found.concepts, staged / "concepts.csv")
        for name, table in tables.items():
            if len(table):
                write_table(table, staged / f"{name}.csv")
        write_json(staged / "summary.json", {**found.summary, "warnings": found.warnings})
