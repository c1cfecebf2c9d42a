"""From arrays to a trained dictionary, in one call."""

from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from torch import Tensor

from harp_core import HarpError, methods, poincare
from harp_core._blocks import as_features
from harp_core._checks import number, suggestion
from harp_core._devices import choose_device, seeded
from harp_core._labels import concept_matrix, label_matrix
from harp_core.dictionary import Dictionary
from harp_core.embedding import embed
from harp_core.ontology import Ontology
from harp_core.sampling import supported
from harp_core.settings import TargetSettings
from harp_core.training import train


class Arrays:
    """A `methods.Source` in which each row is a patient of its own."""

    def __init__(self, features: Any, labels: Any, ontology: Any, settings: TargetSettings) -> None:
        self.features, self.settings = features, settings
        self.rows = self.patients = np.arange(len(features))
        ordered = ontology is None or isinstance(ontology, Ontology)
        self._ontology = ontology if ordered else Ontology.from_edges(ontology)
        if labels is None and settings.aligns == "atom":  # atoms align to the prototypes alone
            labels = [None] * len(features)
        if labels is not None:
            matrix, self.known = concept_matrix(labels, self._ontology, ordered)
            self.labels = label_matrix(matrix, len(features))

    def __getattr__(self, name: str) -> Any:
        if name in ("labels", "known"):
            raise HarpError(f"The method {self.settings.method} needs labels. Give `labels`.")
        raise AttributeError(name)

    @cached_property
    def prototypes(self) -> Tensor:
        s = self.settings
        if self._ontology is None:
            raise HarpError(f"The method {s.method} needs an ontology. Give `ontology`.")
        c = s.curvature if s.reembed else 1.0
        points = embed(self._ontology, curvature=c, **s.embedding).points
        return poincare.rescale(points, old=c, new=s.curvature)

    @property
    def reserved(self) -> np.ndarray:
        return supported(self.labels, self.settings.min_support)

    @property
    def findings(self) -> methods.NamedLabels:
        """Rows with no concept get an anchor too, as in a study."""
        rows = self.rows[self.known]
        none = sparse.csr_array(self.labels.sum(axis=1)[:, None] == 0)
        marks = sparse.hstack([self.labels, none], format="csr")[rows]
        kept = supported(marks, self.settings.min_support)
        kept = kept[marks.sum(axis=0)[kept] < len(rows)]
        return methods.NamedLabels(list(map(str, kept)), rows, rows, marks[:, kept])


def _options(given: dict[str, Any]) -> TargetSettings:
    declared = methods.find(given["method"]).parameters
    kinds = {field.name: field.type for field in fields(TargetSettings)} | dict.fromkeys(declared)
    own = {name: given.pop(name) for name in declared if name in given}
    for name, value in given.items():
        if name not in kinds:
            raise HarpError(f"There is no setting {name!r}. {suggestion(name, kinds)}")
        if kinds[name] in (int, float):
            given[name] = number(name, value, whole=kinds[name] is int)
        elif kinds[name] is bool and value not in (True, False):
            raise HarpError(f"{name} is {value!r}. Give True or False.")
    return TargetSettings(parameters={**given.pop("parameters", {}), **own}, **given)


def fit(
    features: Any, labels: Any = None, ontology: Any = None, *, device: str = "cpu", **settings: Any
) -> Dictionary:
    """Train on (n, m) features: HARP with both labels and an ontology, else a plain dictionary.

    The features may be (n, tokens, m), with labels for the n images: see `Trainer`.

    `ontology` is an `Ontology`, or (child, parent) pairs. `labels` has a concept's name for each
    row, or a list of names, or None where they are unknown. It may also be a matrix of 0 and 1,
    whose columns are named or follow `Ontology.names`.

    `settings` are the fields of `Settings`, such as `method`; the method's own numbers; and the
    book's parameters for targets, such as `dimensions`, `embedding_epochs` and `min_support`.
    """
    default = "plain" if labels is None or ontology is None else "harp"
    options = _options({"method": default, **settings})
    features, device, targets = as_features(features), choose_device(device).type, None
    methods.check_tokens(options.definition, features)
    if make := options.definition.targets:
        source: Any = Arrays(features, labels, ontology, options)
        with seeded(np.random.default_rng(options.seed)):
            targets = make(source)
    return train(features, options, targets=targets, device=device).dictionary
