"""The risk that a cut path promises, against what held-out rows show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from harp_core import confidence, pursuit
from harp_core.pursuit import Code
from harp_tools.explain.labelled import Labelled
from harp_tools.explain.model import Options, PathModel
from harp_tools.runs.cache import Entry
from harp_tools.runs.fingerprint import Fingerprint
from harp_tools.runs.presets import Preset
from harp_tools.study import Study
from harp_tools.study.experiments.tradeoff import BEAM, EXACT, about, jackknife_mean

WHITE, NEAREST = f"{EXACT}, whitened", "Nearest class mean, whitened"


class NearestMean(PathModel):
    """The same calibration, on the nearest class mean's paths and its distances."""

    def search(self, x: np.ndarray) -> tuple[Code, np.ndarray]:
        means = self.tree.embeddings[self.leaves].astype(x.dtype)
        scores = 2 * x @ means.T - np.square(means).sum(axis=1)  # 1 - ‖x - a‖²
        atoms = self.tree.paths[self.leaves[scores.argmax(axis=1)]]
        return Code(atoms, (atoms >= 0).astype(np.float32)), scores


class Centred(PathModel):
    """Whitened as in the chapter's first table, whatever the solver."""

    @staticmethod
    def centres(options: Options) -> bool:
        return True


MODELS = {
    NEAREST: (NearestMean, Options(whiten=True)),
    f"{BEAM}, whitened": (Centred, Options(whiten=True, solver="beam")),
    EXACT: (PathModel, Options(whiten=False)),
    WHITE: (PathModel, Options(whiten=True)),
}


def fit_model(task: Labelled, method: str, preset: Preset) -> PathModel:
    """One of `MODELS`, fitted and calibrated on a set's training rows."""
    kind, options = MODELS[method]
    options = replace(options, seed=preset.seed, beam_width=preset.beam_width)
    data = task.data
    return kind.fit(data.features, task.taught(), task.hierarchy, options, groups=data.patients)


def _held_out(task: Labelled, method: str, preset: Preset) -> Entry:
    """A model's uncut paths of the test rows, their true paths, and its calibration."""

    def build() -> dict[str, Any]:
        model, test = fit_model(task, method, preset), task.rows("test")
        paths = model.explain(task.data.features, test)._asdict()
        calibration = {"wrong": model.wrong, "patients": model.patients}
        return paths | calibration | {"true": task.true_paths(model.tree, test)}

    inputs = [task.key, method, preset.seed, preset.beam_width]
    return Entry("classifiers", inputs, build, Fingerprint(build, Labelled, Preset).digest)


def risks(study: Study, table: str, task: Labelled, method: str, promised: Sequence[float]) -> None:
    """Record a model's held-out risk and recall, with its paths cut for each promised risk.

    With no `item`, also the uncut paths' mean probability, and how often they are right.
    """
    entry = _held_out(task, method, study.preset)
    paths, fields = entry.get(), about(task) | {"method": method, "source": entry.key}
    atoms, chances, true = paths["atoms"], paths["chances"], paths["true"]
    at_leaf = chances[np.arange(len(atoms)), (atoms >= 0).sum(axis=1) - 1]
    right = (atoms == true).all(axis=1)
    study.record(table, "confidence", jackknife_mean(task, at_leaf), **fields)
    study.record(table, "path_accuracy", jackknife_mean(task, right), **fields)
    for risk in promised:
        kept = chances > confidence.risk_level(paths["wrong"], risk, paths["patients"].item())
        cut = np.where(kept, atoms, -1)
        precision, recall = pursuit.support_scores(cut, true)
        wrong = (cut >= 0).any(axis=1) & (precision < 1)
        p = stats.binomtest(int(wrong.sum()), len(wrong), risk, "greater").pvalue
        fields["item"] = f"{risk:g}"
        study.record(table, "risk", jackknife_mean(task, wrong), **fields)
        study.record(table, "support_recall", jackknife_mean(task, recall), **fields)
        study.record(table, "risk_p", p, test="One-sided binomial", **fields)
