"""Table 6: every method lists K of the same candidate concepts for each test row."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from torch import Tensor

from harp_core import losses, metrics, poincare, sampling
from harp_tools.runs.cache import Arrays, Entry
from harp_tools.runs.lab import Lab, Run
from harp_tools.runs.readout import Readout
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import measure
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import posthoc_methods

__all__: list[str] = []

POST_HOC = ("Nearest neighbour", "Linear projection", "Spectral matching", "Graph matching")
FREQUENT = "Most frequent concepts"
METRICS = ("post_dw", "post_sh", "post_sr")
#: Each row's dictionary, and the method of `Reader` that reads it.
ROWS = {
    "Plain": ("plain", "readout"),
    POST_HOC[0]: ("plain", "nearest_neighbour"),
    POST_HOC[1]: ("plain", "linear_projection"),
    POST_HOC[2]: ("plain", "spectral_matching"),
    POST_HOC[3]: ("plain", "graph_matching"),
    "AlignSAE-style": ("supervised", "reserved"),
    "HARP": ("harp", "head"),
    FREQUENT: ("plain", "frequent"),
}
#: HARP's dictionary read in other ways, which tells the dictionary from its reader.
READERS = {
    "HARP, head, whole ontology": ("harp", "unrestricted_head"),
    "HARP, ridge readout": ("harp", "readout"),
    **{f"HARP, {label.lower()}": ("harp", ROWS[label][1]) for label in POST_HOC},
}
#: How many atoms and concepts are matched at most: our reading of the K in the paper's row names.
SPECTRAL, GRAPH = 256, 384
#: Shares of a matching's objective given to the graphs, among which the validation rows choose.
WEIGHTS = (0.01, 0.1, 0.5, 0.9)


def candidates(lab: Lab) -> np.ndarray:
    """(C,) concepts with τ training rows, most frequent first, which is how ties are broken."""
    concepts = lab.reserved(lab.preset)
    return concepts[np.argsort(-lab.training_labels.sum(axis=0)[concepts], kind="stable")]


class Reader:
    """Ways from one run's (n, d) codes to (n, K) concepts. None of them sees a test label."""

    def __init__(self, lab: Lab, run: Run) -> None:
        self.lab, self.run, self.trained = lab, run, run.load()
        self.concepts, self.points = candidates(lab), lab.prototypes()
        self.train, self.val = (ScoredRows.of(lab, split=split) for split in ("train", "val"))
        self.codes, self.val_codes = self.encode(self.train), self.encode(self.val)

    def encode(self, cohort: ScoredRows) -> sparse.csr_array:
        return self.trained.dictionary.encode(cohort.data.features, cohort.rows)

    @cached_property
    def _readout(self) -> Readout:
        return Readout.of(self.lab, self.trained.dictionary)

    def _nearest(self, points: Tensor, among: np.ndarray, c: float, prototypes: Tensor) -> Any:
        count = min(self.lab.preset.retrieved, len(self.concepts))
        return among[losses.nearest(points, prototypes[among], c, count).numpy()]

    def _vote(self, codes: sparse.csr_array, labelling: np.ndarray) -> np.ndarray:
        count = self.lab.preset.retrieved
        return self.concepts[posthoc_methods.retrieve(codes, labelling, len(self.concepts), count)]

    def readout(self, codes: sparse.csr_array) -> np.ndarray:
        return self._nearest(self._readout.points(codes), self.concepts, 1.0, self.points)

    def head(self, codes: sparse.csr_array, among: np.ndarray | None = None) -> np.ndarray:
        p, among = self.run.preset, self.concepts if among is None else among
        own = self.lab.prototypes(p.curvature, p.reembed)
        return self._nearest(self.trained.points(codes), among, p.curvature, own)

    def unrestricted_head(self, codes: sparse.csr_array) -> np.ndarray:
        return self.head(codes, np.arange(len(self.points)))

    def frequent(self, codes: sparse.csr_array) -> np.ndarray:
        return self._vote(codes, np.full(codes.shape[1], -1))

    def reserved(self, codes: sparse.csr_array) -> np.ndarray:
        labelling = np.full(codes.shape[1], -1)
        atoms = np.searchsorted(self.lab.reserved(self.run.preset), self.concepts)
        labelling[atoms] = np.arange(len(atoms))
        return self._vote(codes, labelling)

    def nearest_neighbour(self, codes: sparse.csr_array) -> np.ndarray:
        atoms, labels = self.trained.dictionary.decoder.numpy(), self.train.labels[:, self.concepts]
        return self._vote(codes, posthoc_methods.nearest_neighbour(atoms, self.codes, labels))

    def linear_projection(self, codes: sparse.csr_array) -> np.ndarray:
        fit, centre = self._readout
        tangents = poincare.logmap0(self.points[self.concepts]).numpy() - centre
        return self._vote(codes, posthoc_methods.linear_projection(fit.weight, tangents))

    def spectral_matching(self, codes: sparse.csr_array) -> np.ndarray:
        return self._vote(codes, self._matched(posthoc_methods.spectral_matching, SPECTRAL))

    def graph_matching(self, codes: sparse.csr_array) -> np.ndarray:
        return self._vote(codes, self._matched(posthoc_methods.graph_matching, GRAPH))

    def _matched(self, match: Callable[..., np.ndarray], size: int) -> np.ndarray:
        atoms = np.argsort(-metrics.firing_rates(self.codes), kind="stable")[:size]
        codes, concepts = self.codes[:, atoms], self.concepts[:size]
        affinity = posthoc_methods.correlation(codes, self.train.labels[:, concepts])
        graphs = (
            posthoc_methods.correlation(codes, codes),
            posthoc_methods.kinship(self.lab.ontology, concepts),
        )
        labellings = np.full((len(WEIGHTS), self.codes.shape[1]), -1)
        labellings[:, atoms] = [match(affinity, *graphs, weight) for weight in WEIGHTS]
        found = (self._vote(self.val_codes, labelling) for labelling in labellings)
        dw = [metrics.distance_weighted_recall(f, self.val.labels, self.points) for f in found]
        return labellings[np.nansum(dw, axis=1).argmax()]


def lists(lab: Lab, run: Run, cohort: ScoredRows, ways: list[str]) -> Arrays:
    """(n, K) concepts retrieved in each of these ways."""

    def build() -> Arrays:
        reader = Reader(lab, run)
        codes = reader.encode(cohort)
        return {way: getattr(reader, way)(codes) for way in ways}

    p = lab.preset
    inputs = [run.entry.key, cohort.key, lab.embedding().key, p.retrieved, p.min_support, ways]
    return Entry("labelling", inputs, build).get()


def score(lab: Lab, found: np.ndarray, cohort: ScoredRows) -> np.ndarray:
    """(3, n) DW, SH and SR of (n, K) concepts; NaN for a row with no concept."""
    dw = metrics.distance_weighted_recall(found, cohort.labels, lab.prototypes())
    others = posthoc_methods.hierarchy_precision, posthoc_methods.semantic_recall
    return np.stack([dw, *(metric(found, cohort.labels, lab.ontology) for metric in others)])


def above_chance(lab: Lab, found: np.ndarray, cohort: ScoredRows) -> np.ndarray:
    """(3, n) scores, less those of the lists of other patients that have a concept."""
    rows, rng = np.flatnonzero(cohort.labels.sum(axis=1)), np.random.default_rng(lab.preset.seed)
    own, gains = score(lab, found, cohort), []
    for _ in range(lab.preset.null_draws):
        dealt = found.copy()
        dealt[rows] = found[rows[sampling.permute_patients(cohort.patients[rows], rng)]]
        gains.append(own - score(lab, dealt, cohort))
    return np.mean(gains, axis=0)


def _each(
    study: Study, rows: dict[str, tuple[str, str]], cohort: ScoredRows
) -> Iterator[tuple[str, list[Run], list[np.ndarray]]]:
    study.lab.prepare(measure.arm(method) for method, _ in rows.values())
    for label, (method, way) in rows.items():
        runs = study.lab.runs(measure.arm(method))
        ways = [w for m, w in rows.values() if m == method]
        yield label, runs, [lists(study.lab, run, cohort, ways)[way] for run in runs]


def record(
    study: Study,
    table: str,
    rows: dict[str, tuple[str, str]] = ROWS,
    scorer: Callable[[Lab, np.ndarray, ScoredRows], np.ndarray] = score,
) -> None:
    """DW, SH and SR on the test rows, for each row of the table and each seed."""
    cohort = ScoredRows.of(study.lab)
    count = np.count_nonzero(cohort.labels.sum(axis=1))
    for label, runs, found in _each(study, rows, cohort):
        fields = measure.where(measure.arm("", label), cohort) | {"count": count}
        scored = [scorer(study.lab, concepts, cohort) for concepts in found]
        for position, metric in enumerate(METRICS):
            values = [cohort.mean(scores[position]) for scores in scored]
            study.manifest.add_seeds(table, metric, values, measure.sources(runs), **fields)


def geometry(study: Study, table: str) -> None:
    """The number of candidates, and how far from the origin they and HARP's test points lie."""
    lab, harp, cohort = study.lab, measure.arm("harp"), ScoredRows.of(study.lab)
    runs, concepts = lab.runs(harp), candidates(lab)
    radius, norms = lab.preset.curvature**-0.5, []
    for run in runs:
        trained = run.load()
        points = trained.points(trained.dictionary.encode(cohort.data.features, cohort.rows))
        norms.append(cohort.mean(points.norm(dim=1).numpy() / radius))
    fields = measure.where(harp, cohort)
    study.manifest.add_seeds(table, "norm", norms, measure.sources(runs), **fields)
    own = lab.prototypes(lab.preset.curvature, lab.preset.reembed)[concepts]
    study.manifest.add(table, "norm", float(own.norm(dim=1).mean()) / radius, method="Candidates")
    study.manifest.add(table, "concepts", len(concepts), method="Candidates")
