"""Each atom's closest phrases, kept where they beat the names of a random dictionary's atoms."""

import math
import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from bs4 import UnicodeDammit
from scipy import sparse

from harp_core import HarpError
from harp_core._blocks import read_rows, require_finite
from harp_core._largest import largest
from harp_core.hierarchy import unit_rows
from harp_tools.audit.codes import BLOCK_VALUES, Codes
from harp_tools.audit.selection import Selection
from harp_tools.io.data.restricted import LEAST, count
from harp_tools.io.files import reading, user_path
from harp_tools.io.tables import legible

#: Phrases found for each atom, and the quantile of random atoms' scores that one must exceed.
RANKS, QUANTILE = 5, 0.95
#: A small dictionary's random twin is drawn several times, to give this many atoms.
RANDOM_ATOMS = 1000
MOST_PHRASES, MOST_BYTES = 50_000, 2**23
#: With more rows or activations than this, rows are taken at even steps.
MOST_ROWS, MOST_ENTRIES = 50_000, 2**24
COLUMNS = ["atom", "rank", "name", "score", "chance"]


def read_phrases(path: str | Path) -> list[str]:
    """A text file's lines, without blanks, stray spaces, or repeats in any letter case."""
    with reading(path), user_path(path).open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    text = UnicodeDammit(content or b" ", user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or re.search(r"[\x00-\x08]|\A(%PDF|\{\\rtf)", text):
        raise HarpError(f"{path} is not plain text. Save it as UTF-8, with one phrase to a line.")
    lines = pd.Series(unicodedata.normalize("NFC", text).splitlines(), dtype=object)
    lines = legible(lines).str.split().str.join(" ")
    phrases = lines[(lines != "") & ~lines.str.lower().duplicated()].tolist()
    if len(content) > MOST_BYTES or len(phrases) > MOST_PHRASES:
        limit = f"{MOST_PHRASES:,} phrases or {MOST_BYTES // 2**20} MiB"
        raise HarpError(f"{path} is over the limit of {limit}. Keep the likeliest phrases.")
    if not phrases:
        raise HarpError(f"{path} has no phrases. Write one on each line.")
    return phrases


def name_atoms(
    codes: Codes,
    decoder: np.ndarray | None,
    features: np.ndarray,
    selection: Selection,
    phrases: list[str],
    text: np.ndarray,
) -> pd.DataFrame:
    """The names that beat chance, as `COLUMNS`. `text` has the phrases' (P, m) unit vectors."""
    rows, scored = _rows(codes, selection, search=decoder is None)
    z, patients = codes[rows].sparse().tocsc(), selection.patients[rows]
    atoms = np.flatnonzero(_shared(z, patients, scored))
    if not len(atoms):
        return pd.DataFrame(columns=COLUMNS)
    x = read_rows(features, rows).numpy()
    require_finite(np.isfinite(x).all())
    z, unit = z[:, atoms], unit_rows(x)
    found, scores = _search(z, None if decoder is None else decoder[atoms], unit, scored, text)

    # The twin matches the atoms that can be named: dead ones would only make it sparser.
    active = z.nnz / len(rows)
    size, k = round(len(atoms) / min(active, 1)), max(1, round(active))
    twin, directions = _random_dictionary(x - x.mean(axis=0), size, k, selection.seed)
    usable = np.flatnonzero(_shared(twin, patients, scored))
    own = None if decoder is None else directions[usable]
    null = _search(twin[:, usable], own, unit, scored, text)[1]
    enough = len(usable) * (1 - QUANTILE) >= 1
    chance = np.quantile(null, QUANTILE, axis=0).clip(0) if enough else np.full(RANKS, np.inf)
    j, rank = np.nonzero(scores > chance[: scores.shape[1]])
    names = np.array(phrases, object)[found[j, rank]]
    columns = atoms[j], rank + 1, names, scores[j, rank], chance[rank]
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))


def _rows(codes: Codes, selection: Selection, *, search: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows to read, and a mask of those that score. The rest, of other patients, `search`."""
    patients, scoring = selection.patients, selection.rows
    others = np.flatnonzero(selection.known & ~np.isin(patients, patients[scoring]) & search)
    if search and len(others) < len(scoring) / 2:
        people = np.random.default_rng(selection.seed).permutation(np.unique(patients[scoring]))
        moved = np.isin(patients[scoring], people[::2])
        scoring, others = scoring[~moved], np.union1d(others, scoring[moved])
    active = codes[selection.rows].firing().sum() / len(selection.rows)
    load = max(1 / MOST_ROWS, active / MOST_ENTRIES)
    scoring, others = (part[:: int(len(part) * load) + 1] for part in (scoring, others))
    rows = np.concatenate([scoring, others])
    return rows, np.arange(len(rows)) < len(scoring)


def _shared(z: sparse.csc_array, patients: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """(d,) whether enough patients fire each atom, on the rows that score and any that search."""
    parts = [part for part in (scored, ~scored) if part.any()]
    return np.all([count(z[part] > 0, patients[part]) >= LEAST for part in parts], axis=0)


def _random_dictionary(
    x: np.ndarray, size: int, k: int, seed: int
) -> tuple[sparse.csc_array, np.ndarray]:
    """TopK codes of centred rows along random directions, and those directions."""
    draws = math.ceil(RANDOM_ATOMS / size)
    # A stream of its own, so that it is no dictionary that a user drew from the same seed.
    random = np.random.default_rng(seed).spawn(1)[0]
    directions = unit_rows(random.standard_normal((draws * size, x.shape[1]), np.float32))
    values = torch.empty(len(x) * draws, k)  # made once: a list of blocks would fragment the heap
    atoms = torch.empty_like(values, dtype=torch.int64)
    step = max(1, BLOCK_VALUES // len(directions))
    for start in range(0, len(x), step):
        before = torch.from_numpy(x[start : start + step] @ directions.T).view(-1, size)
        some = slice(start * draws, (start + step) * draws)
        values[some], atoms[some] = largest(before, k)
    columns = atoms.view(len(x), draws, k) + size * torch.arange(draws)[:, None]
    starts = np.arange(len(x) + 1) * draws * k
    parts = values.relu().numpy().ravel(), columns.numpy().ravel(), starts
    return sparse.csr_array(parts, (len(x), len(directions))).tocsc(), directions


def _search(
    z: sparse.csc_array,
    directions: np.ndarray | None,
    unit: np.ndarray,
    scored: np.ndarray,
    text: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each atom's closest phrases, and Pearson's r between it and the images' cosines to them.

    Without `directions`, an atom's is its covariance with the images that are not `scored`.
    """
    held, rest = (x - x.sum(axis=0) / max(len(x), 1) for x in (unit[scored], unit[~scored]))
    spreads = np.sqrt(np.vecdot(text @ (held.T @ held), text).clip(1e-12))
    centred = unit_rows(text - text.mean(axis=0))  # what all phrases share names nothing
    found = np.zeros((z.shape[1], min(RANKS, len(text))), int)
    scores, step = np.zeros(found.shape), min(1024, BLOCK_VALUES // len(text))
    for start in range(0, z.shape[1], step):
        some = slice(start, start + step)
        own = _standard(z[:, some][~scored]) @ rest if directions is None else directions[some]
        found[some] = torch.from_numpy(own @ centred.T).topk(found.shape[1]).indices
        moments = _standard(z[:, some][scored]) @ held
        scores[some] = np.vecdot(moments[:, None], text[found[some]]) / spreads[found[some]]
    return found, scores


def _standard(z: sparse.csc_array) -> sparse.csr_array:
    """(d, n) activations over their length once centred. A constant atom's become 0."""
    squares = z.astype(float).power(2).sum(axis=0)
    variation = squares - z.sum(axis=0, dtype=float) ** 2 / z.shape[0]
    lengths = np.sqrt(np.where(variation > 1e-6 * squares, variation, np.inf))
    return (sparse.diags_array(1 / lengths) @ z.T).astype(np.float32)
