# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does the embedding keep the ontology?
#
# HARP's targets are means of concept embeddings, so they carry only as much of the hierarchy as the
# embedding does. The bundled chest ontology stands in for UMLS. It is **model-written and not
# clinically reviewed**; the [data card](../data-card.md) describes it.

# %% tags=["remove-cell"]
from typing import Optional

from harp_core import poincare
from harp_tools.ingest.corpora import openi_codes
from harp_tools.study.display import plots

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
ontology: Optional[str] = None  # An OBO file, or `chest` for the bundled ontology.
dimensions: Optional[int] = None  # r, the dimensions of the ball.
negatives: Optional[int] = None  # Negatives for each positive pair of the embedding.
embedding_epochs: Optional[int] = None  # Passes over the embedding's positive pairs.
embedding_lr: Optional[float] = None  # RSGD's first learning rate.
sharpness: Optional[float] = None  # Factor on the distances in the embedding's softmax.

# %%
from scipy.stats import spearmanr

from harp_core.embedding import ancestor_map
from harp_tools.study import Study

study = Study("ontology", globals())

# %% [markdown]
# **How to read it.** The first table lists settings, beside the paper's. The result is the MAP
# further down, which is 1 if every concept's ancestors are its nearest neighbours.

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
# ## Coverage
#
# A label that reaches no concept is lost to training and to CFS. OpenI's codes often name the
# anatomy first and the finding second, so `Lung/hypoinflation` counts as *hypoinflation*, not *lung*.

# %% tags=["hide-input"]
for corpus in (study.data, *map(study.corpus, study.preset.external)):
    if "codes" in corpus.rows:  # OpenI's own
        uses, mapped, _ = openi_codes.coverage(corpus.rows["codes"], study.ontology)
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
# them as wrong answers.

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

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas()
axes.scatter(graph.depth, norms, alpha=0.25, color=plots.GREY, label="A concept")
plots.lines(
    axes,
    study.records("embedding", metric="norm"),
    "Edges below the root",
    color=plots.PALETTE[0],
    marker="o",
    label="Mean",
)
axes.set(ylabel="Norm in the unit ball")
axes.legend()
study.figure(
    figure,
    "How far out each concept lies, against its depth in the ontology.",
    "Scatter plot of each concept's norm against its depth.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
levels = study.records("embedding", metric="norm").set_index("item")["value"]
study.say(f"""
    Ancestors are ranked with a MAP of {study.text("embedding", "map")}. The mean norm is
    {levels.iloc[0]:.2f} at the root and peaks at {levels.max():.2f}, at depth {levels.idxmax()}.
    Norm and depth have a rank correlation of {study.text("embedding", "depth_correlation")}: the
    loss only ranks distances, so nothing makes a deep leaf lie further out than a shallow one.
""")

# %% tags=["remove-input"]
study.check("embedding")
study.save()

# %% [markdown]
# ## What follows
#
# With a high MAP, a weak effect of HARP cannot be blamed on a broken embedding. [The
# readings](readings.ipynb) also try the paper's recipe, which trains on edges alone.
