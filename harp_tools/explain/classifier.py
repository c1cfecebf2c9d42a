"""HCEP as a scikit-learn estimator."""

import hashlib
import warnings
from collections.abc import ItemsView, Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from harp_core import HarpError
from harp_core._blocks import require_pooled
from harp_core.ontology import Ontology
from harp_core.pursuit import Code
from harp_tools.explain import store
from harp_tools.explain.labelled import UNLABELLED, find_classes, flat
from harp_tools.explain.model import Options, PathModel
from harp_tools.explain.results import describe, steps
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.outputs import Output

Hierarchy = Ontology | str | Path | Mapping[Any, Any] | Iterable[tuple[Any, Any]] | None
FLOATS = [np.float32, np.float64]


class HCEPClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Classifies a row by the best path through a hierarchy of its classes.

    `hierarchy` is a file, an `Ontology`, (child, parent) pairs or a mapping from child to parent.
    With none, the classes hang under one root. The other parameters are those of `harp explain`.
    `whiten`, `risk`, the probabilities and the cut of a stranger's path are our additions to HCEP.
    """

    def __init__(
        self,
        hierarchy: Hierarchy = None,
        *,
        whiten: bool = True,
        risk: float | None = None,
        solver: str = "exact",
        beam_width: int = 16,
        sparsity: int | None = None,
        positive: bool = True,
        seed: int = 0,
    ) -> None:
        if isinstance(hierarchy, Iterator | ItemsView):  # these cannot be cloned
            hierarchy = list(hierarchy)
        self.hierarchy, self.whiten, self.risk, self.solver = hierarchy, whiten, risk, solver
        self.beam_width, self.sparsity = beam_width, sparsity
        self.positive, self.seed = positive, seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit on (n, m) features and (n,) labels, which are ids or names in the hierarchy.

        Rows labelled `?` or `""` are left out. Rows that share one of the (n,) `groups`, such as
        a patient, stay in one calibration fold, and count once towards the risk's margin.
        """
        given = self.get_params(deep=False)
        del given["hierarchy"]
        options = store.checked(Options, given, "A parameter is wrong")
        require_pooled(X, "The classifier")
        X, y = validate_data(self, X, y, dtype=FLOATS)
        check_classification_targets(y)
        if groups is not None and np.shape(groups) != y.shape:
            raise HarpError(f"groups has shape {np.shape(groups)}. Give one for each row.")
        labelled = _labelled(y)
        labels, own = np.unique(y[labelled], return_inverse=True)
        names = list(map(str, labels))
        graph = self._graph(names)
        concepts = find_classes(graph, names, "The hierarchy", "y")
        if len(set(concepts.tolist())) < len(concepts):
            raise HarpError("Two labels of y name one concept of the hierarchy. Merge them.")
        classes = np.full(len(y), -1)
        classes[labelled] = concepts[own]
        patients = None if groups is None else pd.factorize(np.asarray(groups))[0]
        model = PathModel.fit(X, classes, graph, options, groups=patients)
        if self.risk is not None:
            for note in model.notes():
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
        require_pooled(X, "The classifier")
        return validate_data(self, X, dtype=FLOATS, reset=False)

    def predict(self, X: Any) -> np.ndarray:
        """(n,) the label at the end of each row's uncut path. A stranger gets the closest class."""
        x, order = self._rows(X), self._leaves.argsort()
        return self.classes_[order[self._model.leaves.searchsorted(self._model.explain(x).leaf)]]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict` on the rows that have a label."""
        labelled = _labelled(y)
        if not labelled.all():
            sample_weight = labelled * (1 if sample_weight is None else np.asarray(sample_weight))
        return super().score(X, y, sample_weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, C) probabilities of `classes_`: a softmax over the scores of their paths."""
        x = self._rows(X)
        return self._model.probabilities(x, self._leaves)

    def transform(self, X: Any) -> np.ndarray:
        """(n, N) codes, with a column for each node below the root. They are never cut."""
        x = self._rows(X)
        return Code(*self._model.explain(x)[:2]).matrix(len(self._model.tree.parent)).toarray()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The id of the node in each column of `transform`."""
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks the names
        return np.array([concept.id for concept in self._model.nodes], object)

    def paths(self, X: Any) -> list[list[str]]:
        """Each row's node ids, from below the root to its class, or to where the path is cut."""
        x, ids = self._rows(X), self.get_feature_names_out()
        atoms = steps(self._model, self._model.explain(x))[0]
        return [ids[path[path >= 0]].tolist() for path in atoms]

    def explain(self, X: Any) -> pd.DataFrame:
        """The columns of `details.csv`: names, coefficients, probabilities and the far flag."""
        x = self._rows(X)
        return describe(self._model, self._model.explain(x))

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write `model.json` and `model.safetensors`, which `harp explain --model` reads too.

        Without `overwrite`, it replaces only a model that it saved from the same training rows.
        """
        check_is_fitted(self)
        labels = self.classes_[self._leaves.argsort()].tolist()
        columns = getattr(self, "feature_names_in_", None)
        taught = self._model.tree.embeddings if self._model.seen is None else self._model.seen
        origin = [hashlib.sha256(taught.tobytes()).hexdigest(), self.classes_.tolist()]
        with Output(folder, store.KIND, origin=origin, overwrite=overwrite).folder() as draft:
            store.write_model(draft, self._model, labels, None if columns is None else [*columns])

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read the output of `save`, or of `harp explain`, whose labels are the leaves' ids."""
        model, labels, columns = store.read_model(folder)
        loaded = cls(model.hierarchy, **asdict(model.options))
        ids = [model.nodes[leaf].id for leaf in model.leaves]
        loaded.classes_, first = np.unique(labels or ids, return_index=True)
        loaded._model, loaded._leaves = model, model.leaves[first]
        loaded.n_features_in_ = model.width
        if columns:
            loaded.feature_names_in_ = np.array(columns, object)
        return loaded


def _labelled(y: Any) -> np.ndarray:
    """(n,) false where a label is blank or `?`."""
    return np.array([str(label).strip() not in UNLABELLED for label in np.ravel(y)], bool)
