"""Which concepts the anchored method reserves atoms for, and their detectors."""

from typing import Any

import numpy as np
from scipy import sparse

from harp_core.anchors import fit_anchors
from harp_core.model import Anchors
from harp_core.ontology import Ontology, fold
from harp_core.sampling import shuffle_patients, supported
from harp_tools.io.data import Data
from harp_tools.runs.presets import Preset

__all__: list[str] = []

NO_FINDING = "(no concept)"


def options(preset: Preset) -> dict[str, Any]:
    return {"anchor_penalty": preset.anchor_penalty, "anchor_rate": preset.anchor_rate}


def reserved(
    data: Data, ontology: Ontology, preset: Preset, rows: np.ndarray | None = None
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The C names, the n labelled training rows, and their (n, C) labels.

    The ontology only merges synonyms, so labels that it lacks are taken as they are. Rows with no
    concept get an atom too: it marks the low end of every other detector's range.
    """
    labels, plain = data.labels(ontology), data.labels()
    lacking = set(map(fold, labels.unmapped))
    own = [v for v, name in enumerate(plain.names) if fold(name) in lacking]
    spelt = [*labels.names, *(plain.names[v] for v in own)]
    rows = data.select("train") if rows is None else rows
    rows = rows[labels.known[rows]]
    matrix = sparse.hstack([labels.matrix, plain.matrix[:, own]], format="csr")[rows]
    concepts = supported(matrix, preset.min_support)
    names = np.array([*(spelt[v] for v in concepts), NO_FINDING])
    dense = np.column_stack([matrix[:, concepts].toarray(), matrix.sum(axis=1) == 0])
    usable = (dense.sum(axis=0) >= preset.min_support) & ~dense.all(axis=0)
    return names[usable].tolist(), rows, dense[:, usable]


def anchors(data: Data, ontology: Ontology, preset: Preset, control: str = "") -> Anchors:
    """`control` is `shuffled`, or `half`, which supervises only the concepts at even places."""
    _, rows, labels = reserved(data, ontology, preset)
    if control == "shuffled":
        labels = labels[shuffle_patients(data.patients[rows], np.random.default_rng(preset.seed))]
    elif control == "half":
        labels = labels[:, ::2]
    return fit_anchors(
        data.features, labels, rows=rows, penalty=preset.anchor_penalty, rate=preset.anchor_rate
    )
