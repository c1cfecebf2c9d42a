"""Several dictionaries, or their codes, scored on the same rows: `harp compare`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from harp_core import HarpError
from harp_tools.audit.analysis import concept_ids
from harp_tools.audit.comparison import page
from harp_tools.audit.comparison.entrants import Given, named_entrants, open_entrant
from harp_tools.audit.comparison.scoring import score, shared_cohort
from harp_tools.audit.comparison.tables import Comparison, tabulated
from harp_tools.audit.inputs import unchanged
from harp_tools.audit.origin import trace
from harp_tools.io.data import load_data
from harp_tools.io.files import claimed_folder
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.progress import Progress, silent

__all__: list[str] = []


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
    progress: Progress | None = None,
) -> Comparison:
    """Score dictionaries and files of codes on the same rows of DATA; write a page to any ``out``.

    Each is a list of ``[NAME=]PATH``, or a mapping from names to a path or a list of paths.
    Several paths of one name are seeds of one method. The options are those of ``audit_folder``.
    By default, rows that trained any of the dictionaries are left out.
    """
    say, entrants = progress or silent, named_entrants(dictionaries, codes)
    if min_support < 1 or seed < 0:
        raise HarpError("min_support must be 1 or more, and the seed 0 or more.")
    if unit_atoms and not all(entrant.is_dictionary for entrant in entrants):
        raise HarpError("--unit-atoms needs every decoder, which codes lack. Leave one out.")
    with claimed_folder(out, page.KIND) if out is not None else nullcontext():
        loaded = load_data(data, seed=seed, features=any(e.is_dictionary for e in entrants))
        graph = load_ontology(ontology or "chest", progress=say)
        origins = []
        for entrant in entrants:  # every file is tried before any long work
            open_entrant(entrant, loaded)
            folder = entrant.path if entrant.is_dictionary else None
            origins.append(trace(folder, loaded, other=allow_other_encoder, progress=say))
        cohort, on, warnings = shared_cohort(loaded, origins, split, min_support, by, seed)
        runs: dict[str, list[dict[str, Any]]] = {}
        for entrant in entrants:
            say(f"Scoring {entrant.name}: {entrant.path}")
            with unchanged(loaded, None if entrant.is_dictionary else entrant.path):
                figures = score(entrant, cohort, probes, unit_atoms, seed, say)
            runs.setdefault(entrant.name, []).append(figures)
        said: dict[str, dict[str, None]] = {}
        for entrant, origin in zip(entrants, origins, strict=True):
            for note in origin.notes:
                said.setdefault(note, {})[entrant.name] = None
        warnings += [f"{', '.join(names)}: {note}" for note, names in said.items()]
        ids = concept_ids(graph, cohort.names, given=ontology is not None)
        found = tabulated(runs, cohort, ids, on, [*warnings, *loaded.notes])
        if out is not None:
            page.write(found, out)
    return found
