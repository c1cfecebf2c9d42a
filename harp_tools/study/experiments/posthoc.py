"""Table 6: every method lists K of the same candidate concepts for each test row."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
from scipy import sparse

from harp_core import losses, metrics, poincare, sampling
from harp_tools.runs.cache import Arrays, Entry
from harp_tools.runs.lab import Lab, Run
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.runs.scores import BallReadout
from harp_tools.study import Study, arm, measure
from harp_tools.study.experiments import posthoc_methods

METRICS = ("post_dw", "post_sh", "post_sr")
#: How many atoms and concepts are matched at most: our reading of the K in the paper's row names.
MATCHINGS = {
    "spectral_matching": (posthoc_methods.spectral_matching, 256),
    "graph_matching": (posthoc_methods.graph_matching, 384),
}
#: Shares of a matching's objective given to the graphs, among which the validation rows choose.
WEIGHTS = (0.01, 0.1, 0.5, 0.9)


def candidates(lab: Lab) -> np.ndarray:
    """(C,) concepts with τ training rows, most frequent first, which is how ties are broken."""
    concepts = lab.source.reserved
    return concepts[np.argsort(-lab.source.labels.sum(axis=0)[concepts], kind="stable")]


class Reader:
    """Ways from one run's (n, d) codes to (n, K) concepts. None of them sees a test label."""

    def __init__(self, lab: Lab, run: Run) -> None:
        self.lab, self.preset, self.trained = lab, run.preset, run.load()
        self.concepts, self.points = candidates(lab), lab.prototypes()
        self.train, self.val = (ScoredRows.of(lab, split=split) for split in ("train", "val"))
        self.codes = self.train.codes(self.trained.dictionary)

    @cached_property
    def _readout(self) -> BallReadout:
        return BallReadout.of(self.lab, self.trained.dictionary)

    def read(self, way: str, codes: sparse.csr_array) -> np.ndarray:
        """The concepts nearest to each code's place in the ball, or those that its atoms name."""
        if way == "readout":
            places, c, points = self._readout.points(codes), 1.0, self.points
        elif way in ("head", "unrestricted_head"):
            places, c = self.trained.points(codes), self.preset.curvature
            points = self.lab.prototypes(c, self.preset.reembed)
        else:
            return self._vote(codes, self._labelling(way))
        among = np.arange(len(points)) if way == "unrestricted_head" else self.concepts
        count = min(self.preset.retrieved, len(self.concepts))
        return among[losses.nearest(places, points[among], c, count).numpy()]

    def _vote(self, codes: sparse.csr_array, labelling: np.ndarray) -> np.ndarray:
        count = self.preset.retrieved
        return self.concepts[posthoc_methods.retrieve(codes, labelling, len(self.concepts), count)]

    def _labelling(self, way: str) -> np.ndarray:
        if way in MATCHINGS:
            return self._matched(*MATCHINGS[way])
        if way == "nearest_neighbour":
            atoms, labels = self.trained.dictionary.decoder.numpy(), self.train.labels
            return posthoc_methods.nearest_neighbour(atoms, self.codes, labels[:, self.concepts])
        if way == "linear_projection":
            fit, centre = self._readout
            tangents = poincare.logmap0(self.points[self.concepts]).numpy() - centre
            return posthoc_methods.linear_projection(fit.weight, tangents)
        labelling = np.full(self.codes.shape[1], -1)  # with no names, the frequent concepts win
        if way == "reserved":
            reserved = np.searchsorted(self.lab.source.reserved, self.concepts)
            labelling[reserved] = np.arange(len(reserved))
        return labelling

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
        held_out = self.val.codes(self.trained.dictionary)
        found = (self._vote(held_out, labelling) for labelling in labellings)
        dw = [metrics.distance_weighted_recall(f, self.val.labels, self.points) for f in found]
        return labellings[np.nansum(dw, axis=1).argmax()]


def lists(lab: Lab, run: Run, scored: ScoredRows, ways: list[str]) -> Arrays:
    """(n, K) concepts retrieved in each of these ways."""

    def build() -> Arrays:
        reader = Reader(lab, run)
        codes = scored.codes(reader.trained.dictionary)
        return {way: reader.read(way, codes) for way in ways}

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
