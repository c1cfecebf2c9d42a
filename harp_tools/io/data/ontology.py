"""The ontology of a DATA folder for which the user names none."""

from itertools import compress

from harp_core.ontology import Concept, Edge, Ontology, fold
from harp_tools.io.data import Data
from harp_tools.io.data.cells import NO_FINDING
from harp_tools.io.data.restricted import LEAST, count
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.progress import Progress, silent

AUTO, HIERARCHY, ROOT = "auto", "hierarchy.csv", "(root)"
CHEST, OWN, FLAT = "the chest ontology", "its own hierarchy", "flat labels"


def ontology_of(data: Data, progress: Progress = silent) -> tuple[Ontology, str]:
    """The folder's hierarchy, or `chest` if it has most of the labels, or else one root.

    A label that it lacks becomes a leaf under the root. The text names the result, for captions.
    """
    has_own = (data.folder / HIERARCHY).is_file()
    base = load_ontology(data.folder / HIERARCHY if has_own else "chest", progress=progress)
    labels, unmapped = _labels(data), set(map(fold, data.labels(base).unmapped))
    lacking = [label for label in labels if fold(label) in unmapped]
    if not lacking:
        return base, OWN if has_own else CHEST
    if not has_own and 2 * len(lacking) >= len(labels):
        return _with_leaves(Ontology([Concept(ROOT, ROOT)], []), labels), FLAT
    name = f"{OWN if has_own else CHEST} with {len(lacking):,} more under its root"
    progress(f"{data.title} has labels that {OWN if has_own else CHEST} lacks, so it uses {name}.")
    return _with_leaves(base, lacking), name


def _labels(data: Data) -> list[str]:
    """The labels that can be concepts. Pages name those, so restricted ones need their patients."""
    labels = data.labels()
    shown = (count(labels.matrix, data.people) >= LEAST) | (not data.restricted)
    return [name for name in compress(labels.names, shown) if fold(name) not in NO_FINDING]


def _with_leaves(base: Ontology, labels: list[str]) -> Ontology:
    """`base` with these labels under its root, or under a new one if it has several."""
    roots = [c.id for c, parents in zip(base.concepts, base.parents, strict=True) if not parents]
    root = roots[0] if len(roots) == 1 else ROOT
    added = [Concept(name, name) for name in (*labels, root) if name not in base.index]
    edges = [Edge(child, root) for child in (*labels, *roots) if child != root]
    return Ontology([*base.concepts, *added], [*base.edges, *edges])
