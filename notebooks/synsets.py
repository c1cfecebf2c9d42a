# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do synsets have the geometry that HCEP needs?
#
# HCEP gives each node of a class hierarchy, or *synset*, an embedding, and explains an image by the
# steps from the root down to its class. For that to work, the poster asks two things of the
# embeddings: descendants lie near their own synset and apart from its siblings, and each step is
# orthogonal to the synset that it leaves.
#
# We use DINOv2 where the poster uses CLIP, and Tiny ImageNet where it uses ImageNet. The
# `photographs` parameter points these chapters at other features.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import plain
from harp_tools.study.experiments.synsets import REAL, SHUFFLED
from harp_tools.study.experiments.tradeoff import provenance

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"
photographs: Optional[str] = None
seeds: Optional[int] = None

# %%
from harp_core.hierarchy import class_means, make_tree
from harp_tools.study import Study
from harp_tools.study.experiments import synsets
from harp_tools.study.experiments.tradeoff import tasks

study = Study("synsets", globals())

# %% [markdown]
# ## Embeddings and the dictionary
#
# A leaf $i$ embeds at the mean feature of its images $X_i$, which we first scale to unit length:
#
# $$a^{(i)} = \frac{1}{|X_i|} \sum_{x \in X_i} x.$$
#
# ```{literalinclude} ../../harp_core/hierarchy.py
# :pyobject: class_means
# ```
#
# An inner node embeds at the mean of its children $C_i$:
#
# $$a^{(i)} = \frac{1}{|C_i|} \sum_{j \in C_i} a^{(j)}.$$
#
# ```{literalinclude} ../../harp_core/hierarchy.py
# :pyobject: synset_embeddings
# ```
#
# Each **atom** of the dictionary $D$ is a synset less its parent. The root embeds at 0, so the atoms
# on a path add up to the synset at its end:
#
# $$d_j = a^{(j)} - a^{(\operatorname{par} j)}, \qquad a^{(i)} = \sum_{j \in \operatorname{path}(i)} d_j.$$
#
# ```{literalinclude} ../../harp_core/hierarchy.py
# :pyobject: Tree.atoms
# :dedent: 4
# ```
#
# On the first set, that sum gives back every synset:

# %%
task = tasks(study)[0]
tree = make_tree(task.hierarchy, class_means(task.data.features, task.labels(task.rows("train"))))
for i, path in enumerate(tree.paths):  # padded with -1
    assert abs(tree.atoms[path[path >= 0]].sum(axis=0) - tree.embeddings[i]).max() < 1e-9

# %% [markdown]
# ## The two conditions
#
# **Clustering.** The poster gives no formula, so the measure is ours. For a test image $x$ and each
# synset $i$ above its class, we ask whether
#
# $$\|x - a^{(i)}\| \le \|x - a^{(j)}\| \quad \text{for every sibling } j \text{ of } i.$$
#
# ```{literalinclude} ../../harp_tools/study/experiments/synsets.py
# :pyobject: clustering
# ```
#
# **Orthogonality.** For each child $j$ of $i$,
#
# $$(a^{(j)} - a^{(i)})^\top a^{(i)} = 0.$$
#
# ```{literalinclude} ../../harp_tools/study/experiments/synsets.py
# :pyobject: orthogonality
# ```
#
# Averaging gives some of both for free, so our control keeps the tree and deals the classes to its
# leaves at random, once for each seed.


# %%
def conditions(task):
    means = class_means(task.data.features, task.labels(task.rows("train")))
    tree = make_tree(task.hierarchy, means)
    x, leaves = task.held_out(tree)
    return {"clustered": synsets.clustering(tree, x, leaves), "cosine": synsets.orthogonality(tree)}


draws = range(study.preset.seed, study.preset.seed + study.preset.seeds)
for task in tasks(study):
    shuffled = {draw: conditions(task.shuffled(seed=draw)) for draw in draws}
    synsets.record(study, "conditions", task, real=conditions(task), shuffled=shuffled)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "conditions",
    ["clustered", "cosine"],
    "Clustering is the share of pairs of a test image and a synset above its class in which no "
    "sibling of that synset is nearer. Orthogonality is the mean over the atoms.",
    rows={"dataset": "Set", "method": "Tree"},
    note=provenance(study),
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, panels = plots.canvas(2, height=2.8, sharey=True)
for axes, metric in zip(panels, ("clustered", "cosine"), strict=True):
    for kind, drawn in ((REAL, plots.style("HB-OMP")), (SHUFFLED, plots.style(""))):
        records = study.records("conditions", metric=metric, method=kind)
        axes.scatter(records["value"], records["dataset"], label=kind, **drawn)
    axes.margins(0.15)
panels[0].set(xlabel="Share nearest to own synset (1 is ideal)")
panels[1].set(xlabel="Mean |cos| of atom and parent (0 is ideal)")
plots.shared_legend(figure)
study.figure(
    figure,
    "The poster's two conditions, on each real hierarchy and with its classes shuffled.",
    "Two dot plots that compare real and shuffled hierarchies on each set.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
lines = []
for name in study.records("conditions")["dataset"].unique():
    near, cosine = (
        [study.text("conditions", m, dataset=name, method=t) for t in (REAL, SHUFFLED)]
        for m in ("clustered", "cosine")
    )
    lines.append(
        f"- {plain(name)}: the image's own synset is the nearest in {near[0]} of pairs, against "
        f"{near[1]} when shuffled. The mean cosine is {cosine[0]}, against {cosine[1]}."
    )
study.say("\n".join(lines))

# %% [markdown]
# Only the gap to the control says anything about the hierarchy. If two siblings have equal norms,
# their difference is orthogonal to their mean whatever they depict.

# %% tags=["remove-input"]
study.check("conditions")
study.save()
