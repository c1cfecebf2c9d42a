"""One run, from a corpus to its weights. With the method and the core, this is the run's key."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from torch import Tensor

from harp_core import HarpError
from harp_core._devices import seeded
from harp_core.methods import NamedLabels
from harp_core.model import Batch
from harp_core.ontology import Ontology, fold
from harp_core.sampling import supported
from harp_core.settings import Settings
from harp_core.training import Trained, train
from harp_tools.io.data import Data
from harp_tools.runs.fingerprint import Fingerprint
from harp_tools.runs.presets import Preset

if TYPE_CHECKING:
    from harp_tools.runs.lab import Lab

NO_FINDING = "(no concept)"
#: The settings that count only for a method whose own code reads them.
OPTIONAL = {"lambda_s", "lambda_c", "curvature", "head_scale", "head_init"}


@dataclass(eq=False)
class Source:
    """What `harp_core.methods.Source` describes. Each part is made when it is first read."""

    lab: "Lab"
    settings: Preset
    corpus: Data
    rows: np.ndarray

    @property
    def features(self) -> np.ndarray:
        return self.corpus.features

    @property
    def patients(self) -> np.ndarray:
        return self.corpus.patients[self.rows]

    @cached_property
    def labels(self) -> sparse.csr_array:
        found = self.corpus.labels(self.lab.ontology)
        if found.unmapped and not found.matrix[self.rows].nnz:
            raise HarpError(
                f"No label of {self.corpus.title}, such as {next(iter(found.unmapped))!r}, is in "
                f"the ontology {self.settings.ontology}. Give an ontology that has them."
            )
        return found.matrix[self.rows]

    @cached_property
    def known(self) -> np.ndarray:
        return self.corpus.labels().known[self.rows]

    @cached_property
    def prototypes(self) -> Tensor:
        return self.lab.prototypes(self.settings.curvature, self.settings.reembed)

    @cached_property
    def reserved(self) -> np.ndarray:
        """Atom j of the supervised method belongs to the j-th."""
        return supported(training(self.lab, self.settings).labels, self.settings.min_support)

    @cached_property
    def findings(self) -> NamedLabels:
        """The ontology only merges synonyms, so labels that it lacks are taken as they are.

        Rows with no concept get an atom too: it marks the low end of every other detector's range.
        """
        labels, plain = self.corpus.labels(self.lab.ontology), self.corpus.labels()
        lacking, least = set(map(fold, labels.unmapped)), self.settings.min_support
        own = [v for v, name in enumerate(plain.names) if fold(name) in lacking]
        spelt = [*labels.names, *(plain.names[v] for v in own)]
        rows = self.rows[labels.known[self.rows]]
        matrix = sparse.hstack([labels.matrix, plain.matrix[:, own]], format="csr")[rows]
        concepts = supported(matrix, least)
        names = np.array([*(spelt[v] for v in concepts), NO_FINDING])
        none = sparse.csr_array(matrix.sum(axis=1)[:, None] == 0)
        marks = sparse.hstack([matrix[:, concepts], none], format="csr")
        usable = (marks.sum(axis=0) >= least) & (marks.sum(axis=0) < len(rows))
        return NamedLabels(
            names[usable].tolist(), rows, self.corpus.patients[rows], marks[:, usable]
        )


def training(lab: "Lab", preset: Preset) -> Source:
    return Source(lab, preset, lab.data, lab.data.select("train"))


def targets(source: Any, control: str = "") -> Any:
    """The method's, or those of one of its controls."""
    method = source.settings.definition
    with nullcontext() if method.built_in else seeded(np.random.default_rng(source.settings.seed)):
        if control:
            return method.controls[control](method.targets, source)
        return method.targets(source) if method.targets else None


def fit(
    source: Source, control: str, device: str, each_epoch: Callable[[], object] | None = None
) -> Trained:
    inputs, aims = (source.features, source.settings.settings), targets(source, control)
    return train(*inputs, targets=aims, rows=source.rows, device=device, each_epoch=each_epoch)


class Recipe:
    """All but the data and the device that decides a run's weights."""

    def __init__(self, preset: Preset, control: str = "") -> None:
        method = preset.definition
        own = [method.targets, method.term, method.controls.get(control)]
        #: The way from the corpus to the method's targets and term.
        self.own = Fingerprint(*own, training, Source, Batch, Settings, Data, Ontology)
        #: With all that training runs.
        self.code = self.own.digest + Fingerprint(*own, fit).digest
        #: What the method reads, of its source and of the preset.
        self.reads = self.own.names | {method.weight}
        self.reads |= {"head_scale", "head_init"} if method.head else set()
        used = {field.name for field in fields(Settings)} - OPTIONAL | self.reads
        used -= {"data", "ontology"}  # their content counts, not their place
        self.values = {f.name: getattr(preset, f.name) for f in fields(Preset) if f.name in used}
        self.shape = [method.weight, method.head, method.curved, control]
