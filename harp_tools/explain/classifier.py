"""HCEP as a scikit-learn estimator."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from harp_core import HarpError
from harp_core.ontology import Ontology
from harp_core.pursuit import Code
from harp_tools.explain import store
from harp_tools.explain.labelled import find_classes, flat
from harp_tools.explain.model import Model, Options
from harp_tools.explain.table import describe, steps
from harp_tools.io.files import whole_folder
from harp_tools.io.ontologies import load_ontology

__all__: list[str] = []

Hierarchy = Ontology | str | Path | Mapping[Any, Any] | Iterable[tuple[Any, Any]] | None
FLOATS = [np.float32, np.float64]


class HCEPClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Classifies a row by the best path through a hierarchy of its classes.

    `hierarchy` is a file, an `Ontology`, (child, parent) pairs or a mapping from child to parent.
    With none, the classes hang under one root. The other parameters are those of `harp explain`.
    `whiten`, `risk` and the probabilities are our additions to HCEP.
    """

    def __init__(
        self,
        hierarchy: Hierarchy = None,
        *,
        whiten: bool = False,
        risk: float | None = None,
        solver: str = "exact",
        beam_width: int = 16,
        sparsity: int | None = None,
        positive: bool = True,
        seed: int = 0,
    ) -> None:
        self.hierarchy, self.whiten, self.risk, self.solver = hierarchy, whiten, risk, solver
        self.beam_width, self.sparsity = beam_width, sparsity
        self.positive, self.seed = positive, seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit on (n, m) features and (n,) labels, which are ids or names in the hierarchy.

        Rows that share one of the (n,) `groups`, such as a patient, stay in one calibration fold.
        """
        given = self.get_params(deep=False)
        del given["hierarchy"]
        options = store.checked(Options, given, "A parameter is wrong")
        X, y = validate_data(self, X, y, dtype=FLOATS)
        check_classification_targets(y)
        if groups is not None and np.shape(groups) != y.shape:
            raise HarpError(f"groups has shape {np.shape(groups)}. Give one for each row.")
        labels, own = np.unique(y, return_inverse=True)
        names = list(map(str, labels))
        graph = self._graph(names)
        concepts = find_classes(graph, names, "The hierarchy", "y")
        if len(set(concepts.tolist())) < len(concepts):
            raise HarpError("Two labels of y name one concept of the hierarchy. Merge them.")
        groups = None if groups is None else np.asarray(groups)
        model = Model.fit(X, concepts[own], graph, options, groups=groups)
        for note in model.notes() * (self.risk is not None):
            warnings.warn(note, stacklevel=2)
        self.classes_, self._model, self._leaves = labels, model, model.tree.leaves(concepts)
        return self

    def _graph(self, labels: list[str]) -> Ontology:
        given = self.hierarchy
        if given is None:
            return flat(labels)
        if isinstance(given, Ontology):
            return given
        if isinstance(given, str | Path):
            return load_ontology(given)
        if isinstance(given, pd.DataFrame):
            given = given[["child", "parent"]].dropna().to_numpy()
        edges = given.items() if isinstance(given, Mapping) else given
        return Ontology.from_edges((str(child), str(parent)) for child, parent in edges)

    def _rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=FLOATS, reset=False)

    def predict(self, X: Any) -> np.ndarray:
        """(n,) the label at the end of each row's best path. The risk does not apply."""
        x, order = self._rows(X), self._leaves.argsort()
        return self.classes_[order[self._model.leaves.searchsorted(self._model.explain(x).leaf)]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, C) probabilities of `classes_`: a softmax over the scores of their paths."""
        x = self._rows(X)
        return self._model.probabilities(x, self._leaves)

    def transform(self, X: Any) -> np.ndarray:
        """(n, N) codes, with a column for each node below the root. The risk does not apply."""
        x = self._rows(X)
        return Code(*self._model.explain(x)[:2]).matrix(len(self._model.tree.parent)).toarray()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The id of the node in each column of `transform`."""
        check_is_fitted(self)
        concepts = self._model.hierarchy.concepts
        return np.array([concepts[v].id for v in self._model.tree.concepts], object)

    def paths(self, X: Any) -> list[list[str]]:
        """Each row's node ids, from below the root to its class, or to where the risk stops it."""
        x, ids = self._rows(X), self.get_feature_names_out()
        atoms = steps(self._model, self._model.explain(x))[0]
        return [
            row[:count]
            for row, count in zip(ids[atoms].tolist(), (atoms >= 0).sum(axis=1), strict=True)
        ]

    def explain(self, X: Any) -> pd.DataFrame:
        """The columns of `details.csv`: names, coefficients, probabilities and the far flag."""
        x = self._rows(X)
        return describe(self._model, self._model.explain(x))

    def save(self, folder: str | Path) -> None:
        """Write `model.json` and `model.safetensors`, which `harp explain --model` reads too."""
        check_is_fitted(self)
        labels = self.classes_[self._leaves.argsort()].tolist()
        columns = getattr(self, "feature_names_in_", None)
        with whole_folder(folder, store.KIND) as draft:
            store.write_model(draft, self._model, labels, None if columns is None else [*columns])

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """From `save`, or from the output of `harp explain`, whose labels are the leaves' ids."""
        model, labels, columns = store.read_model(folder)
        loaded = cls(model.hierarchy, **asdict(model.options))
        ids = [model.hierarchy.concepts[v].id for v in model.tree.concepts[model.leaves]]
        loaded.classes_, first = np.unique(labels or ids, return_index=True)
        loaded._model, loaded._leaves = model, model.leaves[first]
        loaded.n_features_in_ = model.width
        if columns:
            loaded.feature_names_in_ = np.array(columns, object)
        return loaded
