"""A DATA folder as HCEP reads it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harp_core import HarpError
from harp_core.hierarchy import Tree, class_means, make_tree, unit_rows
from harp_core.ontology import Ontology, membership
from harp_tools.io.data import Data, load_data
from harp_tools.io.ontologies import load_ontology

__all__: list[str] = []


@dataclass(frozen=True, eq=False)
class Labelled:
    """Rows with one class each, and the hierarchy above the classes."""

    data: Data
    hierarchy: Ontology
    classes: np.ndarray
    """(n,) concepts; -1 where the label is blank or `?`."""

    @classmethod
    def load(
        cls, data: str | Path, hierarchy: str | Path | None = None, seed: int = 0
    ) -> "Labelled":
        loaded = load_data(data, seed=seed)
        source, table = hierarchy or loaded.folder / "hierarchy.csv", loaded.folder / "rows.csv"
        if not hierarchy and not Path(source).is_file():
            raise HarpError(f"{data} has no hierarchy.csv. Add one, or give --hierarchy FILE.")
        graph = load_ontology(source)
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
        return cls(loaded, graph, loaded.rows["label"].map(found).to_numpy(np.int64))

    def rows(self, split: str) -> np.ndarray:
        """The labelled rows of a split."""
        rows = self.data.select(split)
        return rows[self.classes[rows] >= 0]

    def x(self, rows: np.ndarray) -> np.ndarray:
        return unit_rows(self.data.features[rows])

    def fit(self, rows: np.ndarray) -> Tree:
        members: list[list[int]] = [[] for _ in self.classes]
        for row in rows:
            members[row].append(self.classes[row])
        labels = membership(members, len(self.hierarchy))
        return make_tree(self.hierarchy, class_means(self.data.features, labels))

    def true_paths(self, tree: Tree, rows: np.ndarray) -> np.ndarray:
        """(n, D), all -1 for a row whose class the tree lacks."""
        leaves = tree.leaves(self.classes[rows])
        return np.where(leaves[:, None] >= 0, tree.paths[leaves], -1)
