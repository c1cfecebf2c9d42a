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
# HCEP {cite:p}`hcep` gives each node of a class hierarchy, or *synset*, an embedding, and explains an image by the
# steps from the root down to its class. For that to work, the poster asks two things of the
# embeddings: descendants lie near their own synset and apart from its siblings, and each step is
# orthogonal to the synset that it leaves.
#
# The poster's encoder is CLIP {cite:p}`radford2021`. Our sets are CIFAR-100 {cite:p}`krizhevsky2009`,
# Imagenette {cite:p}`howard2019` and Tiny ImageNet {cite:p}`le2015`. The last two come from ImageNet
# {cite:p}`deng2009`, and take their trees from WordNet {cite:p}`miller1995`.
# Two of our sets have SigLIP, another vision–language model, and those
# decide [the verdicts](claims.ipynb). Three have DINOv2, which has seen no text. The
# `photographs` parameter points these chapters at other features.
#
# If real embeddings lack that shape, the poster's guarantees do not reach real images, however well
# its solver does.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import plain
from harp_tools.study.experiments.synsets import REAL, SHUFFLED
from harp_tools.study.experiments.tradeoff import provenance

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
photographs: Optional[str] = None  # HCEP's sets, joined by commas.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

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
# **Well-clustered synsets.** Let $\theta_i$ be the largest angle between synset $i$ and one below it.
# Its subtree then lies in a cone of that half-angle, and siblings' cones should not meet:
#
# $$\angle(a^{(i)}, a^{(j)}) > \theta_i + \theta_j \quad \text{for siblings } i, j.$$
#
# This guarantees that a synset lies in just one cone at each level, so its embedding identifies its
# path. The poster gives no formula, and cones are our reading. One stray class can spoil a cone, so we
# also ask something weaker: is a synset nearer to its own ancestor than to that ancestor's siblings?
#
# ```{literalinclude} ../../harp_tools/study/experiments/synsets.py
# :pyobject: cones
# ```
#
# **Hierarchical orthogonality.** For each child $j$ of $i$,
#
# $$(a^{(j)} - a^{(i)})^\top a^{(i)} = 0.$$
#
# This guarantees that what is left of a child, once its parent is projected out, is exactly the child's
# atom. So a step adds only what is new, and does not revise the parent's share.
#
# ```{literalinclude} ../../harp_tools/study/experiments/synsets.py
# :pyobject: orthogonality
# ```
#
# Both conditions are about synsets. Pursuit meets images, which scatter around their class, so we also
# count how often a *test image* is nearer to the synset above its class than to any sibling.
#
# Averaging gives some of all this for free, so our control keeps the tree and deals the classes to its
# leaves at random, once for each seed.

# %%
draws = range(study.preset.seed, study.preset.seed + study.preset.seeds)
for task in tasks(study):
    shuffled = {draw: synsets.conditions(task.shuffled(seed=draw)) for draw in draws}
    synsets.record(study, "conditions", task, real=synsets.conditions(task), shuffled=shuffled)

# %% [markdown]
# **How to read it.** Each set has a line for its real tree and one for the shuffled control. Higher
# is better, except for the cosine, which the poster wants at zero.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "conditions",
    ["nested", "disjoint", "cosine", "clustered"],
    "The two conditions on the synsets of the training rows, and in the last column on test images.",
    rows={"dataset": "Set", "method": "Tree"},
    note=provenance(study),
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, panels = plots.canvas(3, height=2.8, sharey=True)
for axes, metric in zip(panels, ("nested", "disjoint", "cosine"), strict=True):
    for kind, drawn in ((REAL, plots.style("HB-OMP")), (SHUFFLED, plots.style(""))):
        records = study.records("conditions", metric=metric, method=kind)
        axes.scatter(records["value"], records["dataset"], label=kind, **drawn)
    axes.margins(0.15)
panels[0].set(xlabel="Nearest to own ancestor\n(1 is ideal)")
panels[0].invert_yaxis()
panels[1].set(xlabel="Disjoint cones\n(1 is ideal)")
panels[2].set(xlabel="|cos| of atom and parent\n(0 is ideal)")
plots.shared_legend(figure)
study.figure(
    figure,
    "The poster's two conditions, on each real hierarchy and with its classes shuffled.",
    "Three dot plots that compare real and shuffled hierarchies on each set.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
lines = []
for name in study.records("conditions")["dataset"].unique():
    near, apart, cosine = (
        [study.text("conditions", m, dataset=name, method=t) for t in (REAL, SHUFFLED)]
        for m in ("nested", "disjoint", "cosine")
    )
    lines.append(
        f"- {plain(name)}: a synset's own ancestor is the nearest in {near[0]} of pairs, against "
        f"{near[1]} when shuffled. Cones are disjoint in {apart[0]}, against {apart[1]}. The mean cosine is {cosine[0]}, against {cosine[1]}."
    )
study.say("\n".join(lines))

# %% [markdown]
# Only the gap to the control says anything about the hierarchy. A parent is the mean of its children, so it
# is near them whatever they are. And if two siblings have equal norms,
# their difference is orthogonal to their mean whatever they depict.

# %% tags=["remove-input"]
study.check("conditions")
study.save()

# %% [markdown]
# ## What follows
#
# The conditions are sufficient, and not necessary: where they hold only roughly, pursuit has no
# guarantee, but may still work. [The next chapter](recovery.ipynb) measures how often it does.
