"""A fitted HCEP model: its tree, its whitening, and what training folds showed of its errors."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core import HarpError, confidence, pursuit
from harp_core._search import limit
from harp_core.hierarchy import Tree, class_means, make_tree, unit_rows
from harp_core.ontology import Concept, Ontology
from harp_core.pursuit import Code
from harp_core.whitening import Whitening, fit_whitening
from harp_tools.explain import strangers
from harp_tools.io.checkpoints.roster import hashed
from harp_tools.io.progress import Progress, metered, silent

FOLDS = 5
#: Whitening and calibration use this many training rows, and this many of each class.
SAMPLE, EACH_CLASS = 20_000, 5
#: Scores in a block of rows, and in all the held-out rows together.
BLOCK, HELD = 2**20, 2**25
#: Whitening holds a few square matrices of the features' width.
WIDEST = 2**14


@dataclass(frozen=True)
class Options:
    solver: str = "exact"
    beam_width: int = 16
    sparsity: int | None = None
    positive: bool = True
    whiten: bool = True
    risk: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.solver not in ("omp", "beam", "exact"):
            raise HarpError(f"There is no solver {self.solver!r}. Use omp, beam or exact.")
        if self.seed < 0:
            raise HarpError(f"The seed is {self.seed}. Give 0 or more.")
        limit(self.sparsity, 1)
        if self.risk is not None:
            confidence.check_risk(self.risk)


class Explanations(NamedTuple):
    """The explanations of n rows, before any cut."""

    atoms: np.ndarray  #: (n, T), padded with -1.
    values: np.ndarray  #: (n, T) their coefficients.
    chances: np.ndarray  #: (n, T) their probabilities.
    leaf: np.ndarray  #: (n,) the row's class: the leaf of its path.
    far: np.ndarray  #: (n,) true for a stranger, which is unlike its class's training rows.
    resembled: np.ndarray  #: (n, T) false at the atoms that a stranger loses.


@dataclass(frozen=True, eq=False, kw_only=True)
class PathModel:
    hierarchy: Ontology
    tree: Tree
    options: Options
    whitening: Whitening | None = None
    temperature: float = 1.0
    #: `wrong_probabilities` of the held-out training rows.
    wrong: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    #: How many independent patients those rows count as.
    patients: int = 0
    #: (N, m) the nodes' embeddings without the whitening, if there is one.
    unwhitened: np.ndarray | None = None
    #: The least resemblance that keeps a node, in each space. Without them no path is cut, and
    #: a row is flagged if its best path scores under `far_below`, as in a model of format 1.
    floors: list[float] | None = None
    far_below: float = -1.0
    #: `row_hashes` of the training rows. Format 1 has none.
    seen: np.ndarray | None = None
    #: From the training data's `features.json` and `cohort.json`.
    encoder: dict[str, Any] = field(default_factory=dict)
    restricted: bool = False
    device: str = "cpu"

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        classes: np.ndarray,
        hierarchy: Ontology,
        options: Options,
        *,
        groups: np.ndarray | None = None,
        device: str = "cpu",
        progress: Progress = silent,
    ) -> Self:
        """Fit on the (n, m) rows whose (n,) classes are not -1. Rows of one group share a fold."""
        some = sample(classes, options.seed)
        x, y = unit_rows(features[some]), classes[some]
        groups = some if groups is None else groups[some]
        if len(np.unique(y)) < 2:
            raise HarpError("Pursuit needs training rows of at least two classes, not one class.")
        if options.whiten and x.shape[1] > WIDEST:
            raise HarpError(
                f"Whitening takes at most {WIDEST:,} features, and there are {x.shape[1]:,}. "
                "Reduce them, or give --no-whiten."
            )

        def uncalibrated(features: np.ndarray, classes: np.ndarray, whitened_on: Any) -> Any:
            labels = class_matrix(classes, np.flatnonzero(classes >= 0), hierarchy)
            tree = make_tree(hierarchy, class_means(features, labels))
            model = cls(hierarchy=hierarchy, tree=tree, options=options, device=device)
            if not options.whiten:
                return model
            whitening = fit_whitening(x[whitened_on], y[whitened_on])
            if not cls.centres(options):
                whitening = replace(whitening, mean=np.zeros_like(whitening.mean))
            white = make_tree(hierarchy, class_means(features, labels, then=whitening))
            unwhitened = tree.embeddings.astype(np.float32)
            return replace(model, tree=white, whitening=whitening, unwhitened=unwhitened)

        seen = np.unique(row_hashes(features, np.flatnonzero(classes >= 0)))
        model = replace(uncalibrated(features, classes, slice(None)), seen=seen)
        most = max(1, HELD // FOLDS // len(model.leaves))
        trials: list[tuple[np.ndarray, ...]] = []
        for held in metered(list(_folds(y, groups, options.seed)), progress, "Folds"):
            fold = uncalibrated(x, np.where(held, -1, y), ~held)
            rows = np.random.default_rng(options.seed).permutation(np.flatnonzero(held))[:most]
            for block in fold.blocks(rows):
                spaces = fold.spaces(x[block])
                code, scores = fold.search(spaces[-1])
                alike = strangers.resemblance(spaces, fold._probes, fold._leaf(code.atoms, scores))
                trials.append((code.atoms, scores, alike, y[block], groups[block]))
        return model._calibrated(trials) if trials else model

    @staticmethod
    def centres(options: Options) -> bool:
        """Whether whitening also centres the rows.

        That makes two branches opposite, and a solver that ignores signs would confuse them.
        """
        return options.solver == "exact" and options.positive

    def _calibrated(self, trials: list[tuple[np.ndarray, ...]]) -> Self:
        """Calibrate on blocks of held-out rows. Every fold's tree has this one's nodes."""
        atoms, scores, alike, classes, groups = map(np.concatenate, zip(*trials, strict=True))
        true = self.tree.leaves(classes)
        temperature = confidence.fit_temperature(scores, self.leaves.searchsorted(true))
        nodes = confidence.node_probabilities(self.tree, scores, temperature)
        chances = confidence.along(atoms, nodes)
        means = [embeddings[self.leaves] for embeddings in self._embeddings]
        return replace(
            self,
            temperature=temperature,
            wrong=np.sort(confidence.wrong_probabilities(atoms, chances, self.tree.paths[true])),
            patients=confidence.effective_patients(groups),
            floors=strangers.fit_floors(alike, means),
        )

    @property
    def _embeddings(self) -> list[np.ndarray]:
        return [a for a in (self.unwhitened, self.tree.embeddings) if a is not None]

    @cached_property
    def _probes(self) -> list[np.ndarray]:
        return [strangers.probes(embeddings) for embeddings in self._embeddings]

    @cached_property
    def nodes(self) -> list[Concept]:
        """The concept at each node of the tree."""
        return [self.hierarchy.concepts[v] for v in self.tree.concepts]

    @cached_property
    def leaves(self) -> np.ndarray:
        return np.flatnonzero(self.tree.is_leaf)

    @cached_property
    def level(self) -> float:
        """The probability that a node must exceed to be kept."""
        risk = self.options.risk
        return -1.0 if risk is None else confidence.risk_level(self.wrong, risk, self.patients)

    @property
    def width(self) -> int:
        return self.tree.embeddings.shape[1]

    def blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        size = max(64, BLOCK // max(len(self.tree.parent), self.width))
        return np.split(rows, range(size, len(rows), size))

    def spaces(self, features: np.ndarray) -> list[np.ndarray]:
        """(n, m) raw features at unit norm, and then whitened. The tree takes the last."""
        x = unit_rows(features)
        return [x, self.whitening(x)] if self.whitening else [x]

    def search(self, x: np.ndarray) -> tuple[Code, np.ndarray]:
        """The solver's codes of (n, m) prepared rows, and the leaves' (n, L) path scores."""
        options, tree, device = self.options, self.tree, self.device
        positive = options.positive and options.solver != "beam"
        most = options.sparsity or len(tree.levels)
        code, scores = pursuit.path_scores(x, tree, positive=positive, device=device)
        if options.solver == "omp":
            code = pursuit.omp(x, tree.atoms, sparsity=most, device=device)
        elif options.solver == "beam":
            width = options.beam_width
            code = pursuit.beam(x, tree, beam_width=width, sparsity=most, device=device)
        elif options.sparsity:
            code = pursuit.exact(x, tree, positive=positive, sparsity=most, device=device)
        return code, scores

    def probabilities(self, features: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """(n, K) probabilities of these (K,) nodes, for (n, m) raw features."""
        scored = (self.search(self.spaces(block)[-1])[1] for block in self.blocks(features))
        return np.concatenate([self._nodes(scores).T[nodes].T for scores in scored])

    def _nodes(self, scores: np.ndarray) -> np.ndarray:
        return confidence.node_probabilities(self.tree, scores, self.temperature)

    def explain(
        self, features: np.ndarray, rows: np.ndarray | None = None, progress: Progress = silent
    ) -> Explanations:
        """Explain (n, m) raw features, or only these rows of them."""
        blocks = self.blocks(np.arange(len(features)) if rows is None else rows)
        parts = [
            self._explain_block(features[own]) for own in metered(blocks, progress, "Blocks coded")
        ]
        return Explanations(*map(np.concatenate, zip(*parts, strict=True)))

    def _explain_block(self, features: np.ndarray) -> Explanations:
        spaces = self.spaces(features)
        code, scores = self.search(spaces[-1])
        leaf, resembled = self._leaf(code.atoms, scores), np.ones(code.atoms.shape, bool)
        if self.floors is None:
            far = scores.max(axis=1) < self.far_below
        else:
            last = strangers.deepest_resembled(spaces, self._probes, self.floors, self.tree, leaf)
            far = last != leaf
            allowed = np.where(last[far, None] >= 0, self.tree.paths[last[far]], -1)
            resembled[far] = (code.atoms[far, :, None] == allowed[:, None]).any(axis=2)
        chances = confidence.along(code.atoms, self._nodes(scores))
        return Explanations(*code, chances, leaf, far, resembled)

    def _leaf(self, atoms: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """(n,) the last leaf of each code; if it has none, the best one below its last node."""
        leaf = np.where(self.tree.is_leaf[atoms], atoms, -1).max(axis=1)
        last = atoms.max(axis=1)
        for node in np.unique(last[leaf < 0]):
            rows = (leaf < 0) & (last == node)
            below = (self.tree.paths[self.leaves] == node).any(axis=1) | (node < 0)
            leaf[rows] = self.leaves[below][scores[rows][:, below].argmax(axis=1)]
        return leaf

    def kept(self, coded: Explanations) -> np.ndarray:
        """(n, T) the atoms, with -1 in place of those that the risk or a stranger's cut takes."""
        return np.where(coded.resembled & (coded.chances > self.level), coded.atoms, -1)

    def notes(self) -> list[str]:
        """Warnings, where too few patients were held out to calibrate."""
        risk = self.options.risk
        if not self.patients:
            return [
                "No training row could be held out, so the probabilities are not calibrated and "
                "no stranger is recognised. Give each class two patients or more."
            ]
        if risk is not None and self.patients < (needed := confidence.patients_needed(risk)):
            return [
                f"A risk of {risk:g} takes {needed:,} training patients, and these rows count as "
                f"{self.patients:,}, so every path is empty. Add patients, or raise the risk."
            ]
        return []


def row_hashes(features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(n,) a number for each of these rows, which only its features can reproduce."""
    with np.errstate(over="ignore"):  # float64 features may not fit in float32
        return hashed(np.asarray(features[row], np.float32).tobytes() for row in rows)


def sample(classes: np.ndarray, seed: int) -> np.ndarray:
    """Row numbers: a random `SAMPLE` of those with a class, and more where a class has too few."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(classes >= 0))
    rank = pd.Series(shuffled).groupby(classes[shuffled]).cumcount()
    return np.union1d(shuffled[:SAMPLE], shuffled[rank < EACH_CLASS])


def class_matrix(classes: np.ndarray, rows: np.ndarray, hierarchy: Ontology) -> sparse.csr_array:
    """(n,) classes as a matrix over all rows and concepts, blank outside these labelled rows."""
    marks = np.ones(len(rows), bool), (rows, classes[rows])
    return sparse.csr_array(marks, (len(classes), len(hierarchy)))


def _folds(classes: np.ndarray, groups: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """(n,) masks of the rows to hold out. Each leaves every class a row."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    # Groups are dealt in turn, class by class, so that each fold has its share of every class.
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), classes[first]))
    fold = (order.argsort() % FOLDS)[group]
    for number in range(FOLDS):
        if (held := (fold == number) & np.isin(classes, classes[fold != number])).any():
            yield held
