"""Table 6: every method lists K of the same candidate concepts for each test row."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from torch import Tensor

from harp_core import losses, metrics, poincare, sampling
from harp_tools.runs.cache import Arrays, Entry
from harp_tools.runs.lab import Lab, Run
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.runs.scores import BallReadout
from harp_tools.study import measure
from harp_tools.study.arms import arm
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import posthoc_methods

METRICS = ("post_dw", "post_sh", "post_sr")
#: How many atoms and concepts are matched at most: our reading of the K in the paper's row names.
SPECTRAL, GRAPH = 256, 384
#: Shares of a matching's objective given to the graphs, among which the validation rows choose.
WEIGHTS = (0.01, 0.1, 0.5, 0.9)


def candidates(lab: Lab) -> np.ndarray:
    """(C,) concepts with τ training rows, most frequent first, which is how ties are broken."""
    concepts = lab.source.reserved
    return concepts[np.argsort(-lab.source.labels.sum(axis=0)[concepts], kind="stable")]


class Reader:
    """Ways from one run's (n, d) codes to (n, K) concepts. None of them sees a test label."""

    def __init__(self, lab: Lab, run: Run) -> None:
        self.lab, self.run, self.trained = lab, run, run.load()
        self.concepts, self.points = candidates(lab), lab.prototypes()
        self.train, self.val = (ScoredRows.of(lab, split=split) for split in ("train", "val"))
        self.codes, self.val_codes = self.encode(self.train), self.encode(self.val)

    def encode(self, scored: ScoredRows) -> sparse.csr_array:
        return scored.codes(self.trained.dictionary)

    @cached_property
    def _readout(self) -> BallReadout:
        return BallReadout.of(self.lab, self.trained.dictionary)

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
        atoms = np.searchsorted(self.lab.source.reserved, self.concepts)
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


def lists(lab: Lab, run: Run, scored: ScoredRows, ways: list[str]) -> Arrays:
    """(n, K) concepts retrieved in each of these ways."""

    def build() -> Arrays:
        reader = Reader(lab, run)
        codes = reader.encode(scored)
        return {way: getattr(reader, way)(codes) for way in ways}

    p = lab.preset
    inputs = [run.entry.key, scored.key, lab.embedding().key, p.retrieved, p.min_support, ways]
    return Entry("labelling", inputs, build).get()


def score(lab: Lab, found: np.ndarray, scored: ScoredRows) -> np.ndarray:
    """(3, n) DW, SH and SR of (n, K) concepts; NaN for a row with no concept."""
    dw = metrics.distance_weighted_recall(found, scored.labels, lab.prototypes())
    others = posthoc_methods.hierarchy_precision, posthoc_methods.semantic_recall
    return np.stack([dw, *(metric(found, scored.labels, lab.ontology) for metric in others)])


def gain(lab: Lab, found: np.ndarray, scored: ScoredRows) -> np.ndarray:
    """(3, n) scores, less those of the lists of other patients that have a concept."""
    rows, rng = np.flatnonzero(scored.labels.sum(axis=1)), np.random.default_rng(lab.preset.seed)
    own, gains = score(lab, found, scored), []
    for _ in range(lab.preset.null_draws):
        dealt = found.copy()
        dealt[rows] = found[rows[sampling.permute_patients(scored.patients[rows], rng)]]
        gains.append(own - score(lab, dealt, scored))
    return np.mean(gains, axis=0)


def read_concepts(
    study: Study, table: str, rows: Mapping[str, tuple[str, str]], *, above_chance: bool = False
) -> None:
    """Record DW, SH and SR on the test rows, or what they gain over other patients' lists.

    Each label in `rows` has a method, and the name of the way in which a `Reader` reads its codes.
    """
    lab, test, scorer = study.lab, ScoredRows.of(study.lab), gain if above_chance else score
    fields = test.where | {"count": np.count_nonzero(test.labels.sum(axis=1))}
    study.train(method for method, _ in rows.values())
    for label, (method, way) in rows.items():
        runs, ways = lab.runs(arm(method)), [w for m, w in rows.values() if m == method]
        found = (scorer(lab, lists(lab, run, test, ways)[way], test) for run in runs)
        means = [dict(zip(METRICS, map(test.mean, scores), strict=True)) for scores in found]
        measure.enter(study.manifest, table, runs, means, method=label, **fields)
