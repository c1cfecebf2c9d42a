"""Several dictionaries, or their codes, scored on the same rows: `harp compare`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from harp_core import HarpError
from harp_tools.audit.analysis import concept_ids
from harp_tools.audit.comparison import page
from harp_tools.audit.comparison.entrants import Given, digests, named_entrants, open_entrant
from harp_tools.audit.comparison.scoring import score, shared_cohort
from harp_tools.audit.comparison.tables import Comparison, tabulated
from harp_tools.audit.inputs import content_digest, shareable_notes, unchanged
from harp_tools.audit.origin import trace
from harp_tools.io.data import load_data
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.outputs import Output
from harp_tools.io.progress import Progress, silent


def compare(
    data: str | Path,
    out: str | Path | None = None,
    *,
    dictionaries: Given = (),
    codes: Given = (),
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
) -> Comparison:
    """Score dictionaries and files of codes on the same rows of DATA; write a page to any ``out``.

    Each is a list of ``[NAME=]PATH``, or a mapping from names to a path or a list of paths.
    Several paths of one name are seeds of one method. The options are those of ``audit_folder``.
    By default, rows that trained any of the dictionaries are left out. Codes are not ranked by
    CFS, and a difference counts as clear only with several seeds on each side.
    """
    say, entrants = progress or silent, named_entrants(dictionaries, codes)
    if min_support < 1 or seed < 0:
        raise HarpError("min_support must be 1 or more, and the seed 0 or more.")
    if unit_atoms and not all(entrant.is_dictionary for entrant in entrants):
        raise HarpError("--unit-atoms needs every decoder, which codes lack. Leave one out.")
    loaded = load_data(data, seed=seed, features=any(e.is_dictionary for e in entrants))
    for entrant in entrants:  # every file is tried before any long work
        open_entrant(entrant, loaded)
    contents, output = digests(entrants), None
    if out is not None:
        reads = [loaded.folder, ontology, *(entrant.path for entrant in entrants)]
        inputs = [content_digest(loaded), sorted(contents)]
        output = Output(out, page.KIND, origin=inputs, reads=reads, overwrite=overwrite)
    with output.claimed() if output else nullcontext():
        graph = load_ontology(ontology or "chest", progress=say)
        origins = []
        for entrant in entrants:
            folder = entrant.path if entrant.is_dictionary else None
            origins.append(trace(folder, loaded, other=allow_other_encoder, progress=say))
        cohort, on, warnings = shared_cohort(loaded, origins, split, min_support, by, seed)
        runs: dict[str, list[dict[str, Any]]] = {}
        for entrant in entrants:
            say(f"Scoring {entrant.name}: {entrant.path}")
            with unchanged(loaded, None if entrant.is_dictionary else entrant.path):
                figures = score(entrant, cohort, probes, seed, say)
            runs.setdefault(entrant.name, []).append(figures)
        said: dict[str, dict[str, None]] = {}
        for entrant, origin in zip(entrants, origins, strict=True):
            for note in origin.notes:
                said.setdefault(note, {})[entrant.name] = None
        warnings += [f"{', '.join(names)}: {note}" for note, names in said.items()]
        ids = concept_ids(graph, cohort.names, given=ontology is not None)
        found = tabulated(runs, cohort, ids, on, [*warnings, *shareable_notes(loaded)])
        if output is not None:
            with output.folder() as draft:
                page.write(found, draft)
    private = [note for note in loaded.notes if note not in found.warnings]  # they may quote cells
    return replace(found, warnings=found.warnings + private)
