"""An audit's steps, from checked codes and chosen rows to the result."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from harp_core import metrics
from harp_tools.audit import atoms, findings, fragmentation, probing
from harp_tools.audit.atoms import Background
from harp_tools.audit.codes import Codes
from harp_tools.audit.detection import largest
from harp_tools.audit.neighbours import concept_ids, neighbours
from harp_tools.audit.result import ATOMS, Audit
from harp_tools.audit.selection import Selection
from harp_tools.io.data.restricted import LEAST
from harp_tools.io.progress import Progress

DOMINANT = 5


def analyse(codes: Codes, selection: Selection, about: Background, progress: Progress) -> Audit:
    """Audit the codes of all n rows."""
    (labels, patients), names, z = selection.scored, selection.names, codes[selection.rows]
    concepts, _, subgroups = fragmentation.measure(z, selection, progress)
    concepts.loc[concepts["patients"] < LEAST, ["cfs_low", "cfs_high"]] = np.nan
    mass, firing = z.mass(labels), z.firing()
    rates = firing / len(selection.rows)
    warnings = findings.cfs_cautions(concepts, mass, rates)
    if not codes.unit_atoms:  # bare codes have no scale that could be trusted
        codes = codes.levelled(selection.known)
        mass = codes[selection.rows].mass(labels)
    owner, atom, _ = largest(mass.sorted_indices().astype(np.float32), DOMINANT)
    heaviest = [atom[owner == v] for v in range(len(names))]
    probed, chosen = probing.probe(codes, selection, about.features, heaviest, progress)
    concepts = concepts.join(probed)

    dominant, selective = _pairs(heaviest, names), _pairs(chosen, names)
    dominant["share"] = mass[owner, atom] / mass.sum(axis=1)[owner] if len(atom) else 0.0
    selective["counted"] = concepts["atoms_to_inspect"].notna().to_numpy()[selective["v"]]
    # The dominant atoms are picked on the scored rows, and the selective ones on the other splits.
    tries = max((firing > 0).sum() / DOMINANT, 1)
    confirmed = findings.confirmed(concepts).to_numpy()[selective["v"]]
    inspected = selective.assign(tries=1 if selection.split == "test" else tries, counted=confirmed)
    named = pd.concat([inspected, dominant.assign(tries=tries, counted=False)])
    tables = atoms.describe(z, firing, named, selection, about, progress)

    rivals = tables["confounders"].drop_duplicates(["concept", "column"])
    follows = rivals.groupby("concept")["column"].agg("|".join)
    concepts["follows"] = follows.reindex(names, fill_value="").tolist()
    ids = concept_ids(about.ontology, names)
    concepts["ontology_id"] = [ids.get(name, "") for name in names]
    warnings += findings.cautions(concepts, rivals, subgroups)
    portraits = {}
    if about.portraits and about.decoder is not None:
        typical = tables["profiles"].set_index("atom")["typical"]
        portraits = about.portraits.of_atoms(typical[named["atom"].unique()], about.decoder)
    return Audit(
        title=about.title,
        concepts=concepts,
        atoms=dominant.merge(tables["detections"], "left", ["concept", "atom"])[ATOMS],
        selective=selective.drop(columns="v"),
        neighbours={} if about.ontology is None else neighbours(about.ontology, ids),
        subgroups=subgroups,
        summary={
            "rows": len(patients),
            "patients": len(np.unique(patients)),
            "split": selection.split,
            "atoms": len(rates),
            "live": int((rates > 0).sum()),
            "always_on": int((rates > metrics.ALWAYS_ON).sum()),
            "tokens": codes.tokens,
            "pool": codes.pool if codes.tokens else None,
            "fvu": about.fvu,
            "encoder": about.encoder,
            "portraits_explained": about.portraits.explained if about.portraits else None,
            "nearest_by": "activations" if about.decoder is None else "decoder rows",
            "unit_atoms": codes.unit_atoms,
            "scaling": "unit-norm atoms: activations multiplied by their atoms' decoder norms"
            if codes.unit_atoms
            else "activations as given, since there are no decoder norms",
        },
        warnings=selection.warnings + warnings,
        portraits=portraits,
        **tables,
    )


def _pairs(atoms: Sequence[np.ndarray], names: Sequence[str]) -> pd.DataFrame:
    """From each concept's atoms to lines of its number `v`, its name `concept`, and an `atom`."""
    v = np.arange(len(names)).repeat(list(map(len, atoms)))
    numbers = np.concatenate(atoms).astype(int)
    return pd.DataFrame({"v": v, "concept": np.array(names, object)[v], "atom": numbers})
