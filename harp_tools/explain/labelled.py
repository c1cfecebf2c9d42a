"""A DATA folder as HCEP reads it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core import HarpError
from harp_core.hierarchy import Tree, class_means, make_tree, unit_rows
from harp_core.ontology import Concept, Edge, Ontology, fold
from harp_core.whitening import Whitening, fit_whitening
from harp_tools.explain.model import class_matrix, sample
from harp_tools.io.data import Data, load_data, refuse_tokens
from harp_tools.io.data.ontology import HIERARCHY, ROOT
from harp_tools.io.files import digest
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.progress import Progress, silent
from harp_tools.io.tables import some

__all__ = ["Labelled"]

UNLABELLED = ("", "?")


def row_labels(data: Data) -> pd.Series | None:
    """The `label` column; or the concepts, if every row whose concepts are known has just one."""
    if "label" in data.rows:
        return data.rows["label"]
    if {len(row) for row in data.concepts if row is not None} == {1}:
        return pd.Series([row[0] if row else "?" for row in data.concepts])
    return None


def flat(labels: Sequence[str]) -> Ontology:
    """The classes under one root."""
    concepts = [Concept(name, name) for name in (*labels, ROOT)]
    return Ontology(concepts, [Edge(label, ROOT) for label in labels])


def find_classes(
    graph: Ontology, labels: Sequence[str], source: str | Path, table: str | Path
) -> np.ndarray:
    """Each label's concept. `source` and `table` name the two in the error."""
    if missing := [repr(label) for label in labels if graph.find(label) is None]:
        raise HarpError(
            f"{source} lacks these labels of {table}: {some(missing, 5)}. "
            "Add a `child, parent` line for each."
        )
    return np.array([graph.find(label) for label in labels], np.int64)


@dataclass(frozen=True, eq=False)
class Labelled:
    """Rows with one class each, and the hierarchy above the classes."""

    data: Data
    hierarchy: Ontology
    classes: np.ndarray
    """(n,) concepts; -1 where the label is blank or `?`."""
    source: str | Path
    """Where the hierarchy was read."""
    whitening: Whitening | None = None
    """Applied to the rows and the tree."""

    @classmethod
    def load(
        cls,
        data: str | Path,
        hierarchy: str | Path | None = None,
        *,
        seed: int = 0,
        progress: Progress | None = None,
    ) -> "Labelled":
        """Read a DATA folder. The default `hierarchy` is its `hierarchy.csv`, or else one root."""
        loaded = load_data(data, seed=seed)
        refuse_tokens(loaded.folder, "`harp explain`")
        source, table = hierarchy or loaded.folder / HIERARCHY, loaded.folder / "rows.csv"
        given, labels = hierarchy or Path(source).is_file(), row_labels(loaded)
        if labels is None:
            lack = "" if given else f"{data} has no hierarchy.csv (or --hierarchy FILE), and "
            raise HarpError(f"{lack}{table} has no 'label' column. Add one, with each row's class.")
        names = [label for label in labels.unique() if label not in UNLABELLED]
        if given:
            graph = load_ontology(source, progress=progress)
        else:
            first_spelling: dict[str, str] = {}
            for name in names:
                first_spelling.setdefault(fold(name), name)
            graph = flat(list(first_spelling.values()))
            (progress or silent)(f"{data} has no hierarchy.csv, so its classes share one root.")
        concepts = dict(zip(names, find_classes(graph, names, source, table), strict=True))
        classes = labels.map(dict.fromkeys(UNLABELLED, -1) | concepts).to_numpy(np.int64)
        return cls(loaded, graph, classes, source)

    def rows(self, split: str) -> np.ndarray:
        """The labelled rows of a split."""
        rows = self.data.select(split)
        return rows[self.classes[rows] >= 0]

    def x(self, rows: np.ndarray) -> np.ndarray:
        """(n, m) features of these rows, at unit norm."""
        x = unit_rows(self.data.features[rows])
        return self.whitening(x) if self.whitening else x

    def taught(self) -> np.ndarray:
        """(n,) the classes, with -1 outside the training rows."""
        classes, train = np.full(len(self.classes), -1), self.rows("train")
        classes[train] = self.classes[train]
        return classes

    def whitened(self) -> "Labelled":
        """The same set, whitened as its training rows suggest."""
        rows = sample(self.taught(), seed=0)
        x = unit_rows(self.data.features[rows])
        return replace(self, whitening=fit_whitening(x, self.classes[rows]))

    @property
    def key(self) -> str:
        """A hash of the rows, hierarchy, classes and whitening, for the cache.

        :meta private:
        """
        white = self.whitening and hashlib.sha256(self.whitening.matrix.tobytes()).hexdigest()
        graph = self.hierarchy.concepts, self.hierarchy.edges
        return digest([self.data.fingerprint, graph, self.classes.tolist(), white])

    def labels(self, rows: np.ndarray) -> sparse.csr_array:
        """The classes as a matrix over all rows and concepts, blank outside these labelled rows."""
        return class_matrix(self.classes, rows, self.hierarchy)

    def fit(self, rows: np.ndarray) -> Tree:
        """The tree of these rows' class means."""
        means = class_means(self.data.features, self.labels(rows), then=self.whitening)
        return make_tree(self.hierarchy, means)

    def true_paths(self, tree: Tree, rows: np.ndarray) -> np.ndarray:
        """(n, D) the nodes above each row's class, and its leaf; all -1 if the tree lacks it."""
        leaves = tree.leaves(self.classes[rows])
        return np.where(leaves[:, None] >= 0, tree.paths[leaves], -1)

    def held_out(self, tree: Tree) -> tuple[np.ndarray, np.ndarray]:
        """(n, m) features and (n,) leaves of the test rows whose class the tree has."""
        test = self.rows("test")
        leaves = tree.leaves(self.classes[test])
        return self.x(test[leaves >= 0]), leaves[leaves >= 0]

    def shuffled(self, *, seed: int) -> "Labelled":
        """The same rows and hierarchy, with the classes dealt to the leaves anew."""
        classes = np.unique(self.classes[self.rows("train")])
        renamed = np.full(len(self.hierarchy) + 1, -1)
        renamed[classes] = np.random.default_rng(seed).permutation(classes)
        return replace(self, classes=renamed[self.classes])
