"""The named dictionaries and files of codes, each scored on the rows that all of them share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from harp_core import HarpError, metrics, stats
from harp_core.dictionary import Dictionary
from harp_core.probes import auroc, mean_auroc
from harp_tools.audit import fragmentation, probing
from harp_tools.audit.codes import Codes
from harp_tools.audit.detection import auroc_interval
from harp_tools.audit.inputs import content_digest, load_codes, read_codes
from harp_tools.audit.selection import Selection
from harp_tools.io.checkpoints import HEAD, load_dictionary
from harp_tools.io.checkpoints.tensors import read_tensors
from harp_tools.io.data import Data
from harp_tools.io.data.restricted import LEAST, count
from harp_tools.io.files import user_path
from harp_tools.io.progress import Progress

Given = str | Path | Iterable[str | Path] | Mapping[str, str | Path | Iterable[str | Path]]


class Entrant(NamedTuple):
    name: str
    path: Path
    is_dictionary: bool

    def source(self) -> Dictionary | Path:
        return load_dictionary(self.path) if self.is_dictionary else self.path


def named_entrants(dictionaries: Given, codes: Given) -> list[Entrant]:
    entrants = [
        Entrant(name, user_path(path), kind)
        for given, kind in ((dictionaries, True), (codes, False))
        for name, path in _named(given)
    ]
    if len(entrants) < 2:
        raise HarpError("Give at least two of --dictionary and --codes. For one, use `harp audit`.")
    own = [e.path.resolve().name if e.is_dictionary else e.path.resolve().stem for e in entrants]
    # Only a name that was given twice means seeds. Files that happen to share one are numbered,
    # since their paths do not belong on a page.
    taken = Counter(entrant.name or name for entrant, name in zip(entrants, own, strict=True))
    numbers: Counter[str] = Counter()
    for place, name in enumerate(own):
        if not entrants[place].name:
            numbers[name] += 1
            shown = name if taken[name] == 1 else f"{name} ({numbers[name]})"
            entrants[place] = entrants[place]._replace(name=shown)
    if len({(e.name, e.is_dictionary) for e in entrants}) > len({e.name for e in entrants}):
        raise HarpError("A dictionary and a file of codes have the same name. Name them apart.")
    return entrants


def digests(entrants: list[Entrant], data: Data) -> list[str]:
    """Open and hash each entrant. Refuse a copy among seeds: it would narrow the intervals."""
    seen = []
    for entrant in entrants:
        name, path, is_dictionary = entrant
        if not is_dictionary:
            load_codes(path, len(data.rows))
        content = content_digest(entrant.source())
        if (name, content) in seen:
            raise HarpError(f"{path}, or a copy, is given twice as {name!r}. Seeds must differ.")
        seen.append((name, content))
    return sorted(content for _, content in seen)


def _named(given: Given) -> Iterator[tuple[str, str | Path]]:
    if isinstance(given, Mapping):
        for name, paths in given.items():
            for each in [paths] if isinstance(paths, str | Path) else paths:
                yield str(name), each
        return
    for item in [given] if isinstance(given, str | Path) else given:
        name, mark, path = str(item).partition("=")
        whole = isinstance(item, Path) or not mark or user_path(item).exists()  # as in runs/k=32
        yield ("", item) if whole else (name.strip(), path)


def score(
    entrant: Entrant, data: Data, selection: Selection, probes: bool, pool: str, say: Progress
) -> dict[str, Any]:
    """One run's figures. Those in `COMPARED` are jackknife replicates; CFS is still by concept.

    `limits` holds, for some measures, each concept's figure with its own 95% limits: (3, V).
    """
    source, head = entrant.source(), entrant.path / HEAD
    rows, codes = selection.rows, read_codes(source, data, selection, pool, say)
    masks = stats.jackknife_masks(selection.patients[rows], seed=selection.seed)
    concepts, cfs, groups = fragmentation.measure(codes[rows], selection, say)
    firing = codes[rows].firing()
    figures: dict[str, Any] = {
        "unit_atoms": codes.unit_atoms,
        "pool": pool if codes.tokens else None,
        "concepts": concepts,
        "groups": groups,
        "cfs": cfs,
        "atoms": len(firing),
        "live": (firing > 0).sum(),
        "active": firing.sum() / len(rows),
        "steps": len(read_tensors(head, "history")["history"]) if head.is_file() else None,
    }
    if isinstance(source, Dictionary):
        missed, spread = (masks @ e for e in metrics.squared_errors(source, data.features, rows))
        figures["fvu"] = missed / np.where(spread, spread, np.nan)
    replicates, limits = _aurocs(codes, selection, probes, say)
    return figures | replicates | {"limits": limits}


def auroc_concepts(selection: Selection) -> np.ndarray:
    """(V,) the concepts that AUROCs are means over: those with enough test patients, if any are."""
    train, _, test = (selection.labels[rows].toarray() for rows in selection.probe_rows)
    who = selection.patients[selection.probe_rows[2]]
    if len(np.unique(who)) < 2:
        return np.zeros(len(selection.names), bool)
    fewest = np.minimum(*(count(sparse.csr_array(side), who) for side in (test, ~test)))
    mixed = train.any(axis=0) & ~train.all(axis=0) & (fewest > 0)
    enough = mixed & (fewest >= LEAST)
    return enough if enough.any() else mixed


def _aurocs(
    codes: Codes, selection: Selection, probes: bool, say: Progress
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """By measure, the mean's replicates and each concept's limits. Test rows choose nothing."""
    if not (concepts := auroc_concepts(selection)).any():
        return {}, {}
    z, z_val, z_test = (codes[rows].sparse() for rows in selection.probe_rows)
    y, y_val, truth = (selection.labels[r][:, concepts].toarray() for r in selection.probe_rows)
    by_measure = {"best_atom_auroc": metrics.best_atom(z, y, z_test)}
    if probes and len(y_val):
        live = np.union1d(z.indices, [0])
        probe = probing.fit(z[:, live], y, z_val[:, live], y_val, "atoms", say)
        by_measure["probe_auroc"] = probe(z_test[:, live])
    who = selection.patients[selection.probe_rows[2]]
    masks, replicates, limits = stats.jackknife_masks(who, seed=selection.seed), {}, {}
    for metric, scores in by_measure.items():
        replicates[metric] = mean_auroc(np.array([auroc(scores[m], truth[m]) for m in masks]))
        each = [auroc_interval(*pair, who) for pair in zip(scores.T, truth.T, strict=True)]
        limits[metric] = np.transpose(each)
    return replicates, limits
