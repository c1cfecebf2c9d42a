"""A preset's data, ontology, embedding and dictionary runs, made once and then cached."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harp_core import HarpError, controls, poincare, sampling
from harp_core._devices import choose_device
from harp_core.dictionary import Dictionary
from harp_core.embedding import embed
from harp_core.model import Anchors, Supervision, Targets, make_supervision, make_targets
from harp_core.ontology import Ontology
from harp_core.training import Trained, train
from harp_tools.io.data import Data, check_titles, load_data
from harp_tools.io.ontologies import load_ontology
from harp_tools.runs import fit as anchoring
from harp_tools.runs import workers
from harp_tools.runs.cache import Arrays, Entry, digest
from harp_tools.runs.presets import Preset

__all__: list[str] = []

WEIGHTS = ("encoder", "encoder_bias", "decoder", "decoder_bias")
#: The parameters that shape the embedding, and their names in `embed`.
EMBEDDING = {
    "dimensions": "dimensions",
    "negatives": "negatives",
    "embedding_epochs": "epochs",
    "embedding_lr": "lr",
    "sharpness": "sharpness",
}
#: The controls of the methods that align nothing, and of those that do.
CONTROLS = {"plain": (), "supervised": ("shuffled",), "anchored": ("shuffled", "half")}
ALIGNED_CONTROLS = ("shuffled", "constant", "rewired")


class Arm(NamedTuple):
    """One row of a comparison: a method and how it departs from the preset."""

    label: str
    changes: Mapping[str, Any]
    control: str = ""
    item: str = ""


@dataclass(frozen=True, eq=False)
class Run:
    """An arm at one seed."""

    preset: Preset
    control: str
    lab: "Lab"

    @cached_property
    def entry(self) -> Entry:
        return self.maker()

    @property
    def maker(self) -> workers.Maker:
        return partial(Lab._entry, self.lab, self.preset, self.control)

    def load(self) -> Trained:
        if not self.entry.path.exists():
            self.lab.delegate([self.maker])
        t = {name: torch.from_numpy(array) for name, array in self.entry.get().items()}
        dictionary = Dictionary(**{name: t[name] for name in WEIGHTS}, k=self.preset.k)
        head = t["head"], t["head_bias"], t["history"]
        return Trained(dictionary, self.preset.settings, float(t["scale"]), *head)


class Lab:
    """Dictionaries train on `device`: on the workers of `scheduler`, if there is one."""

    def __init__(
        self,
        preset: Preset,
        device: str = "cpu",
        scheduler: str | None = None,
        progress: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.preset, self._scheduler, self._progress = preset, scheduler, progress
        self._device = device if scheduler else choose_device(device).type
        self._corpora: dict[str, Data] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker reads the files itself, from another working folder."""
        paths: dict[str, Any] = workers.own_files(self.preset)
        return Lab, (replace(self.preset, **paths), self.device)

    @property
    def device(self) -> str:
        """`cpu` or `cuda`, settled once: it is part of a run's key."""
        if self._scheduler and self._device not in ("cpu", "cuda"):
            with workers.connect(self._scheduler, self.preset, self._progress) as cluster:
                self._device = cluster.device(self._device)
        return self._device

    def delegate(self, makers: Iterable[workers.Maker]) -> None:
        """Have the workers fill these entries. Without any, `Entry.get` does it when asked."""
        if self._scheduler:
            workers.fill(self._scheduler, self.preset, makers, self._progress)

    def corpus(self, name: str) -> Data:
        if name not in self._corpora:
            data = load_data(name, seed=self.preset.seed)
            check_titles([*self._corpora.values(), data])
            self._corpora[name] = data
        return self._corpora[name]

    @property
    def data(self) -> Data:
        return self.corpus(self.preset.data)

    @cached_property
    def ontology(self) -> Ontology:
        return load_ontology(self.preset.ontology)

    @cached_property
    def ontology_key(self) -> str:
        return digest(self.ontology.concepts, self.ontology.edges)

    @cached_property
    def training_labels(self) -> sparse.csr_array:
        labels = self.data.labels(self.ontology)
        matrix = labels.matrix[self.data.select("train")]
        if labels.unmapped and not matrix.nnz:
            raise HarpError(
                f"No label of {self.data.title}, such as {next(iter(labels.unmapped))!r}, is in "
                f"the ontology {self.preset.ontology}. Give an ontology that has them."
            )
        return matrix

    def embedding(self, curvature: float = 1.0) -> Entry:
        """Made once for all seeds, as in the paper's section 5.3."""
        options = {option: getattr(self.preset, name) for name, option in EMBEDDING.items()}
        options["curvature"] = curvature
        return Entry(
            "embeddings",
            [self.ontology_key, options],
            lambda: {"points": embed(self.ontology, **options).points},
        )

    def prototypes(self, curvature: float = 1.0, reembed: bool = False) -> Tensor:
        """(V, r) concept embeddings in the ball of this curvature."""
        source = curvature if reembed else 1.0
        points = torch.from_numpy(self.embedding(source).get()["points"])
        return poincare.rescale(points, old=source, new=curvature)

    def reserved(self, preset: Preset) -> np.ndarray:
        """The concepts that get an atom of their own: atom j belongs to the j-th."""
        return sampling.supported(self.training_labels, preset.min_support)

    def targets(self, preset: Preset, control: str = "") -> Targets | Supervision | Anchors | None:
        """For the training rows. `control` is one of the method's controls, or empty."""
        if preset.method == "plain":
            return None
        if preset.method == "anchored":
            return anchoring.anchors(self.data, self.ontology, preset, control)
        rows = self.data.select("train")
        targets: Any
        if preset.aligns is None:
            labels = self.training_labels[:, self.reserved(preset)]
            targets = make_supervision(labels, self.data.labels(self.ontology).known[rows])
        else:
            prototypes = self.prototypes(preset.curvature, preset.reembed)
            if control == "rewired":
                prototypes = controls.rewired(prototypes, seed=preset.seed)
            targets = make_targets(prototypes, self.training_labels, preset.geometry)
        if control == "shuffled":
            return controls.shuffled(targets, self.data.patients[rows], seed=preset.seed)
        return controls.constant(targets) if control == "constant" else targets

    def runs(self, arm: Arm) -> list[Run]:
        """One for each seed. Nothing is trained until it is needed."""
        preset = replace(self.preset, **arm.changes)
        if arm.control and arm.control not in CONTROLS.get(preset.method, ALIGNED_CONTROLS):
            known = ", ".join(CONTROLS.get(preset.method, ALIGNED_CONTROLS)) or "none"
            raise HarpError(f"{preset.method} has no control {arm.control!r}. It has: {known}.")
        seeds = range(preset.seed, preset.seed + preset.seeds)
        return [Run(replace(preset, seed=seed), arm.control, self) for seed in seeds]

    def prepare(self, arms: Iterable[Arm]) -> None:
        """Train the runs that no other process has started, so that chapters share the work."""
        runs = [run for arm in arms for run in self.runs(arm)]
        self.delegate(run.maker for run in runs)
        for run in runs:
            run.entry.fill(wait=False)

    def recipe(self, preset: Preset) -> dict[str, Any]:
        """Everything but the code and the device that decides a run's weights."""
        settings = asdict(preset.settings)
        if preset.aligns:
            source = preset.curvature if preset.reembed else 1.0
            return settings | {"lambda_c": None, "embedding": self.embedding(source).key}
        settings |= dict.fromkeys(("curvature", "lambda_s", "head_scale"))
        if preset.method == "plain":
            return settings | {"lambda_c": None}
        if preset.method == "anchored":
            settings |= {"lambda_c": None} | anchoring.options(preset)
        return settings | {"ontology": self.ontology_key, "min_support": preset.min_support}

    def _entry(self, preset: Preset, control: str) -> Entry:
        def build() -> Arrays:
            rows, targets = self.data.select("train"), self.targets(preset, control)
            trained = train(
                self.data.features, preset.settings, targets=targets, rows=rows, device=self.device
            )
            rest = ("scale", "head", "head_bias", "history")
            arrays = {name: getattr(trained.dictionary, name) for name in WEIGHTS}
            arrays |= {name: getattr(trained, name) for name in rest}
            return {name: np.asarray(value) for name, value in arrays.items()}

        inputs = [self.data.fingerprint, self.recipe(preset), control, self.device]
        return Entry("runs", inputs, build)
