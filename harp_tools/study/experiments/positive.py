"""Corpora whose features can predict their targets, so that HARP could work on them."""

from pathlib import Path

import numpy as np
import pandas as pd

from harp_core._blocks import CHUNK, standardisation
from harp_tools.explain.labelled import Labelled
from harp_tools.io.data import Data
from harp_tools.io.files import cache_folder, write_json
from harp_tools.io.outputs import Output
from harp_tools.io.tables import write_table
from harp_tools.runs.cache import digest
from harp_tools.runs.fingerprint import Fingerprint
from harp_tools.study.chapter import Study

__all__ = ["on_classes", "with_signal"]

SEMI_SYNTHETIC = "SEMI-SYNTHETIC"


def on_classes(study: Study, name: str) -> Study:
    """The study on a set with one class for each row, under the set's own hierarchy.

    τ falls to the test rows of its smallest class.
    """
    task = Labelled.load(name, seed=study.preset.seed)
    least = np.unique(task.classes[task.rows("test")], return_counts=True)[1].min()
    least = min(int(least), study.preset.min_support)
    return study.variant(data=name, ontology=task.source, min_support=least, external=())


def with_signal(study: Study, strength: float) -> Study:
    """The study with a random direction for each concept added to the rows that have it.

    The direction's length is `strength` times that of a typical centred row. The SEMI-SYNTHETIC
    features are a float32 copy in the cache.
    """
    data, labels = study.data, study.data.labels(study.ontology).matrix
    parts = data.fingerprint, study.lab.ontology_key, data.views.tolist(), data.title, strength
    folder = cache_folder() / "signals" / digest(parts, Fingerprint(_signals, with_signal).digest)
    if not folder.exists():
        signals = strength * _signals(data, labels.shape[1])
        with Output(folder, "data").folder() as draft:
            features = np.lib.format.open_memmap(
                draft / "features.npy", "w+", np.float32, data.features.shape
            )
            for start in range(0, len(features), CHUNK):
                rows = slice(start, start + CHUNK)
                features[rows] = data.features[rows] + labels[rows] @ signals
            features.flush()
            _describe(data, draft)
    return study.variant(data=folder, external=())


def _signals(data: Data, concepts: int) -> np.ndarray:
    """(V, m) random directions, each as long as a typical centred training row."""
    width, size = data.features.shape[1], standardisation(data.features, data.select("train"), True)
    drawn = np.random.default_rng(0).normal(size=(concepts, width))
    return drawn / np.linalg.norm(drawn, axis=1, keepdims=True) * size[1] * width**0.5


def _describe(data: Data, folder: Path) -> None:
    """The rows as they were read, under numbers in place of any restricted id."""
    concepts = ["?" if row is None else "|".join(row) for row in data.concepts]
    rows = {"patient": data.patients, "split": data.split, "view": data.views, "concepts": concepts}
    write_table(pd.DataFrame(rows).rename_axis("id").reset_index(), folder / "rows.csv")
    if data.unreadable:
        write_table(pd.DataFrame({"id": data.unreadable}), folder / "unreadable.csv")
    about = {"title": f"{data.title}, {SEMI_SYNTHETIC}", "encoder": data.encoder}
    write_json(folder / "features.json", about)
