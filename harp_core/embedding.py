"""Poincaré embeddings of an ontology (HARP section 5.3, after Nickel and Kiela, 2017)."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harp_core import HarpError, poincare
from harp_core._sparse import sampled_products
from harp_core.ontology import Ontology, membership

__all__ = ["Embedding", "ancestor_map", "embed"]


class Embedding(NamedTuple):
    """What `embed` returns."""

    points: Tensor  #: (V, r) float64, in the order of the ontology's concepts.
    isolated: tuple[str, ...]  #: Ids of concepts with no edge, whose places mean nothing.
    losses: tuple[float, ...]  #: The mean loss of each epoch.


class _Negatives:
    """Uniform draws from the concepts that are neither a node nor paired with it in (V, V)."""

    def __init__(self, above: sparse.csr_array) -> None:
        self.size = above.shape[0]
        related = (above + above.T + sparse.eye_array(self.size, dtype=bool)).tocsr()
        related.sort_indices()
        self.starts, self.available = related.indptr, self.size - np.diff(related.indptr)
        rows = np.repeat(np.arange(self.size), np.diff(self.starts))
        # For each relative, the valid concepts before it; offset by row to sort as one array.
        self.keys = rows * self.size + related.indices - np.arange(len(rows)) + self.starts[rows]

    def draw(self, nodes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """(n,) nodes that have a negative → (n, count). Nothing is rejected, so it cannot hang."""
        nodes = nodes.astype(np.int64)[:, None]
        rank = rng.integers(self.available[nodes], size=(len(nodes), count))
        return rank + self.keys.searchsorted(nodes * self.size + rank, "right") - self.starts[nodes]


@torch.enable_grad()
def embed(
    ontology: Ontology,
    *,
    dimensions: int = 128,
    curvature: float = 1.0,
    negatives: int = 50,
    epochs: int = 200,
    lr: float = 0.12,
    sharpness: float = 6.0,
    edges_only: bool = False,
    plain_rsgd: bool = False,
    batch_size: int = 1024,
    seed: int = 0,
) -> Embedding:
    """Place each concept nearer to its ancestors than to unrelated concepts, by Riemannian SGD.

    The loss is a softmax over -`sharpness` × distance (equation 4) of one ancestor and
    `negatives` unrelated concepts; `sharpness=1` is the standard loss. The rate falls linearly,
    and a concept's gradient is the mean over its pairs; `plain_rsgd` keeps the rate and sums them,
    since the paper's Table 9 names neither device. With `edges_only`, as in the paper, only a
    parent counts as an ancestor.
    A concept related to every other has nothing to be told from, and moves only as an ancestor.
    """
    counts = dict(dimensions=dimensions, negatives=negatives, epochs=epochs, batch_size=batch_size)
    for name, value in {**counts, "lr": lr, "sharpness": sharpness}.items():
        if not 0 < value < math.inf:
            raise HarpError(f"`{name}` is {value}. Give a positive number.")
    manifold = poincare.ball(curvature)
    import geoopt  # After `ball`, which imports it quietly.

    above = membership(ontology.parents, len(ontology)) if edges_only else ontology.ancestors
    rng, sampler = np.random.default_rng(seed), _Negatives(above)
    pairs = np.column_stack(above.nonzero()).astype(np.int64)
    isolated = tuple(ontology.concepts[v].id for v in np.setdiff1d(range(len(ontology)), pairs))
    pairs = pairs[sampler.available[pairs[:, 0]] > 0]
    start = torch.from_numpy(rng.uniform(-1e-3, 1e-3, (len(ontology), dimensions)))
    points = geoopt.ManifoldParameter(start / math.sqrt(curvature), manifold=manifold)
    optimiser = geoopt.optim.RiemannianSGD([points], lr=lr)
    losses = []
    for epoch in range(epochs if len(pairs) else 0):
        optimiser.param_groups[0]["lr"] = lr if plain_rsgd else lr * (1 - epoch / epochs)
        total = 0.0
        for batch in np.array_split(rng.permutation(pairs), math.ceil(len(pairs) / batch_size)):
            others = np.column_stack([batch[:, 1], sampler.draw(batch[:, 0], negatives, rng)])
            logits = -sharpness * _distances(points, batch[:, 0], others, curvature)
            loss = -logits.log_softmax(-1)[:, 0].sum()
            optimiser.zero_grad()
            loss.backward()
            if not plain_rsgd:
                # A root is in hundreds of pairs and a leaf in a few: one rate suits their means.
                uses = np.bincount(batch.ravel(), minlength=len(ontology)).clip(1)
                points.grad /= torch.from_numpy(uses)[:, None]
            optimiser.step()
            total += loss.item()
        if not (math.isfinite(total) and points.isfinite().all()):
            raise HarpError(
                f"The embedding stopped being finite in epoch {epoch + 1}. "
                "Lower `lr` or `sharpness`."
            )
        losses.append(total / len(pairs))
    return Embedding(poincare.project(points.detach(), curvature), isolated, tuple(losses))


def _distances(points: Tensor, nodes: np.ndarray, others: np.ndarray, c: float) -> Tensor:
    """(n,) nodes and (n, k) others → (n, k), without gathering (n, k, r) points."""
    size = len(points)
    pairs, inverse = np.unique(nodes[:, None] * size + others, return_inverse=True)
    starts = pairs.searchsorted(np.arange(size + 1) * size)
    places = torch.from_numpy(starts), torch.from_numpy(pairs % size)
    products = sampled_products(*places, points, points)[inverse.reshape(others.shape)]
    squares = points.square().sum(-1)
    return poincare.distance_from_products(squares[nodes, None], products, squares[others], c)


def ancestor_map(
    ontology: Ontology, points: Tensor, *, curvature: float = 1.0, strict: bool = False
) -> float:
    """Mean average precision of each concept's ancestors among all the others, nearest first.

    `points` is (V, r). Descendants are related, so they are left out of the ranking; `strict`
    keeps them in as wrong answers. Ties count against the embedding.
    """
    poincare.check_inside(points, curvature)
    if len(points) != len(ontology):
        raise HarpError(
            f"There are {len(points)} points for {len(ontology)} concepts. Embed this ontology."
        )
    if not ontology.edges:
        raise HarpError("No concept has an ancestor, so there is nothing to rank. Add edges.")
    above, below, scores = ontology.ancestors.tolil().rows, ontology.ancestors.T.tolil().rows, []
    for v in np.flatnonzero(ontology.depth):
        distances = poincare.distance(points[v], points, curvature).numpy(force=True)
        ranked = np.sort(np.delete(distances, [v] if strict else [v, *below[v]]))
        hits = np.sort(distances[above[v]])
        scores.append(
            np.mean(hits.searchsorted(hits, "right") / ranked.searchsorted(hits, "right"))
        )
    return float(np.mean(scores))
