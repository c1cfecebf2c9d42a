"""The mark by which a folder's data are restricted, and the patients who share a label."""

import json
from difflib import get_close_matches
from pathlib import Path

import numpy as np
from scipy import sparse

from harp_core import HarpError
from harp_core.ontology import membership
from harp_tools.io.files import read_json

#: What fewer patients share could identify them.
LEAST = 10


def count(marks: sparse.sparray, patients: np.ndarray) -> np.ndarray:
    """(V,) the patients who have each column of (n, V) marks."""
    people = membership(np.unique(patients, return_inverse=True)[1][:, None], len(patients))
    return np.diff(sparse.csr_array(marks.T @ people).indptr)


def is_restricted(folder: Path) -> bool:
    """True unless every `restricted` in its cohort.json is `false`. A slip never means open."""
    marks = []
    for path in sorted(folder.glob("*.[jJ][sS][oO][nN]*")):
        # Notepad adds `.txt`, and features.json is the other file in which people describe data.
        if path.name.casefold().removesuffix(".txt") not in ("cohort.json", "features.json"):
            continue
        read_json(path)  # refuses a damaged file
        # As pairs, since a mark that is added above our own `false` would be lost in a dict.
        for name, value in json.loads(path.read_bytes(), object_pairs_hook=list):
            if name == "restricted":
                marks.append(value)
            elif get_close_matches(name.casefold(), ["restricted"], cutoff=0.75):
                raise HarpError(f'{path} has {name!r}. Write "restricted": true or false.')
    return any(mark is not False for mark in marks)
