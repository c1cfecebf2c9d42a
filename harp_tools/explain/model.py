"""A fitted HCEP model: its tree, its whitening, and what training folds showed of its errors."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core import HarpError, confidence, pursuit
from harp_core._classify import Readout
from harp_core._search import limit
from harp_core.hierarchy import Tree, class_means, make_tree, unit_rows
from harp_core.ontology import Ontology
from harp_core.pursuit import Code
from harp_core.whitening import Whitening, fit_whitening
from harp_tools.io.progress import Meter, Progress, metered, silent

__all__: list[str] = []

FOLDS = 5
#: A row is far if it fits its best path worse than all but this share of the held-out rows do.
FAR = 0.02
#: Whitening, calibration and the readout use this many training rows, and this many of each class.
SAMPLE, EACH_CLASS = 20_000, 5
#: Scores in a block of rows, and in all the held-out rows together.
BLOCK, HELD = 2**20, 2**25


@dataclass(frozen=True, kw_only=True)
class Options:
    solver: str = "exact"
    beam_width: int = 16
    sparsity: int | None = None
    positive: bool = True
    whiten: bool = False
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


class Found(NamedTuple):
    """The explanations of n rows, before any cut."""

    atoms: np.ndarray  #: (n, T), padded with -1.
    values: np.ndarray  #: (n, T) their coefficients.
    chances: np.ndarray  #: (n, T) their probabilities.
    leaf: np.ndarray  #: (n,) the likeliest leaf.
    fit: np.ndarray  #: (n,) its score: the share of the row that its path explains.


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    hierarchy: Ontology
    tree: Tree
    options: Options
    whitening: Whitening | None = None
    temperature: float = 1.0
    #: `wrong_probabilities` of the held-out training rows.
    wrong: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    far_below: float = -1.0
    #: From the training features' `features.json`.
    encoder: dict[str, Any] = field(default_factory=dict)
    readout: Readout | None = None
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
        """On the (n, m) rows whose (n,) classes are not -1. Rows of one group share a fold."""
        some = sample(classes, options.seed)
        x, y = unit_rows(features[some]), classes[some]

        def fitted(features: np.ndarray, classes: np.ndarray, sampled: Any) -> Any:
            white = fit_whitening(x[sampled], y[sampled]) if options.whiten else None
            tree = make_tree(hierarchy, _means(features, classes, white, len(hierarchy)))
            return cls(
                hierarchy=hierarchy, tree=tree, options=options, whitening=white, device=device
            )

        if len(np.unique(y)) < 2:
            raise HarpError("Pursuit needs training rows of at least two classes, not one class.")
        model, parts = fitted(features, classes, slice(None)), []
        most = max(1, HELD // FOLDS // len(model.leaves))
        folds = list(_folds(y, some if groups is None else groups[some], options.seed))
        for held in metered(folds, progress, "Folds"):
            fold = fitted(x, np.where(held, -1, y), ~held)
            rows = np.random.default_rng(options.seed).permutation(np.flatnonzero(held))[:most]
            parts += [(*fold.search(fold.prepare(x[r])), y[r]) for r in fold.blocks(rows)]
        return model._calibrated(parts) if parts else model

    def _calibrated(self, parts: list[tuple[Code, np.ndarray, np.ndarray]]) -> Self:
        """Every fold's tree has this one's nodes, as it has every class."""
        codes, scores, classes = zip(*parts, strict=True)
        atoms, scored = np.concatenate([code.atoms for code in codes]), np.concatenate(scores)
        true = self.tree.leaves(np.concatenate(classes))
        temperature = confidence.fit_temperature(scored, self.leaves.searchsorted(true))
        nodes = confidence.node_probabilities(self.tree, scored, temperature)
        chances = confidence.along(atoms, nodes)
        wrong = confidence.wrong_probabilities(atoms, chances, self.tree.paths[true])
        far = np.sort(scored.max(axis=1))[max(int(FAR * (len(true) + 1)) - 1, 0)]
        return replace(self, temperature=temperature, wrong=np.sort(wrong), far_below=float(far))

    @cached_property
    def leaves(self) -> np.ndarray:
        return np.flatnonzero(self.tree.is_leaf)

    @cached_property
    def level(self) -> float:
        """A node is kept if its probability is above this."""
        risk = self.options.risk
        return -1.0 if risk is None else confidence.risk_level(self.wrong, risk)

    @property
    def width(self) -> int:
        return self.tree.embeddings.shape[1]

    def at_risk(self, risk: float | None) -> Self:
        return replace(self, options=replace(self.options, risk=risk))

    def blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        size = max(64, BLOCK // max(len(self.tree.parent), self.width))
        return np.split(rows, range(size, len(rows), size))

    def prepare(self, features: np.ndarray) -> np.ndarray:
        """(n, m) raw features, as the tree takes them."""
        return self.whitening(unit_rows(features)) if self.whitening else unit_rows(features)

    def search(self, x: np.ndarray) -> tuple[Code, np.ndarray]:
        """The solver's codes of (n, m) prepared rows, and the leaves' (n, L) path scores."""
        o, tree = self.options, self.tree
        positive = o.positive and o.solver != "beam"
        code, scores = pursuit.path_scores(x, tree, positive=positive, device=self.device)
        shared: dict[str, Any] = {"sparsity": o.sparsity or len(tree.levels), "device": self.device}
        if o.solver == "omp":
            code = pursuit.omp(x, tree.atoms, **shared)
        elif o.solver == "beam":
            code = pursuit.beam(x, tree, beam_width=o.beam_width, **shared)
        elif o.sparsity:
            code = pursuit.exact(x, tree, positive=positive, **shared)
        return code, scores

    def probabilities(self, features: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """(n, K) of these (K,) nodes, for (n, m) raw features."""
        scored = (self.search(self.prepare(block))[1] for block in self.blocks(features))
        return np.concatenate([self._nodes(scores).T[nodes].T for scores in scored])

    def _nodes(self, scores: np.ndarray) -> np.ndarray:
        return confidence.node_probabilities(self.tree, scores, self.temperature)

    def explain(
        self, features: np.ndarray, rows: np.ndarray | None = None, progress: Progress = silent
    ) -> Found:
        """Of (n, m) raw features, or of these rows of them."""
        parts, meter = [], Meter(progress, "Rows coded", len(features if rows is None else rows))
        for block in self.blocks(features if rows is None else rows):
            code, scores = self.search(self.prepare(block if rows is None else features[block]))
            fit = scores.max(axis=1)
            leaf = self.leaves[(scores == fit[:, None]).argmax(axis=1)]  # faster than on floats
            parts.append((*code, confidence.along(code.atoms, self._nodes(scores)), leaf, fit))
            meter.advance(len(block))
        return Found(*map(np.concatenate, zip(*parts, strict=True)))

    def kept(self, found: Found) -> np.ndarray:
        """(n, T) the atoms, with -1 in place of those that the risk cuts off."""
        return np.where(found.chances > self.level, found.atoms, -1)

    def far(self, found: Found) -> np.ndarray:
        return found.fit < self.far_below

    def notes(self) -> list[str]:
        risk, count = self.options.risk, len(self.wrong)
        if not count:
            return ["No training row could be held out, so the probabilities are not calibrated."]
        if risk is not None and count < (needed := confidence.rows_needed(risk)):
            return [
                f"A risk of {risk:g} takes {needed:,} held-out training rows, and there are "
                f"{count:,}, so every path is empty. Add rows, or raise the risk."
            ]
        return []


def sample(classes: np.ndarray, seed: int) -> np.ndarray:
    """Row numbers: a random `SAMPLE` of those with a class, and more where a class has too few."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(classes >= 0))
    rank = pd.Series(shuffled).groupby(classes[shuffled]).cumcount()
    return np.union1d(shuffled[:SAMPLE], shuffled[rank < EACH_CLASS])


def _means(
    features: np.ndarray, classes: np.ndarray, whitening: Whitening | None, concepts: int
) -> dict[int, np.ndarray]:
    rows = np.flatnonzero(classes >= 0)
    marks = np.ones(len(rows), bool), (rows, classes[rows])
    labels = sparse.csr_array(marks, (len(classes), concepts))
    return class_means(features, labels, then=whitening)


def _folds(classes: np.ndarray, groups: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """(n,) masks of the rows to hold out. Each leaves every class a row."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    # Groups are dealt in turn, class by class, so that each fold has its share of every class.
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), classes[first]))
    fold = (order.argsort() % FOLDS)[group]
    for number in range(FOLDS):
        if (held := (fold == number) & np.isin(classes, classes[fold != number])).any():
            yield held
