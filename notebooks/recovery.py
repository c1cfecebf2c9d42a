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
# HCEP {cite:p}`hcep` gives each node of a class hierarchy, or *synset*, an embedding, and explains an image by the
# steps from the root down to its class. A pursuit has to find those steps from the image alone, and an
# explanation with one wrong node misleads.
#
# We know HCEP from its poster; the full paper may differ.
# The poster argues that pursuit succeeds if the embeddings meet two conditions. So we first measure how
# nearly real embeddings meet them. Then we run the solvers on a tree built to meet them exactly, and
# last on photographs.
#
# The poster's encoder is CLIP {cite:p}`radford2021`. Our sets are CIFAR-100 {cite:p}`krizhevsky2009`,
# Imagenette {cite:p}`howard2019` and Tiny ImageNet {cite:p}`le2015`. The last two come from ImageNet
# {cite:p}`deng2009`, and take their trees from WordNet {cite:p}`miller1995`.
# Two of our sets have SigLIP, another vision–language model, and those
# decide [the verdicts](claims.ipynb). Three have DINOv2, which has seen no text. The
# `photographs` parameter points these chapters at other features.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import listed, plain
from harp_tools.study.experiments.synsets import REAL, SHUFFLED
from harp_tools.study.experiments.tradeoff import BEAM, POSITIVE, provenance

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
photographs: Optional[str] = None  # HCEP's sets, joined by commas.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %%
from functools import partial

from harp_core import pursuit
from harp_core.hierarchy import class_means, make_tree
from harp_tools.study import Study
from harp_tools.study.experiments import synsets
from harp_tools.study.experiments.recovery import ideal_tree, noisy_leaves, wrong_atom_rates
from harp_tools.study.experiments.tradeoff import about, jackknife_mean, load_tasks

study = Study("recovery", globals())
tasks = load_tasks(study)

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
# ## The two conditions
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
for task in tasks:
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
    note=provenance(tasks),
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

# %% [markdown]
# ## Three solvers
#
# The conditions are sufficient, and not necessary: where they hold only roughly, pursuit has no
# guarantee, but may still work. An image's feature $x$ should be the sum of the few atoms on its class's
# path, so HCEP looks for a sparse code $z$:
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
# A square also rewards a step *away* from a child, and the poster does not say whether that is allowed.
# So HB-OMP appears under both rules: as above, and with **positive steps**, where $q_j^\top x$ counts
# only if it is above zero.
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
# **Support precision** is the share of the chosen atoms that lie on the true path, and **recall**
# the share of that path that is chosen.
#
# ```{literalinclude} ../../harp_core/pursuit.py
# :pyobject: support_scores
# ```
#
# ## On a synthetic hierarchy
#
# This tree is **synthetic**, and built to meet both conditions: three children to a node, seven
# levels, 50 dimensions. Siblings form a regular simplex orthogonal to their parent, and steps shrink
# so that subtrees stay apart.

# %%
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

# %% [markdown]
# **How to read it.** A precision of 1 means that every chosen atom lies on the true path. Follow each
# solver as the noise grows.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "recovery",
    ["precision"],
    "Synthetic. Recovery as noise is added to leaves; the first step has a length of 1.",
    rows={"item": "Norm of the noise"},
    across="method",
    note="Synthetic data.",
    main=True,
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas()
records = study.records("recovery")
for name, dashes in zip(records["method"].unique(), ("-", ":", "--", "-", "-", "-"), strict=True):
    plots.lines(axes, records[records["method"] == name], "Norm of the noise", linestyle=dashes)
plots.log_axis(axes, noises)
axes.legend()
study.figure(
    figure,
    "Synthetic. Support precision against noise.",
    "Line plot of support precision against noise, for each solver.",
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
# ## Widening the search, on photographs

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
        study.record(
            "solvers", "precision", jackknife_mean(task, share), method=name, **about(task)
        )

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "solvers",
    ["precision"],
    f"Support precision at full depth. With positive steps, B is {widths[-1]}.",
    across="dataset",
    note=provenance(tasks),
    sampled="images",
)

# %% tags=["remove-input", "nbval-ignore-output"]
wrong = study.records("proposition").pivot(index="dataset", columns="method", values="value")
support = study.records("solvers").pivot(index="dataset", columns="method", values="value")
gain = support[POSITIVE] - support[f"{BEAM}, B = {widths[-1]}"]
rest = support["Exact, positive steps"] - support[POSITIVE]
fewer = wrong.index[wrong[BEAM] < wrong["OMP"]]
signed = wrong.index[wrong[POSITIVE] < wrong["OMP, positive steps"]]
study.say(f"""
    HB-OMP adds fewer wrong atoms than OMP on {len(fewer)} of these {len(wrong)} sets, and with positive
    steps on {len(signed)}. It does not on: {listed(f"“{n}”" for n in wrong.index.difference(fewer))};
    with positive steps: {listed(f"“{n}”" for n in wrong.index.difference(signed))}.

    Counting only positive steps changes the widest beam's support precision by
    **{gain.min():+.3f} to {gain.max():+.3f}**. Searching exactly then changes it by a further
    {rest.min():+.3f} to {rest.max():+.3f}, which is all that our solver adds.
""")

# %% tags=["remove-input"]
study.check("recovery", "proposition", "solvers")
study.save()

# %% [markdown]
# ## What follows
#
# Keeping to a path is one thing, and finding the best path another. Since the exact solver costs one
# matrix product, a beam need not be tuned. Whether any pursuit beats a simpler classifier is [the
# next question](tradeoff.ipynb).
