"""A DATA folder as HCEP reads it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from harp_core import HarpError
from harp_core.hierarchy import Tree, class_means, make_tree, unit_rows
from harp_core.ontology import Ontology
from harp_tools.io.data import Data, load_data
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.progress import Progress

__all__ = ["Labelled"]


@dataclass(frozen=True, eq=False)
class Labelled:
    """Rows with one class each, and the hierarchy above the classes."""

    data: Data
    hierarchy: Ontology
    classes: np.ndarray
    """(n,) concepts; -1 where the label is blank or `?`."""
    source: str | Path
    """Where the hierarchy was read."""

    @classmethod
    def load(
        cls,
        data: str | Path,
        hierarchy: str | Path | None = None,
        *,
        seed: int = 0,
        progress: Progress | None = None,
    ) -> "Labelled":
        """A `hierarchy` of None is the `hierarchy.csv` in the folder of `data`."""
        loaded = load_data(data, seed=seed)
        source, table = hierarchy or loaded.folder / "hierarchy.csv", loaded.folder / "rows.csv"
        if not hierarchy and not Path(source).is_file():
            raise HarpError(f"{data} has no hierarchy.csv. Add one, or give --hierarchy FILE.")
        graph = load_ontology(source, progress=progress)
        if "label" not in loaded.rows:
            raise HarpError(f"{table} has no 'label' column. Add one, with each row's class.")
        found = {"": -1, "?": -1} | {
            label: graph.find(label)
            for label in loaded.rows["label"].unique()
            if label not in ("", "?")
        }
        if missing := [repr(label) for label, v in found.items() if v is None]:
            more = f" and {len(missing) - 5} more" * (len(missing) > 5)
            raise HarpError(
                f"{source} lacks these labels of {table}: {', '.join(missing[:5])}{more}. "
                "Add a `child, parent` line for each."
            )
        return cls(loaded, graph, loaded.rows["label"].map(found).to_numpy(np.int64), source)

    def rows(self, split: str) -> np.ndarray:
        """The labelled rows of a split."""
        rows = self.data.select(split)
        return rows[self.classes[rows] >= 0]

    def x(self, rows: np.ndarray) -> np.ndarray:
        """(n, m) features of these rows, at unit norm."""
        return unit_rows(self.data.features[rows])

    def labels(self, rows: np.ndarray) -> sparse.csr_array:
        """The classes as a matrix over all rows and concepts, blank outside these labelled rows."""
        shape = len(self.classes), len(self.hierarchy)
        return sparse.csr_array((np.ones(len(rows), bool), (rows, self.classes[rows])), shape)

    def fit(self, rows: np.ndarray) -> Tree:
        """The tree of these rows' class means."""
        return make_tree(self.hierarchy, class_means(self.data.features, self.labels(rows)))

    def true_paths(self, tree: Tree, rows: np.ndarray) -> np.ndarray:
        """(n, D), all -1 for a row whose class the tree lacks."""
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
