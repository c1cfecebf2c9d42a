# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How much of the ontology does the ball keep?
#
# HARP places a hierarchy of concepts, the *ontology*, in a curved space, the *Poincaré ball*, and pulls
# each image's code towards the mean of its report's concepts. It can learn only what survives that.
#
# ```{include} ../results/geometry/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.ingest.corpora.labels import code_coverage
from harp_tools.study.display import disc, plots

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
curvature: Optional[float] = None  # Curvature c of the ball.
ontology: Optional[str] = None  # An OBO file, the bundled `chest`, or `auto` to suit the data.
dimensions: Optional[int] = None  # r, the dimensions of the ball.
negatives: Optional[int] = None  # Negatives for each positive pair of the embedding.
embedding_epochs: Optional[int] = None  # Passes over the embedding's positive pairs.
embedding_lr: Optional[float] = None  # RSGD's first learning rate.
sharpness: Optional[float] = None  # Factor on the distances in the embedding's softmax.

# %% tags=["hide-input"]
from math import cos, radians, sin

import torch
from scipy.stats import spearmanr

from harp_core import poincare
from harp_core.embedding import ancestor_map
from harp_core.ontology import membership
from harp_tools.study import Study

study = Study("geometry", globals())
c = study.preset.curvature

figure, (left, middle, right) = plots.canvas(3, height=2.7)
for axes, title in ((left, "Geodesics"), (middle, "Equal circles"), (right, "Two means")):
    disc.outline(axes, c)
    axes.set_title(title)
for start, end in ((20, 70), (100, 200), (215, 330), (45, 225)):
    disc.geodesic(left, disc.point(0.92, start, c), disc.point(0.92, end, c), c)
for norm in (0.0, 0.53, 0.83, 0.945):
    for angle in range(0, 360, 60):
        disc.circle(middle, disc.point(norm, angle, c), 0.55 / c**0.5, c)

concepts = torch.stack([disc.point(0.95, angle, c) for angle in (5, 50, 115)])
mean = poincare.karcher_mean(concepts, membership([range(3)], 3), c)[0]
for concept in concepts:
    disc.geodesic(right, mean, concept, c)
right.plot(*mean, "*", color=plots.PALETTE[1], markersize=12, label="Karcher")
right.plot(*concepts.mean(0), "s", color=plots.INK, label="Euclidean")
right.legend(loc="lower center", bbox_to_anchor=(0.5, 0.1))
study.figure(
    figure,
    "Left: shortest paths bend towards the centre, as paths in a tree pass through a common "
    "ancestor. Middle: these circles all have the same hyperbolic radius. Right: the Karcher mean "
    "of three concepts lies nearer to the centre than their Euclidean mean. The points are "
    "constructed.",
    "Three Poincaré discs, showing geodesics, circles of equal radius, and two means of three points.",
)

# %% [markdown]
# ## The distance
#
# A tree has exponentially many nodes at each depth, and flat space has no room for them. The
# Poincaré ball has that room {cite:p}`nickel2017`: it is the open ball of radius $1/\sqrt c$, in which a step at $x$ counts
# $\lambda_x = 2/(1 - c\|x\|^2)$ times its Euclidean length.
#
# The distance of the paper's equation 4 is
#
# $$d_c(u, v) = \frac{2}{\sqrt c}\operatorname{arsinh}
# \frac{\sqrt{c \lambda_u \lambda_v}\,\|u - v\|}{2}.$$
#
# The paper writes it with artanh. The two are equal, but this form stays exact near the boundary.
#
# ```{literalinclude} ../../harp_core/poincare.py
# :pyobject: distance
# ```

# %% [markdown]
# ## The ontology
#
# The bundled chest ontology stands in for UMLS. It is **model-written and not clinically reviewed**;
# the [data card](../data-card.md) describes it. The table sets its size, and the embedding's
# settings, beside the paper's.

# %% tags=["hide-input"]
p, graph = study.preset, study.ontology
relations = [edge.relation for edge in graph.edges]
settings = {
    "Concepts": len(graph),
    "Edges": len(relations),
    "Is-a edges": relations.count("is_a"),
    "Part-of edges": relations.count("part_of"),
    "Isolated concepts": ((graph.ancestors + graph.ancestors.T).sum(axis=1) == 0).sum(),
    "Support threshold τ": p.min_support,
    "Dimensions r": p.dimensions,
    "Curvature c": p.curvature,
    "Boundary clamp ε": poincare.EPSILON,
    "Negatives for each pair": p.negatives,
    "RSGD learning rate": p.embedding_lr,
    "Sharpness of the softmax": p.sharpness,
}
for name, value in settings.items():
    study.record("table-9", "setting", value, item=name)
study.table(
    "table-9", ["setting"], "Table 9. The ontology and its embedding.", rows={"item": "Property"}
)

# %% [markdown]
# ## Which labels reach it
#
# A label that reaches no concept is lost to training and to CFS. OpenI's codes often name the
# anatomy first and the finding second, so `Lung/hypoinflation` counts as *hypoinflation*, not *lung*.

# %% tags=["hide-input"]
for corpus in (study.data, *map(study.corpus, study.preset.external)):
    if "codes" in corpus.rows:  # OpenI's own
        uses, mapped = code_coverage(corpus.rows["codes"], study.ontology)
    else:
        uses = sum(len(row or ()) for row in corpus.concepts)
        mapped = uses - sum(corpus.labels(study.ontology).unmapped.values())
    study.record("coverage", "number", uses, dataset=corpus.title)
    study.record("coverage", "coverage", mapped / max(uses, 1), dataset=corpus.title, count=uses)
study.table(
    "coverage",
    ["number", "coverage"],
    "Uses of labels in each corpus, and the share that reach a concept.",
    rows={"dataset": "Corpus"},
)

# %% [markdown]
# ## The embedding
#
# Riemannian SGD trains each concept to be nearer to every one of its ancestors than to unrelated
# concepts. It runs once, at $c = 1$, for all dictionary seeds. The softmax is over
# $-\text{sharpness} \times \text{distance}$; the standard loss has a sharpness of 1.
#
# To score it, rank the other concepts by their distance from each concept, and take the average
# precision of its ancestors. **MAP** leaves its descendants out of the ranking; **strict MAP** counts
# them as wrong answers, and is 1 if every concept's ancestors are its nearest neighbours.

# %%
graph, points = study.ontology, study.prototypes()  # trained here, unless cached
norms, at = points.norm(dim=1).numpy(), {"method": "Embedding", "count": len(graph)}
study.record("embedding", "map", ancestor_map(graph, points), **at)
study.record("embedding", "map_strict", ancestor_map(graph, points, strict=True), **at)
study.record("embedding", "depth_correlation", spearmanr(norms, graph.depth).statistic, **at)
for depth in sorted(set(graph.depth)):
    level = norms[graph.depth == depth]
    study.record("embedding", "norm", level.mean(), item=depth, count=len(level))

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "embedding",
    ["map", "map_strict", "depth_correlation"],
    "How well distances and norms recover the graph.",
    rows={"method": ""},
    main=True,
)

figure, axes = plots.canvas()
axes.scatter(graph.depth, norms, alpha=0.25, color=plots.GREY, label="A concept")
means = study.records("embedding", metric="norm")
plots.lines(axes, means, "Edges below the root", color=plots.PALETTE[0], marker="o", label="Mean")
axes.set(ylabel="Norm in the unit ball")
axes.legend()
study.figure(
    figure,
    "How far out each concept lies, against its depth in the ontology. The loss only ranks "
    "distances, so nothing makes a deep leaf lie further out than a shallow one.",
    "Scatter plot of each concept's norm against its depth.",
)

# %% tags=["remove-input"]
study.check("embedding")

# %% [markdown]
# ## Means of unrelated concepts are alike
#
# A study's target is the **Karcher mean** {cite:p}`karcher1977` of its concepts: the point with the least sum of squared
# distances to them (equations 5 and 6),
#
# $$\mu_i = \arg\min_u \sum_{v \in C_i} d_c(u, h_v)^2.$$
#
# ```{literalinclude} ../../harp_core/targets.py
# :pyobject: make_targets
# ```
#
# ```{literalinclude} ../../harp_core/poincare.py
# :pyobject: karcher_mean
# ```
#
# ```{literalinclude} ../../harp_core/poincare.py
# :pyobject: _descend
# ```
#
# The less the concepts have in common, the nearer it falls to
# the origin. Studies with several unrelated findings may therefore get similar targets.

# %%
far = poincare.expmap0(3 * torch.eye(10), c)  # orthogonal points, each 6 from the origin
for size in (1, 2, 3, 5, 10):
    mean = poincare.karcher_mean(far, membership([range(size)], 10), c)[0]
    study.record("means", "distance", poincare.distance(mean, 0 * mean, c).item(), item=size)

# %% tags=["hide-input"]
study.table(
    "means",
    ["distance"],
    "How far from the origin the Karcher mean of orthogonal points lies.",
    rows={"item": "Points"},
    note="Constructed points.",
)

# %% [markdown]
# ## Proposition 3.1
#
# The paper states that the Riemannian gradient of the squared distance runs along the geodesic
# (equation 14):
#
# $$\lambda_q^{-2}\,\nabla_q\, d_c(q, \mu)^2 = -2\log_q(\mu).$$
#
# ```{literalinclude} ../../harp_core/poincare.py
# :pyobject: logmap
# ```
#
# The gradient of $\|q - \mu\|^2$ follows the straight chord instead, and is scaled by $\lambda_q^{-2}$. We take
# both gradients by autograd as $q$ nears the boundary, and compare them with the logarithmic map.

# %%
target = torch.tensor([cos(radians(100)), sin(radians(100))], dtype=torch.float64) * 0.8 / c**0.5
for norm in (0.1, 0.5, 0.9, 0.99, 0.999):
    q = torch.tensor([norm / c**0.5, 0], dtype=torch.float64, requires_grad=True)
    scale = poincare.conformal_factor(q.detach(), c) ** -2
    hyperbolic = scale * torch.autograd.grad(poincare.squared_distance(q, target, c), q)[0]
    euclidean = scale * torch.autograd.grad((q - target).square().sum(), q)[0]
    claimed = -2 * poincare.logmap(q.detach(), target, c)

    error = (hyperbolic - claimed).norm() / claimed.norm()
    cosine = torch.cosine_similarity(euclidean, claimed, dim=0, eps=0)
    figures = {
        "digits": -error.clamp(min=1e-10).log10(),  # beyond ten, processors differ
        "angle": cosine.acos().rad2deg(),
        "ratio": euclidean.norm() / claimed.norm(),
    }
    for metric, value in figures.items():
        study.record("proposition", metric, value.item(), item=norm)

# %% tags=["remove-input"]
study.table(
    "proposition",
    ["digits", "angle", "ratio"],
    "The identity, to at most ten digits; then the direction and length of the Euclidean gradient.",
    rows={"item": "Norm of q, as a share of the radius"},
    note="Constructed points.",
)

# %% [markdown]
# The proposition is about Riemannian gradients. The dictionary is trained by AdamW, through the
# exponential map at the origin, so the identity does not by itself predict which loss trains better.

# %% tags=["remove-cell"]
worst = study.records("proposition", metric="digits")["value"].min()
alone, mixed = (study.value("means", "distance", item=size) for size in (1, 3))
study.summarise(f"""\
The ball scores **{study.text("embedding", "map_strict")}** for keeping the hierarchy that it is trained on, where 1 means that
every concept's ancestors are its nearest neighbours. Averaging loses detail: the mean of three constructed,
unrelated points lies only {mixed / alone:.0%} as far from the centre as each does, so reports with several findings may
get alike targets. The paper's formula for the pull holds to at least {worst:.0f} digits.
""")
study.save()

# %% [markdown]
# ## What follows
#
# With a high MAP, a weak effect of HARP cannot be blamed on a broken embedding.
# [The two-by-two](collapse.ipynb) asks whether the ball does better than flat space in training, and
# [the readings](readings.ipynb) try the paper's embedding, which trains on edges alone.
