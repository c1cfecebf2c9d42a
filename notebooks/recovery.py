# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When does pursuit recover the path?
#
# HCEP {cite:p}`hcep` explains an image by the steps from the root of a class hierarchy down to its
# class, such as *animal, dog, spaniel*. *Pursuit* seeks them from the image's features alone, adding one
# step at a time to explain what is left: when does it find the right ones?
#
# ```{include} ../results/recovery/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.experiments.recovery import REAL, SHUFFLED
from harp_tools.study.experiments.tradeoff import BEAM, POSITIVE, provenance

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
photographs: Optional[str] = None  # HCEP's sets, joined by commas.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %% tags=["hide-input"]
from functools import partial

from harp_core import pursuit
from harp_core.hierarchy import class_means, make_tree
from harp_tools.study import Study
from harp_tools.study.experiments.recovery import (
    conditions,
    ideal_tree,
    noisy_leaves,
    wrong_atom_rates,
)
from harp_tools.study.experiments.tradeoff import about, jackknife_mean, load_tasks

study = Study("recovery", globals())
tasks = load_tasks(study)

widths = (1, 4, 16)
beams = {f"HB-OMP, B = {b}": partial(pursuit.beam, beam_width=b) for b in widths}
solvers = {
    "OMP": lambda x, tree: pursuit.omp(x, tree.atoms, sparsity=len(tree.levels)),
    **beams,
    "HB-OMP, positive steps": partial(pursuit.beam, beam_width=widths[-1], positive=True),
    "Exact (ours)": pursuit.exact,
}

ideal, noises = ideal_tree(), (0, 0.01, 0.03, 0.1, 0.3, 1)
for level in noises:
    x, leaves = noisy_leaves(ideal, noise=level)
    fields = {"dataset": "Synthetic", "item": f"{level:g}", "count": len(x)}
    for name, solve in solvers.items():
        share, _ = pursuit.support_scores(solve(x, ideal).atoms, ideal.paths[leaves])
        study.record("recovery", "precision", share.mean(), method=name, **fields)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=3.8)
records = study.records("recovery")
for name, dashes in zip(records["method"].unique(), ("-", ":", "--", "-", "-", "-"), strict=True):
    plots.lines(axes, records[records["method"] == name], "Norm of the noise", linestyle=dashes)
plots.log_axis(axes, noises)
plots.shared_legend(figure, columns=2)
study.figure(
    figure,
    "A synthetic tree that meets the poster's two conditions exactly: three children to a node, seven "
    "levels, 50 dimensions. Noise is added to its leaves, and its first step has a length of 1.",
    "Line plot of support precision against noise, for each solver.",
)

# %% [markdown]
# **Support precision** is the share of the chosen steps, or *atoms*, that lie on the true path. **OMP** is
# ordinary pursuit, which may take a step anywhere in the tree. **HB-OMP** is HCEP's, which keeps the
# best $B$ paths as it descends. Its score also rewards pointing *away* from a step, and the poster does
# not say whether that is meant, so we try **positive steps** too, where only pointing along it counts.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "recovery",
    ["precision"],
    "Synthetic. The share of chosen steps that are right, as the noise grows.",
    rows={"item": "Norm of the noise"},
    across="method",
    note="Synthetic data.",
    main=True,
)

# %% [markdown]
# ## On photographs
#
# Our sets are CIFAR-100 {cite:p}`krizhevsky2009`, Imagenette {cite:p}`howard2019` and Tiny ImageNet
# {cite:p}`le2015`. The last two come from ImageNet {cite:p}`deng2009`, and take their trees from WordNet
# {cite:p}`miller1995`. The poster's features are CLIP's {cite:p}`radford2021`. Two of our sets have those of
# SigLIP, which is likewise trained to match pictures with captions, and they decide
# [the verdicts](claims.ipynb). Three have DINOv2's, which has seen no text.

# %%
solvers = beams | {
    "HB-OMP, positive steps": solvers["HB-OMP, positive steps"],
    "Exact, least residual": partial(pursuit.exact, positive=False),
    "Exact, positive steps": pursuit.exact,
}
for task in tasks:
    tree, test = task.fit(task.rows("train")), task.rows("test")
    x, true = task.x(test), task.true_paths(tree, test)
    for name, solve in solvers.items():
        share, _ = pursuit.support_scores(solve(x, tree).atoms, true)
        mean = jackknife_mean(task, share)
        study.record("solvers", "precision", mean, method=name, **about(task))

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "solvers",
    ["precision"],
    f"Support precision at full depth. With positive steps, B is {widths[-1]}.",
    across="dataset",
    note=provenance(tasks),
    sampled="images",
)
support = study.records("solvers").pivot(index="dataset", columns="method", values="value")
rest = support["Exact, positive steps"] - support[POSITIVE]
study.say(
    f"Searching every path, our addition, gains at most {rest.max():.3f} over positive steps."
)

# %% [markdown]
# ## The proposition
#
# The poster proposes that HB-OMP, when it extends a correct prefix, is less likely than OMP to add a
# wrong atom. We hand both solvers every correct prefix of every test image's path, and count how
# often the next atom is off the path. OMP is given credit for any true atom, however deep.
#
# ```{literalinclude} ../../harp_tools/study/experiments/recovery.py
# :pyobject: wrong_atom_rates
# ```

# %%
cases = {f"Synthetic (noise {n:g})": (ideal, *noisy_leaves(ideal, noise=n)) for n in (0, 0.1)}
for task in tasks:
    tree = task.fit(task.rows("train"))  # make_tree of the class means
    cases[task.data.title] = (tree, *task.held_out(tree))

for title, (tree, x, leaves) in cases.items():
    for positive in (False, True):
        for name, rate in wrong_atom_rates(tree, x, leaves, positive=positive).items():
            study.record("proposition", "wrong", rate, method=name, dataset=title, count=len(x))

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "proposition",
    ["wrong"],
    "The rate of wrong atoms after a correct prefix.",
    rows={"dataset": "Set"},
    across="method",
    note="The first two rows are synthetic. " + provenance(tasks),
)

# %% [markdown]
# ## The two conditions
#
# A *synset* is a node of the hierarchy, such as *dog*, placed [at the mean of what lies below
# it](#embeddings-and-the-dictionary). The poster argues that pursuit succeeds if synsets meet two
# conditions. Where they hold only roughly it has no guarantee, but may still work.
#
# **Well-clustered synsets.** Let $\theta_i$ be the largest angle between synset $i$ and one below it.
# Its subtree then lies in a cone of that half-angle, and siblings' cones should not meet:
#
# $$\angle(a^{(i)}, a^{(j)}) > \theta_i + \theta_j \quad \text{for siblings } i, j.$$
#
# This guarantees that a synset lies in just one cone at each level, so its embedding identifies its
# path. The poster gives no formula, and the full paper's may differ from this. One stray class can spoil a cone, so we
# also ask something weaker: is a synset nearer to its own ancestor than to that ancestor's siblings?
#
# ```{literalinclude} ../../harp_tools/study/experiments/recovery.py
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
# ```{literalinclude} ../../harp_tools/study/experiments/recovery.py
# :pyobject: orthogonality
# ```
#
# Both conditions are about synsets. Pursuit meets images, which scatter around their class, so we also
# count how often a *test image* is nearer to the synset above its class than to any sibling.
#
# Averaging gives some of all this for free, so our control keeps the tree and deals the classes to its
# leaves at random, once for each seed.

# %%
for task in tasks:
    conditions(study, "conditions", task)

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

study.table(
    "conditions",
    ["nested", "disjoint", "cosine", "clustered"],
    "The two conditions on the synsets of the training rows, and in the last column on test images.",
    rows={"dataset": "Set", "method": "Tree"},
    note=provenance(tasks),
)

# %% [markdown]
# Only the gap to the control says anything about the hierarchy. A parent is the mean of its children, so it
# is near them whatever they are. And if two siblings have equal norms,
# their difference is orthogonal to their mean whatever they depict.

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
task = tasks[0]
tree = make_tree(task.hierarchy, class_means(task.data.features, task.labels(task.rows("train"))))
for i, path in enumerate(tree.paths):  # padded with -1
    assert abs(tree.atoms[path[path >= 0]].sum(axis=0) - tree.embeddings[i]).max() < 1e-9

# %% [markdown]
# ## Three solvers
#
# An image's feature $x$ should be the sum of the few atoms on its class's path, so HCEP looks for a
# sparse code $z$:
#
# $$\min_z \|x - Dz\|_2^2 + \lambda \|z\|_0.$$
#
# Here a limit on the number of atoms, `sparsity`, takes the place of $\lambda$.
#
# Orthogonal matching pursuit {cite:p}`pati1993`, or **OMP**,
# starts from the residual $r = x$. It repeatedly adds to its
# support $S$ the atom most correlated with $r$, wherever that lies in the tree, and refits:
#
# $$j = \arg\max_j \frac{|d_j^\top r|}{\|d_j\|}, \qquad r = x - D_S D_S^{+} x.$$
#
# ```{literalinclude} ../../harp_core/pursuit.py
# :pyobject: omp
# ```
#
# The poster's **HB-OMP** takes $j$ only from the children of the last node, so $S$ is a path, and
# keeps the $B$ paths with the least $\|r\|$. A node has only one path, so its atom, orthogonalised
# against its ancestors' atoms, is a fixed unit vector $q_j$. One matrix product then gives every
# residual that the search can meet:
#
# $$\|r\|^2 = \|x\|^2 - \sum_{j \in S} (q_j^\top x)^2.$$
#
# ```{literalinclude} ../../harp_core/pursuit.py
# :pyobject: beam
# ```
#
# With positive steps, $q_j^\top x$ counts only if it is above zero.
#
# **The exact solver is our addition.** With every residual at hand, it needs no beam. By default it
# counts positive steps:
#
# $$S = \arg\max_{\text{paths } S} \sum_{j \in S} \max(q_j^\top x, 0)^2.$$
#
# ```{literalinclude} ../../harp_core/pursuit.py
# :pyobject: exact
# ```
#
# Support precision has a twin, **recall**: the share of the true path that is chosen.
#
# ```{literalinclude} ../../harp_core/pursuit.py
# :pyobject: support_scores
# ```

# %% tags=["remove-input"]
study.check("recovery", "solvers", "proposition", "conditions")


# %% tags=["remove-cell"]
def span(shares):
    return " to ".join(dict.fromkeys(f"{end:.0%}" for end in (shares.min(), shares.max())))


widest = f"{BEAM}, B = {widths[-1]}"
built = study.records("recovery").pivot(index="item", columns="method", values="value")
wrong = study.records("proposition").pivot(index="dataset", columns="method", values="value")
fewer = (wrong[BEAM] < wrong["OMP"])[support.index]
real = study.records("conditions", method=REAL).groupby("metric")["value"]
apart, nested = (span(real.get_group(metric)) for metric in ("disjoint", "nested"))
ideally = "Always" if built[widest]["0"] == 1 else "Not always"
really = "most" if support[widest].min() > 0.5 else "only some"
study.summarise(f"""\
**{ideally} on an ideal tree without noise, and for {really} of the steps on photographs.**
HCEP's poster asks for branches that lie well apart, and steps at right angles. On a synthetic tree built so,
{built[widest]["0"]:.0%} of HCEP's steps are right; with noise a tenth as large as the first step, {built[widest]["0.1"]:.0%} are, against
{built["OMP"]["0.1"]:.0%} for ordinary pursuit, which need not keep to a path.

In {len(support)} tests on photographs, {apart} of branches lie apart by our strict measure, and {nested} by our loose one.
There, with the widest beam, **{span(support[widest])}** of HCEP's steps are right, or **{span(support[POSITIVE])}** with *positive steps*, another reading
of the poster. After a correct start, its next step is wrong less often than ordinary pursuit's, as the poster
proposes, in {fewer.sum()} of the {len(fewer)} tests.
""")
study.save()

# %% [markdown]
# ## What follows
#
# We know HCEP from its poster, and the full paper may differ. The exact solver costs one matrix
# product, so $B$ need not be tuned. Whether any pursuit beats a simpler classifier is [the next
# question](tradeoff.ipynb).
