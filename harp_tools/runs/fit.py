"""One run, from a corpus to its weights. With the method and the core, this is the run's key."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from torch import Tensor

from harp_core import HarpError
from harp_core._devices import seeded
from harp_core.methods import NamedLabels
from harp_core.ontology import Ontology, fold
from harp_core.sampling import supported
from harp_core.settings import Settings
from harp_core.training import Trained, Trainer
from harp_tools.io.data import Data, Labels
from harp_tools.runs.cache import digest
from harp_tools.runs.fingerprint import Fingerprint, method_digest
from harp_tools.runs.presets import PARAMETERS, Preset, default_support, is_fitted

NO_FINDING = "(no concept)"
#: The settings that count only for a method that `uses` them.
OPTIONAL = {"lambda_s", "lambda_c", "curvature", "head_scale", "head_init"}
#: The content of the inputs counts, not their place; and more seeds leave the first as they are.
NEVER_KEYED = {"data", "ontology", "external", "photographs", "seeds"}


class Materials(Protocol):
    """The training corpus, its labels and their embedding, each loaded when it is first read."""

    @property
    def data(self) -> Data: ...

    def labels(self, corpus: Data) -> Labels: ...

    def prototypes(self, curvature: float, reembed: bool) -> Tensor: ...


@dataclass(eq=False)
class Source:
    """What `harp_core.methods.Source` describes. Each part is made when it is first read."""

    materials: Materials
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
        found = self.materials.labels(self.corpus)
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
        return self.materials.prototypes(self.settings.curvature, self.settings.reembed)

    @cached_property
    def reserved(self) -> np.ndarray:
        """The concepts with τ training rows. The supervised method reserves an atom for each."""
        labels = training(self.materials, self.settings).labels
        return supported(labels, self._least(labels))

    def _least(self, labels: sparse.csr_array) -> int:
        """τ for these training labels. The default is theirs alone: no test row shapes a run."""
        if is_fitted(self.settings, "min_support"):
            return default_support(labels.sum(axis=0))
        return self.settings.min_support

    @cached_property
    def findings(self) -> NamedLabels:
        """The ontology only merges synonyms, so labels that it lacks are taken as they are.

        Rows with no concept get an atom too: it marks the low end of every other detector's range.
        """
        labels, plain = self.materials.labels(self.corpus), self.corpus.labels()
        lacking = set(map(fold, labels.unmapped))
        own = [v for v, name in enumerate(plain.names) if fold(name) in lacking]
        spelt = [*labels.names, *(plain.names[v] for v in own)]
        rows = self.rows[labels.known[self.rows]]
        matrix = sparse.hstack([labels.matrix, plain.matrix[:, own]], format="csr")[rows]
        least = self._least(matrix)
        concepts = supported(matrix, least)
        names = np.array([*(spelt[v] for v in concepts), NO_FINDING])
        none = sparse.csr_array(matrix.sum(axis=1)[:, None] == 0)
        marks = sparse.hstack([matrix[:, concepts], none], format="csr")
        usable = (marks.sum(axis=0) >= least) & (marks.sum(axis=0) < len(rows))
        return NamedLabels(
            names[usable].tolist(), rows, self.corpus.patients[rows], marks[:, usable]
        )


def training(materials: Materials, preset: Preset) -> Source:
    return Source(materials, preset, materials.data, materials.data.select("train"))


def targets(source: Any, control: str = "") -> Any:
    """The targets of the source's method, or of one of its controls."""
    method = source.settings.definition
    with nullcontext() if method.built_in else seeded(np.random.default_rng(source.settings.seed)):
        if control:
            return method.controls[control](method.targets, source)
        return method.targets(source) if method.targets else None


def start(source: Source, control: str, device: str) -> Trainer:
    inputs, aims = (source.features, source.settings.settings), targets(source, control)
    return Trainer(*inputs, targets=aims, rows=source.rows, device=device)


def finish(
    trainer: Trainer, epochs: int, each_epoch: Callable[[], object] = lambda: None
) -> Trained:
    """The dictionary after this many epochs in all. The trainer can go on afterwards."""
    while trainer.epochs_done < epochs:
        trainer.epoch()
        each_epoch()
    return trainer.result()


class Recipe:
    """All but the data and the device that decides a run's weights."""

    def __init__(self, preset: Preset, control: str = "") -> None:
        method, settings = preset.definition, {field.name for field in fields(Settings)}
        #: The parts of its source, and the parameters, that the run may read.
        self.uses = settings - OPTIONAL | set(method.uses)
        if not method.built_in:  # it may read all that it is given
            self.uses |= settings
            if method.targets:
                self.uses |= {"ontology", "prototypes", *PARAMETERS}
        names = [field.name for field in fields(Preset) if field.name not in NEVER_KEYED]
        self.values = {name: getattr(preset, name) for name in names if name in self.uses}
        self.values["parameters"] = preset.own  # with the defaults, given or not
        #: The method itself.
        self.method = [method_digest(method), method.weight, method.head, method.curved]
        reached = start, finish, Source, Settings, Data, Ontology
        trainer = Fingerprint(method.controls.get(control), *reached)
        #: The method, its control, and all that training runs.
        self.code = digest(self.method, control, trainer.digest)
