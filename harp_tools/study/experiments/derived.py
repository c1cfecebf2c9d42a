"""A study's other data: cached copies with other features, validation rows, sets of classes."""

import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harp_core._blocks import CHUNK, chunks, standardisation
from harp_core.ontology import Ontology
from harp_tools.ingest.reports.matcher import read_mentions
from harp_tools.io.data import Data
from harp_tools.io.data.ontology import HIERARCHY
from harp_tools.io.files import cache_folder, write_json
from harp_tools.io.outputs import Output
from harp_tools.runs.cache import Entry, digest
from harp_tools.runs.presets import default_support
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import Study

#: Where a corpus has no validation rows, one training patient in this many becomes one.
FOLD = 5


def derived(source: Data, title: str, change: Callable[[slice], np.ndarray], key: object) -> Path:
    """A DATA folder of the same rows, whose features `change` gives block by block.

    The `key` must hold all that `change` reads but the source. The folder lies in the cache,
    which a cluster's workers share, so numbers stand in for the ids.
    """
    about = {"title": title, "encoder": source.encoder, "restricted": source.restricted}
    hierarchies = {path: path.read_bytes().hex() for path in source.folder.glob(HIERARCHY)}
    name = digest(source.fingerprint, source.views.tolist(), about, [*hierarchies.values()], key)
    folder = cache_folder() / "derived" / name / "-".join(re.findall(r"\w+", title.lower()))
    if folder.exists():  # it was written whole, and another process may be reading it
        return folder
    with Output(folder, "data").folder() as draft:
        shape = len(source.rows), change(slice(1)).shape[1]
        features = np.lib.format.open_memmap(draft / "features.npy", "w+", np.float32, shape)
        for start in range(0, len(features), CHUNK):
            features[start : start + CHUNK] = change(slice(start, start + CHUNK))
        features.flush()
        rows = pd.DataFrame({"patient": source.patients, "split": source.split})
        rows["view"] = source.views
        rows["concepts"] = ["?" if row is None else "|".join(row) for row in source.concepts]
        rows.to_csv(draft / "rows.csv", index_label="id")
        if source.unreadable:
            pd.DataFrame({"id": source.unreadable}).to_csv(draft / "unreadable.csv", index=False)
        write_json(draft / "features.json", about)
        for path in hierarchies:
            shutil.copy(path, draft)
    return folder


def reduced(source: Data, width: int | None) -> Path:
    """A corpus with validation rows, on its first `width` principal components or on all."""
    source, features = with_validation(source), source.features
    if width is None:
        return derived(source, source.title, features.__getitem__, None)
    axes = components(source, width)
    return derived(source, f"{source.title}, reduced", lambda rows: features[rows] @ axes, width)


def with_mentions(source: Data, ontology: Ontology) -> Data:
    """The corpus, labelled with every concept that a report mentions, denied or not."""
    found = map(read_mentions(source.folder / "mentions.csv", ontology).get, source.rows["id"])
    sets = [row and sorted(row.concepts(negation=False)) for row in found]
    concepts = [
        None if row is None else tuple(ontology.concepts[v].id for v in row) for row in sets
    ]
    return replace(source, concepts=concepts)


def with_validation(source: Data) -> Data:
    """The corpus, with validation rows taken from its training patients if it has none."""
    if (source.split == "val").any():
        return source
    train = source.split == "train"
    held = train & np.isin(source.people, np.unique(source.people[train])[::FOLD])
    return replace(source, split=np.where(held, "val", source.split))


def components(source: Data, width: int) -> np.ndarray:
    """(m, width) the training rows' first principal axes, rotated at random among themselves."""
    rows = source.select("train")

    def build() -> dict[str, np.ndarray]:
        mean = standardisation(source.features, rows, centre=True)[0]
        centred = ((x - mean).double() for x in chunks(source.features, rows))
        axes = np.linalg.eigh(sum((x.T @ x).numpy() for x in centred))[1][:, ::-1][:, :width]
        axes = axes * np.sign(axes.sum(axis=0))  # the solver's signs differ between processors
        drawn = np.random.default_rng(0).normal(size=(axes.shape[1], axes.shape[1]))
        return {"axes": axes @ np.linalg.qr(drawn)[0]}

    return Entry("components", [source.fingerprint, width], build).get()["axes"]


def validation_support(study: Study) -> int:
    """A τ for the validation rows, which are fewer: the prevalence that τ asks of the test rows."""
    val, test = (ScoredRows.of(study.lab, split=split) for split in ("val", "test"))
    threshold = round(study.preset.min_support * len(val.rows) / len(test.rows))
    return int(np.clip(threshold, 1, val.labels.sum(axis=0).max()))


def on_classes(study: Study, name: str) -> Study:
    """The study on a set of classes, under that set's hierarchy. τ falls to a class's size."""
    photos = study.variant(data=name, ontology="auto", external=())
    least = default_support(ScoredRows.of(photos.lab).labels.sum(axis=0))
    return photos.variant(min_support=min(least, study.preset.min_support))
