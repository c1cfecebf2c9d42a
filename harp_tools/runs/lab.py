"""A preset's data, ontology, embedding and dictionary runs, made once and then cached."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from harp_core import poincare
from harp_core.dictionary import Dictionary
from harp_core.embedding import embed
from harp_core.ontology import Ontology
from harp_core.settings import EMBEDDING, Settings
from harp_core.targets import Targets
from harp_core.training import Trained, Trainer
from harp_tools.io.data import Data, Labels, check_titles, load_data, refuse_tokens
from harp_tools.io.progress import Meter, Progress, announce_device, silent
from harp_tools.runs import fit, workers
from harp_tools.runs.cache import Arrays, Entry, digest
from harp_tools.runs.fingerprint import Fingerprint, excusing_logs
from harp_tools.runs.presets import Preset, find_ontology, is_fitted

WEIGHTS = ("encoder", "encoder_bias", "decoder", "decoder_bias")
EXTRAS = ("scale", "head", "head_bias", "history")


class Arm(NamedTuple):
    """One row of a comparison. Make one with `arm`."""

    label: str  #: Its name in tables.
    changes: Mapping[str, Any]  #: Its method, and how it departs from the preset.
    control: str = ""  #: One of the method's controls, or empty.
    item: str = ""  #: Its place in a sweep.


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
            self.lab.send([self])
            self.lab.expect(self.preset.epochs)
        t = {name: torch.from_numpy(array) for name, array in self.entry.get().items()}
        dictionary = Dictionary(**{name: t[name] for name in WEIGHTS}, k=self.preset.k)
        head, tokens = (t["head"], t["head_bias"], t["history"]), self.lab.data.tokens
        return Trained(dictionary, self.preset.settings, float(t["scale"]), *head, tokens)

    def head_targets(self, corpus: Data, rows: np.ndarray) -> tuple[Targets, Targets] | None:
        """The `Targets` of the training rows and of `rows`, if a head on the codes aims at any."""
        if self.preset.aligns != "sample":
            return None
        # These controls leave a row no target that is its own, so the real ones judge the head.
        control = "" if self.control in ("shuffled", "constant") else self.control
        seen = fit.targets(fit.training(self.lab, self.preset), control)
        if not isinstance(seen, Targets):
            return None
        held_out = fit.targets(fit.Source(self.lab, self.preset, corpus, rows), control)
        # A user's function may make targets for the training rows alone.
        return (seen, held_out) if len(held_out.mask) == len(rows) else None


class Lab:
    """Dictionaries train on `device`: on the workers of `scheduler`, if there is one.

    Only with `tokens` may its data have tokens: the chapters' scores read one vector for each row.
    """

    def __init__(
        self,
        preset: Preset,
        device: str = "cpu",
        scheduler: str | None = None,
        progress: Progress = silent,
        tokens: bool = False,
    ) -> None:
        self._tokens = tokens
        self.preset, self._scheduler, self._progress = preset, scheduler, progress
        self._device, self._meter = device, Meter(silent, "", 0)
        self._corpora: dict[str, Data] = {}
        self._labels: dict[tuple[Data, str], Labels] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the preset, with absolute paths. A worker reads the files itself."""
        paths: dict[str, Any] = workers.own_files(self.preset)
        return Lab, (replace(self.preset, **paths), self.device)

    def variant(self, preset: Preset) -> "Lab":
        """A lab for another preset, on the same device and workers."""
        return Lab(preset, self.device, self._scheduler, self._progress)

    @property
    def device(self) -> str:
        """`cpu` or `cuda`, settled once: it is part of a run's key."""
        if self._device in ("cpu", "cuda"):  # unchecked, so that only training occupies the card
            return self._device
        if not self._scheduler:
            self._device = announce_device(self._device, self._progress)
        else:
            with workers.connect(self._scheduler, self.preset, self._progress) as cluster:
                self._device = cluster.device(self._device)
        return self._device

    def delegate(self, makers: Iterable[workers.Maker]) -> None:
        """Have the workers fill these entries. Without any, `Entry.get` does it when asked."""
        if self._scheduler:
            workers.fill(self._scheduler, self.preset, makers, self._progress)

    def send(self, runs: Iterable[Run]) -> None:
        """Have the workers train the runs of built-in methods. They do not know a user's own."""
        self.delegate(run.maker for run in runs if run.preset.definition.built_in)

    @property
    def fingerprint(self) -> object:
        """What counts of a lab that a user's method reads."""
        return self.preset

    def corpus(self, name: str) -> Data:
        if name not in self._corpora:
            data = load_data(name, seed=self.preset.seed)
            if not self._tokens:
                refuse_tokens(data.folder, "a chapter")
            check_titles([*self._corpora.values(), data])
            self._corpora[name] = data
        return self._corpora[name]

    @property
    def data(self) -> Data:
        return self.corpus(self.preset.data)

    @cached_property
    def _ontology(self) -> tuple[Ontology, str]:
        return find_ontology(self.preset, lambda: self.data, self._progress)

    @cached_property
    def ontology(self) -> Ontology:
        return self._ontology[0]

    @property
    def ontology_name(self) -> str:
        """For captions: "the chest ontology", "its own hierarchy", "flat labels" and the like."""
        return self._ontology[1]

    def labels(self, corpus: Data) -> Labels:
        """A corpus's rows × the ontology's concepts, matched again only if that code changes."""
        if (key := (corpus, Fingerprint(Data, Ontology).digest)) not in self._labels:
            self._labels[key] = corpus.labels(self.ontology)
        return self._labels[key]

    @cached_property
    def ontology_key(self) -> str:
        return digest(self.ontology.concepts, self.ontology.edges)

    @cached_property
    def source(self) -> fit.Source:
        """The training rows, under the preset's own settings."""
        return fit.training(self, self.preset)

    @cached_property
    def vocabulary(self) -> np.ndarray:
        """The concepts that have τ training rows, and their parents: the paper's section 5.3."""
        kept = self.source.reserved
        return np.unique([*kept, *(up for v in kept for up in self.ontology.parents[v])])

    def embedding(self, curvature: float = 1.0) -> Entry:
        """The ontology's points, made once for all seeds, as in the paper's section 5.3."""
        options: dict[str, Any] = self.preset.embedding | {"curvature": curvature}

        def build() -> dict[str, Tensor]:
            return {"points": embed(self.ontology, **options).points}

        code = Fingerprint(embed, Ontology).digest
        return Entry("embeddings", [self.ontology_key, options], build, code)

    def prototypes(self, curvature: float = 1.0, reembed: bool = False) -> Tensor:
        """(V, r) concept embeddings in the ball of this curvature."""
        source = curvature if reembed else 1.0
        points = torch.from_numpy(self.embedding(source).get()["points"])
        return poincare.rescale(points, old=source, new=curvature)

    def runs(self, arm: Arm) -> list[Run]:
        """A run for each seed. Nothing is trained until it is needed."""
        preset = replace(self.preset, **arm.changes)
        seeds = range(preset.seed, preset.seed + preset.seeds)
        return [Run(replace(preset, seed=seed), arm.control, self) for seed in seeds]

    def prepare(self, arms: Iterable[Arm]) -> None:
        """Train the runs that no other process has started, so that chapters share the work.

        Runs that differ only in their length are stages of one, which is trained once.
        """
        runs = [run for arm in arms for run in self.runs(arm)]
        self.send(runs)
        missing = {run.entry.key: run for run in runs if not run.entry.path.exists()}.values()
        courses: dict[str, list[Run]] = {}
        for run in sorted(missing, key=lambda run: run.preset.epochs):
            courses.setdefault(self._course(run.preset, run.control), []).append(run)
        self.expect(sum(stages[-1].preset.epochs for stages in courses.values()))
        for first, *later in courses.values():
            trainer = cache(partial(self._start, first.preset, first.control))
            for run in (first, *later):
                self._entry(run.preset, run.control, trainer).fill(wait=False)

    def _start(self, preset: Preset, control: str) -> Trainer:
        return fit.start(fit.training(self, preset), control, self.device)

    def _course(self, preset: Preset, control: str) -> str:
        """A run's key without its length, which only a user's own method can read."""
        length = 1 if preset.definition.built_in else preset.epochs
        inputs = self.recipe(replace(preset, epochs=length), control)[1]
        return digest(inputs, preset.method, control)

    def expect(self, epochs: int) -> None:
        self._meter = Meter(self._progress, "Epochs", epochs)

    def recipe(self, preset: Preset, control: str = "") -> tuple[fit.Recipe, list[Any]]:
        """A run's recipe, and the inputs of its key."""
        recipe = fit.Recipe(preset, control)
        if self.device == "cpu":
            recipe.values["precision"] = preset.precision or "float32"
        inputs: list[Any] = [self.data.fingerprint, recipe.values]
        if "ontology" in recipe.uses:
            inputs.append(self.ontology_key)
        if "min_support" in recipe.uses:
            inputs.append(is_fitted(preset, "min_support"))
        if "prototypes" in recipe.uses:
            points = self.embedding(preset.curvature if preset.reembed else 1.0)
            inputs += [points.key, Fingerprint(Lab.prototypes).digest]
        return recipe, inputs

    def run_inputs(self) -> dict[str, Any]:
        """The `inputs` of `harp.json`. They hold no code of ours, so a later release resumes it."""
        recipe = fit.Recipe(self.preset)
        inputs: dict[str, Any] = {"data": self.data.fingerprint, "encoder": self.data.encoder}
        if self.data.tokens:
            inputs["tokens"] = self.data.tokens
        options = set(recipe.values) - {field.name for field in fields(Settings)}
        if "findings" in recipe.uses:
            inputs["reserved concepts"] = self.source.findings.names
        elif "ontology" in recipe.uses:
            inputs["ontology"] = self.ontology_key
        if "reserved" in recipe.uses:
            inputs["reserved concepts"] = [self.ontology.names[v] for v in self.source.reserved]
        if "reserved concepts" in inputs:
            options -= {"min_support"}
        if "prototypes" in recipe.uses:
            options |= {*EMBEDDING}
        if not self.preset.definition.built_in:
            inputs["method's code"] = digest(recipe.method)
        return inputs | {name: getattr(self.preset, name) for name in sorted(options)}

    def _entry(self, preset: Preset, control: str, shared: Callable | None = None) -> Entry:
        """`shared` gives the trainer that a run's earlier stages have brought part of the way."""
        recipe, inputs = self.recipe(preset, control)

        def build() -> Arrays:
            with excusing_logs():
                trainer = shared() if shared else self._start(preset, control)
                trained = fit.finish(trainer, preset.epochs, self._meter.advance)
            self.data.check_unchanged()
            parts = vars(trained.dictionary) | vars(trained)
            return {name: parts[name] for name in (*WEIGHTS, *EXTRAS)}

        return Entry("runs", [inputs, self.device], build, recipe.code)
