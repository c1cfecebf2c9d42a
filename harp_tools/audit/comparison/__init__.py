"""Several dictionaries, or their codes, scored on the same rows: `harp compare`."""

from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from harp_core import HarpError
from harp_tools.audit.codes import POOLS
from harp_tools.audit.comparison import page
from harp_tools.audit.comparison.entrants import Given, digests, named_entrants, score
from harp_tools.audit.comparison.tables import Comparison, tabulated
from harp_tools.audit.inputs import origin_of, shareable_notes, unchanged
from harp_tools.audit.neighbours import concept_ids, ontology_for
from harp_tools.audit.origin import trace
from harp_tools.audit.selection import select_data
from harp_tools.io.data import load_data
from harp_tools.io.messages import check_choice
from harp_tools.io.outputs import Output
from harp_tools.io.progress import Progress, silent


def compare(
    data: str | Path,
    out: str | Path | None = None,
    *,
    dictionaries: Given = (),
    codes: Given = (),
    pool: str = "max",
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
    check_choice("--pool", pool, POOLS)
    if unit_atoms and not all(entrant.is_dictionary for entrant in entrants):
        raise HarpError("--unit-atoms needs every decoder, which codes lack. Leave one out.")
    loaded = load_data(data, seed=seed, features=any(e.is_dictionary for e in entrants))
    contents, output = digests(entrants, loaded), None
    if out is not None:
        reads = [loaded.folder, ontology, *(entrant.path for entrant in entrants)]
        origin = origin_of(loaded, contents, pool)
        output = Output(out, "comparison", origin=origin, reads=reads, overwrite=overwrite)
    with output.claimed() if output else nullcontext():
        trainings, noted = [], defaultdict(list)
        for name, path, is_dictionary in entrants:
            folder = path if is_dictionary else None
            trainings.append(trace(folder, loaded, other=allow_other_encoder, progress=say))
            for note in trainings[-1].notes:
                noted[note].append(name)
        # The best atom is chosen and tested on the probes' rows, so they are always needed.
        chosen = select_data(
            loaded, trainings, on=split, by=by, min_support=min_support, probes=True, seed=seed
        )
        ids = concept_ids(ontology_for(chosen.names, ontology, say), chosen.names)
        runs = defaultdict(list)
        for entrant in entrants:
            say(f"Scoring {entrant.name}: {entrant.path}")
            with unchanged(loaded, None if entrant.is_dictionary else entrant.path):
                runs[entrant.name].append(score(entrant, loaded, chosen, probes, pool, say))
        notes = [f"{', '.join(dict.fromkeys(names))}: {note}" for note, names in noted.items()]
        notes += shareable_notes(loaded)
        result = tabulated(runs, loaded, chosen, ids, chosen.warnings + notes)
        if output is not None:
            with output.folder() as draft:
                page.write(result, draft)
    private = [note for note in loaded.notes if note not in notes]  # they may quote cells
    return replace(result, warnings=result.warnings + private)
