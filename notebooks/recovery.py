# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does pursuit recover the path?
#
# An image's feature $x$ should be the sum of the few [atoms](synsets.ipynb) on its class's path, so
# HCEP looks for a sparse code $z$:
#
# $$\min_z \|x - Dz\|_2^2 + \lambda \|z\|_0.$$
#
# Here a limit on the number of atoms, `sparsity`, takes the place of $\lambda$. We compare three
# solvers, first on a tree built to suit them and then on photographs.
#
# An explanation with one wrong node misleads, so the solver's errors are the method's.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import listed
from harp_tools.study.experiments.tradeoff import BEAM, POSITIVE, provenance

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
photographs: Optional[str] = None  # HCEP's sets, joined by commas.

# %%
from functools import partial

from harp_core import pursuit, stats
from harp_tools.study import Study
from harp_tools.study.experiments.recovery import ideal_tree, noisy_leaves, wrong_atom_rates
from harp_tools.study.experiments.tradeoff import tasks

study = Study("recovery", globals())

# %% [markdown]
# ## Three solvers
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
for task in tasks(study):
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
    note="The first two rows are synthetic. " + provenance(study),
)

# %% [markdown]
# ## Widening the search, on photographs

# %%
solvers = beams | {
    "HB-OMP, positive steps": solvers["HB-OMP, positive steps"],
    "Exact, least residual": partial(pursuit.exact, positive=False),
    "Exact, positive steps": pursuit.exact,
}
for task in tasks(study):
    tree, test = task.fit(task.rows("train")), task.rows("test")
    x, true = task.x(test), task.true_paths(tree, test)
    kept = stats.jackknife_masks(task.data.patients[test])  # a mean on each gives the interval
    fields = {"dataset": task.data.title, "split": "test", "count": len(test)}
    for name, solve in solvers.items():
        share, _ = pursuit.support_scores(solve(x, tree).atoms, true)
        study.record("solvers", "precision", kept @ share / kept.sum(1), method=name, **fields)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "solvers",
    ["precision"],
    f"Support precision at full depth. With positive steps, B is {widths[-1]}.",
    across="dataset",
    note=provenance(study),
    sampled="images",
)

# %% tags=["remove-input", "nbval-ignore-output"]
wrong = study.records("proposition").pivot(index="dataset", columns="method", values="value")
found = study.records("solvers").pivot(index="dataset", columns="method", values="value")
gain, rest = (
    found[POSITIVE] - found[f"{BEAM}, B = {widths[-1]}"],
    found["Exact, positive steps"] - found[POSITIVE],
)
fewer, signed = (
    wrong.index[wrong[BEAM + sign] < wrong["OMP" + sign]] for sign in ("", ", positive steps")
)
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
